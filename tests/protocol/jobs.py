"""What the workers run: real guards in real graphs, and a real guarded tool.

LangGraph's own loop can't be stopped at each op, so `GraphJob` follows a graph's edges itself. The nodes are real.
"""

import contextlib
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from guardednodes import (
    PER_TURN,
    Flag,
    Flags,
    Irreversible,
    Isolated,
    Reversible,
    guarded_function,
    guarded_node,
    guarded_tool,
    idempotency_key,
)
from guardednodes._guard.guard import made_from
from guardednodes._guard.selectors import Where
from guardednodes._langgraph.dual import DualNode
from guardednodes._langgraph.tools.caller import ToolCall
from guardednodes._langgraph.tools.messages import tagged
from guardednodes._langgraph.walk import about
from guardednodes._model.changes import Mark
from guardednodes._model.record import BORN
from guardednodes._protocol.ops import Write
from guardednodes._protocol.policy import Resumed
from guardednodes._protocol.visit import visit_recorded

from .world import IN_FLIGHT, WINDOW, Broken, NoReply, Refused, Wish

NAMES = "abc"
State = TypedDict(
    "State",
    {"order": str, "amount": int, "keys": Flags, **dict.fromkeys(NAMES, str), **{f"{it}_flag": Flag for it in NAMES}},
    total=False,
)


def entry_id(effect):
    return idempotency_key(effect, "1")


class Shop:
    """Makes guards for one ledger and one far end."""

    def __init__(self, ledger, far):
        self.ledger, self.far, self.guards = ledger, far, {}
        self.may_pause = False  # while it is false, nobody can see a worker look for a pause
        self._declared = {
            "dedupes_for": timedelta(seconds=WINDOW) if far.dedupes else None,
            "reconcile": (lambda entry: Wish("look up", entry.name, entry.key)) if far.looks_up else None,
            "in_flight_for": timedelta(seconds=IN_FLIGHT),
            "not_applied": Refused,
        }
        self.options = {**self._declared, "ledger": ledger, "on_doubt": "interrupt" if far.asks else "raise"}

    def use_transactions(self):
        """For the guards that are made from now on, and their undos."""
        self._declared = {"transaction": True}
        self.options = {**self._declared, "ledger": self.ledger}
        return self

    def function(self, **options):
        def a(order, amount=5):
            return Wish("do", "a")

        self.guards["a"] = made_from(guarded_function(a, name="a", key="order", **self.options, **options))
        return FunctionJob(self.guards["a"])

    def node(self, name, kind=Irreversible, *, flag=False, needs="", has_key=True, check=None, **options):
        def effect(state):
            return Wish("do", name, built_on=tuple(state[need] for need in needs), has_key=has_key)

        effect.__name__, recovery = name, Irreversible(check) if check else self._recovery(name, kind)
        options = {**self.options, "flag": "keys" if flag is Flags else f"{name}_flag" if flag else None, **options}
        node = guarded_node(effect, name=name, key="order", recovery=recovery, **{"request": "amount", **options})
        self.guards[name] = made_from(node)
        return node

    def _recovery(self, name, kind):
        def follow_up(verb):
            def wish(entry):
                whole = entry.request is not None and (kind is Isolated or entry.snapshot is not None)
                return Wish(verb, name, entry.key, has_payloads=whole)

            return wish

        declared = {**self._declared, "repeatable": self.far.repeatable}
        return {
            Irreversible: Irreversible(),
            Reversible: Reversible(follow_up("undo"), lambda state: "before", **declared),
            Isolated: Isolated(follow_up("promote"), follow_up("undo"), **declared),
        }[kind]

    def reversible_tool(self, name, **options):
        def book(order: str, amount: int):
            """Book."""
            return Wish("do", name)

        book.__name__ = name
        tool = guarded_tool(
            book, name=name, key="order", recovery=self._recovery(name, Reversible), **self.options, **options
        )
        self.guards[name] = made_from(tool)
        return tool

    def tool(self):
        def a(amount: int):
            """Pay."""
            return Wish("do", "a")

        self.guards["a"] = made_from(guarded_tool(a, name="a", key=PER_TURN, **self.options))
        return self.guards["a"]


class Job:
    """`role` says what its success promises: "node", "commit", "plan", "rollback", "mirror", "turn", "agent",
    "calls" or "operator".
    """

    role, thread, turn, first, is_checkpointed = "operator", "t", 0, ("run",), False
    may_decide, never_fails = True, False
    is_late = False  # a turn that is delivered again, and so keeps no order with the others

    def __init__(self, name, protocol):
        self.name, self._protocol = name, protocol

    def must_not(self, intent):
        return False

    def unless(self, must_not):
        """This job, which must make no intent of which that is true."""
        self.must_not = must_not
        return self

    def input(self, world):
        return {}

    def protocol(self, node, values):
        return self._protocol()

    def after(self, nodes, values, results):
        """The state after a round of nodes, and the next round."""
        return values, ()


class GraphJob(Job):
    def __init__(self, role, builder, thread="t", **input):
        self.name, self.role, self.thread, self._builder = role, role, thread, builder
        self._input = {"order": "1", "amount": 5, "keys": {}, **{f"{name}_flag": False for name in NAMES}, **input}
        self.first = self._next([START], {})

    def input(self, world):
        return self._input

    def protocol(self, node, values):
        runnable = self._builder.nodes[node].runnable
        if isinstance(runnable, DualNode):
            return runnable._protocol(values)
        return about(runnable).run(values, partial(about(runnable).function.call, values))

    def after(self, nodes, values, results):
        values = dict(values)
        for result in results:
            update = result.update if isinstance(result, Command) else result or {}
            for field, value in update.items() if isinstance(update, dict) else update:
                reducer = getattr(self._builder.channels[field], "operator", None)
                if field == "keys":
                    value = self._merged(values[field], value)
                values[field] = reducer(values.get(field) or {}, value) if reducer else value
        return values, self._next(nodes, values)

    def _merged(self, held, written):
        if any(is_on and held.get(key) for key, is_on in written.items()):
            raise Broken("once", f"the state of {self.name} is given an update that it has already")
        channel = self._builder.channels["keys"].from_checkpoint(held)
        channel.update([written])
        return channel.get()

    def _next(self, nodes, values):
        found = sorted(end for start, end in self._builder.edges if start in nodes)
        for node in nodes:
            for branch in self._builder.branches.get(node, {}).values():
                found += branch.path.func(values)
        return tuple(dict.fromkeys(node for node in found if node != END))


class FunctionJob(Job):
    role = "node"

    def __init__(self, guard):
        self.name, self._guard = "function", guard

    def protocol(self, node, values):
        return self._guard.run(("1",), {})

    def after(self, nodes, values, results):
        return results[0], ()


def chain(role, *nodes, **options):
    named = [(node.__name__ + "'" * nodes[:n].count(node), node) for n, node in enumerate(nodes)]
    return GraphJob(role, StateGraph(State).add_sequence(named).add_edge(START, named[0][0]), **options)


def plan_job(plan, role="plan", **options):
    return GraphJob(role, plan.compile(State).builder, **options)


class TurnJob(Job):
    """The model calls the tool in this turn. With `trims`, turns that were answered drop out of the history."""

    role = "turn"

    def __init__(self, guard, turn, *, trims=False, is_late=False):
        self.is_late = is_late
        self.name, self.turn, self._guard, self._trims = f"turn {turn}", turn, guard, trims

    def input(self, world):
        return {"told": tuple(told for told in world.told if told[0] < self.turn)}

    def protocol(self, node, values):
        messages = []
        for turn in range(1, self.turn + 1):
            replies = [metadata for told_in, _, metadata in values["told"] if told_in == turn]
            if not (replies and self._trims):
                call = {"name": "a", "args": {"amount": 5}, "id": f"call {turn}"}
                messages += [HumanMessage("pay", id=f"turn {turn}"), AIMessage("", tool_calls=[call])]
                messages += [ToolMessage("", tool_call_id=call["id"], response_metadata=dict(m)) for m in replies]
                messages += [AIMessage("paid")] * bool(replies)
        call = ToolCall(f"call {self.turn}", ["amount"], SimpleNamespace(state={"messages": messages}))
        content = yield from self._guard.run(call, False, (), {"amount": 5}, config={}, run_manager=None)
        reply = tagged(ToolMessage(str(content), tool_call_id=call.id), call.tag)
        return {"a": "a#" + reply.text.partition("a#")[2].rstrip("\"'}"), "tag": tuple(reply.response_metadata.items())}

    def after(self, nodes, values, results):
        return results[0], ()


def rewording(guard):
    """A model whose call fails makes it again in other words, in its next message."""

    def protocol():
        messages = [HumanMessage("pay", id="turn")]
        for amount in (5, 6):
            id = f"call {amount}"
            messages.append(AIMessage("", id=id, tool_calls=[{"name": "a", "args": {}, "id": id}]))
            call = ToolCall(id, ["amount"], SimpleNamespace(state={"messages": list(messages)}))
            with contextlib.suppress(NoReply, Refused):
                reply = yield from guard.run(call, False, (), {"amount": amount}, config={}, run_manager=None)
                if not isinstance(reply, ToolMessage):
                    return
        raise NoReply

    job = Job("rewording", protocol)
    job.role = "node"
    return job


def resumed_on_a_younger_ledger(guard):
    def protocol():
        yield Write("mark", marks=[Mark(BORN, "2")])
        visit = guard.visit(("1",), Where("t", None, resumed=Resumed(1)))
        visit.act = partial(guard.function.call, {})
        yield from visit_recorded(visit)

    return Job("a resume", protocol).unless(lambda intent: not intent.old.attempts)
