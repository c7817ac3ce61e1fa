"""`guarded_function`: any function or method, called from anywhere."""

import asyncio
import functools
import inspect
from datetime import timedelta
from typing import TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy
from support.modes import thread
from support.processes import die, run_until_killed
from support.travel import SoldOut, Travel

from guardednodes import (
    PER_THREAD,
    PER_TURN,
    Applied,
    EffectInDoubt,
    GateRefused,
    GuardConfigError,
    Idempotent,
    ImpureNode,
    InvalidKey,
    Irreversible,
    KeyConflict,
    NotApplied,
    Reversible,
    answer,
    commit_node,
    current_key,
    from_context,
    guarded_function,
    pure_node,
    rollback_node,
    sweep,
)

DAY, NOW = timedelta(days=1), timedelta(0)


@pytest.fixture
def make(far, ledger, mode):
    def pay(order_id: str, cents: int = 5, *, note: str = "") -> str:
        """Pay for an order."""
        return far.send(f"{order_id}:{cents}", current_key(), dedupe=True)

    def make(**options):
        return guarded_function(mode.fn(pay), **{"name": "shop.pay", "key": "order_id", "ledger": ledger, **options})

    return make


class State(TypedDict, total=False):
    order_id: str
    receipts: list


def alone(node, saver=None, **options):
    return StateGraph(State).add_node("it", node, **options).add_edge(START, "it").compile(saver)


def test_it_keeps_its_face(make, mode):
    pay = make()
    assert (pay.__name__, pay.__doc__, inspect.iscoroutinefunction(pay)) == ("pay", "Pay for an order.", mode.is_async)
    assert str(inspect.signature(pay)) == "(order_id: str, cents: int = 5, *, note: str = '') -> str"


def test_every_spelling_of_a_call_is_one_effect(make, mode, far):
    pay = make()
    calls = [(("A",), {}), (("A", 5), {}), ((), {"cents": 5, "order_id": "A", "note": ""}), (("B",), {})]
    assert [mode.call(pay, *args, **kwargs) for args, kwargs in calls] == ["rcpt-1"] * 3 + ["rcpt-2"]
    with pytest.raises(KeyConflict, match="differ in cents, note") as conflict:
        mode.call(pay, "A", 6, note="hunter2")
    assert "hunter2" not in str(conflict.value)  # any argument may be a secret
    assert far.effects == ["A:5", "B:5"]


def test_a_call_that_does_not_fit_is_a_type_error_with_no_entry(make, mode, ledger):
    with pytest.raises(TypeError, match="order_id"):
        mode.call(make(), cents=5)
    assert list(ledger.entries()) == []


def test_a_node_that_is_retried_in_the_middle_of_a_loop_goes_on(make, mode, far):
    pay = make(dedupes_for=DAY)
    far.after += [None, ConnectionError()]

    def node(state):
        return {"receipts": [mode.call(pay, id) for id in "ABC"]}

    graph = alone(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert mode.invoke(graph, {"order_id": ""})["receipts"] == ["rcpt-1", "rcpt-2", "rcpt-3"]
    assert far.effects == ["A:5", "B:5", "C:5"]


def test_a_kill_leaves_a_doubt_that_a_sweep_settles(make, mode, far, ledger):
    def run():
        far.after.append(die)
        mode.call(make(), "A")

    run_until_killed(run)
    with pytest.raises(EffectInDoubt):
        mode.call(make(), "A")
    sweep(make(reconcile=lambda entry: Applied(("rcpt", entry.request["cents"]))))
    assert (mode.call(make(), "A"), far.effects) == (("rcpt", 5), ["A:5"])


def test_methods_leave_their_instance_out_of_the_request_and_may_key_on_it(far, ledger, mode):
    guard = functools.partial(guarded_function, ledger=ledger)

    class Bank:
        def __init__(self, account):
            self.account = account

        @guard(name="pay", key=lambda arguments: (arguments["self"].account, arguments["order_id"]))
        @mode.fn
        def pay(self, order_id):
            return far.send(f"{self.account} {order_id}")

        @guard(name="open", key="account")
        @classmethod
        def open(cls, account):
            return far.send(f"{cls.__name__} {account}")

        @staticmethod
        @guard(name="ping", key="id")
        def ping(id, *args, **kwargs):
            return far.send(f"ping {args} {kwargs}")

    for _ in range(2):
        mode.call(Bank("x").pay, "A"), mode.call(Bank("y").pay, "A"), Bank.open("z"), Bank("x").ping(1, 2, by=3)
    assert far.effects == ["x A", "y A", "Bank z", "ping (2,) {'by': 3}"]


def test_an_argument_with_no_fingerprint_is_refused_until_the_request_leaves_it_out(far, ledger):
    def pay(client, order_id):
        return client.send(order_id)

    with pytest.raises(InvalidKey, match=r"FarEnd has no fingerprint.*request="):
        guarded_function(pay, name="pay", key="order_id", ledger=ledger)(far, "A")
    pay = guarded_function(pay, name="pay", key="order_id", request="order_id", ledger=ledger)
    assert (pay(far, "A"), pay(far, "A"), far.effects) == ("rcpt-1", "rcpt-1", ["A"])


def test_a_judge_lets_a_refusal_be_retried_and_keeps_a_doubt(ledger, mode):
    results = ["ok", "hmm", "no"]
    verdicts = {"ok": Applied(), "no": NotApplied()}
    pay = guarded_function(mode.fn(lambda id: results.pop()), name="pay", key="id", ledger=ledger, judge=verdicts.get)
    assert [mode.call(pay, 1), mode.call(pay, 1)] == ["no", "hmm"]
    with pytest.raises(EffectInDoubt):
        mode.call(pay, 1)


def test_its_gate_sees_the_arguments_and_can_ask_a_person(make, mode, far):
    pay = make(recovery=Irreversible(check=lambda arguments: arguments["cents"] < 100, confirm=True))
    with pytest.raises(GateRefused):
        mode.call(pay, "A", 100)
    graph = alone(lambda state: {"receipts": [mode.call(pay, id) for id in "AB"]}, InMemorySaver())
    state = mode.invoke(graph, {"order_id": ""}, thread())
    for id in "AB":
        (question,) = state["__interrupt__"]
        assert question.value["request"]["order_id"] == id
        state = mode.invoke(graph, Command(resume=answer(question, True)), thread())
    assert far.effects == ["A:5", "B:5"]


def test_its_key_can_come_from_the_run(make, mode, far):
    pay = make(key=(from_context("tenant"), PER_THREAD, "order_id"))
    for tenant, id in ["xa", "xb", "ya", "xa"]:
        config = {"configurable": {"tenant": tenant, "thread_id": id}}
        mode.invoke(alone(lambda state: {"receipts": [mode.call(pay, "A")]}), {"order_id": ""}, config)
    assert len(far.effects) == 3


def test_it_acts_once_in_each_named_turn(make, mode, far):
    pay = make(key=PER_TURN)
    for turn in "aab":
        config = {"configurable": {"thread_id": "t", "guardednodes_turn": turn}}
        mode.invoke(
            alone(lambda state: {"receipts": [mode.call(pay, "A"), mode.call(pay, "A")]}), {"order_id": ""}, config
        )
    assert len(far.effects) == 2


def test_a_pure_node_cannot_call_it(make, mode, far):
    with pytest.raises(ImpureNode):
        pure_node(lambda state: mode.call(make(), "A"))({})
    assert far.effects == []


def test_a_graph_commits_it_or_rolls_it_back_by_its_state(make, mode, far):
    undo = Reversible(lambda entry: far.send(f"undo {entry.update} {entry.snapshot}") and None, lambda it: it["cents"])
    pay = make(recovery=undo)
    mode.call(pay, "A"), mode.call(pay, "B")
    mode.invoke(alone(commit_node(pay)), {"order_id": "A"})
    for id in "AB":
        mode.invoke(alone(rollback_node(pay)), {"order_id": id})
    mode.call(pay, "B")
    assert far.effects == ["A:5", "B:5", "undo rcpt-2 5", "B:5"]


def test_inside_a_tool_it_is_part_of_the_agents_turn(make, mode, far, ledger):
    trip, pay = Travel(far, ledger, mode), make(recovery=Reversible(lambda entry: far.send("undo") and None))
    trip.before["car"] = [SoldOut()]

    @tool
    def deposit(trip: str):
        """Pay a deposit."""
        return mode.call(pay, trip)

    assert "Undone: pay." in trip.ask(trip.agent(tools=[deposit, trip.tool("car")]), "deposit, car")
    assert far.effects == ["A:5", "undo"]


def test_many_calls_at_once_act_once_for_each_key(far, ledger):
    @guarded_function(name="pay", key="id", ledger=ledger)
    async def pay(id):
        await asyncio.sleep(0.01)
        return far.send(id)

    async def main():
        return await asyncio.gather(*(pay(n % 10) for n in range(50)))

    assert len(set(asyncio.run(main()))) == len(far.effects) == 10


def generates(order_id):
    yield


@pytest.mark.parametrize(
    "function, options, says",
    [
        (len, {"key": "order_id"}, "not one of its parameters"),
        (generates, {}, "generator"),
        ("pay", {}, "must be a function"),
        (lambda order_id: 0, {"ledger": None}, "ledger=None"),
        (lambda order_id: 0, {"flag": "paid"}, "no argument flag="),
        (lambda order_id: 0, {"on_doubt": "reply"}, "for tools"),
        (lambda order_id: 0, {"request": "cents"}, "not one of its parameters"),
        (lambda order_id: 0, {"recovery": Idempotent()}, "a function takes"),
        (lambda order_id: 0, {"expires_after": 60}, "timedelta"),
        (lambda order_id: 0, {"expires_after": NOW}, "more than zero"),
        (lambda order_id: 0, {"expires_after": DAY, "key": PER_TURN}, "PER_TURN"),
        (lambda order_id: 0, {"expires_after": DAY, "recovery": Reversible(print)}, "undo"),
    ],
)
def test_what_could_not_work_is_refused_at_once(ledger, function, options, says):
    with pytest.raises(GuardConfigError, match=says):
        guarded_function(function, **{"name": "pay", "key": "order_id", "ledger": ledger, **options})
