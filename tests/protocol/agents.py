"""An agent's turn as a job: real reversible tools, a real undo tool, and what the middleware does around them."""

import copy
import re
from types import SimpleNamespace
from typing import NamedTuple

from langchain_core.messages import AIMessage, HumanMessage

from guardednodes import EffectInDoubt, undo_tool
from guardednodes._guard.guard import made_from
from guardednodes._langgraph.agents.roster import Roster
from guardednodes._langgraph.agents.turn import AgentTurn
from guardednodes._langgraph.tools.caller import Running, ToolCall
from guardednodes._protocol.journal import Failure
from guardednodes._protocol.take_back import Told

from .jobs import Job
from .world import NoReply, Refused

MODEL, CANCEL, FAIL = "model", "cancel", "fail"


class Step(NamedTuple):
    """A node of the job. Two that are equal are one call, run again."""

    turn: str | None
    message: str
    what: str
    owner: str | None = None  # its thread, if the tools are not shared

    def __str__(self):
        return f"{self.what} {self.message}"


class Agent:
    def __init__(self, shop, effects="a", out_of_reach="", shared=True):
        tools = [shop.reversible_tool(name, shared=shared) for name in effects]
        self.guards = {tool.name: made_from(tool) for tool in [*tools, undo_tool(*tools, name=CANCEL)]}
        self.roster, self.is_shared = Roster(), shared
        self.roster.meet(*(made_from(tool) for tool in tools if tool.name not in out_of_reach))

    def turn(self, turn, script, delivery=1, thread="t"):
        """The script "a, b fail" is two AI messages. The model's ids are new in each delivery."""
        return AgentJob(self, f"turn {turn}", script, f"{turn}.{delivery}", thread)

    def bare(self, script, delivery):
        """With no middleware, and so no turn."""
        return AgentJob(self, None, script, f"bare {delivery}", "t")


class AgentJob(Job):
    role = "agent"

    def __init__(self, agent, turn, script, delivery, thread):
        self.name, self.thread, self._agent = f"{turn or 'no turn'} ({script})", thread, agent
        rounds = [
            tuple(Step(turn, f"{delivery}/{n}", what, None if agent.is_shared else thread) for what in calls.split())
            for n, calls in enumerate(script.split(","))
        ]
        before, after = ([(Step(turn, f"{delivery}/{when}", MODEL),)] * bool(turn) for when in ("first", "last"))
        self._rounds = [*before, *filter(None, rounds), *after]
        self.first, self.effects = self._rounds[0], set(agent.guards) - {CANCEL}

    def after(self, nodes, values, results):
        if nodes == self._rounds[-1]:
            return {}, ()
        return {}, self._rounds[-1 if FAIL in results else self._rounds.index(nodes) + 1]

    def protocol(self, step, values):
        """Gives what the model is told, or FAIL."""
        asked = AIMessage("", id=step.message, tool_calls=[{"name": step.what, "args": {}, "id": step.what}])
        state = {"messages": [HumanMessage("", id=step.turn), asked]}
        roster = self._agent.roster if step.what in (MODEL, FAIL) else copy.copy(self._agent.roster)
        turn = step.turn and AgentTurn(state, lambda thread: roster)
        if step.what == MODEL:
            if step == self.first[0]:
                yield from steps_of(turn.enter())
            reports, last = yield from steps_of(turn.settle([], is_ending=False))
            return reports[-1].text if isinstance(last, Told) else ""  # any other is as of an earlier moment
        outer = turn and turn.around(step.message, asked.tool_calls[0], Running())
        try:
            if step.what != FAIL:
                arguments = {"order": "1"} if step.what == CANCEL else {"order": "1", "amount": 5}
                call = ToolCall(step.what, arguments, SimpleNamespace(state=state), outer=outer)
                guard = self._agent.guards[step.what]
                reply = yield from guard.run(call, False, (), arguments, config={}, run_manager=None)
                return str(getattr(reply, "text", reply))
        except (Refused, NoReply, EffectInDoubt):
            if not turn:
                raise
        yield from steps_of(turn.decide(step.message, step.what, Failure(step.what, "Refused", "")))
        return FAIL


def steps_of(hook):
    """Gives the hook's result, and that of its last protocol."""
    value = None
    while True:
        try:
            job = hook.send(value)
        except StopIteration as end:
            return end.value, value
        value = yield from job.steps


def receipts_in(text):
    return re.findall(r"\w#\d+", text)


def fates_in(text):
    """Each heading of a report, with an effect that is listed under it."""
    lines = (line.rpartition(": ") for line in text.splitlines())
    return [(heading, effect) for heading, _, listed in lines for effect in re.findall(r"(\w)\(order", listed)]
