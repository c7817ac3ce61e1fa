"""Mistakes that would give a wrong result are refused first, and what only looks like one is not."""

import functools
import uuid

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command, interrupt
from support.agents import call
from support.modes import attempt, thread
from support.shop import ORDER, Order, chain, charge_node, only

from guardednodes import (
    Applied,
    EffectInDoubt,
    GuardConfigError,
    InvalidKey,
    KeyConflict,
    NotApplied,
    Plan,
    Reversible,
    guarded_function,
    guarded_node,
    guarded_tool,
    pure_node,
)


@pytest.fixture(params=["ledger", "no ledger"])
def level(request, ledger):
    return ledger if request.param == "ledger" else None


def test_a_key_function_that_gives_a_new_key_each_time(level, mode, far):
    with pytest.raises(InvalidKey, match="two keys for one state"):
        mode.invoke(chain(charge_node(far, level, mode, key=lambda state: uuid.uuid4())), ORDER)
    assert far.effects == []


@pytest.mark.parametrize("guard", [guarded_tool, guarded_function])
def test_and_for_a_tool_or_a_function(guard, far, ledger):
    def pay(cents: int):
        """Pay."""
        far.send("A")

    pay = guard(pay, name="pay", key=lambda arguments: uuid.uuid4(), ledger=ledger)
    with pytest.raises(InvalidKey, match="two keys for one state"):
        pay.invoke({"cents": 5}) if guard is guarded_tool else pay(5)
    assert far.effects == []


def test_a_changed_amount_is_a_conflict(mode, far, ledger):
    graph = chain(charge_node(far, ledger, mode, request="amount"))
    mode.invoke(graph, ORDER)
    with pytest.raises(KeyConflict, match="differ in amount"):
        mode.invoke(graph, {**ORDER, "amount": 99})
    assert far.effects == ["A"]


@pytest.mark.parametrize("inside", [lambda node: node, chain], ids=["its own", "its parent's"])
@pytest.mark.parametrize("cache", [InMemoryCache, type(None)], ids=["a cache", "no cache"])
def test_a_cache_policy(inside, cache, level, mode, far):
    builder = StateGraph(Order).add_node("it", inside(charge_node(far, level, mode)), cache_policy=CachePolicy())
    result = attempt(mode.invoke, builder.add_edge(START, "it").compile(cache=cache()), ORDER)
    assert ("Drop that cache_policy" in str(result), far.effects) == ((True, []) if cache() else (False, ["A"]))


def test_a_cached_task_around_a_function(far, ledger):
    pay = guarded_function(lambda id: far.send(id), name="pay", key="id", ledger=ledger)
    cached = task(pay, cache_policy=CachePolicy())
    with pytest.raises(GuardConfigError, match="cache_policy"):
        entrypoint(cache=InMemoryCache())(lambda id: cached(id).result()).invoke("A")
    assert far.effects == []


@pytest.fixture
def two(mode, far, level):
    """Two functions with one name."""

    def two(first=None, second_key="order_id"):
        def charge(state):
            return first or (far.send("charge") and {})

        def email(state):
            far.send("email")

        guard = {"name": "shop", **({"ledger": level, "request": ()} if level else {})}
        state = type(Order)("Two", (), {"__annotations__": {**Order.__annotations__, "mailed": bool}})
        charge = guarded_node(mode.fn(charge), flag="charged", key="order_id", **guard)
        return chain(charge, guarded_node(mode.fn(email), flag="mailed", key=second_key, **guard), schema=state)

    return two


def test_two_functions_with_one_name_and_key(two, mode, far):
    with pytest.raises(GuardConfigError, match=r"email has the name 'shop'.*charge.*name= of its own"):
        mode.invoke(two(), ORDER)
    assert far.effects == ["charge"]


def test_they_may_share_a_name_with_other_keys(two, mode, far):
    mode.invoke(two(second_key="amount"), ORDER)
    assert far.effects == ["charge", "email"]


def test_or_if_one_takes_over_from_another_that_was_refused(two, mode, far):
    mode.invoke(two(first=NotApplied()), ORDER)
    assert far.effects == ["email"]


def test_one_function_may_be_guarded_twice(mode, far, ledger):
    nodes = [(name, charge_node(far, ledger, mode)) for name in ("first", "again")]
    mode.invoke(StateGraph(Order).add_sequence(nodes).add_edge(START, "first").compile(), ORDER)
    assert far.effects == ["A"]


@pytest.mark.parametrize(
    ("text", "is_error"),
    [("Error: the bank is closed", True), ("Error code 5", True), ("ERROR no", True), ("Errors found: 0", False)],
)
def test_a_tools_text_that_starts_with_error_is_a_doubt_unless_it_has_a_judge(text, is_error, mode, ledger):
    def refund(order_id: str) -> str:
        """Refund an order."""
        return text

    tool = guarded_tool(mode.fn(refund), name="a", key="order_id", ledger=ledger)
    assert mode.invoke(tool, call(order_id="A")).text == text
    again = attempt(mode.invoke, tool, call(order_id="A"))
    assert (isinstance(again, EffectInDoubt), only(ledger).status) == (is_error, "in_doubt" if is_error else "done")
    judged = guarded_tool(mode.fn(refund), name="b", key="order_id", ledger=ledger, judge=lambda text: Applied())
    assert ["already been done" in mode.invoke(judged, call(order_id="A")).text for _ in range(2)] == [False, True]


def test_a_delivery_with_another_amount_leaves_a_waiting_plan_alone(mode, far, ledger, checkpointer):
    charge = charge_node(far, ledger, mode, request="amount", recovery=Reversible(lambda entry: far.send("refund")))

    def review(state):
        interrupt("Ship it?")

    graph = Plan([charge, pure_node(review)]).compile(Order, checkpointer=checkpointer)
    mode.invoke(graph, ORDER, thread("good"))
    with pytest.raises(KeyConflict):
        mode.invoke(graph, {**ORDER, "amount": 1}, thread("bad"))
    assert mode.invoke(graph, Command(resume=True), thread("good"))["receipt"] == "rcpt-1"
    assert (far.effects, list(ledger.check())) == (["A"], [])


@pytest.mark.parametrize("made_by", ["a factory", "partial"])
def test_two_nodes_of_one_function_with_one_name_and_key(made_by, far, ledger):
    def notify(channel, state):
        far.send(channel)

    def notifier(channel):
        effect = functools.partial(notify, channel) if made_by == "partial" else lambda state: notify(channel, state)
        return channel, guarded_node(effect, name="notify", key="order_id", request=(), ledger=ledger)

    graph = StateGraph(Order).add_sequence([notifier("email"), notifier("sms")]).add_edge(START, "email").compile()
    with pytest.raises(GuardConfigError, match="name= of its own"):
        graph.invoke(ORDER)
    assert far.effects == ["email"]
