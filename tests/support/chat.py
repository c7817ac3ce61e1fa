"""An agent with the one line, whose model does what the user's message spells out."""

import json
import uuid

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from guardednodes.agents import GuardMiddleware

from .agents import replies
from .modes import thread


def script(*messages):
    """Each message is a call or a list of them. A call is a command for `sh`, or a tool's name and its arguments."""
    lists = [it if isinstance(it, list) else [it] for it in messages]
    return json.dumps([[("sh", {"command": it}) if isinstance(it, str) else it for it in calls] for calls in lists])


class Obedient(BaseChatModel):
    """It writes the next message of the last script, and then repeats the replies that it got."""

    call_id: str | None = None  # if all its calls have the same
    persists: bool = False  # it asks again for a call that a stopped run left with no result
    heard: list = []  # noqa: RUF012
    _llm_type = property(lambda self: "obedient")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.heard.append(messages)
        start = max(n for n, it in enumerate(messages) if isinstance(it, HumanMessage))
        turn, todo = messages[start:], json.loads(messages[start].text)
        errors = [it.text for it in turn if it.type == "tool" and it.status == "error"] if self.persists else []
        undone = sum("The run stopped" in it or "did not complete" in it for it in errors)  # the second is deepagents'
        calls = [*todo, []][min(len(todo), sum(isinstance(it, AIMessage) for it in turn) - undone)]
        calls = [{"name": name, "args": args, "id": self.call_id or uuid.uuid4().hex} for name, args in calls]
        text = "" if calls else " | ".join(it.text for it in turn if it.type == "tool")
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])


class StopsOnce(AgentMiddleware):
    """The run ends when a tool has returned, before its reply is saved."""

    def __init__(self, after=1):
        self.left = after

    def _pass(self, reply):
        self.left -= 1
        if self.left == 0:
            raise InterruptedError("the worker was stopped")
        return reply

    def wrap_tool_call(self, request, handler):
        return self._pass(handler(request))

    async def awrap_tool_call(self, request, handler):
        return self._pass(await handler(request))


class Chat:
    def __init__(self, far, ledger, mode):
        self.far, self.ledger, self.mode, self.saver, self.model = far, ledger, mode, InMemorySaver(), Obedient()

    def tool(self, function, name=None, **options):
        body = {"coroutine" if self.mode.is_async else "func": self.mode.fn(function)}
        return StructuredTool.from_function(**body, name=name or function.__name__, description="A tool.", **options)

    def shell(self, name="sh", **options):
        def sh(command: str):
            return self.far.send(command)

        return self.tool(sh, name, **options)

    def agent(self, tools=None, /, *later, saver=..., **guard):
        """It becomes the one that `say` talks to."""
        middleware = [GuardMiddleware(ledger=self.ledger, **guard), *later]
        saver, tools = self.saver if saver is ... else saver, [self.shell()] if tools is None else tools
        self.graph = create_agent(self.model, tools, middleware=middleware, checkpointer=saver)
        return self.graph

    def say(self, *messages, id=None, config=None, **options):
        """Gives all the replies on the thread."""
        return self.run({"messages": [HumanMessage(script(*messages), id=id)]}, config, **options)

    def run(self, given=None, config=None, **options):
        self.state = self.mode.invoke(self.graph, given, thread() if config is None else config, **options)
        return replies(self.state or {"messages": []})

    def fork(self, before="model"):
        """Time travel to the first step at that node."""
        steps = [it for it in self.graph.get_state_history(thread()) if it.next == (before,)]
        return self.run(None, steps[-1].config)


def outcomes(told):
    return [it.response_metadata.get("guardednodes_effect", {}).get("outcome") for it in told]
