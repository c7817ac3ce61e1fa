"""A guarded node keeps all that LangGraph offers a node."""

import asyncio
import contextlib
import dataclasses
import functools
import operator
from typing import Annotated, Literal, TypedDict

import pydantic
import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite, StreamWriter, interrupt
from support.modes import thread
from support.shop import DAY, ORDER, RETRY, Order, chain, charge_node

from guardednodes import (
    PER_THREAD,
    Applied,
    EffectInDoubt,
    Flag,
    GuardConfigError,
    ImpureNode,
    InvalidKey,
    NotApplied,
    StaleFlag,
    current_key,
    guarded_node,
    idempotency_key,
    pure_node,
    split_node,
)


def test_three_cycles_over_a_plain_dict(mode, far):
    def prepare(state):
        return {"attempts": state["attempts"] + 1}

    def charge(state):
        return {"receipt": far.send("A")}

    nodes = split_node(mode.fn(prepare), mode.fn(charge), flag="charged")
    assert (nodes.pure.__name__, nodes.guarded.__name__) == ("prepare", "charge")
    state = {"attempts": 0, "charged": False}
    for node in nodes * 3:
        state = {**state, **mode.call(node, state)}
    assert (state, far.effects) == ({"attempts": 3, "charged": True, "receipt": "rcpt-1"}, ["A"])


@dataclasses.dataclass
class DataOrder:
    order_id: str
    charged: Flag = False
    receipt: str = ""


class ModelOrder(pydantic.BaseModel):
    order_id: str
    charged: Flag = False
    receipt: str | None = None


@pytest.mark.parametrize("schema", [DataOrder, ModelOrder])
def test_dataclass_and_pydantic_state_in_and_out(schema, mode, far, ledger, checkpointer):
    def charge(state):
        return schema(order_id=state.order_id, receipt=far.send(state.order_id))

    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger)
    graph = chain(node, schema=schema, checkpointer=checkpointer)
    for _ in range(2):  # a fresh input resets the flag
        state = mode.invoke(graph, schema(order_id="A"), thread())
        assert state == {"order_id": "A", "charged": True, "receipt": "rcpt-1"}
    assert far.effects == ["A"]


@pytest.mark.parametrize("wrap", [pure_node, guarded_node(flag="charged")])
def test_injected_arguments_and_the_input_schema_arrive(wrap, mode):
    class Narrow(TypedDict):
        charged: bool

    seen = []

    def node(state: Narrow, config: RunnableConfig, *, runtime: Runtime, store: BaseStore, writer: StreamWriter):
        seen.extend([state, config["configurable"]["thread_id"], runtime.context, store, callable(writer)])

    store = InMemoryStore()
    graph = StateGraph(Order).add_sequence([wrap(mode.fn(node))]).add_edge(START, "node").compile(store=store)
    mode.invoke(graph, ORDER, thread(), context={"user": 1})
    assert seen == [{"charged": False}, "t", {"user": 1}, store, True]


def test_a_sync_effect_runs_under_ainvoke(far, ledger):
    assert asyncio.run(chain(charge_node(far, ledger)).ainvoke(ORDER))["receipt"] == "rcpt-1"


def test_partials_methods_callable_objects_and_lambdas_that_return_a_coroutine(far, ledger):
    class Client:
        def method(self, state: Order):
            far.send("method")

        async def __call__(self, state: Order):
            far.send("object")

    def send(state, what):
        far.send(what)

    client = Client()
    effects = [client.method, client, functools.partial(send, what="partial"), lambda state: client(state)]
    nodes = [
        guarded_node(effect, name=f"n{n}", key="order_id", request=(), ledger=ledger)
        for n, effect in enumerate(effects)
    ]
    assert [node.__name__ for node in nodes] == ["method", "Client", "send", "<lambda>"]
    for _ in range(2):
        asyncio.run(chain(*nodes).ainvoke(ORDER))
    assert far.effects == ["method", "object", "partial", "object"]


@pytest.mark.parametrize("level", ["flag", "ledger"])
def test_a_command_keeps_its_drawn_edges_and_a_skip_keeps_its_route(level, mode, far, ledger, checkpointer):
    def charge(state: Order) -> Command[Literal["ship"]]:
        return Command(update={"receipt": far.send("A")}, goto="ship")

    guard = {"name": "c", "key": "order_id", "request": (), "ledger": ledger}
    if level == "flag":
        guard = {"key": PER_THREAD, "on_skip": lambda state: Command(goto="ship")}
    builder = StateGraph(Order).add_node(guarded_node(mode.fn(charge), flag="charged", **guard))
    builder.add_node("ship", lambda state: {"attempts": state.get("attempts", 0) + 1}).add_edge(START, "charge")
    graph = builder.compile(checkpointer)
    assert ("charge", "ship") in {(edge.source, edge.target) for edge in graph.get_graph().edges}
    mode.invoke(graph, ORDER, thread())
    assert mode.invoke(graph, ORDER, thread())["attempts"] == 2
    assert far.effects == ["A"]


@pytest.mark.parametrize("command", [Command(goto="x"), Command(graph=Command.PARENT)])
def test_a_route_that_a_skip_would_lose_gets_a_warning(command):
    with pytest.warns(UserWarning, match="can replay it"):
        guarded_node(lambda state: command, flag="charged")({"charged": False})


def test_a_command_to_the_parent_is_replayed(mode, far, ledger, checkpointer):
    def charge(state):
        return Command(graph=Command.PARENT, update={"receipt": far.send("A")}, goto="ship")

    inner = chain(guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger))
    builder = StateGraph(Order).add_node("inner", inner).add_edge(START, "inner")
    graph = builder.add_node("ship", lambda state: {"attempts": state.get("attempts", 0) + 1}).compile(checkpointer)
    mode.invoke(graph, ORDER, thread())
    assert mode.invoke(graph, ORDER, thread())["attempts"] == 2
    assert far.effects == ["A"]


def test_a_subgraph_that_its_parent_retries_acts_once(mode, far, ledger):
    errors = [ConnectionError()]

    def flaky(state):
        if errors:
            raise errors.pop()

    builder = StateGraph(Order).add_node("inner", chain(charge_node(far, ledger, mode), flaky), retry_policy=RETRY)
    assert mode.invoke(builder.add_edge(START, "inner").compile(), ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_an_exception_passes_on_unchanged_to_the_error_handler(mode, far, ledger):
    far.after.append(KeyError("x"))
    graph = chain(charge_node(far, ledger, mode), error_handler=lambda state: {"receipt": "handled"})
    assert mode.invoke(graph, ORDER)["receipt"] == "handled"


@pytest.mark.parametrize("error", [ValueError("x"), StopIteration(), KeyboardInterrupt()])
def test_any_exception_is_the_same_object_and_leaves_a_doubt(error, far, ledger):
    far.after.append(error)
    with pytest.raises(type(error)) as raised:
        charge_node(far, ledger)(ORDER)
    assert raised.value is error
    with pytest.raises(EffectInDoubt):
        charge_node(far, ledger)(ORDER)


def test_within_a_step_true_wins_and_a_later_step_overwrites():
    builder = StateGraph(Order)
    for name, value in (("a", False), ("b", True), ("c", False)):
        builder.add_node(name, lambda state, value=value: {"charged": value}).add_edge(START, name)
    builder.add_node("later", lambda state: {"charged": Overwrite(False)}).add_edge("a", "later")
    states = builder.compile().stream({"amount": 1}, stream_mode="values")
    assert [state["charged"] for state in states] == [False, True, False]


@pytest.mark.parametrize("level", ["flag", "ledger"])
def test_a_refusal_passes_its_update_on_with_the_flag_clear(level, mode, ledger):
    keys = []

    def charge(state):
        keys.append(current_key())
        return NotApplied({"receipt": "declined"}) if len(keys) == 1 else {"receipt": "paid"}

    node = guarded_node(
        mode.fn(charge),
        flag="charged",
        name="c",
        key="order_id",
        **{"ledger": ledger, "request": ()} if level == "ledger" else {},
    )
    assert mode.call(node, {**ORDER, "charged": False}) == {"receipt": "declined", "charged": False}
    assert mode.call(node, {**ORDER, "charged": False}) == {"receipt": "paid", "charged": True}
    assert keys == [idempotency_key("c", "A"), idempotency_key("c", "A", generation=int(level == "ledger"))]


def test_the_key_level_closes_the_window_where_the_far_end_honours_keys(mode, far):
    def charge(state):
        return {"receipt": far.send("A", current_key(), dedupe=True)}

    far.after.append(ConnectionError())
    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id")
    assert mode.invoke(chain(node, retry_policy=RETRY), ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_per_thread_is_the_thread_id_however_it_was_passed(mode, far, ledger):
    graph = chain(charge_node(far, ledger, mode, key=(PER_THREAD, "amount")))
    for id in (42, "42", 43):
        mode.invoke(graph, ORDER, thread(id))
    assert far.keys == [idempotency_key("shop.charge", id, 5) for id in (42, 43)]
    with pytest.raises(InvalidKey, match="thread_id"):
        mode.invoke(graph, ORDER)


def test_an_effect_reached_from_a_pure_node_does_not_act(mode, far, ledger):
    inner = chain(charge_node(far, ledger, mode))

    def prepare(state):
        return mode.invoke(inner, state)

    with pytest.raises(ImpureNode, match=r"shop\.charge.*prepare"):
        mode.invoke(chain(pure_node(mode.fn(prepare))), ORDER)
    assert far.effects == []


def test_current_key_belongs_to_the_innermost_effect(ledger):
    inner = guarded_node(lambda state: {"key": current_key()}, flag="charged")
    outer = guarded_node(lambda state: inner({"charged": False}), name="c", key="order_id", request=(), ledger=ledger)
    with pytest.raises(GuardConfigError, match="has no key"):
        outer(ORDER)
    with pytest.raises(GuardConfigError, match="only inside"):
        current_key()


class Log(TypedDict):
    order_id: str
    charged: Flag
    log: Annotated[list, operator.add]


@pytest.mark.parametrize("second", [{"charged": False}, {}])
def test_a_second_key_acts_and_its_revisit_skips_only_if_the_flag_was_cleared(second, mode, far, ledger, checkpointer):
    def charge(state):
        far.send(state["order_id"])
        return {"log": [state["order_id"]]}

    node = guarded_node(mode.fn(charge), flag="charged", name="c", key="order_id", request=(), ledger=ledger)
    builder = StateGraph(Log).add_sequence([("first", node), ("again", node)]).add_edge(START, "first")
    graph = builder.add_edge("again", END).compile(checkpointer)
    mode.invoke(graph, {"order_id": "A"}, thread())
    with contextlib.nullcontext() if second else pytest.raises(StaleFlag, match="Flags"):
        mode.invoke(graph, {"order_id": "B", **second}, thread())
    assert graph.get_state(thread()).values["log"] == far.effects == ["A", "B"]


def test_going_back_to_an_earlier_key_gives_that_keys_receipt(mode, far, ledger, checkpointer):
    graph = chain(charge_node(far, ledger, mode), checkpointer=checkpointer)
    receipts = [mode.invoke(graph, {"order_id": id}, thread())["receipt"] for id in "ABAB"]
    assert (receipts, far.effects) == (["rcpt-1", "rcpt-2"] * 2, ["A", "B"])


def test_trust_flag_skips_a_thread_from_before_the_ledger(mode, far, ledger):
    graph = chain(charge_node(far, ledger, mode, trust_flag=True))
    mode.invoke(graph, {**ORDER, "charged": True}, thread("old"))
    mode.invoke(graph, {"order_id": "B"}, thread("new"))
    assert far.effects == ["B"]


@pytest.mark.parametrize("as_task", [True, False])
def test_the_functional_api(as_task, mode, far, ledger, checkpointer):
    charge = charge_node(far, ledger, mode, key=PER_THREAD, dedupes_for=DAY)
    step = task(charge, retry_policy=RETRY) if as_task else charge
    far.after.extend([ConnectionError()] * as_task)

    def flow(order):
        paid = step(order).result() if as_task else step(order)
        return paid["receipt"], interrupt("ship?")

    async def async_flow(order):
        return (await step(order))["receipt"], interrupt("ship?")

    workflow = entrypoint(checkpointer)(async_flow if mode.is_async else flow)
    for _ in range(2):
        mode.invoke(workflow, ORDER, thread())
        assert mode.invoke(workflow, Command(resume="yes"), thread()) == ("rcpt-1", "yes")
    assert far.effects == ["A"]


def test_a_queue_worker_needs_no_graph_and_no_flag(mode, far, ledger):
    handle = charge_node(far, ledger, mode, flag=None, on_doubt="interrupt")
    assert [mode.call(handle, {"order_id": id})["receipt"] for id in "ABA"] == ["rcpt-1", "rcpt-2", "rcpt-1"]
    far.after.append(ConnectionError())
    for expected in (ConnectionError, EffectInDoubt):  # there is nobody to interrupt
        with pytest.raises(expected):
            mode.call(handle, {"order_id": "C"})
    assert far.effects == ["A", "B", "C"]


@pytest.mark.parametrize(
    "result",
    [
        Command(update=[("log", [1]), ("log", [2])]),
        [Command(update={"log": [1]}), {"log": [2]}],
        Applied({"log": [1, 2]}),
    ],
)
def test_other_spellings_of_an_update(result, far, ledger):
    node = guarded_node(
        lambda state: far.send("A") and result, flag="charged", name="c", key="order_id", request=(), ledger=ledger
    )
    for _ in range(2):
        assert chain(node, schema=Log).invoke({"order_id": "A"}) == {"order_id": "A", "charged": True, "log": [1, 2]}
    assert far.effects == ["A"]


def test_trust_flag_needs_on_skip_for_an_effect_that_routes(ledger):
    def charge(state) -> Command: ...

    with pytest.raises(GuardConfigError, match="on_skip"):
        guarded_node(charge, flag="charged", name="c", key="order_id", request=(), ledger=ledger, trust_flag=True)
