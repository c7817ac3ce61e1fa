"""A program as a real LangGraph graph: guarded, or with no ledger as the reference, whose answers are looked up.

Its code is written once, as generators that yield whatever an async run must await.
"""

import asyncio
import inspect
import operator
import threading
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import InjectedToolCallId, StructuredTool
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt, NodeError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.graph.ui import push_ui_message, ui_message_reducer
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support.processes import die
from typing_extensions import TypedDict

from guardednodes import (
    Applied,
    Flag,
    Flags,
    GateRefused,
    Irreversible,
    NotApplied,
    StaleFlag,
    current_key,
    guarded_function,
    guarded_node,
    guarded_tool,
)

from .spec import Ask, Both, Draft, Effect, Fan, Guarded, InTask, Loop, Plain, Setting, Sub, Tools, among
from .world import Refused, answer_to

RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=(ConnectionError, Refused, ExceptionGroup))
Messages = Annotated[list[AnyMessage], add_messages]
Out = Annotated[dict, operator.or_]  # all that unguarded code writes, so that a redelivery writes the same again
Cards = Annotated[list, ui_message_reducer]


class Answer(TypedDict):
    text: str


class Given(TypedDict, total=False):
    who: str  # differs from thread to thread, and no effect reads it
    item: str  # which time round a loop, or which branch of a fan


class Narrow(Given, total=False):
    """What a node that returns its state is shown."""

    messages: Messages
    out: Out
    done: Flags


class Returned(TypedDict, total=False):
    out: Out
    ui: Cards


class State(Narrow, Returned, total=False):
    total: Annotated[int, operator.add]
    log: Annotated[list, operator.add]
    handle: Annotated[object, UntrackedValue(object, guard=False)]


class Model(BaseChatModel):
    calls: Any
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=next_message(self.calls, messages))])

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        return self._generate(messages)


def next_message(calls, messages):
    """It makes every call that has no reply in this turn. If it is told to make one alone, it makes them one by one."""
    turn = messages[max(n for n, it in enumerate(messages) if isinstance(it, HumanMessage)) :]
    replies = [it for it in turn if isinstance(it, ToolMessage) and it.name in [call.name for call in calls]]
    told = {it.name: it.text for it in replies if "a message of its own" not in it.text}
    if left := [call.name for call in calls if call.name not in told]:
        names = left[:1] if len(told) < len(replies) else left
        return AIMessage("", tool_calls=[{"name": it, "args": {}, "id": f"{it} {len(messages)}"} for it in names])
    texts = ("refused" if "a person said no" in it else it.rpartition("at the time: ")[2] for it in told.values())
    return AIMessage(f"told: {sorted(texts)}")


def update_of(effect, name, text):
    return {"out": {name: text}} | ({"total": 10, "log": [name]} if effect.adds else {})


class Builder:
    def __init__(self, program, world, ledger):
        self.program, self.world, self.ledger = program, world, ledger
        self.guards, self.results = [], {}  # by effect, what makes its result of what it sent
        self._made, self._flags = {}, {f"has_{it.name}": Flag for it in among(program, Guarded) if it.flag == "Flag"}
        self._state = TypedDict("Whole", {**State.__annotations__, **self._flags}, total=False)
        self._draft = task(self.function("draft", self._give))

    def compile(self, checkpointer):
        """The graph, and the arguments that each of its runs needs."""
        program = self.program
        for part in among(program, Sub, InTask, Effect):
            self.made(part)
        if program.root == "agent":
            return self._agent(program.body[0], checkpointer), {}
        if program.root == "entrypoint":
            return entrypoint(checkpointer)(
                self.function("main", partial(self._plain, Plain("main", program.body)))
            ), {}
        return self._graph(program.body, checkpointer), self._passed(program.body)

    def function(self, name, code, **parameters):
        """Sync or async. It takes the state, unless other parameters are named."""

        def run(*args, **kwargs):
            steps, value = code(*args, **kwargs), None
            try:
                while True:
                    value = steps.send(value)
            except StopIteration as end:
                return end.value

        async def arun(*args, **kwargs):
            steps = code(*args, **kwargs)
            resume, value = steps.send, None
            while True:
                try:
                    pending = resume(value)
                except StopIteration as end:
                    return end.value
                try:
                    resume, value = steps.send, await pending
                except BaseException as error:
                    resume, value = steps.throw, error

        chosen, kind = arun if self.program.is_async else run, inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = parameters or {"state": Any}
        chosen.__name__ = chosen.__qualname__ = chosen.__doc__ = name
        chosen.__annotations__ = parameters
        chosen.__signature__ = inspect.Signature(
            [inspect.Parameter(it, kind, annotation=hint) for it, hint in parameters.items()]
        )
        return chosen

    def _give(self, value):
        yield from ()
        return value

    def _wait(self, future):
        return future if self.program.is_async else future.result()

    def _invoke(self, graph, given, **options):
        return (graph.ainvoke if self.program.is_async else graph.invoke)(given, **options)

    def _passed(self, nodes):
        return _passed(nodes) if self.ledger else {}

    def made(self, part):
        """The subgraph, the task or the guarded function. They are kept out of LangGraph's sight."""
        if part not in self._made:
            if isinstance(part, Sub):
                self._made[part] = self._graph(part.nodes, part.checkpointer, part.name)
            elif isinstance(part, InTask):
                self._made[part] = task(self.function(part.name, partial(self.steps, part.steps)))
            elif part not in self._not_functions():
                function = self.function(part.name, partial(self._effect, part), item=str)
                self._made[part] = self._guarded(guarded_function, function, part, lambda name, text: text)
        return self._made.get(part)

    def _not_functions(self):
        tools = (call for it in among(self.program, Tools) for call in it.calls)
        return [*tools, *(it.effect for it in among(self.program, Guarded))]

    # Steps

    def steps(self, steps, item):
        texts = []
        for step in steps:
            texts.append((yield from self._step(step, step.name + item, item)))
        return f"<{' '.join(texts)}>"  # not parentheses, with which the guard names a call

    def _step(self, step, name, item):
        if isinstance(step, Ask):
            given = interrupt(name, response_schema=Answer if step.typed else None) if self.ledger else answer_to(name)
            if given != answer_to(name):
                self.world.note("wrong", f"the question {name} was given {given}")
            return str(given)
        if isinstance(step, Setting):
            configurable = get_config()["configurable"]
            found = [get_runtime().context, configurable.get("to"), configurable.get("run")]
            if self.ledger and found != [{"city": "Oslo"}, {"city": "Oslo"}, self.world.setting]:
                self.world.note("wrong", f"{name} ran with the settings {found}")
            return name
        if isinstance(step, Draft):
            return (yield self._wait(self._draft(name)))
        if isinstance(step, InTask):
            return (yield self._wait(self.made(step)(item)))
        if isinstance(step, Sub):
            state = yield self._invoke(self.made(step), {"item": item, "who": ""}, **self._passed(step.nodes))
            return state["out"][name]
        if step.gate is False and not self.ledger:
            return "refused"
        try:
            text = yield self.made(step)(item)
        except GateRefused as refusal:
            if "a person said no" not in str(refusal):
                raise
            return "refused"
        self._die_if_due(step)
        return text

    def _die_if_due(self, effect):
        if self.world.rows("doomed").count([effect.name]) > self.world.rows("died").count([effect.name]):
            self.world.note("died", effect.name)
            die()

    def _effect(self, effect, item=""):
        world, name = self.world, effect.name + item
        fault = world.fault_for(effect.name)
        if fault == "drain":
            world.control.request_drain()
        text = f"{name}{world.order}{(yield from self.steps(effect.steps, item))}"
        if effect.pushes:
            push_ui_message(name, {}, id=name)
        if fault in ("refused", "dropped", "refused in a group"):
            errors = {"refused": Refused(), "dropped": ConnectionError("dropped")}
            raise errors.get(fault) or ExceptionGroup("a session", [Refused()])
        if fault == "killed before":
            die()
        self.send(effect, name, text)
        if fault == "killed after":
            die()
        if fault == "killed on return":
            world.note("doomed", effect.name)
        if fault == "hang" and self._can_hang(effect.name):
            yield asyncio.sleep(30)
        if fault in ("lost", "hang"):
            raise ConnectionError("the reply was lost")
        return text

    def send(self, effect, name, text):
        key = current_key() if self.ledger else name + self.world.order
        self.world.send(name, key, text, dedupes=effect.doubt == "dedupes")

    def _can_hang(self, name):
        nodes = [it.name for it in self.program.body if isinstance(it, Guarded) and not it.retries]
        return self.ledger and self.program.is_async and name in nodes and (name, "hang") in self.program.faults

    def _guarded(self, guard, function, effect, result_of, **options):
        if not self.ledger:
            return function
        self.results[effect.name] = result_of

        def reconcile(entry):
            if sent := self.world.sent_under(entry.key):
                self.world.note("settled", entry.name)
            return Applied(result_of(*sent)) if sent else NotApplied()

        asks = among(effect.steps, Ask) or any(
            it.gate is not None or it.doubt == "interrupt" for it in among(effect.steps, Effect)
        )
        usual = {
            "name": effect.name,
            "key": self._key,
            "request": lambda given: "the same",
            "ledger": self.ledger,
            "in_flight_for": timedelta(0),
            "not_applied": (Refused, GraphInterrupt) if asks else Refused,
            "recovery": Irreversible(confirm=effect.gate is not None),
        }
        usual |= {
            "dedupes": {"dedupes_for": timedelta(days=1)},
            "reconcile": {"reconcile": reconcile},
            "interrupt": {"on_doubt": "interrupt"},
        }.get(effect.doubt, {})
        self.guards.append(guard(function, **self.guard_options(effect, usual | options)))
        return self.guards[-1]

    def guard_options(self, effect, options):
        return options

    def _key(self, given):
        return f"job {given.get('item', '')}{self.world.order}"

    # Nodes

    def _graph(self, nodes, checkpointer, name=None):
        """A subgraph starts with only `Given`, and ends by putting all that it has in `out`."""
        schemas = {"input_schema": Given, "output_schema": Returned} if name else {}
        builder, first = StateGraph(self._state, **schemas), END

        def sum_up(state):
            item = state.get("item", "")
            found = sorted(it for it in state.get("out", {}).items() if it[0] != name + item)
            return self._give({"out": {name + item: f"{found} {state.get('total')} {sorted(state.get('log', ()))}"}})

        if name:
            builder.add_node(first := "sum_up", self.function("sum_up", sum_up))
        for node in reversed(nodes):
            first = self._add(builder, node, first)
        breakpoints = [it.name for it in nodes if getattr(it, "breakpoint", "")] if self.ledger else []
        return builder.add_edge(START, first).compile(
            checkpointer, interrupt_before=None if _passed(nodes) else breakpoints
        )

    def _add(self, builder, node, after):
        """Add what runs before `after`. Gives the name of the node with which that starts."""
        if isinstance(node, Tools) and not node.agent:
            self._add_tool_loop(builder, node, after)
        elif not isinstance(node, Both | Fan | Loop):
            self._add_one(builder, node, after)
        else:
            return self._add_several(builder, node, after)
        return node.name

    def _add_several(self, builder, node, after):
        name = (node.nodes[0] if isinstance(node, Both) else node.node).name
        update = {"item": "1"} if isinstance(node, Loop) else {}
        builder.add_node(start := f"start_{name}", self.function(start, lambda state: self._give(update)))
        if isinstance(node, Both):
            for branch in node.nodes:
                self._add_one(builder, branch, None)
                builder.add_edge(start, branch.name)
            builder.add_edge([branch.name for branch in node.nodes], after)
        elif isinstance(node, Fan):
            self._add_one(builder, node.node, after)
            builder.add_conditional_edges(start, partial(self._sends, node), [name])
        else:
            self._add_one(builder, node.node, turn := f"next_{name}")
            builder.add_node(turn, lambda state: {"item": "2" if state["item"] == "1" else ""})
            builder.add_conditional_edges(turn, lambda state: name if state["item"] else after, [name, after])
            builder.add_edge(start, name)
        return start

    def _sends(self, fan, state):
        flags = {"done": state["done"]} if fan.carries else {}
        return [Send(fan.node.name, {"item": it, **flags}) for it in (fan.items if self.ledger else {*fan.items})]

    def node_options(self, node):
        return {"retry_policy": RETRY} if getattr(node, "retries", False) else {}

    def _add_one(self, builder, node, after):
        options = self.node_options(node)
        if isinstance(node, Sub):
            runnable, options = self.made(node), {"input_schema": Given}
            if _passed(node.nodes):
                runnable = self.function(node.name, partial(self._plain, Plain(node.name + "_call", (node,))))
        elif isinstance(node, Tools):
            runnable = self.function(node.name, partial(self._ask_agent, node.name, self._agent(node, None)))
        elif isinstance(node, Plain):
            runnable = self.function(node.name, partial(self._plain, node))
        else:
            runnable = self._guarded_node(node)
            options |= {"timeout": 0.3} if self._can_hang(node.name) else {}
        if handler := getattr(node, "handler", ""):
            code = partial(self._handle, node, after)
            options["error_handler"] = self.function(f"handle_{node.name}", code, state=Any, error=NodeError)
            runnable = self.function(node.name, _fail) if handler == "runs" else runnable
        builder.add_node(node.name, runnable, **options)
        if getattr(node, "router", ()):
            route = self.function("route", partial(self._route, node, after))
            builder.add_conditional_edges(node.name, route, [after or END])
        elif after:
            builder.add_edge(node.name, after)

    def _begin(self, node, item):
        if node.breakpoint and self.ledger:
            if self.world.by == "recover" and [node.name + item] not in self.world.rows("begun"):
                self.world.note("wrong", f"recover passed the breakpoint before {node.name}")
            self.world.note("begun", node.name + item)

    def _plain(self, node, state):
        self._begin(node, item := state.get("item", ""))
        return {"out": {node.name + item: (yield from self.steps(node.steps, item))}}

    def _route(self, node, after, state):
        self._die_if_due(node.effect)
        text = yield from self.steps(node.router, item := state.get("item", ""))
        right = [it.name + item for it in node.router if type(it) is Draft]
        if any(name not in text.strip("<>").split() for name in right):
            self.world.note("wrong", f"the router of {node.name} got {text}")
        return after or END

    def _handle(self, node, after, state, error):
        if node.handler == "runs":
            return Command(update=(yield from self._plain(node, state)), goto=after)
        if self.world.by == "recover" and type(error.error) in (str, Exception):
            self.world.note("wrong", f"recover ran the error handler of {node.name} for an old failure")
        if isinstance(error.error, StaleFlag):
            raise StaleFlag(str(error.error))
        raise error.error if node.handler == "raises it again" else ConnectionError("the same outage")

    def _guarded_node(self, node):
        flag = {"": None, "Flag": f"has_{node.name}", "Flags": "done"}[node.flag]

        def result_of(name, text):
            update = update_of(node.effect, name, text)
            return update | ({"messages": [AIMessage(text)]} if node.returns == "tuple" else {})

        def key(state):
            self._begin(node, state.get("item", ""))
            return self._key(state)

        def code(state):
            text = yield from self._effect(node.effect, item := state.get("item", ""))
            update = update_of(node.effect, node.name + item, text)
            if node.returns == "state":
                state.update(update)
                return state
            more = {"tuple": {"messages": ("assistant", text)}, "handle": {"handle": threading.Lock()}}
            return Command(update=update) if node.returns == "command" else update | more.get(node.returns, {})

        narrow = {**Narrow.__annotations__, **({flag: Flag} if node.flag == "Flag" else {})}
        hint = TypedDict("Narrow", narrow, total=False) if node.returns == "state" else Any

        function = self.function(node.name, code, state=hint)
        return self._guarded(guarded_node, function, node.effect, result_of, key=key, flag=flag)

    # Tools

    def _tool(self, call):
        def result_of(name, text, id="by hand"):
            reply = ToolMessage(text, tool_call_id=id, name=name)
            return Command(update={"total": 10, "log": [name], "messages": [reply]}) if call.adds else text

        def code(id):
            if isinstance(call, Plain):
                return (yield from self.steps(call.steps, ""))
            if call.gate is False and not self.ledger:
                return "a person said no"
            return result_of(call.name, (yield from self._effect(call)), id)

        function = self.function(call.name, code, id=Annotated[str, InjectedToolCallId])
        tool = StructuredTool.from_function(**{"coroutine" if self.program.is_async else "func": function})
        return tool if isinstance(call, Plain) else self._guarded(guarded_tool, tool, call, result_of, shared=True)

    def _agent(self, tools, checkpointer):
        return create_agent(Model(calls=tools.calls), list(map(self._tool, tools.calls)), checkpointer=checkpointer)

    def _ask_agent(self, name, agent, state):
        state = yield self._invoke(agent, {"messages": "Go."})
        return {"out": {name: state["messages"][-1].text}}

    def _add_tool_loop(self, builder, tools, after):
        def model(state):
            message = next_message(tools.calls, state["messages"])
            if message.tool_calls:
                return Command(update={"messages": message}, goto=node)
            return Command(update={"out": {tools.name: message.text}}, goto=after)

        builder.add_node(node := f"{tools.name}_tools", ToolNode(list(map(self._tool, tools.calls))))
        builder.add_node(tools.name, model, destinations=(node, after)).add_edge(node, tools.name)


def _fail(state):
    yield from ()
    raise LookupError("this node always fails")


def _passed(nodes):
    """The breakpoints to pass to `invoke`. They take the place of any that were compiled."""
    marked = [it for it in nodes if getattr(it, "breakpoint", "")]
    return {"interrupt_before": [it.name for it in marked]} if any(it.breakpoint == "passed" for it in marked) else {}
