"""A mistyped answer and a drain are no failures, and an exception group is judged by the errors in it."""

import contextlib

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.runtime import RunControl
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError
from support.agents import agent
from support.modes import attempt, thread
from support.shop import ORDER, Order, chain, charge_node, only

from guardednodes import EffectInDoubt, Plan, Reversible, guarded_node, guarded_tool, pure_node
from guardednodes.agents import GuardMiddleware


class Approval(BaseModel):
    approved: bool


class SoldOut(Exception): ...


def approve():
    return interrupt("Go on?", response_schema=Approval).approved


def script(*tools):
    return [*(AIMessage("", tool_calls=[{"name": it, "args": {"trip": "T"}, "id": it}]) for it in tools), "Done."]


@pytest.fixture
def hotel(far, ledger):
    @guarded_tool(name="hotel", key="trip", ledger=ledger, recovery=Reversible(lambda entry: far.send("cancelled")))
    def hotel(trip: str) -> str:
        """Book the hotel."""
        return far.send("A")

    return hotel


@pytest.mark.parametrize("is_bare", [False, True], ids=["by id", "bare"])
@pytest.mark.parametrize("where", ["a plan", "a turn", "an effect that asks first"])
def test_a_mistyped_answer_is_asked_for_again(where, is_bare, hotel, far, ledger, checkpointer, mode):
    given = ORDER
    if where == "a plan":
        charge = charge_node(far, ledger, mode, recovery=Reversible(lambda entry: far.send("refunded")))
        review = pure_node(lambda state: approve() and None)
        review.__name__ = "review"
        graph = Plan([charge, review]).compile(Order, checkpointer=checkpointer)
    elif where == "a turn":
        review = tool("review", description="Ask.")(lambda trip: str(approve()))
        graph = agent(script("hotel", "review"), [hotel, review], checkpointer, GuardMiddleware(rollback_on=Exception))
        given = {"messages": "Go."}
    else:
        options = {"name": "c", "key": "order_id", "request": (), "ledger": ledger, "not_applied": GraphInterrupt}
        graph = chain(
            guarded_node(lambda state: approve() and far.send("A") and None, **options), checkpointer=checkpointer
        )
    (question,) = mode.invoke(graph, given, thread())["__interrupt__"]
    wrong, right = (Command(resume=it if is_bare else {question.id: it}) for it in ({"aproved": 1}, {"approved": True}))
    with pytest.raises(ValidationError):
        mode.invoke(graph, wrong, thread())
    assert "__interrupt__" not in mode.invoke(graph, right, thread())
    assert (far.effects, list(ledger.check())) == (["A"], [])


@pytest.mark.parametrize("passes_config", [False, True])
def test_a_drain_lets_a_graph_that_an_effect_runs_end_and_stops_the_run_after_it(
    passes_config, far, ledger, checkpointer
):
    control = RunControl()

    def draft(state):
        control.request_drain()

    def send(state):
        far.send("sent")

    def ship(state):
        far.send("shipped")

    @guarded_node(name="mail", key="order_id", request=(), ledger=ledger)
    def mail(state, config):
        chain(draft, send).invoke(state, config if passes_config else None)

    graph = chain(mail, ship, checkpointer=checkpointer)
    with pytest.raises(GraphDrained):
        graph.invoke(ORDER, thread(), control=control)
    assert (far.effects, list(ledger.check())) == (["sent"], [])
    graph.invoke(None, thread())
    assert far.effects == ["sent", "shipped"]


def grouped(*errors):
    return ExceptionGroup("a session", [ExceptionGroup("its reader", errors)])


@pytest.mark.parametrize("not_applied", [SoldOut, lambda error: isinstance(error, SoldOut)], ids=["class", "predicate"])
@pytest.mark.parametrize(("other", "status"), [(SoldOut(), "failed"), (TimeoutError(), "in_doubt")])
def test_a_group_proves_that_nothing_happened_only_if_each_error_in_it_does(
    not_applied, other, status, far, ledger, mode
):
    node = charge_node(far, ledger, mode, not_applied=not_applied)
    far.before.append(grouped(SoldOut(), other))
    assert (type(attempt(mode.call, node, ORDER)), only(ledger).status) == (ExceptionGroup, status)
    attempt(mode.call, node, ORDER)
    assert far.effects == ["A"] * (status == "failed")


def failing_turn(error, rollback_on, hotel, ledger, mode, *middleware):
    @guarded_tool(name="car", key="trip", ledger=ledger, not_applied=SoldOut, on_doubt="raise")
    def car(trip: str) -> str:
        """Book the car."""
        raise error

    graph = agent(script("hotel", "car"), [hotel, car], None, GuardMiddleware(rollback_on=rollback_on), *middleware)
    with contextlib.suppress(EffectInDoubt):
        mode.invoke(graph, {"messages": "Go."})


@pytest.mark.parametrize(
    "error", [grouped(SoldOut()), grouped(TimeoutError(), SoldOut())], ids=["alone", "among others"]
)
def test_a_group_rolls_a_turn_back_if_any_error_in_it_would(error, hotel, far, ledger, mode):
    failing_turn(error, SoldOut, hotel, ledger, mode)
    assert far.effects == ["A", "cancelled"]


@pytest.mark.parametrize(
    ("error", "effects"),
    [(type("ConnectionError", (OSError,), {})(), ["A"]), (ConnectionResetError(), ["A", "cancelled"])],
    ids=["another library's", "a subclass"],
)
def test_a_retry_matches_rollback_on_by_class_and_not_by_name(error, effects, hotel, far, ledger, mode):
    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0, jitter=False, on_failure="error")
    failing_turn(error, ConnectionError, hotel, ledger, mode, retry)
    assert far.effects == effects
