"""`PER_TURN`, when a model rewords a call, or something other than the user starts a human message."""

import pytest
from langchain.agents.middleware import SummarizationMiddleware, ToolRetryMiddleware, before_model
from langchain_core.messages import HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from support.agents import Model, agent, asks, call, replies, say
from support.modes import attempt, thread
from support.shop import NOW, only

from guardednodes import PER_TURN, Applied, InvalidKey, NotApplied, guarded_tool
from guardednodes.agents import GuardMiddleware


class Declined(Exception):
    pass


@pytest.fixture
def pay(mode, far, ledger):
    def make(**guard):
        def pay(to: str, memo: str = "") -> str:
            """Send money."""
            return far.send(to)

        guard |= {"not_applied": Declined, "in_flight_for": NOW, "on_doubt": "reply"}
        return guarded_tool(mode.fn(pay), name="pay", key=PER_TURN, ledger=ledger, **guard)

    return make


def paying(*messages):
    """Each message is its calls, as "to memo"."""
    for number, calls in enumerate(messages):
        if callable(calls):
            calls()
            continue
        parts = (it.partition(" ") for it in calls.split(", "))
        yield asks(*(call(f"{number}.{n}", "pay", to=to, memo=memo) for n, (to, _, memo) in enumerate(parts)))
    yield "OK"


@pytest.fixture(params=["middleware", "none"])
def turn(request, mode, checkpointer):
    def turn(tool, *messages, **config):
        middleware = [GuardMiddleware()] * (request.param == "middleware") + [ToolRetryMiddleware(max_retries=0)]
        state = mode.invoke(agent(paying(*messages), [tool], checkpointer, *middleware), say(), thread() | config)
        return [it.text for it in replies(state)]

    return turn


def test_a_doubt_holds_the_same_payment_in_other_words_until_the_turn_ends(pay, turn, far):
    far.after.append(TimeoutError())
    told = turn(pay(), "Sam lunch", "Sam for lunch", "Sam lunch")
    assert ("in other words" in told[1], "is unknown" in told[2], far.effects) == (True, True, ["Sam"])
    turn(pay(), "Bo rent")
    assert far.effects == ["Sam", "Bo"]


@pytest.mark.parametrize("verdict", [Applied("rcpt-1"), NotApplied()], ids=["applied", "not applied"])
def test_once_it_is_settled_the_same_call_lifts_the_hold(verdict, pay, turn, far, ledger):
    (far.after if isinstance(verdict, Applied) else far.before).append(TimeoutError())
    settle = lambda: ledger.resolve(only(ledger), verdict)  # noqa: E731
    told = turn(pay(), "Sam lunch", settle, "Sam for lunch", "Sam lunch", "Bo rent")
    assert ("in other words" in told[1], "rcpt-1" in told[2], far.effects) == (True, True, ["Sam", "Bo"])


def test_it_holds_no_call_of_the_same_message(pay, turn, far):
    far.after.append(TimeoutError())
    turn(pay(), "Sam lunch, Bo rent", max_concurrency=1)
    assert sorted(far.effects) == ["Bo", "Sam"]


def test_nor_any_of_a_guard_that_names_its_request(pay, turn, far):
    far.after.append(TimeoutError())
    turn(pay(request="to"), "Sam lunch", "Sam for lunch", "Bo rent")
    assert far.effects == ["Sam", "Bo"]


def test_a_refusal_or_a_success_holds_nothing(pay, turn, far):
    far.before.append(Declined())
    turn(pay(), "Sam lunch", "Sam for lunch", "Bo rent")
    assert far.effects == ["Sam", "Bo"]


def interloper(kind):
    if kind == "summary":
        model = Model(messages=iter(["Pay them."] * 9))
        return SummarizationMiddleware(model, trigger=("messages", 3), keep=("messages", 2))
    return before_model(lambda state, runtime: {"messages": [HumanMessage("Go on.")]})


@pytest.mark.parametrize("kind", ["summary", "nudge"])
@pytest.mark.parametrize("middleware", [[], [GuardMiddleware()]], ids=["none", "middleware"])
def test_a_human_message_that_is_not_the_users_starts_no_second_payment(kind, middleware, pay, mode, far, checkpointer):
    graph = agent(paying("Sam", "Bo", "Sam"), [pay()], checkpointer, *middleware, interloper(kind))
    result = attempt(mode.invoke, graph, say(), thread())
    assert isinstance(result, dict) if middleware else type(result) is InvalidKey and "GuardMiddleware" in str(result)
    assert far.effects == ["Sam", "Bo"]


def test_a_chat_that_loops_within_one_run_pays_in_each_turn(pay, mode, far, checkpointer):
    inner = agent([*paying("Sam"), *paying("Sam")], [pay()])
    builder = StateGraph(MessagesState).add_sequence([("user", lambda state: say("Pay Sam.")), ("agent", inner)])
    builder.add_edge(START, "user")
    builder.add_conditional_edges("agent", lambda it: "user" if len(it["messages"]) < 8 else END)
    mode.invoke(builder.compile(checkpointer), {"messages": []}, thread())
    assert far.effects == ["Sam", "Sam"]
