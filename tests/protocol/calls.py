"""A turn under `PER_CALL` as a job: a model wants one request done several times, and asks again after one failure.

Its invariants read none of the marks that they check.
"""

from itertools import accumulate
from types import SimpleNamespace
from typing import Annotated, NamedTuple

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolArg

from guardednodes import PER_CALL, EffectInDoubt, LedgerError, guarded_tool
from guardednodes._guard.guard import made_from
from guardednodes._langgraph.agents import pin, telling
from guardednodes._langgraph.agents.roster import Roster
from guardednodes._langgraph.agents.turn import AgentTurn
from guardednodes._langgraph.tools.caller import Running, ToolCall, enclosing
from guardednodes._protocol.unanswered import left_by

from .agents import receipts_in, steps_of
from .jobs import Job
from .world import Broken, NoReply, Refused, Wish

LATE, END = ("late",), ("end",)


class Call(NamedTuple):
    line: tuple  # for each earlier message, which of its calls gave a result
    id: str
    nth: int  # how many effects its line has asked for, with those of its own message


def shell(shop):
    def a(amount: int, nth: Annotated[int, InjectedToolArg]):
        """Pay."""
        return Wish("do", "a", nth=nth)

    shop.guards["a"] = made_from(guarded_tool(a, name="a", key=PER_CALL, **shop.options))
    return shop.guards["a"]


class CallsJob(Job):
    """`script` has the number of calls in each message. Each delivery has its own ids, and a state that is new.

    With `delegates`, each call is made by a run of a sub-agent, which is given the `words` for its effect. With
    `is_middle`, the job is itself a sub-agent's. `follows` is a job that gets late replies.
    Without `notes_failures`, middleware that is listed before the guard's makes the replies of exceptions.
    """

    role = "calls"

    def __init__(
        self,
        guard,
        script,
        *,
        turn=0,
        delivery=1,
        delegates=False,
        words="",
        is_middle=False,
        follows=None,
        notes_failures=True,
    ):
        self.name, self.turn = f"turn {turn or 1}, delivery {delivery} {script}", turn
        self._guard, self._script, self._delegates, self.follows = guard, script, delegates, follows
        self._roster, self._notes_failures = Roster(), notes_failures
        self._words, self._is_middle = words, is_middle
        self._roster.meet(guard)
        self.first = LATE if follows else self._message((), script[0], 0)

    def input(self, world):
        return {"got": (), "line": ()}

    def _message(self, line, calls, got):
        return tuple(Call(line, f"call {n}", got + calls) for n in range(calls))

    def after(self, nodes, values, results):
        if nodes in (LATE, END):
            return values, self._message((), self._script[0], 0) if nodes == LATE else ()
        got, line = (*values["got"], *filter(None, results)), (*values["line"], tuple(map(bool, results)))
        wanted = next((end for end in accumulate(self._script) if end > len(got)), None)
        return {"got": got, "line": line}, self._message(line, wanted - len(got), len(got)) if wanted else END

    def _state(self, line, name):
        """As the middleware leaves it once the model has gone on from each message of the line, and spoken again."""
        state = {"messages": [HumanMessage("", id=f"turn {self.turn}")]}
        own = pin.at_start(state)
        for number in range(len(line) + 1):
            own = own.going_on(state["messages"])._replace(asked=f"{name}/{line[:number]}")
            state["messages"].append(AIMessage("", id=own.asked, tool_calls=[{"name": "a", "args": {}, "id": "a"}]))
            for n, has_result in enumerate(line[number] if number < len(line) else ()):
                state["messages"].append(reply := ToolMessage("", tool_call_id=f"call {n}"))
                telling.note_no_result(reply if self._notes_failures and not has_result else None)
        return state | own.update()

    def protocol(self, step, values):
        if step == LATE[0]:
            left = []
            for line in [(), ((False,),)]:
                left += (yield from left_by(self.thread, f"{self.follows.name}/{line}", ["call 0"])).get("call 0", ())
            return tuple((it.record.key, it.status) for it in left)
        state = self._state(values["line"], self.name)
        if step == END[0]:
            return (yield from steps_of(AgentTurn(state, lambda thread: self._roster).end()))[0]
        boss = self._around(self._state((), f"over {self.name}"), step.id) if self._is_middle else None
        outer = self._around(state, step.id, boss, self._words[step.nth - 1 : step.nth])
        if self._delegates:
            outer = self._around(state := self._state((), f"{self.name} {step}"), step.id, outer)
        call = ToolCall(step.id, ["amount"], SimpleNamespace(state=state), outer=outer)
        arguments = {"amount": 5, "nth": step.nth}
        try:
            reply = yield from self._guard.run(call, False, (), arguments, config={}, run_manager=None)
            if isinstance(reply, ToolMessage):  # a doubt holds it
                raise NoReply
        except (Refused, NoReply, EffectInDoubt, LedgerError):  # middleware makes a reply of each
            if not all(map(all, step.line)):
                raise
            return None
        if outer.running.uncounted:
            raise outer.running.uncounted
        (receipt,) = receipts_in(str(reply))
        return receipt

    def _around(self, state, call, outer=None, words=""):
        token = enclosing.set(outer)
        turn = AgentTurn(state, lambda thread: self._roster)
        enclosing.reset(token)
        return turn.around(state["messages"][-1].id, {"name": "a", "args": words, "id": call}, Running())


def after_write(world, worker):
    """Once its end is written, the turn's results have been read."""
    if worker.checkpoint.nodes != END:
        return world
    return world._replace(told=(*world.told, *((worker.job.turn, it, ()) for it in worker.checkpoint.values["got"])))


def after_round(world, worker, results):
    job, nodes = worker.job, worker.checkpoint.nodes
    if "a" in world.excused | world.unreported or world.has_strays("a"):
        return
    if nodes == LATE:
        said = dict(results[0])
        if any(status == "done" and not world.under(key) for key, status in said.items()):
            raise Broken("no false done", "a late reply says that a call was done, and it never was")
        first = [it.send for it in world.landed if (it.send.turn, it.send.wish.nth) == (job.follows.turn, 1)]
        if first and not said:
            raise Broken("nothing hidden", "a late reply says that a call has no record, and it has acted")
    elif nodes != END:
        got = [*worker.checkpoint.values["got"], *filter(None, results)]
        read = [receipt for turn, receipt, _ in world.told if turn < job.turn]
        if not all(map(world.stands, got)):
            raise Broken("no false done", f"{job.name} was told of {got}, and not all have happened")
        if len(set(got)) < len(got) or set(got) & set(read):
            raise Broken("no false done", f"{job.name} asked for a new effect, and was given an old one: {got}")
