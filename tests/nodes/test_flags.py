"""`Flags`: a reducer sees each key's update once, with a ledger and without."""

import contextlib
import dataclasses
import operator
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, TypedDict

import pydantic
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Overwrite, Send
from support.modes import history, thread
from support.processes import die, run_until_killed

from guardednodes import (
    EffectUndone,
    Flag,
    Flags,
    GuardConfigError,
    NotApplied,
    Plan,
    Reversible,
    RolledBack,
    SQLiteLedger,
    StaleFlag,
    commit_node,
    guarded_node,
    idempotency_key,
    pure_node,
    rollback_node,
)


class State(TypedDict):
    month: str
    total: Annotated[int, operator.add]
    charged: Flags


def key(month, generation=0):
    return idempotency_key("charge", month, generation=generation)


@pytest.fixture(params=["ledger", "no ledger"])
def level(request, ledger):
    return {"request": (), "ledger": ledger} if request.param == "ledger" else {}


@pytest.fixture
def guard(mode, far):
    def charge(state):
        far.send(state["month"] if isinstance(state, dict) else state.month)
        return {"total": 10}

    return lambda **options: guarded_node(
        mode.fn(charge), **{"flag": "charged", "name": "charge", "key": "month", **options}
    )


def graph(*nodes, schema=State, saver=None):
    builder = (
        StateGraph(schema)
        .add_sequence(nodes)
        .add_edge(START, nodes[0][0] if type(nodes[0]) is tuple else nodes[0].__name__)
    )
    return builder.compile(saver or InMemorySaver())


class Model(pydantic.BaseModel):
    month: str
    total: Annotated[int, operator.add] = 0
    charged: Flags = {}


@dataclasses.dataclass
class Record:
    month: str
    total: Annotated[int, operator.add] = 0
    charged: Flags = dataclasses.field(default_factory=dict)


@pytest.mark.parametrize("schema", [State, Model, Record])
def test_three_months_on_one_thread_each_delivered_twice(guard, level, mode, far, schema):
    billing = graph(guard(**level), schema=schema)
    for month in ["jan", "jan", "feb", "jan", "mar", "feb", "mar"]:
        state = mode.invoke(billing, schema(month=month), thread())
    assert (far.effects, state["total"]) == (["jan", "feb", "mar"], 30)
    assert state["charged"] == {key(month): True for month in far.effects} and type(state["charged"]) is dict


def test_each_fork_and_each_thread_has_an_update_once(guard, ledger, mode, far):
    billing = graph(guard(request=(), ledger=ledger))
    for month in ["jan", "feb"]:
        mode.invoke(billing, {"month": month}, thread())
    for point in list(billing.get_state_history(thread()))[:-1]:
        state = mode.invoke(billing, {"month": "feb"}, point.config)
        assert state["total"] == 10 * len(state["charged"]) and key("feb") in state["charged"]
    assert mode.invoke(billing, {"month": "feb"}, thread("other"))["total"] == 10
    assert far.effects == ["jan", "feb"]


def test_an_update_that_a_kill_kept_from_the_state_is_replayed(guard, ledger, mode, far, tmp_path):
    def run(month):
        return mode.on_disk(tmp_path / "t.db", build, month and {"month": month}, thread(), durability="exit")

    def build(saver, then=lambda state: None):
        return graph(guard(request=(), ledger=ledger), ("then", then), saver=saver)

    run("jan")
    run_until_killed(
        mode.on_disk, tmp_path / "t.db", lambda saver: build(saver, lambda state: die()), {"month": "feb"}, thread()
    )
    assert run("feb")["total"] == 20 and far.effects == ["jan", "feb"]
    assert history(tmp_path / "t.db", build, thread())[0].values["charged"] == {key("jan"): True, key("feb"): True}


def test_a_re_send_of_what_the_state_has_adds_nothing(guard, ledger, mode, far):
    charge = guard(request=(), ledger=ledger, dedupes_for=timedelta(days=1), own_key=True)
    far.after.append(TimeoutError())
    with pytest.raises(TimeoutError):  # as if the update had been returned, and the ledger had failed to record that
        mode.call(charge, {"month": "jan", "charged": {}})
    assert mode.call(charge, {"month": "jan", "charged": {key("jan"): True}}) == {}
    assert next(ledger.entries()).status == "done"


def test_a_refusal_holds_no_key(level, mode, far):
    verdicts = [{"total": 10}, NotApplied()]

    def charge(state):
        return verdicts.pop()

    billing = graph(guarded_node(mode.fn(charge), flag="charged", name="charge", key="month", **level))
    assert mode.invoke(billing, {"month": "jan"}, thread())["charged"] == {}
    assert [mode.invoke(billing, {"month": "jan"}, thread())["total"] for _ in range(2)] == [10, 10]


def test_parallel_sends_each_add_their_key(guard, level, mode, far):
    def fan_out(state):
        return [Send("charge", {"month": month, "charged": state["charged"]}) for month in state["month"].split()]

    builder = StateGraph(State).add_node(guard(**level)).add_conditional_edges(START, fan_out)
    billing = builder.compile(InMemorySaver())
    assert [mode.invoke(billing, {"month": text}, thread())["total"] for text in ["a b", "a b c"]] == [20, 30]
    assert sorted(far.effects) == ["a", "b", "c"]


def test_a_send_that_leaves_the_field_out_is_still_exact(guard, level, mode, far):
    builder = StateGraph(State).add_node(guard(**level))
    builder.add_conditional_edges(START, lambda state: Send("charge", {"month": state["month"]}))
    billing = builder.compile(InMemorySaver())
    totals = [mode.invoke(billing, {"month": month}, thread())["total"] for month in ["jan", "jan", "feb", "jan"]]
    assert (totals, far.effects) == ([10, 10, 20, 20], ["jan", "feb"])


def reversible(guard, ledger, far):
    return guard(request=(), ledger=ledger, recovery=Reversible(lambda entry: far.send("undo") and {"total": -10}))


def test_an_undo_turns_its_key_off_and_the_next_try_has_another(guard, ledger, mode, far):
    charge, saver = reversible(guard, ledger, far), InMemorySaver()
    do, undo = graph(charge, saver=saver), graph(rollback_node(charge), saver=saver)
    for run, month in [(do, "jan"), (do, "feb"), (undo, "jan"), (undo, "jan"), (do, "jan"), (do, "jan")]:
        state = mode.invoke(run, {"month": month}, thread())
    assert state["charged"] == {key("jan"): False, key("feb"): True, key("jan", 1): True}
    assert (state["total"], far.effects) == (20, ["jan", "feb", "undo", "jan"])


def test_a_commit_refuses_a_key_that_another_thread_has_undone(guard, ledger, mode, far):
    charge, saver = reversible(guard, ledger, far), InMemorySaver()
    mode.invoke(graph(charge, saver=saver), {"month": "jan"}, thread())
    for other in [rollback_node(charge), charge]:
        mode.invoke(graph(other), {"month": "jan"}, thread("other"))
        with pytest.raises(EffectUndone):
            mode.invoke(graph(commit_node(charge), saver=saver), {"month": "jan"}, thread())


def test_a_plan_that_fails_and_is_submitted_again(guard, ledger, mode, far):
    faults = [None, ValueError(), None]

    def verify(state):
        if fault := faults.pop():
            raise fault

    plan = Plan([reversible(guard, ledger, far), pure_node(verify)]).compile(State, InMemorySaver())
    mode.invoke(plan, {"month": "jan"}, thread())
    with pytest.raises(RolledBack):
        mode.invoke(plan, {"month": "feb"}, thread())
    state = mode.invoke(plan, {"month": "feb"}, thread())
    assert (state["total"], list(state["charged"].values())) == (20, [True, False, True])


def test_an_expired_effect_acts_though_its_key_is_held(guard, ledger, mode, far):
    billing = graph(guard(request=(), ledger=ledger, expires_after=timedelta(microseconds=1)))
    state = [mode.invoke(billing, {"month": "jan"}, thread()) for _ in range(2)][-1]
    assert (state["total"], state["charged"]) == (20, {key("jan"): True, key("jan", 1): True})


def writing(*updates):
    builder = StateGraph(State)
    for n, update in enumerate(updates):
        builder.add_node(f"n{n}", lambda state, update=update: {"charged": update})
        builder.add_edge(START, f"n{n}").add_edge(f"n{n}", END)
    return builder.compile().invoke({"charged": {"a": True, "b": False}})["charged"]


@pytest.mark.parametrize(
    "updates, held",
    [
        ([{"c": True}, {"d": True}], {"a": True, "b": False, "c": True, "d": True}),
        ([{"a": False}, {"a": True, "b": True}], {"a": False, "b": False}),
        ([{}, None], {"a": True, "b": False}),
        ([Overwrite({})], {}),
        ([{"__overwrite__": {"b": True}}], {"b": True}),
        ([{"c": True}, {"type": "__overwrite__", "value": {}}], {"c": True}),
    ],
)
def test_writes_merge_and_false_wins_and_only_an_overwrite_clears(updates, held):
    assert writing(*updates) == held


@pytest.mark.parametrize("value", [True, False, Overwrite(False), ["a"], {"a": "false"}])
def test_anything_but_a_dict_of_bools_is_refused(value):
    with pytest.raises(GuardConfigError, match=r"is a Flags.*Overwrite"):
        writing(value)


def test_it_needs_a_key(mode, far):
    def hinted(state: State):
        far.send("x")

    with pytest.raises(GuardConfigError, match="needs name= and key="):
        guarded_node(hinted, flag="charged")
    with pytest.raises(GuardConfigError, match="needs name= and key="):
        mode.invoke(graph(guarded_node(lambda state: hinted(state), flag="charged")), {"month": "jan"}, thread())
    assert far.effects == []


@pytest.mark.parametrize("held", [{key("jan"): True}, {key("jan", 1): True}, {key("jan"): False}])
def test_a_held_key_with_no_entry_may_mean_the_wrong_ledger(guard, mode, far, tmp_path, held):
    ledger = SQLiteLedger(tmp_path / "another.db")
    mode.call(guard(request=(), ledger=ledger), {"month": "feb", "charged": {}})
    with pytest.raises(StaleFlag, match="right ledger"):
        mode.call(guard(request=(), ledger=ledger), {"month": "jan", "charged": held})
    is_from_before_the_ledger = held == {key("jan"): True}  # only a ledger undoes, or moves on to another key
    with contextlib.nullcontext() if is_from_before_the_ledger else pytest.raises(StaleFlag, match="right ledger"):
        assert mode.call(guard(request=(), ledger=ledger, trust_flag=True), {"month": "jan", "charged": held}) == {}
    assert far.effects == ["feb"]


@pytest.mark.parametrize("start", [{}, {"charged": {}}])
@pytest.mark.parametrize("annotation", [Flags | None, Annotated[Flags | None, "doc"], Annotated[dict, operator.or_]])
def test_a_field_that_only_looks_like_flags_is_refused(guard, level, mode, far, annotation, start):
    Lookalike = TypedDict("Lookalike", {**State.__annotations__, "charged": annotation})
    with pytest.raises(GuardConfigError, match="Annotate it as Flags"):
        mode.invoke(graph(guard(**level), schema=Lookalike), {"month": "jan", **start}, thread())
    assert far.effects == []


@pytest.mark.parametrize("start", [{}, {"charged": {}}])
@pytest.mark.parametrize("annotation", [dict, dict | None, dict[str, bool], Mapping[str, bool]])
def test_with_no_ledger_a_plain_dict_is_not_taken_for_a_flag(guard, mode, far, annotation, start):
    Plain = TypedDict("Plain", {**State.__annotations__, "charged": annotation})
    with pytest.raises(GuardConfigError, match=r"as (Flag or )?Flags"):
        mode.invoke(graph(guard(), schema=Plain), {"month": "jan", **start}, thread())
    assert far.effects == []


def test_a_trusted_flag_could_never_expire(guard, ledger):
    with pytest.raises(GuardConfigError, match="never expire"):
        guard(request=(), ledger=ledger, trust_flag=True, expires_after=timedelta(hours=1))


def test_with_no_ledger_a_key_that_is_off_is_refused(guard, mode, far):
    with pytest.raises(StaleFlag, match="Overwrite"):
        mode.call(guard(), {"month": "jan", "charged": {key("jan"): False}})
    assert far.effects == []


@pytest.mark.parametrize("was_set", [True, False])
def test_a_thread_from_when_the_field_was_a_flag(guard, level, mode, far, was_set):
    Before = TypedDict("Before", {**State.__annotations__, "charged": Flag})
    saver = InMemorySaver()
    old = graph(guard(**level) if was_set else ("charge", lambda state: {"charged": False}), schema=Before, saver=saver)
    mode.invoke(old, {"month": "jan"}, thread())
    new = graph(guard(**level), saver=saver)
    if was_set:
        with pytest.raises(StaleFlag, match=r"while it was a Flag.*Overwrite"):
            mode.invoke(new, {"month": "feb"}, thread())
        new.update_state(thread(), {"charged": Overwrite({key("jan"): True})})
    for month in ["jan", "feb"]:
        state = mode.invoke(new, {"month": month}, thread())
    assert (state["total"], far.effects) == (20, ["jan", "feb"])
