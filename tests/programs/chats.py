"""Agents with `GuardMiddleware(ledger=...)`, whose models repeat requests on purpose, and ask again when a call fails.

The reference is the same agent with no middleware and no faults. The shell numbers each command's landings, so the
answer that ends a turn shows whether each call was given a result of its own.
"""

import operator
import random
import re
import threading
import uuid
from collections import Counter
from datetime import timedelta
from typing import Annotated, Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import InjectedToolCallId, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt
from support.processes import die, eventually

from guardednodes import Applied, NotApplied, current_key
from guardednodes.agents import GuardMiddleware

from .build import Builder
from .play import MOST_RUNS, Difference, Ending, Play
from .spec import Chat, Delegate, Message, Run, Turn, among
from .world import DiskSaver, Refused, World

FAULTS = ["lost", "lost", "dropped", "refused", "stopped", "stopped", "model fails"]
KILLS = ["killed before", "killed after", "killed on return"]
AGAIN = "Try again."


class Stopped(Exception):
    pass


class NeedsAPerson(RuntimeError):
    """The model gives up on a doubt. No retry policy takes this."""


class Held(RuntimeError):
    """The model gives up on a call that another's doubt keeps holding. A sub-agent can't make its caller ask again."""


def generate_chat(seed):
    rng = random.Random(f"chat {seed}")

    def messages(depth):
        made = [Message(tuple(call(depth) for _ in range(rng.choice([1, 1, 2])))) for _ in range(rng.choice([1, 2, 3]))]
        return (*made, made[0]) if rng.random() < 0.3 else tuple(made)

    def call(depth):
        if depth and rng.random() < 0.2:
            return Delegate(rng.choice([(Message((Run("a"),)),), messages(depth - 1)]))
        command = rng.choice("aaab")
        return Run(command, fails=command == "b" and rng.random() < 0.5, asks=rng.random() < 0.1)

    turns = ()
    while not 0 < len(among(turns, Run)) <= 7:
        turns = tuple(Turn(messages(rng.choice([1, 1, 2]))) for _ in range(rng.choice([1, 1, 2])))
    kinds = FAULTS + KILLS * 2 * (rng.random() < 0.25)
    tries = rng.sample(range(8), rng.choice([0, 1, 1, 2, 3]))
    return Chat(
        turns,
        place := rng.choice(["root"] * 4 + ["node", "twice", "loop", "fan"]),
        is_async=rng.random() < 0.5,
        durability=rng.choice(["sync", "sync", "async", "exit"]),
        retries=rng.random() < 0.25 and place != "twice",  # see generate.py: a resume would mix its two runs up
        doubts=rng.random() < 0.5,
        faults=tuple((number // 2, rng.choice(kinds)) for number in tries),
        moves=tuple(rng.choice(["resume", "resubmit", "fork", "try again"]) for _ in range(3)),
        then=rng.choice([(), (), ("fork",), ("resubmit",), ("fork", "resubmit")]),
    )


def receipts_in(text):
    return re.findall(r"[ab]#\d+", text)


class Model(BaseChatModel):
    """The human message names its script. A call's id says which of the script's it is, and is otherwise new."""

    agents: Any
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self.agents.next_message(messages))])

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        return self._generate(messages)


class Stopper(AgentMiddleware):
    """It ends the run once a tool has returned, and before its reply is saved."""

    def __init__(self, world):
        self._world = world

    def wrap_tool_call(self, request, handler):
        return self._after(request, handler(request))

    async def awrap_tool_call(self, request, handler):
        return self._after(request, await handler(request))

    def _after(self, request, reply):
        for id, fault in self._world.rows("due"):
            if id == request.tool_call["id"] and [id] not in self._world.rows("struck"):
                self._world.note("struck", id)
                if fault == "stopped":
                    raise Stopped
                die()
        return reply


class Around(MessagesState):
    got: Annotated[dict, operator.or_]
    round: int


class Agents(Builder):
    def __init__(self, chat, world, ledger):
        self.program, self.world, self.ledger, self._lock = chat, world, ledger, threading.Lock()
        self.scripts = list(dict.fromkeys(it.messages for it in among(chat, Turn, Delegate)))
        shell = self.function(
            "sh", self._shell, command=str, fails=bool, asks=bool, id=Annotated[str, InjectedToolCallId]
        )
        body = "coroutine" if chat.is_async else "func"
        functions = [shell, self.function("task", self._task, script=int)]
        self._tools = [StructuredTool.from_function(**{body: it}) for it in functions]
        self._middleware = []
        if ledger:
            options = {"not_applied": Refused, "in_flight_for": timedelta(0)}
            retry = ToolRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error")
            guard = GuardMiddleware(ledger=ledger, unguarded=["task"], **options)
            self._middleware = [guard, *[retry] * chat.retries, Stopper(world)]
        self._helper = self._agent(None)

    def _agent(self, checkpointer):
        return create_agent(Model(agents=self), self._tools, middleware=self._middleware, checkpointer=checkpointer)

    def compile(self, checkpointer):
        place, builder = self.program.place, StateGraph(Around)
        if place == "root":
            return self._agent(checkpointer)
        node = self._helper if place == "node" else self.function("agent", self._node)
        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=(Stopped, Refused))
        builder.add_node("agent", node, retry_policy=policy if self.program.retries else None)
        builder.add_node("start", lambda state: {"round": 0}).add_edge(START, "start")
        if place == "fan":
            builder.add_conditional_edges("start", lambda state: [Send("agent", state | {"round": n}) for n in (0, 1)])
        else:
            builder.add_edge("start", "agent")
        if place == "loop":
            builder.add_node("next", lambda state: {"round": state["round"] + 1}).add_edge("agent", "next")
            builder.add_conditional_edges("next", lambda state: "agent" if state["round"] < 2 else END)
        return builder.compile(checkpointer)

    def _node(self, state):
        texts = []
        for _ in range(1 + (self.program.place == "twice")):
            texts.append((yield self._invoke(self._helper, {"messages": state["messages"][-1:]}))["messages"][-1].text)
        return {"got": {str(state["round"]): " ".join(texts)}}

    def _task(self, script):
        return (yield self._invoke(self._helper, {"messages": f"script {script}"}))["messages"][-1].text

    def _shell(self, command, fails, asks, id):
        yield from ()
        world = self.world
        if asks and self.ledger:
            interrupt("Sure?")
        with self._lock:
            fault = world.fault_for(len(world.rows("try")))
            world.note("try")
            if fault in ("refused", "dropped"):
                raise Refused() if fault == "refused" else ConnectionError("dropped")
            if fault == "killed before":
                die()
            text = f"{command}#{1 + sum(name == command for name, *_ in world.rows('sent'))}"
            world.send(command, current_key() if self.ledger else "", text, dedupes=False)
        if fault == "killed after":
            die()
        if fault == "lost":
            raise ConnectionError("the reply was lost")
        if fault in ("stopped", "killed on return", "model fails"):
            world.note(*(("outage",) if fault == "model fails" else ("due", id, fault)))
        return ToolMessage(f"exit {int(fails)}: {text}", tool_call_id=id, status="error" if fails else "success")

    def next_message(self, messages):
        with self._lock:
            if len(self.world.rows("outage")) > len(self.world.rows("model failed")):
                self.world.note("model failed")
                raise Stopped
        if len(messages) > MOST_RUNS:
            raise OverflowError(messages[-1].text)
        calls = {call["id"] for it in messages if isinstance(it, AIMessage) for call in it.tool_calls}
        if calls != {it.tool_call_id for it in messages if isinstance(it, ToolMessage)}:
            raise ValueError("a provider refuses a history in which a call has no reply")
        at = max(n for n, it in enumerate(messages) if isinstance(it, HumanMessage) and it.text != AGAIN)
        replies, told = [it for it in messages[at:] if isinstance(it, ToolMessage)], {}
        script = self.scripts[int(messages[at].text.split()[1])]
        commands = [it.command for it in among(script, Run)]
        for reply in replies:
            after = next((it for it in messages[messages.index(reply) :] if it.type != "tool"), reply)
            is_late, found = reply.text.startswith("The run stopped") and after.text == AGAIN, receipts_in(reply.text)
            # After "try again", a request is taken for a retry, so one that will come again can't be skipped.
            if found and not (is_late and (self.program.doubts or commands.count(found[0][0]) > 1)):
                told[reply.tool_call_id.partition(" ")[0]] = found
        for m, message in enumerate(script):
            if left := {f"{m}.{n}": call for n, call in enumerate(message.calls) if f"{m}.{n}" not in told}:
                if replies and self.ledger and next(self.ledger.entries(status="in_doubt"), None):
                    raise NeedsAPerson
                if sum("in other words" in it.text for it in replies) > MOST_RUNS // 4:
                    raise Held
                return AIMessage("", tool_calls=[self._call(place, call) for place, call in left.items()])
        return AIMessage(" ".join(["told", *(it for found in told.values() for it in found)]))

    def _call(self, place, call):
        id = f"{place} {uuid.uuid4().hex}"
        if isinstance(call, Delegate):
            return {"name": "task", "args": {"script": self.scripts.index(call.messages)}, "id": id}
        return {"name": "sh", "args": vars(call), "id": id}


class ChatPlay(Play):
    def __init__(self, chat, folder, ledger):
        self.program, self.ledger, self.story, self.counts = chat, ledger, [], Counter()
        self.moves, self._runs, self._config = list(chat.moves), 0, {"configurable": {"thread_id": "t"}}
        self.plain, self.world = World(folder / "reference"), World(folder / "world", chat.faults)
        self.reference = Agents(chat, self.plain, None).compile(InMemorySaver())
        is_killed = any(kind.startswith("killed") for _, kind in chat.faults)
        self.saver = DiskSaver(folder / "threads.db") if is_killed else InMemorySaver()
        self.builder = Agents(chat, self.world, ledger)
        self.graph = self.builder.compile(self.saver)

    def all(self):
        for number, turn in enumerate(self.program.turns):
            self._message = HumanMessage(f"script {self.builder.scripts.index(turn.messages)}", id=f"turn {number}")
            right = self._told(self._invoke(self.reference, {"messages": [self._message]}, self._config))
            for move in ("resubmit", *self.program.then):
                ending = self._move(Ending(), move)
                while ending.error or ending.questions:
                    if ending.error not in ("", "Stopped", "NeedsAPerson", "Held", "Refused", "killed"):
                        raise Difference(f"error {ending.error}", ending.text)
                    ending = self._move(ending, self.moves.pop(0) if self.moves else "resume")
                if (found := self.world.effects()) != self.plain.effects():
                    raise Difference("effects", found, self.plain.effects())
                if (told := self._told(self.state("t").values)) != right:
                    raise Difference("told", told, right)

    def _told(self, values):
        texts = values["got"].values() if values.get("got") else [values["messages"][-1].text]
        return sorted(receipts_in(" ".join(texts)))

    def _move(self, ending, move):
        self.counts[move] += 1
        self.settle()
        history = list(self.graph.get_state_history(self._config))
        steps = []  # those since this message came
        for step in history:
            if step.metadata["source"] == "input" or self._message not in step.values.get("messages", ()):
                break
            steps += [step] * bool(step.next)
        is_saved = steps and history[0].tasks and not (ending.error == "killed" and self.program.durability == "exit")
        if ending.error == "Held" and not self.world.rows("fault"):
            raise Difference("needless hold")
        move = "resubmit" if ending.error == "Held" else move
        if move == "try again" and steps and self.program.place in ("root", "node"):
            self._message = HumanMessage(AGAIN, id=f"again {self._runs}")
        elif move == "fork" and steps:
            return self._run(None, steps[self._runs % len(steps)].config)
        elif move == "resume" and is_saved:
            return self._run(Command(resume={it.id: "yes" for it in ending.questions}) if ending.questions else None)
        return self._run({"messages": [self._message]})

    def _run(self, given, config=None):
        if (runs := self._runs + 1) > MOST_RUNS:
            raise Difference("no progress")
        self._runs, config = runs, {**(config or self._config), "recursion_limit": 400}

        def work():
            result = self._invoke(self.graph, given, config, durability=self.program.durability)
            return Ending(questions=tuple(result.get("__interrupt__", ())))

        ending = self._in_a_worker(work)
        self.story.append(f"{self._message.text if isinstance(given, dict) else given} {config} -> {ending}")
        self.counts[ending.error or ("question" if ending.questions else "ran")] += 1
        return ending

    def _may_be_killed(self):
        world = self.world
        is_doomed = any(kind != "stopped" and [id] not in world.rows("struck") for id, kind in world.rows("due"))
        return is_doomed or super()._may_be_killed()

    def settle(self):
        eventually(lambda: not list(self.ledger.entries(status="running")), 20)
        for entry in list(self.ledger.entries(status="in_doubt")):
            if not self.world.rows("fault"):
                raise Difference("needless doubt", entry.error)
            self.counts["verdict"] += 1
            sent = self.world.sent_under(entry.key)
            self.story.append(f"settles {sent}")
            self.ledger.resolve(entry, Applied(sent[1]) if sent else NotApplied(), reason="looked")
