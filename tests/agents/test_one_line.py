"""`GuardMiddleware(ledger=...)`: which tools it guards, and what it makes of their errors and questions."""

import operator
from datetime import timedelta
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ShellToolMiddleware,
    ToolCallRequest,
    ToolRetryMiddleware,
    after_model,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import Command, interrupt
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from support.agents import Model, asks, call, say
from support.chat import StopsOnce, outcomes, script
from support.modes import thread

from guardednodes import (
    PER_TURN,
    Applied,
    EffectInDoubt,
    GuardConfigError,
    Irreversible,
    NotApplied,
    Reversible,
    SQLiteLedger,
    answer,
    arecover,
    guarded_tool,
    recover,
)
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import check_graph


class Changes(AgentMiddleware):
    def __init__(self, change):
        self.change = change

    def wrap_tool_call(self, request, handler):
        return handler(self.change(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.change(request))


def test_with_no_fault_the_state_is_that_of_an_unguarded_agent(chat):
    class State(AgentState):
        total: Annotated[int, operator.add]

    def add(cents: int, runtime: ToolRuntime):
        reply = ToolMessage(f"it was {runtime.state.get('total')}", tool_call_id=runtime.tool_call_id)
        return Command(update={"total": cents, "messages": [reply]})

    def chart():
        return [{"type": "text", "text": "A chart."}], {"points": (1, 2)}

    tools, found = [chat.tool(add), chat.tool(chart, response_format="content_and_artifact")], []
    five = ("add", {"cents": 5})
    for middleware in ([], [GuardMiddleware(ledger=chat.ledger)]):
        chat.graph = create_agent(chat.model, tools, middleware=middleware, state_schema=State)
        told = chat.say(five, [five, five], ("add", {"cents": "many"}), ("chart", {}), ("absent", {}), five)
        found.append((set(chat.state), chat.state["total"], [(it.content, it.status, it.artifact) for it in told]))
    assert found[0] == found[1] and found[0][1] == 20
    assert [it.name for it in chat.ledger.entries()] == ["tool.add"] * 3 + ["tool.chart", "tool.add"]


@pytest.mark.parametrize("unguarded", [["search"], lambda tool: tool.name == "search"])
def test_reads_are_left_alone_and_a_tools_own_guard_stands(unguarded, chat):
    hints = [{"readOnlyHint": True}, {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}, {"readOnlyHint": 0}]
    tools = [chat.shell(f"mcp{n}", metadata=it) for n, it in enumerate(hints)]
    tools += [chat.shell("search"), guarded_tool(chat.shell("own"), name="own", key="command", ledger=chat.ledger)]
    chat.agent(tools, unguarded=unguarded, name="desk")
    told = chat.say(*((it.name, {"command": "x"}) for it in tools))
    assert [it.name for it in chat.ledger.entries()] == ["desk.mcp2", "own"]
    assert outcomes(told) == [None, None, "acted", None, "acted"]
    assert told[-1].response_metadata["guardednodes_effect"]["id"] == next(chat.ledger.entries(name="own")).id


def test_a_tool_has_its_own_arguments_and_the_model_gets_advice_for_a_model(chat):
    def refund(order_id: str, cents: int):
        return chat.far.send(f"{order_id} {cents}")

    gate = Irreversible(check=lambda args: args["cents"] < 100 or "too much")
    chat.agent([chat.tool(refund)], tools={"refund": {"key": "order_id", "recovery": gate}})
    told = chat.say(*(("refund", {"order_id": "A", "cents": cents}) for cents in (500, 5, 5, 6)))
    assert outcomes(told) == ["not_done", "acted", "replayed", "not_done"] and chat.far.effects == ["A 5"]
    assert told[0].text.startswith("refund(order_id=A) was stopped at its gate: too much")
    assert told[3].text.startswith("refund(order_id=A) was already done with another request")
    assert not any(word in told[3].text for word in ("on_change", "key", "tool.refund"))


def test_a_per_turn_call_is_named_with_its_arguments_but_no_secret(chat):
    def pay(to: str, cents: int, api_key: str):
        raise TimeoutError

    def fail():
        raise LookupError("no")

    chat.agent([chat.tool(pay), chat.tool(fail)], key=PER_TURN, rollback_on=LookupError)
    told = chat.say(("pay", {"to": "Sam", "cents": 5, "api_key": "hunter2"}), ("fail", {}))
    assert all("pay(to=Sam, cents=5, api_key=" in it.text and "hunter2" not in it.text for it in told)


def test_a_tool_that_later_middleware_supplies_or_a_person_edits(chat):
    supplies = Changes(lambda request: request.override(tool=chat.shell()))
    chat.agent([chat.shell("other")], StopsOnce(), supplies)
    with pytest.raises(InterruptedError):
        chat.say("pay")
    assert outcomes(chat.run()) == ["replayed"]

    chat.agent(None, HumanInTheLoopMiddleware({"sh": True}), StopsOnce())
    chat.say("rm -r /", config=thread("u"))
    edit = {"type": "edit", "edited_action": {"name": "sh", "args": {"command": "rm junk"}}}
    with pytest.raises(InterruptedError):
        chat.run(Command(resume={"decisions": [edit]}), thread("u"))
    chat.run(None, thread("u"))
    assert chat.far.effects == ["pay", "rm junk"]


def test_later_middleware_can_read_the_tools_own_fields(chat):
    class Priced(StructuredTool):
        price: int = 3

    seen, tool = [], Priced.from_function(lambda command: chat.far.send(command), name="sh", description="A tool.")
    chat.agent([tool], Changes(lambda request: seen.append(request.tool.price) or request))
    assert outcomes(chat.say("ls")) == ["acted"] and seen == [3]


def test_a_tool_that_cannot_be_guarded_is_an_error_whose_advice_works(chat):
    class Logged(BaseTool):
        name: str = "sh"
        description: str = "A tool."

        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

        def _run(self, command: str):
            return chat.far.send(command)

    afresh = Changes(lambda it: ToolCallRequest(it.tool_call, chat.shell(), it.state, it.runtime))
    for number, arguments in enumerate([([Logged()],), ([chat.shell("other")], afresh)]):
        chat.agent(*arguments, saver=None)
        with pytest.raises(GuardConfigError, match=r"unguarded=\['sh'\]"):
            chat.say("ls")
        assert len(chat.far.effects) == number
        chat.agent(*arguments, saver=None, unguarded=["sh"])
        chat.say("ls")
    assert chat.far.effects == ["ls"] * 2


def test_an_argument_with_no_fingerprint_is_known_by_the_models_words(chat):
    class Host:
        def __init__(self, name):
            self.name = name

    class Arguments(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        host: Annotated[object, BeforeValidator(Host)]

    chat.agent([chat.tool(lambda host: chat.far.send(host.name), "boot", args_schema=Arguments)])
    chat.say(("boot", {"host": "a"}), ("boot", {"host": "b"}))
    assert outcomes(chat.fork()) == ["replayed"] * 2 and chat.far.effects == ["a", "b"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"ledger": None}, "Make the ledger before the guard"),
        ({"ledger": "effects.db"}, "open_ledger"),
        ({"ledger": ..., "unguarded": ["search"]}, "guards no tool without ledger="),
        ({"ledger": ..., "on_doubt": "raise"}, "guards no tool without ledger="),
        ({"unguarded": "search"}, "must be a list"),
        ({"tools": [print]}, "go to create_agent"),
        ({"tools": {"sh": {"keys": "x"}}}, "for sh: there is no argument keys=. Did you mean key="),
        ({"tools": {"sh": {}}, "unguarded": ["sh"]}, "in both"),
        ({"on_doubt": "retry"}, "on_doubt must be"),
        ({"dedupe_for": timedelta(1)}, "Did you mean dedupes_for="),
        ({"name": ""}, "printable text"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(arguments, message, ledger):
    with pytest.raises(GuardConfigError, match=message):
        GuardMiddleware(**{"ledger": ledger, **arguments})


def test_arguments_that_could_not_apply_stop_the_agent_before_its_model(chat):
    own = guarded_tool(chat.shell(), name="own", key="command", ledger=chat.ledger)
    for tools, message in [([own], "has a guard of its own"), (None, "key names 'order', which is not")]:
        chat.agent(tools, tools={"sh": {"key": "order"}})
        with pytest.raises(GuardConfigError, match=message):
            chat.say("ls")
    assert chat.model.heard == []


def test_an_agent_with_no_tools_is_routed_as_it_is_unguarded(mode, ledger):
    def run(script, tools=(), **options):
        middleware = [GuardMiddleware(ledger=ledger)]
        return mode.invoke(create_agent(Model(messages=iter(script)), tools, middleware=middleware, **options), say())

    state = run(["Hm.", asks(call(name="Sure", is_sure=True))], response_format=ToolStrategy(Sure))
    assert state["structured_response"] == Sure(is_sure=True)
    state = run([asks(call(name="ui"))], [{"name": "ui", "description": "The caller runs it.", "parameters": {}}])
    assert state["messages"][-1].tool_calls[0]["name"] == "ui"


def test_later_middleware_sees_no_jump_where_such_an_agent_just_answers(mode, ledger):
    seen = []
    middleware = [
        GuardMiddleware(ledger=ledger),
        after_model(lambda state, runtime: seen.append(set(state)), name="look"),
    ]
    mode.invoke(create_agent(Model(messages=iter(["Hi."])), middleware=middleware), say())
    assert seen and "jump_to" not in seen[0]


def test_what_a_request_leaves_out_is_not_stored_in_a_report(chat, tmp_path):
    def pay(to: str, card: str):
        return "paid"

    with SQLiteLedger(tmp_path / "own.db") as chat.ledger:
        chat.agent([chat.tool(pay)], rollback_on=LookupError, request=lambda args: {"to": args["to"]})
        chat.say(("pay", {"to": "Samantha", "card": "4111111111111111"}))
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("own.db*"))
    assert b"pay(to=Samantha)" in stored and b"4111111111111111" not in stored


# Errors


def failing(chat, error, **options):
    """It lands, and then raises this or returns it."""

    def sh(command: str, runtime: ToolRuntime):
        chat.far.send(command)
        if isinstance(error, Exception):
            raise error
        return ToolMessage(error, tool_call_id=runtime.tool_call_id, status="error")

    return chat.tool(sh, handle_tool_error=lambda error: f"Sorry: {error}", **options)


def caused_by(cause):
    (error := ToolException("it failed")).__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error, text",
    [
        ("1 failed\nE TimeoutError: timed out", None),
        ("Error: nothing matches 'except TimeoutError:'", None),
        (type("TicketClosed", (ToolException,), {})("no"), "Sorry: no"),
        (ToolException("review required"), "Sorry: review required"),
        (caused_by(KeyError("x")), "Sorry: it failed"),
    ],
)
def test_an_error_that_is_returned_or_handled_is_an_outcome(error, text, chat):
    chat.agent([failing(chat, error)])
    assert [(it.text, it.status) for it in chat.say(*["except TimeoutError:"] * 2)] == [(text or error, "error")] * 2
    again = chat.fork()
    assert [it.status for it in again] == ["error"] * 2 and again[0].text.endswith(text or error)
    assert len(chat.far.effects) == 2 and not list(chat.ledger.check())


@pytest.mark.parametrize(
    "error, guard",
    [
        ("Error: Command timed out after 30 seconds.", {}),
        ("(OperationalError) server closed the connection unexpectedly", {}),
        *(
            (f"Error: {it}", {})
            for it in ["timeout of 5000ms exceeded", "read ECONNRESET", "socket hang up", "HTTP 504"]
        ),
        (caused_by(TimeoutError()), {}),
        (caused_by(ExceptionGroup("", [ConnectionResetError()])), {}),
        ("sold out", {"recovery": Reversible(print)}),
        (ToolException("sold out"), {"recovery": Reversible(print)}),
        (ToolException("odd"), {"judge": lambda text: None}),
    ],
)
def test_it_is_a_doubt_after_a_timeout_or_a_lost_connection_or_with_an_undo(error, guard, chat):
    chat.agent([failing(chat, error)], **guard)
    told = chat.say("merge", "merge")
    assert outcomes(told) == ["in_doubt"] * 2 and "is unknown" in told[1].text and chat.far.effects == ["merge"]
    assert [entry.stopped_threads for entry in chat.ledger.check()] == [()]


@pytest.mark.parametrize("verdict, status", [(Applied(), "done"), (NotApplied(), "failed")])
def test_a_judge_overrides_that(verdict, status, chat):
    seen = []
    chat.agent([failing(chat, caused_by(TimeoutError()))], judge=lambda text: seen.append(text) or verdict)
    assert [it.text for it in chat.say("merge")] == seen == ["Sorry: it failed"]
    assert [entry.status for entry in chat.ledger.entries()] == [status]


def test_a_handled_error_fails_its_turn_even_when_it_is_replayed(chat):
    hotel = {"hotel": {"recovery": Reversible(lambda entry: chat.far.send("undo") and None)}}
    tools = [chat.shell("hotel"), failing(chat, ToolException("sold out"))]
    chat.agent(tools, StopsOnce(2), tools=hotel)
    with pytest.raises(InterruptedError):
        chat.say(("hotel", {"command": "hotel"}), "car")
    chat.agent(tools, tools=hotel, rollback_on=ToolException)
    assert "Undone: hotel" in chat.run()[-1].text and chat.far.effects == ["hotel", "car", "undo"]


@pytest.mark.parametrize("is_own", [False, True])
def test_a_first_timeout_is_answered_and_the_run_goes_on(is_own, chat):
    chat.far.after = [TimeoutError("https://bank/?token=hunter2")]
    own = guarded_tool(chat.shell(), name="own", key="command", ledger=chat.ledger, on_doubt="reply")
    chat.graph = create_agent(chat.model, [own], middleware=[GuardMiddleware()]) if is_own else chat.agent()
    (reply,) = chat.say("pay")
    assert reply.text.startswith("It ended in TimeoutError. The outcome of sh(command=pay) is unknown")
    assert (reply.status, "hunter2" in reply.text, outcomes([reply])) == ("error", False, ["in_doubt"])
    assert [(entry.status, entry.stopped_threads) for entry in chat.ledger.check()] == [("in_doubt", ())]


def test_later_middleware_sees_the_exception_and_one_that_leaves_no_doubt_ends_the_run(chat):
    chat.far.before, seen = [PermissionError(), TimeoutError(), PermissionError()], []
    retry = ToolRetryMiddleware(initial_delay=0, retry_on=lambda error: seen.append(type(error)) or True)
    chat.agent(None, retry, not_applied=PermissionError)
    assert outcomes(chat.say("pay")) == ["in_doubt"] and seen == [PermissionError, TimeoutError]
    chat.agent(not_applied=PermissionError)
    with pytest.raises(PermissionError):
        chat.say("ls")


def test_with_on_doubt_raise_the_thread_stops_and_recover_finds_its_guard(chat):
    chat.far.after = [TimeoutError()]
    graph = chat.agent(on_doubt="raise")
    with pytest.raises(TimeoutError):
        chat.say("pay", "pay")
    with pytest.raises(EffectInDoubt, match=r"^sh\(command=pay\) is in doubt"):
        chat.run()
    chat.ledger.resolve(next(chat.ledger.check()), Applied("paid"), reason="looked")
    rows = chat.mode.call(arecover if chat.mode.is_async else recover, graph)
    assert [row.outcome for row in rows] == ["resumed"] and chat.far.effects == ["pay"] * 2


def test_langchains_own_shell_runs_a_failing_command_again(chat, tmp_path):
    chat.agent([], ShellToolMiddleware(tmp_path))
    check, mend = (("shell", {"command": it}) for it in ["test -e mended", "touch mended"])
    assert [it.status for it in chat.say(check, mend, check)] == ["error", "success", "success"]
    assert [entry.status for entry in chat.ledger.entries(name="tool.shell")] == ["done"] * 3


# Questions


class Sure(BaseModel):
    is_sure: bool


@pytest.mark.parametrize("guard", [{}, {"on_doubt": "interrupt"}, {"recovery": Irreversible(confirm=True)}])
def test_a_tool_may_ask_and_a_mistyped_answer_leaves_no_doubt(guard, chat):
    def sh(command: str):
        return chat.far.send(command) if interrupt("Sure?", response_schema=Sure).is_sure else "left alone"

    def approve():
        while (question := chat.state.get("__interrupt__", [None])[0]) and isinstance(question.value, dict):
            chat.run(Command(resume=answer(question, True)))

    chat.agent([chat.tool(sh)], not_applied=PermissionError, **guard)
    chat.say("rm")
    approve()
    assert chat.state["__interrupt__"][0].value == "Sure?" and not list(chat.ledger.check())
    if "recovery" not in guard:
        with pytest.raises(ValidationError):
            chat.run(Command(resume={"is_sure": "banana"}))
    for _ in range(2):
        if chat.state.get("__interrupt__"):
            chat.run(Command(resume={"is_sure": True}))
            approve()
    assert chat.far.effects == ["rm"] and "__interrupt__" not in chat.state and not list(chat.ledger.check())


# check_graph


def test_check_graph_reports_each_tool_that_is_neither_guarded_nor_listed(chat):
    def parent(helper, **guard):
        def task(todo: str):
            return helper.invoke({"messages": script(todo)})

        return chat.agent([chat.tool(task), chat.shell()], **guard)

    def found(graph, **options):
        return [(it.code, it.node, it.message.split()[0]) for it in check_graph(graph, **options)]

    tools = [chat.shell("deploy"), chat.shell("search"), chat.shell("get", metadata={"readOnlyHint": True})]
    bare = create_agent(chat.model, tools)
    assert found(bare) == found(parent(bare)) == []  # nobody asked, and then the whole sub-agent runs once
    assert found(bare, unguarded=lambda tool: tool.name == "search") == [("unguarded-tool", "tools", "deploy")]
    assert found(parent(bare, unguarded=["task"]), unguarded=["search"]) == [("unguarded-tool", "task/tools", "deploy")]
    assert [name for *_, name in found(parent(bare, unguarded=["task"]))] == ["deploy", "search"]
    covered = chat.agent(tools, saver=None, unguarded=["search"])
    assert found(parent(covered, unguarded=["task"], tools={"deploy": {}}), unguarded=[]) == []
    (slip,) = check_graph(parent(covered, tools={"depoly": {}}))
    assert (slip.code, "Did you mean 'deploy'?" in slip.message) == ("unknown-tool", True)
