"""`commit_node` and `rollback_node`, in graphs that are built by hand."""

import dataclasses
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pydantic
import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from support.modes import attempt, thread
from support.plans import JOB, Job, Refused, World
from support.shop import DAY, NOW, RETRY, chain

from guardednodes import (
    Applied,
    EffectInDoubt,
    EffectUndone,
    Flag,
    GuardConfigError,
    Irreversible,
    Isolated,
    NotApplied,
    Reversible,
    RollbackStuck,
    commit_node,
    guarded_node,
    idempotency_key,
    rollback_node,
    sweep,
)


@pytest.fixture
def run(mode, checkpointer):
    return lambda *nodes, input=JOB, id="t": mode.invoke(
        chain(*nodes, schema=Job, checkpointer=checkpointer), input, thread(id)
    )


def test_rollback_goes_newest_first_and_clears_the_flags_so_a_corrected_retry_acts(world, run):
    a, b = world.step("a", request="amount"), world.step("b", Isolated)
    state = run(b, a, rollback_node(a, b), input={**JOB, "amount": 1})
    assert (state["a"], state["b"], world.contents) == (False, False, {})
    run(a, b, commit_node(a, b), rollback_node(a, b), input={"amount": 2})
    assert world.journal == "+b +a -a -b +a +b !b"


def test_they_cover_the_entries_that_the_state_names_whichever_thread_made_them(world, run):
    a, b = world.step("a"), world.step("b", key="amount")
    run(a, input={"order_id": "2"})
    run(a)
    run(rollback_node(a, b), id="other")  # b's key is not in the state
    assert world.journal == "+a2 +a -a"


def test_a_fan_out_is_rolled_back_by_the_same_sends(world, mode):
    class Batch(TypedDict):
        a: Flag

    def to(node):
        return lambda state: [Send(node, {"order_id": id}) for id in "234"]

    a = world.step("a")
    builder = StateGraph(Batch).add_node(a).add_node("reject", lambda state: None).add_node(rollback_node(a))
    builder.add_conditional_edges(START, to("a")).add_edge("a", "reject").add_conditional_edges(
        "reject", to("rollback")
    )
    assert mode.invoke(builder.compile(), {"a": False}) == {"a": False}
    assert (sorted(world.journal.split()), world.contents) == (["+a2", "+a3", "+a4", "-a2", "-a3", "-a4"], {})


def test_committing_what_was_undone_raises_unless_its_flag_is_clear(world, run):
    a, b = world.step("a", Isolated), world.step("b", Isolated)
    run(a, b)
    run(rollback_node(a), id="other")
    with pytest.raises(EffectUndone):
        run(commit_node(a, b))
    run(commit_node(a, b), input={"a": False})
    assert world.journal == "+a +b -a !b"


def test_a_commit_and_a_rollback_at_once_exclude_each_other(far, opener, mode):
    world = World(far, opener(), mode)
    a, b = world.step("a", Isolated), world.step("b", Isolated)
    for order in map(str, range(2, 14)):
        state = {"order_id": order, "a": False, "b": False}
        for node in (a, b):
            state |= mode.call(node, state)
        with ThreadPoolExecutor() as pool:
            commit, _ = pool.map(
                lambda make, s=state: attempt(mode.invoke, make(a, b), s), (commit_node, rollback_node)
            )
        signs = {change[0] for change in far.effects[-2:]}
        assert signs == ({"-"} if isinstance(commit, EffectUndone) else {"!"})
    assert len(far.effects) == 48


def test_a_commit_does_not_pass_over_a_doubt(world, mode):
    a = world.step("a", Isolated, reconcile=None)
    world.after["+a"] = [ConnectionError()]
    attempt(mode.call, a, JOB)
    with pytest.raises(EffectInDoubt):
        mode.invoke(commit_node(a), JOB)


@pytest.mark.parametrize("verdict", [Applied(), NotApplied()])
def test_an_undo_in_doubt_is_not_run_again_until_it_is_resolved(verdict, world, mode, ledger):
    a = world.step("a", undo={"reconcile": None})
    mode.call(a, JOB)
    (world.after if isinstance(verdict, Applied) else world.before)["-a"] = [ConnectionError()]
    for _ in range(2):
        with pytest.raises(RollbackStuck):
            mode.invoke(rollback_node(a), JOB)
    with pytest.raises(EffectUndone):
        mode.call(a, JOB)
    ledger.resolve(idempotency_key("a", 1), verdict)
    assert (mode.invoke(rollback_node(a), JOB), world.journal) == ({"a": False}, "+a -a")


def test_an_undo_that_keeps_being_refused_can_be_done_by_hand(world, mode, ledger):
    a = world.step("a")
    mode.call(a, JOB)
    world.before["-a"] = [Refused()]
    attempt(mode.invoke, rollback_node(a), JOB)
    ledger.resolve(idempotency_key("a", 1), Applied())
    mode.invoke(rollback_node(a), JOB)
    assert (world.journal, list(ledger.check())) == ("+a", [])


def test_sweep_settles_an_undo(world, mode):
    a = world.step("a")
    mode.call(a, JOB)
    world.after["-a"] = [ConnectionError()]
    attempt(mode.invoke, rollback_node(a), JOB)
    assert [(entry.name, entry.status) for entry in sweep(a)] == [("a:undo", "done")]


def test_the_snapshot_is_not_retaken_on_a_re_send(mode, ledger):
    page, errors = ["old"], [ConnectionError()]

    def publish(state):
        page[0] = "new"
        if errors:
            raise errors.pop()

    recovery = Reversible(
        mode.fn(lambda entry: page.insert(0, entry.snapshot)), snapshot=mode.fn(lambda state: page[0])
    )
    guard = {"name": "p", "key": "order_id", "request": (), "ledger": ledger, "dedupes_for": DAY, "in_flight_for": NOW}
    node = guarded_node(mode.fn(publish), recovery=recovery, own_key=True, **guard)
    mode.invoke(chain(node, rollback_node(node), schema=Job, retry_policy=RETRY), JOB)
    assert page == ["old", "new"]


def test_only_a_plain_dict_from_an_undo_is_an_update_and_reducers_see_each(mode, ledger):
    class Books(TypedDict):
        order_id: str
        refunded: Annotated[int, operator.add]

    class Response(dict): ...

    def pay(state: Books): ...

    results = [{"refunded": 1}, {"refunded": 2}, Response(refunded=4), "text"]
    nodes = [
        guarded_node(
            pay, name=f"n{n}", key="order_id", request=(), ledger=ledger, recovery=Reversible(lambda entry, r=result: r)
        )
        for n, result in enumerate(results)
    ]
    for node in nodes:
        node(JOB)
    assert mode.invoke(chain(rollback_node(*nodes), schema=Books), JOB)["refunded"] == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: rollback_node(w.step("e", Irreversible)), "e is irreversible"),
        (lambda w: rollback_node(w.step("e", None)), "e is irreversible"),
        (lambda w: commit_node(), "needs the guarded nodes"),
        (lambda w: commit_node(w.steps("ab")), "one argument each"),
        (lambda w: rollback_node(*w.steps("aa")), "two guards are named a"),
        (lambda w: Reversible("refund"), "undo must be a function"),
        (lambda w: Reversible(lambda entry: (yield)), "undo is a generator"),
        (lambda w: Reversible(lambda entry, state: None), "undo is called with 1"),
    ],
)
def test_a_wrong_argument_is_refused(make, message, world):
    with pytest.raises(GuardConfigError, match=message):
        make(world)


def test_they_see_the_state_as_their_guards_do(far, ledger, mode):
    class Private(pydantic.BaseModel):
        ticket: Annotated[str, pydantic.AfterValidator(str.upper)]

    def stage(state: Private): ...

    recovery = Isolated(lambda entry: far.send("promote"), lambda entry: far.send("discard"))
    node = guarded_node(
        mode.fn(stage), name="s", key=lambda state: state.ticket, request=(), ledger=ledger, recovery=recovery
    )
    for decide in (rollback_node, commit_node):
        mode.invoke(chain(lambda state: {"ticket": "t"}, node, decide(node), schema=Job), JOB)
    assert far.effects == ["discard", "promote"]


@pytest.mark.parametrize("retry", ["succeeds", "is refused"])
def test_a_thread_does_not_commit_what_another_delivery_made_in_place_of_its_own(retry, world, run):
    a = world.step("a", Isolated)
    run(a)
    run(rollback_node(a), id="other")
    world.before["+a"] = [Refused()] * (retry == "is refused")
    attempt(run, a, id="other")
    with pytest.raises(EffectUndone):
        run(commit_node(a))
    assert "!a" not in world.journal


@dataclasses.dataclass
class DataTicket:
    priced_later: int
    order_id: str
    shop: str = "main"


class ModelTicket(pydantic.BaseModel):
    priced_later: int
    order_id: Annotated[str, pydantic.AfterValidator(str.upper)]
    shop: str = "main"


@pytest.mark.parametrize("schema", [DataTicket, ModelTicket])
def test_the_jobs_bare_input_is_enough_for_a_rollback(schema, far, ledger):
    def pay(state: schema): ...

    node = guarded_node(
        pay,
        name="p",
        key=("shop", "order_id"),
        request=(),
        ledger=ledger,
        recovery=Reversible(lambda entry: far.send("undo")),
    )
    node(schema(priced_later=1, order_id="a"))
    rollback_node(node)({"order_id": "a"})
    assert far.effects == ["undo"]
