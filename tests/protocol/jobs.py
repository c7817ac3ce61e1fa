"""What the workers run: real guards in real graphs, a real guarded tool, and an operator's actions.

LangGraph's own loop can't be stopped at each op, so `GraphJob` follows a graph's edges itself. The nodes are real.
"""

from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from guardednodes import (
    PER_TURN,
    Applied,
    Flag,
    Irreversible,
    Isolated,
    LedgerError,
    NotApplied,
    Reversible,
    guarded_node,
    guarded_tool,
    idempotency_key,
)
from guardednodes._guard.guard import made_from
from guardednodes._langgraph.dual import DualNode
from guardednodes._langgraph.tools.guard import ToolCall
from guardednodes._langgraph.tools.messages import tagged
from guardednodes._langgraph.walk import about
from guardednodes._protocol import operator
from guardednodes._protocol.sweep import sweep_entry

from .world import IN_FLIGHT, WINDOW, Refused, Wish

NAMES = "abc"
State = TypedDict(
    "State",
    {"order": str, "amount": int, **dict.fromkeys(NAMES, str), **{f"{name}_flag": Flag for name in NAMES}},
    total=False,
)
WHO = {"by": "a person", "reason": None}


def entry_id(effect):
    return idempotency_key(effect, "1")


class Shop:
    """Makes guards for one ledger and one far end."""

    def __init__(self, ledger, far):
        self.ledger, self.far, self.guards = ledger, far, {}
        self._declared = {
            "dedupes_for": timedelta(seconds=WINDOW) if far.dedupes else None,
            "reconcile": (lambda entry: Wish("look up", entry.name, entry.key)) if far.looks_up else None,
            "in_flight_for": timedelta(seconds=IN_FLIGHT),
            "not_applied": Refused,
        }
        self._options = {**self._declared, "ledger": ledger, "on_doubt": "interrupt" if far.asks else "raise"}

    def node(self, name, kind=Irreversible, *, flag=False, needs="", **options):
        def effect(state):
            return Wish("do", name, built_on=tuple(state[need] for need in needs))

        def follow_up(verb):
            def wish(entry):
                whole = entry.request is not None and (kind is Isolated or entry.snapshot is not None)
                return Wish(verb, name, entry.key, has_payloads=whole)

            return wish

        effect.__name__, declared = name, {**self._declared, "repeatable": self.far.repeatable}
        recovery = {
            Irreversible: Irreversible(),
            Reversible: Reversible(follow_up("undo"), lambda state: "before", **declared),
            Isolated: Isolated(follow_up("promote"), follow_up("undo"), **declared),
        }[kind]
        options = {**self._options, "flag": f"{name}_flag" if flag else None, **options}
        node = guarded_node(effect, name=name, key="order", request="amount", recovery=recovery, **options)
        self.guards[name] = made_from(node)
        return node

    def tool(self):
        def a(amount: int):
            """Pay."""
            return Wish("do", "a")

        self.guards["a"] = made_from(guarded_tool(a, name="a", key=PER_TURN, **self._options))
        return self.guards["a"]


class Job:
    """`role` says what its success promises: "node", "commit", "plan", "rollback", "mirror", "turn" or "operator"."""

    role, thread, turn, first = "operator", "t", 0, ("run",)

    def __init__(self, name, protocol):
        self.name, self._protocol = name, protocol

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
        self._input = {"order": "1", "amount": 5, **{f"{name}_flag": False for name in NAMES}, **input}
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
                values[field] = reducer(values.get(field) or {}, value) if reducer else value
        return values, self._next(nodes, values)

    def _next(self, nodes, values):
        found = sorted(end for start, end in self._builder.edges if start in nodes)
        for node in nodes:
            for branch in self._builder.branches.get(node, {}).values():
                found += branch.path.func(values)
        return tuple(dict.fromkeys(node for node in found if node != END))


def chain(role, *nodes, **options):
    return GraphJob(role, StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__), **options)


def plan_job(plan, role="plan", **options):
    return GraphJob(role, plan.compile(State).builder, **options)


class TurnJob(Job):
    """The model calls the tool in this turn. With `trims`, turns that were answered drop out of the history."""

    role = "turn"

    def __init__(self, guard, turn, *, trims=False):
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


class Inspect(NamedTuple):
    """An op of the checker's own: an operator looks at the ledger and the world, and may then take any time."""

    what: str
    function: object


class Prune:
    """An op of the checker's own, since a prune is one statement and no protocol."""


def applied(name, landing):
    return Applied({} if ":" in name else {name: landing.receipt})


def truth(world, far, entry):
    """What a person finds at the far end. With no `reconcile` to catch it, they wait for a send that is on its way."""
    keys = [entry.key, *(event["key"] for event in entry.history if event.get("key", "?") in (entry.error or ""))]
    found = world.under(entry.key) or next((landing for landing in world.standing if landing.send.key in keys), None)
    if found:
        return applied(entry.name, found)
    is_on_its_way = [send.key for _, send in world.flying if send.key in keys]
    return None if is_on_its_way and (not far.looks_up or is_on_its_way != [entry.key]) else NotApplied()


def doubt_id(record):
    return record.id, record.attempts, record.last_sent, record.error


def person(shop, *, bare=False):
    """Settles the first doubt, by its entry or by its bare id. Nobody answers a question that they have settled."""

    def look(world):
        for entry in shop.ledger.entries(status="in_doubt"):
            record = shop.ledger._backend.store.records[entry.id]
            if doubt_id(record) not in world.verdicts and (verdict := truth(world, shop.far, entry)):
                return entry, verdict, record

    def protocol():
        if found := (yield Inspect("a doubt", look)):
            entry, verdict, _ = found
            yield from operator.resolve(entry.id, verdict, shop.ledger._backend.codec, WHO)

    job = Job("person by bare id" if bare else "person", protocol)
    job.is_bare = True
    return job


def by_hand(shop):
    """Does what the errors advise about a pruned entry: gives it a result."""

    def look(world):
        entries = shop.ledger.entries(status="done")
        pruned = [(entry, world.under(entry.key)) for entry in entries if entry.update is None and not entry.parent]
        return [(entry.id, {entry.name: landing.receipt}) for entry, landing in pruned if landing]

    def protocol():
        for id, update in (yield Inspect("pruned results", look)):
            yield from operator.resolve(id, Applied(update), shop.ledger._backend.codec, WHO)

    return Job("result giver", protocol)


def redo(shop, effects):
    def protocol():
        known = yield Inspect("ids", lambda world: [name for name in effects if shop.ledger.get(entry_id(name))])
        for name in known:
            try:
                yield from operator.redo(entry_id(name), WHO)
            except LedgerError:
                continue

    return Job("redo", protocol)


def sweep(shop):
    def protocol():
        policies = [guard.policy for guard in shop.guards.values()]
        policies += [follow_up.policy for guard in shop.guards.values() for follow_up in guard.follow_ups.values()]
        for entry in (yield Inspect("doubts", lambda world: list(shop.ledger.entries(status="in_doubt")))):
            (policy,) = [policy for policy in policies if policy.name == entry.name]
            yield from sweep_entry(policy, shop.ledger._backend.codec, entry)

    return Job("sweep", protocol)


def prune():
    def protocol():
        yield Prune()

    return Job("prune", protocol)
