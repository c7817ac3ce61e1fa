"""Nodes and states as people write them: methods, bare lists, unset flags, and values that a checkpoint respells."""

import dataclasses
import functools
import operator
import os
import subprocess
import sys
from datetime import date, datetime
from typing import Annotated, TypedDict
from zoneinfo import ZoneInfo

import pytest
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Overwrite, Send
from support import ROOT
from support.modes import thread

from guardednodes import (
    Flag,
    GuardConfigError,
    Idempotent,
    InvalidKey,
    Irreversible,
    Isolated,
    KeyConflict,
    Plan,
    Reversible,
    guarded_node,
    guarded_tool,
    pure_node,
    rollback_node,
)


class Order(TypedDict):
    order_id: str
    receipt: str
    charged: Flag


def chain(schema, *nodes, saver=None, **options):
    builder = StateGraph(schema).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(saver, **options)


@pytest.fixture
def shop(far, ledger, mode):
    class Shop:
        order_id, prefix = "the shop's own", "by the shop"

        @pure_node
        def prepare(self, state: Order):
            return {"receipt": self.prefix}

        undo = Reversible(lambda entry: far.send(f"undo {entry.parts[0]}") and None)

        @guarded_node(flag="charged", name="charge", key="order_id", request=(), ledger=ledger, recovery=undo)
        @mode.fn
        def charge(self, state: Order, config):
            return {"receipt": f"{far.send(state['order_id'])} {self.prefix}"}

    return Shop()


def test_a_method_is_guarded_on_its_state(shop, mode, far):
    graph = chain(Order, shop.prepare, shop.charge)
    receipts = [mode.invoke(graph, {"order_id": id})["receipt"] for id in "ABA"]
    assert receipts == ["rcpt-1 by the shop", "rcpt-2 by the shop", "rcpt-1 by the shop"]
    mode.invoke(chain(Order, rollback_node(shop.charge)), {"order_id": "B"})
    assert far.effects == ["A", "B", "undo B"]


def test_methods_are_steps_of_a_plan(shop, mode, far):
    plan = Plan({shop.prepare: [], shop.charge: [shop.prepare]})
    assert mode.invoke(plan.compile(Order), {"order_id": "A"})["receipt"] == "rcpt-1 by the shop"
    mode.invoke(plan.mirror().compile(Order), {"order_id": "A"})
    assert far.effects == ["A", "undo A"]


def test_a_method_whose_instance_has_another_name_is_refused(far, ledger):
    class Shop:
        order_id = "the shop's own"

        @guarded_node(name="charge", key="order_id", request=(), ledger=ledger)
        def charge(this, state):
            far.send("x")

    with pytest.raises(GuardConfigError, match="is a method"):
        Shop().charge({"order_id": "A"})
    assert far.effects == []


@pytest.mark.parametrize("wrap", [tool, lambda function: function])
def test_a_method_is_no_tool_until_it_is_bound(far, ledger, mode, wrap):
    class Shop:
        def refund(self, order_id: str):
            """Refund."""
            return far.send(order_id)

    options = {"name": "refund", "key": "order_id", "ledger": ledger}
    with pytest.raises(GuardConfigError, match="bound method"):
        guarded_tool(wrap(Shop.refund), **options)
    refund = guarded_tool(wrap(Shop().refund), **options)
    assert [mode.invoke(refund, {"order_id": id}) for id in "ABA"] == ["rcpt-1", "rcpt-2", "rcpt-1"]


def joined(old, writes):
    return [*old, *(item for write in writes for item in write)]


def summed(old, writes):
    return old + sum(writes)


class Logged(TypedDict):
    order_id: str
    log: Annotated[list, DeltaChannel(joined)]
    total: Annotated[int, DeltaChannel(summed)]


def logging_step(name, ledger, recovery, hint):
    def step(state):
        return {"log": [name], "total": 1}

    step.__name__, step.__annotations__ = name, {"state": hint} if hint else {}
    return guarded_node(step, name=name, key="order_id", request=(), ledger=ledger, recovery=recovery)


@pytest.mark.parametrize("hint", [Logged, None])
def test_two_undos_both_reach_a_delta_channel(ledger, mode, hint):
    a, b = (
        logging_step(n, ledger, Reversible(lambda entry: {"log": [entry.name.upper()], "total": 10}), hint)
        for n in "ab"
    )
    state = mode.invoke(chain(Logged, a, b, rollback_node(a, b)), {"order_id": "A"})
    assert (state["log"], state["total"]) == (["a", "b", "B", "A"], 22)


def test_a_promote_and_a_step_both_reach_a_delta_channel(ledger, mode):
    stage = logging_step("a", ledger, Isolated(lambda entry: {"log": ["promoted"], "total": 10}, print), Logged)
    state = mode.invoke(
        Plan([stage, logging_step("b", ledger, Irreversible(), Logged)]).compile(Logged), {"order_id": "A"}
    )
    assert (state["log"], state["total"]) == (["a", "promoted", "b"], 12)


def test_a_rollback_passes_over_a_guard_whose_key_is_under_a_none(far, ledger, mode):
    def guard(name, key):
        undo = Reversible(lambda entry: far.send(f"undo {name}") and None)
        return guarded_node(lambda state: None, name=name, key=key, request=(), ledger=ledger, recovery=undo)

    charge, ship = guard("charge", "order_id"), guard("ship", lambda state: state["parcel"]["id"])
    charge(state := {"order_id": "A", "parcel": None})
    mode.invoke(rollback_node(charge, ship), state)
    assert far.effects == ["undo charge"]
    with pytest.raises(InvalidKey, match="can't read the state"):
        ship(state)
    with pytest.raises(TypeError):  # a key function that is simply wrong must not pass for a step that has not run
        mode.invoke(rollback_node(guard("odd", lambda state: state["order_id"] + 1)), state)


FREE = [pure_node, guarded_node(recovery=Idempotent())]


@pytest.mark.parametrize("wrap", FREE, ids=["pure", "idempotent"])
def test_a_function_with_no_argument_is_as_it_was(wrap, mode):
    fetch = task(wrap(mode.fn(lambda: 7)))

    async def awaits(input):
        return await fetch()

    assert mode.invoke(entrypoint()(awaits if mode.is_async else lambda input: fetch().result()), 0) == 7


@pytest.mark.parametrize("wrap", FREE, ids=["pure", "idempotent"])
def test_a_state_that_is_a_bare_list_is_as_it_was(wrap, mode):
    def step(state):
        return [len(state)]

    assert mode.invoke(chain(Annotated[list, operator.add], wrap(mode.fn(step))), ["a"]) == ["a", 1]


class HandWritten(TypedDict, total=False):
    order_id: str
    charged: bool


@pytest.mark.parametrize("hint", [HandWritten, None])
def test_a_thread_in_flight_whose_plain_flag_was_never_set_takes_the_guard(mode, far, hint):
    def charge(state):
        far.send(state["order_id"])

    charge.__annotations__, saver = {"state": hint} if hint else {}, InMemorySaver()
    mode.invoke(chain(HandWritten, charge, saver=saver, interrupt_before=["charge"]), {"order_id": "A"}, thread())
    guarded = chain(HandWritten, guarded_node(mode.fn(charge), flag="charged"), saver=saver)
    for input in [None, Command(goto="charge")]:
        assert mode.invoke(guarded, input, thread())["charged"] is True
    assert far.effects == ["A"]


@pytest.mark.parametrize("case", ["undeclared", "sent"])
def test_a_flag_that_the_node_could_never_see_is_still_refused(mode, far, case):
    builder = StateGraph(HandWritten).add_node(
        "charge", guarded_node(far.send, flag="paid" if case == "undeclared" else "charged")
    )
    builder.add_conditional_edges(START, lambda state: Send("charge", {}) if case == "sent" else "charge")
    with pytest.raises(GuardConfigError, match="is not in the state"):
        mode.invoke(builder.compile(), {"order_id": "A"})
    assert far.effects == []


@pytest.mark.parametrize(
    "clear", [Overwrite(False), {"__overwrite__": False}, {"type": "__overwrite__", "value": False}], ids=repr
)
def test_a_flag_takes_every_form_of_overwrite(clear):
    assert chain(Order, ("clear", lambda state: {"charged": clear})).invoke({"charged": True})["charged"] is False


@dataclasses.dataclass
class Seats:
    taken: set


NOON = datetime(2030, 1, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))
RESPELT = {
    "a set of tuples": ({("a", 1), ("b", 2), ("c", 3)}, {("a", 1), ("b", 3), ("c", 2)}),
    "a frozen set, nested": ({"x": [frozenset([(1, 2)])]}, {"x": [frozenset([(2, 1)])]}),
    "in a dataclass": (Seats({(1, 2), (3, 4)}), Seats({(1, 2)})),
    "a zoned time as a key": ({NOON: 1}, {NOON.replace(hour=13): 1}),
    "with a date beside it": ({NOON: 1, date(2030, 1, 1): {(1, 2)}}, {NOON: 2, date(2030, 1, 1): {(1, 2)}}),
}


@pytest.mark.parametrize("first_is_fresh", [True, False])
@pytest.mark.parametrize("case", RESPELT)
def test_a_request_that_a_checkpoint_respells_is_no_conflict(case, first_is_fresh, far, ledger):
    def checkpointed(value):
        serde = JsonPlusSerializer()
        return serde.loads_typed(serde.dumps_typed(value))

    node = guarded_node(lambda state: far.send("x") and None, name="x", key="id", request="asked", ledger=ledger)
    same, other = RESPELT[case]
    for asked in [same, checkpointed(same)][:: 1 if first_is_fresh else -1]:
        node({"id": 1, "asked": asked})
    for asked in [other, checkpointed(other)]:
        with pytest.raises(KeyConflict):
            node({"id": 1, "asked": asked})
    assert far.effects == ["x"]


def test_partials_are_named_after_their_functions():
    def charge(state, cents): ...
    def ship(state, by): ...

    nodes = [
        pure_node(functools.partial(charge, cents=5)),
        guarded_node(functools.partial(ship, by="air"), flag="charged"),
    ]
    assert list(StateGraph(Order).add_sequence(nodes).nodes) == ["charge", "ship"]


@pytest.mark.slow
def test_the_tests_that_serialise_pass_in_strict_mode_too():
    files = ["nodes/test_types_in_strict_mode.py", "nodes/test_node_shapes.py", "functions/test_function_results.py"]
    files += ["nodes/test_flags.py", "tools/test_results.py", "tools/test_replayed_handoffs.py", "nodes/test_keys.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "--tb=short", "-k", "not async", *files]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    run = subprocess.run(
        command, cwd=ROOT / "tests", env={**env, "LANGGRAPH_STRICT_MSGPACK": "true"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
