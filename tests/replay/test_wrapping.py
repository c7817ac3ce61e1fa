"""Values that a factory makes up, and hosts and decorators that wrap what is guarded."""

import asyncio
import contextlib
import copy
import dataclasses
import functools
import uuid
from datetime import datetime

import pytest
from langchain_core.messages import AIMessage
from langgraph.types import Command
from pydantic import BaseModel, Field
from support.agents import agent
from support.modes import thread
from support.shop import ORDER, chain

from guardednodes import (
    PER_TURN,
    GuardConfigError,
    Irreversible,
    KeyConflict,
    answer,
    fingerprint,
    guarded_function,
    guarded_node,
    guarded_tool,
)


@dataclasses.dataclass
class AsDataclass:
    cents: int
    ref: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    at: datetime = dataclasses.field(default_factory=datetime.now)
    currency: str = dataclasses.field(default_factory=lambda: "usd")


class AsModel(BaseModel):
    cents: int
    ref: str = Field(default_factory=lambda: uuid.uuid4().hex)
    at: datetime = Field(default_factory=datetime.now)
    currency: str = Field(default_factory=lambda: "usd")


@pytest.fixture(params=[AsDataclass, AsModel])
def record(request):
    return request.param


@pytest.mark.parametrize(
    ("second", "payments"),
    [({}, 1), ({"currency": "usd"}, 1), ({"currency": "eur"}, 2), ({"ref": "mine"}, 2)],
    ids=["the same", "a default spelt out", "another constant", "a value that is given"],
)
def test_only_what_a_model_gave_tells_two_calls_of_a_turn_apart(second, payments, record, far, ledger, checkpointer):
    def pay(transfer):
        """Pay."""
        return far.send(transfer.cents)

    pay.__annotations__ = {"transfer": record}
    calls = [
        {"name": "pay", "args": {"transfer": {"cents": 5, **more}}, "id": str(n)} for n, more in enumerate([{}, second])
    ]
    script = [*(AIMessage("", tool_calls=[call]) for call in calls), "Done."]
    graph = agent(script, [guarded_tool(pay, name="pay", key=PER_TURN, ledger=ledger)], checkpointer)
    graph.invoke({"messages": "Pay."}, thread())
    assert far.effects == [5] * payments


@pytest.mark.parametrize("guard", ["function", "node"])
def test_a_made_up_value_is_stored_and_is_no_conflict(guard, far, ledger):
    record = AsModel
    options = {"name": "pay", "key": "order", "ledger": ledger}
    function = guarded_function(lambda order, transfer: far.send(transfer.cents) and None, **options)
    node = guarded_node(lambda state: far.send(state["transfer"].cents) and None, request="transfer", **options)

    def pay(transfer):
        return function("A", transfer) if guard == "function" else node({"order": "A", "transfer": transfer})

    pay(first := record(cents=5)), pay(record(cents=5))
    for changed in (record(cents=6), record(cents=5, currency="eur"), record(cents=5, ref="mine")):
        with pytest.raises(KeyConflict):
            pay(changed)
    assert (far.effects, fingerprint(next(ledger.entries()).request["transfer"])) == ([5], fingerprint(first))


@pytest.mark.parametrize("made", ["in the node", "in the state"])
def test_an_approval_fits_a_request_with_a_made_up_value(made, far, ledger, checkpointer):
    @guarded_function(name="pay", key="order", ledger=ledger, recovery=Irreversible(confirm=True))
    def pay(order, transfer):
        far.send(transfer.cents)

    def node(state):
        pay("A", state["receipt"] if made == "in the state" else AsModel(cents=5))

    graph = chain(node, checkpointer=checkpointer)
    (gate,) = graph.invoke({"receipt": AsModel(cents=5)}, thread())["__interrupt__"]
    graph.invoke(Command(resume=answer(gate, True)), thread())
    assert far.effects == [5]


def test_an_approval_covers_no_other_value_that_was_given(record, far, ledger, checkpointer):
    refs = ["bob", "ann"]

    @guarded_function(name="pay", key="order", ledger=ledger, recovery=Irreversible(confirm=True))
    def pay(order, transfer):
        far.send(transfer.ref)

    graph = chain(lambda state: pay("A", record(cents=5, ref=refs.pop(), at=datetime.min)), checkpointer=checkpointer)
    (gate,) = graph.invoke(ORDER, thread())["__interrupt__"]
    assert ("__interrupt__" in graph.invoke(Command(resume=answer(gate, True)), thread()), far.effects) == (True, [])


def test_a_function_pays_once_in_a_turn_or_says_that_it_cannot_tell(record, far, ledger):
    pay = guarded_function(lambda transfer: far.send(transfer.cents), name="pay", key=PER_TURN, ledger=ledger)

    def twice(state):
        pay(record(cents=5))
        with pytest.raises(KeyConflict, match="request=") if record is AsDataclass else contextlib.nullcontext():
            pay(record(cents=5))

    chain(twice).invoke(ORDER, {"configurable": {"thread_id": "t", "guardednodes_turn": "1"}})
    assert far.effects == [5]


@pytest.fixture
def pay(far, ledger):
    @guarded_tool(name="pay", key="bill", ledger=ledger)
    def pay(bill: str) -> str:
        """Pay a bill."""
        return far.send(bill)

    return pay


@pytest.mark.parametrize("field", ["func", "coroutine"])
def test_a_wrapper_that_a_guarded_tool_would_never_run_is_refused(field, pay):
    for replace in (lambda: setattr(pay, field, print), lambda: pay.model_copy(update={field: print})):
        with pytest.raises(GuardConfigError, match="Wrap the function first"):
            replace()


def test_a_deep_copy_of_a_tool_shares_its_guard(pay, far, mode):
    for one in (copy.deepcopy(pay), pay.model_copy(deep=True), pay):
        mode.invoke(one, {"bill": "B"})
    assert far.effects == ["B"]


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def logging(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        print("called")
        return result

    return wrapper


def running(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(function(*args, **kwargs))

    return wrapper


@pytest.mark.parametrize("decorators", [[passing_on], [logging, passing_on], [running], [running, logging]])
@pytest.mark.parametrize("guard", [guarded_function, guarded_node])
def test_an_async_function_under_a_plain_decorator_is_awaited_unless_that_runs_it(guard, decorators, far, ledger):
    async def pay(state):
        return {"receipt": far.send("A")}

    pay = functools.reduce(lambda function, decorator: decorator(function), decorators, pay)
    guarded, finish = guard(pay, name="pay", key=lambda given: "A", request=(), ledger=ledger), asyncio.run
    results = [guarded(ORDER) if running in decorators else finish(guarded(ORDER)) for _ in range(2)]
    assert (results, far.effects) == ([{"receipt": "rcpt-1"}] * 2, ["A"])
