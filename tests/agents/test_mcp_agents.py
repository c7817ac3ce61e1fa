"""An agent on a real MCP server, through whichever of LangChain's two adapters is installed.

They need versions of `mcp` that exclude each other, so `.ci/run` runs this file once with each.
"""

import asyncio
import importlib.util
import subprocess
import sys
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.types import Command
from support.chat import Chat, Obedient, outcomes, script
from support.modes import Mode
from support.processes import eventually, free_port, is_listening

from guardednodes import SQLiteLedger
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import crash_test

IS_BUILT_IN = bool(importlib.util.find_spec("fastmcp"))
if IS_BUILT_IN:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    with warnings.catch_warnings(action="ignore"):
        from langchain.mcp import MCPAdapter
else:
    from langchain_mcp_adapters.client import MultiServerMCPClient


def arguments_of_forge(folder):
    return [str(Path(__file__).with_name("mcp_forge.py")), str(folder / "books")]


def tools_of_forge(folder, timeout=60):
    """Each call starts the server."""
    arguments = arguments_of_forge(folder)
    if IS_BUILT_IN:
        transport = StdioTransport(sys.executable, arguments, keep_alive=False, log_file=folder / "log")
        return asyncio.run(MCPAdapter(Client(transport, timeout=timeout)).list_tools())
    server = {"transport": "stdio", "command": sys.executable, "args": arguments}
    server["session_kwargs"] = {"read_timeout_seconds": timedelta(seconds=timeout)}
    return asyncio.run(MultiServerMCPClient({"forge": server}).get_tools())


@pytest.fixture
def served_tools(tmp_path, monkeypatch):
    """Those of one server that stays up, over HTTP."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with subprocess.Popen([sys.executable, *arguments_of_forge(tmp_path), str(port := free_port())]) as server:
        try:
            eventually(lambda: is_listening(port))
            url = f"http://127.0.0.1:{port}/mcp"
            if IS_BUILT_IN:
                yield asyncio.run(MCPAdapter(Client(url)).list_tools())
            else:
                yield asyncio.run(MultiServerMCPClient({"forge": {"transport": "http", "url": url}}).get_tools())
        finally:
            server.kill()


def books(folder):
    return (folder / "books").read_text().split() if (folder / "books").exists() else []


def act(what):
    return "act", {"what": what}


@pytest.fixture
def chat(far, ledger):
    """An MCP tool is async only."""
    return Chat(far, ledger, Mode("async"))


@pytest.mark.slow
def test_a_servers_refusal_can_be_tried_again_and_a_read_is_not_guarded(chat, tmp_path):
    chat.agent(tools_of_forge(tmp_path))
    told = chat.say(act("merge"), act("review"), act("merge"), ("status", {}))
    assert "review required" in told[0].text and outcomes(told) == [*["acted"] * 3, None]
    assert [it.status for it in told] == [it.status for it in chat.fork()] == ["error", *["success"] * 3]
    assert books(tmp_path) == ["review", "merge"] and not list(chat.ledger.check())


@pytest.mark.parametrize("what", ["crash", "hang"])
@pytest.mark.slow_except("crash")
def test_a_lost_connection_or_a_timeout_is_a_doubt(what, chat, tmp_path):
    chat.agent(tools_of_forge(tmp_path, timeout=6 if what == "hang" else 60))
    assert outcomes(chat.say(act(what), act(what))) == ["in_doubt"] * 2 and books(tmp_path) == [what]


if IS_BUILT_IN:

    def test_a_servers_question_is_asked_and_then_the_call_is_done(chat, tmp_path):
        chat.agent(tools_of_forge(tmp_path))
        chat.say(("release", {}))
        assert chat.state["__interrupt__"][0].value["type"] == "mcp_elicitation" and not list(chat.ledger.check())
        reply = {"responses": {"version": {"action": "accept", "content": {"version": "2"}}}}
        assert outcomes(chat.run(Command(resume=reply))) == ["acted"] and books(tmp_path) == ["release-2"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_it_passes_crash_test(served_tools, tmp_path):
    def build(folder, saver):
        guard = GuardMiddleware(ledger=SQLiteLedger(folder / "effects.db"))
        return create_agent(Obedient(persists=True), served_tools, middleware=[guard], checkpointer=saver)

    given = {"messages": [HumanMessage(script(act("review"), act("review")), id="m1")]}
    world = {"observe": lambda folder: books(tmp_path), "reset": lambda: (tmp_path / "books").write_text("")}
    crash_test(build, given, **world, expect=["review"] * 2, second_faults=3).assert_ok()
