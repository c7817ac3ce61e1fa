"""A wrong argument gets a clear error, before any effect where that is possible."""

from datetime import timedelta
from typing import TypedDict

import pytest
from langgraph.errors import GraphInterrupt
from langgraph.types import Command
from support.shop import DAY, ORDER, Order, chain, charge_node, only

from guardednodes import (
    PER_TURN,
    Applied,
    GuardConfigError,
    Idempotent,
    InvalidKey,
    Irreversible,
    LedgerError,
    Reversible,
    guarded_node,
)

NO_LEDGER = {"ledger": ..., "request": ...}


def effect(state: Order):
    raise AssertionError("it must not run")


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ({"flag": None, **NO_LEDGER}, "nothing would stop a repeat"),
        ({"flag": "chraged"}, "flag field 'chraged' is not in Order"),
        ({"flag": True}, "name of a state field"),
        ({"key": "order"}, "key field 'order' is not in Order"),
        ({"request": ["amount", "price"]}, "request field 'price'"),
        ({"request": "charged"}, "can't be in the key or the request"),
        ({"name": None}, "key= needs name="),
        ({"name": " "}, "printable text"),
        ({"key": None}, "ledger= needs key="),
        ({"key": ()}, "key must be"),
        ({"key": 7}, "key must be"),
        ({"key": PER_TURN}, "PER_TURN is for tools"),
        ({"ledger": "effects.db"}, "open_ledger"),
        ({"reconcile": print, **NO_LEDGER}, "reconcile= needs ledger="),
        ({"dedupes_for": DAY, **NO_LEDGER}, "dedupes_for= needs ledger="),
        ({"on_doubt": "interrupt", **NO_LEDGER}, "on_doubt= needs ledger="),
        ({"reconcile": "x"}, "reconcile must be a function"),
        ({"dedupes_for": 3600}, "must be a timedelta"),
        ({"dedupes_for": timedelta(seconds=10)}, "longer than in_flight_for"),
        ({"wait": -DAY}, "zero or more"),
        ({"on_doubt": "retry"}, "'raise' or 'interrupt'"),
        ({"on_change": "keep"}, "drop on_change="),
        ({"request": None}, "ledger= needs request="),
        ({"ledger": None}, "Make the ledger before the guard"),
        ({"own_key": True}, "own_key= needs dedupes_for="),
        ({"shared": True}, "no argument shared="),
        ({"not_applied": ValueError()}, "exception classes or a predicate"),
        ({"not_applied": int}, "exception classes or a predicate"),
        ({"not_applied": GraphInterrupt, "on_doubt": "interrupt"}, "Ask in the pure half"),
        ({"flag": None, "on_skip": print}, "on_skip= needs flag="),
        ({"trust_flag": "yes"}, "True or False"),
        ({"dedupe_for": DAY}, "Did you mean dedupes_for="),
        ({"recovery": Irreversible}, "with the parentheses"),
        ({"recovery": Irreversible(confirm=True), **NO_LEDGER}, "confirm=True needs ledger="),
        ({"recovery": Reversible(print), **NO_LEDGER}, "Reversible needs ledger="),
        ({"recovery": Reversible(print, dedupes_for=5)}, "must be a timedelta"),
        ({"recovery": Idempotent(), "request": ..., "dedupes_for": DAY}, "drop dedupes_for="),
    ],
)
def test_a_wrong_argument_is_refused_when_the_node_is_made(guard, message, ledger):
    guard = {"flag": "charged", "name": "c", "key": "order_id", "request": (), "ledger": ledger, **guard}
    with pytest.raises(GuardConfigError, match=f"^effect: .*{message}"):
        guarded_node(effect, **{name: value for name, value in guard.items() if value is not ...})


def returns_text(state) -> str: ...
def routes(state) -> Command | None: ...
def takes_nothing(): ...
def generates(state):
    yield


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("charge", "must be a function"),
        (None, "must be a function"),
        (returns_text, "must return a state update"),
        (routes, "on_skip"),
        (takes_nothing, "must take the state"),
        (generates, "generator"),
    ],
)
def test_a_function_that_cannot_be_an_effect_is_refused(function, message):
    with pytest.raises(GuardConfigError, match=message):
        guarded_node(function, flag="charged")


@pytest.mark.parametrize(
    ("input", "message"), [({"chargd": False}, "is not in the state"), ({"charged": "false"}, "True or False")]
)
def test_a_flag_that_is_absent_or_no_bool_stops_the_effect(input, message, mode, far):
    Plain = TypedDict("Plain", {"order_id": str, **dict.fromkeys(input, bool)})
    with pytest.raises(GuardConfigError, match=message):
        mode.invoke(chain(charge_node(far, None, mode), schema=Plain), {"order_id": "A", **input})
    assert far.effects == []


@pytest.mark.parametrize("state", [{"order_id": "A"}, {"order_id": "A", "amount": object()}])
def test_a_request_that_is_missing_or_opaque_stops_the_effect(state, far, ledger):
    with pytest.raises(InvalidKey, match="request"):
        charge_node(far, ledger, request="amount")(state)
    assert far.effects == []


def test_a_call_that_lacks_an_argument_leaves_no_doubt(ledger):
    with pytest.raises(TypeError, match="config"):
        guarded_node(lambda state, config: None, name="c", key="order_id", request=(), ledger=ledger)(ORDER)
    assert list(ledger.entries()) == []


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ("rcpt", GuardConfigError),
        (["a"], GuardConfigError),
        ({"r": object()}, LedgerError),
    ],
)
def test_a_result_that_cannot_be_recorded_is_done_and_raises_until_one_is_supplied(result, error, mode, far, ledger):
    def charge(state):
        far.send("A")
        return result

    node = guarded_node(mode.fn(charge), name="c", key="order_id", request=(), ledger=ledger)
    with pytest.raises(error, match="recorded as done"):
        mode.call(node, ORDER)
    with pytest.raises(LedgerError, match="already done"):
        mode.call(node, ORDER)
    ledger.resolve(only(ledger).id, Applied({"receipt": "r"}))
    assert (mode.call(node, ORDER), far.effects) == ({"receipt": "r"}, ["A"])
