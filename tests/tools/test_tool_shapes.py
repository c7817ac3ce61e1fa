"""A guarded tool looks and works like the tool inside it."""

import asyncio
import contextlib
import functools
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.graph import MessagesState
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from support import ROOT
from support.agents import agent, asks, call, refund_tool, replies, say, tool_node
from support.modes import thread
from support.shop import only

from guardednodes import (
    PER_THREAD,
    PER_TURN,
    EffectInDoubt,
    GuardConfigError,
    Irreversible,
    Isolated,
    KeyConflict,
    NotApplied,
    guarded_tool,
)


class State(MessagesState):
    refunded: int


def turn(*calls):
    return {"messages": [HumanMessage("go", id="m1"), asks(*calls)], "refunded": 0}


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
def test_injected_arguments_arrive_and_stay_out_of_the_schema_and_the_request(key, mode, ledger):
    seen = []

    def refund(
        order_id: str,
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore],
        call_id: Annotated[str, InjectedToolCallId],
        rt: ToolRuntime,
        config: RunnableConfig,
    ) -> str:
        """Refund an order."""
        seen.append((state["refunded"], store, call_id, rt.tool_call_id, config["configurable"]["thread_id"]))
        return "ok"

    inner, store = tool(mode.fn(refund)), InMemoryStore()
    guarded = guarded_tool(inner, name="r", key=key, ledger=ledger)
    assert convert_to_openai_tool(guarded) == convert_to_openai_tool(inner)
    for id in ("c1", "c2"):
        mode.invoke(tool_node([guarded], None, store, State), turn(call(id, order_id="A")), thread())
    assert (seen, only(ledger).request) == ([(0, store, "c1", "c1", "t")], {"order_id": "A"})


@pytest.mark.parametrize("key", [PER_THREAD, PER_TURN])
@pytest.mark.parametrize("kind", ["subclass", "single input", "no arguments", "JSON schema"])
def test_every_kind_of_tool(kind, key, mode, far, ledger):
    class Subclass(BaseTool):
        name: str = "refund"
        description: str = "Refund an order."

        def _run(self, order_id: str, run_manager=None) -> str:
            return far.send(order_id)

    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    inner = {
        "subclass": Subclass(),
        "single input": Tool("refund", lambda text: far.send(text), "Refund an order."),
        "no arguments": StructuredTool.from_function(lambda: far.send("A"), name="refund", description="Refund."),
        "JSON schema": StructuredTool(name="refund", args_schema=schema, func=lambda order_id: far.send(order_id)),
    }[kind]
    guarded = guarded_tool(inner, name="r", key=key, ledger=ledger)
    assert convert_to_openai_tool(guarded) == convert_to_openai_tool(inner)
    for id in ("c1", "c2"):
        (reply,) = replies(mode.invoke(tool_node([guarded]), turn(call(id, order_id="A")), thread()))
        assert (reply.tool_call_id, reply.content[-6:]) == (id, "rcpt-1")
    assert far.effects == ["A"]


def test_plain_invoke_gives_plain_results_and_raises_a_conflict(mode, far, ledger):
    refund = refund_tool(far, ledger, mode)
    assert [mode.invoke(refund, {"order_id": "A", "cents": cents}) for cents in (5, "5")] == ["rcpt-1"] * 2
    with pytest.raises(KeyConflict):
        mode.invoke(refund, {"order_id": "A", "cents": 6})
    assert far.effects == ["A:5"]


def test_artifacts_and_return_direct(mode, far, ledger):
    def refund(order_id: str):
        """Refund an order."""
        return [{"type": "text", "text": far.send(order_id)}], {"pdf": b"%"}

    inner = tool(response_format="content_and_artifact", return_direct=True)(mode.fn(refund))
    guarded = guarded_tool(name="r", key="order_id", ledger=ledger)(inner)
    for blocks in (1, 2):
        last = mode.invoke(agent([asks(call(order_id="A"))], [guarded]), say())["messages"][-1]
        assert (len(last.content), last.content[-1]["text"], last.artifact) == (blocks, "rcpt-1", {"pdf": b"%"})
    assert far.effects == ["A"]


@pytest.mark.parametrize("spelt_as", ["object", "dict"])
def test_a_command_is_replayed_for_the_current_call(spelt_as, mode, far, ledger):
    def refund(order_id: str, runtime: ToolRuntime) -> Command:
        """Refund an order."""
        reply = {"content": far.send(order_id), "tool_call_id": runtime.tool_call_id, "id": "fixed"}
        return Command(
            update={
                "refunded": 5,
                "messages": [ToolMessage(**reply) if spelt_as == "object" else {"role": "tool", **reply}],
            }
        )

    graph = tool_node([guarded_tool(mode.fn(refund), name="r", key="order_id", ledger=ledger)], schema=State)
    for id in ("c1", "c2"):
        state = mode.invoke(graph, turn(call(id, order_id="A")))
        assert (state["refunded"], replies(state)[0].tool_call_id) == (5, id)
    assert ("already been done" in replies(state)[0].content, far.effects) == (True, ["A"])


@pytest.mark.parametrize("inside", ["nothing", "a Command"])
def test_an_error_message_in_place_of_an_exception_is_a_doubt(inside, mode, ledger):
    def refund(order_id: str):
        """Refund an order."""
        reply = ToolMessage("it broke", tool_call_id="c1", status="error")
        return reply if inside == "nothing" else Command(update={"messages": [reply]})

    graph = tool_node([guarded_tool(mode.fn(refund), name="r", key="order_id", ledger=ledger)])
    assert replies(mode.invoke(graph, turn(call(order_id="A"))))[0].content == "it broke"
    with pytest.raises(EffectInDoubt, match="it broke"):
        mode.invoke(graph, turn(call(order_id="A")))


def test_a_tool_may_return_not_applied(mode, ledger):
    def refund(order_id: str):
        """Refund an order."""
        return NotApplied("declined")

    reply = mode.invoke(guarded_tool(mode.fn(refund), name="r", key="order_id", ledger=ledger), call(order_id="A"))
    assert (reply.content, only(ledger).status) == ("declined", "failed")


def test_bad_arguments_leave_no_entry(mode, far, ledger):
    schema = {"type": "object", "properties": {"order_id": {}, "cents": {}}, "required": ["order_id", "cents"]}
    loose = StructuredTool(name="loose", args_schema=schema, func=lambda order_id, cents: far.send(order_id))
    strict = refund_tool(far, ledger, mode)
    graph = tool_node([strict, guarded_tool(loose, name="l", key="order_id", ledger=ledger)])
    calls = [
        call("1", order_id="A", cents="many"),
        call("2", cents=1),
        call("3", "loose", order_id="A"),
        call("4", "loose", order_id="A", cents=1, x=1),
    ]
    assert [reply.status for reply in replies(mode.invoke(graph, turn(*calls)))] == ["error"] * 4
    with pytest.raises(pydantic.ValidationError):
        mode.invoke(strict, {})
    if mode.is_async:
        with pytest.raises(NotImplementedError):
            strict.invoke(call())
    assert (far.effects, list(ledger.entries())) == ([], [])


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ({"key": "order"}, "key names 'order'.*order_id, cents"),
        ({"request": "amount"}, "request names 'amount'"),
        ({"flag": "refunded"}, "no argument flag="),
        ({"key": None}, "needs key="),
        ({"recovery": Isolated(print, print)}, "takes Reversible"),
    ],
)
def test_a_wrong_argument_is_refused_when_the_tool_is_wrapped(guard, message, mode, far, ledger):
    with pytest.raises(GuardConfigError, match=message):
        refund_tool(far, ledger, mode, **guard)


@contextlib.asynccontextmanager
async def mcp_tool(name, books):
    arguments = [str(Path(__file__).with_name("mcp_server.py")), str(books)]
    server = {"transport": "stdio", "command": sys.executable, "args": arguments}
    async with MultiServerMCPClient({"bank": server}).session("bank") as session:
        yield next(tool for tool in await load_mcp_tools(session) if tool.name == name)


@pytest.mark.parametrize("key", ["order_id", PER_TURN])
def test_a_tool_from_a_real_mcp_server(key, ledger, tmp_path):
    books = tmp_path / "books"

    async def main():
        async with mcp_tool("refund", books) as inner:
            guarded = guarded_tool(inner, name="bank.refund", key=key, ledger=ledger)
            assert convert_to_openai_tool(guarded) == convert_to_openai_tool(inner)
            graph = tool_node([guarded], handle_tool_errors=True)
            calls = [call(order_id="A"), call(), call(order_id="broken"), call(order_id="broken"), call(cents=1)]
            return [replies(await graph.ainvoke(turn(one), thread()))[0] for one in calls]

    told = asyncio.run(main())
    assert [reply.status for reply in told] == ["success", "success", "error", "error", "error"]
    assert ("already been done" in told[1].text, "Do not retry" in told[3].text) == (True, True)
    assert books.read_text().split() == ["A:5", "broken:5"]
    assert [entry.status for entry in ledger.entries()] == ["done", "in_doubt"]


def test_arguments_that_an_mcp_server_would_refuse_leave_no_entry(ledger, tmp_path):
    books = tmp_path / "books"

    async def main():
        async with mcp_tool("book", books) as inner:
            tries = [{"nights": "two"}, {"nights": 2, "guest": {"name": 7}}, {"nights": 2}, {"nights": 2}]
            script = [asks(call(f"c{n}", "book", hotel="Ritz", **more)) for n, more in enumerate(tries)]
            book = guarded_tool(inner, name="hotel.book", key="hotel", ledger=ledger)
            return replies(await agent([*script, "ok"], [book]).ainvoke(say()))

    told = asyncio.run(main())
    assert [reply.status for reply in told] == ["error", "error", "success", "success"]
    assert "nights: 'two' is not of type 'integer'" in told[0].text
    assert (books.read_text().split(), only(ledger).attempts) == (["Ritz:2"], 1)


@pytest.mark.slow
def test_the_refund_agent_example():
    run = subprocess.run(
        [sys.executable, ROOT / "examples/refund_agent.py"], capture_output=True, text=True, check=True
    )
    assert run.stdout.endswith("refunds at the bank: 1\n")
    assert "already been done" in run.stdout and "differ in cents" in run.stdout


@pytest.mark.parametrize("key", ["url", PER_TURN])
def test_defaults_that_the_schema_makes_up_are_no_part_of_the_request(key, mode, far, ledger):
    class Note(pydantic.BaseModel):
        text: str
        id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

    class Arguments(pydantic.BaseModel):
        url: str
        hook: pydantic.HttpUrl
        token: pydantic.SecretStr
        notes: list[Note]
        nonce: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

    inner = StructuredTool(name="refund", args_schema=Arguments, func=functools.partial(lambda **args: far.send("A")))
    graph = tool_node([guarded_tool(inner, name="r", key=key, ledger=ledger)])
    args = {"url": "a", "hook": "http://localhost/", "token": "t", "notes": [{"text": "x"}]}
    assert [replies(mode.invoke(graph, turn(call(id, **args)), thread()))[0].status for id in "12"] == ["success"] * 2
    assert far.effects == ["A"]


@pytest.mark.parametrize("spelling", ["currency", "ccy"])
def test_a_constant_from_a_factory_is_the_same_request_spelt_out_or_not(spelling, mode, far, ledger):
    class Arguments(pydantic.BaseModel):
        to: str
        currency: str = pydantic.Field(
            default_factory=lambda: "USD", validation_alias=None if spelling == "currency" else spelling
        )

    inner = StructuredTool(name="refund", args_schema=Arguments, func=lambda to, currency: far.send(currency))
    gate = Irreversible(check=lambda args: len(args["currency"]) == 3)
    graph = tool_node([guarded_tool(inner, name="r", key=PER_TURN, ledger=ledger, recovery=gate)])
    for more in ({}, {spelling: "USD"}, {spelling: "EUR"}, {spelling: "GBP"}):
        mode.invoke(graph, turn(call(to="sam", **more)), thread())
    assert far.effects == ["USD", "EUR", "GBP"]
