"""The program that both versions run. It may use only what the released version exports.

The far end's journal has "+a" for a do, "-a" for an undo and "!a" for a promote, followed by the order's id unless
that is "1". The jobs take and give plain data, since no class is shared between the versions.
"""

import contextlib
import io
import multiprocessing
import operator
import runpy
import sys
from datetime import timedelta
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from support.far_end import FarEnd
from support.frozen import LEASE, Frozen
from support.processes import die, eventually

from guardednodes import (
    PER_TURN,
    Applied,
    Flag,
    Irreversible,
    Isolated,
    NotApplied,
    Plan,
    Reversible,
    answer,
    current_key,
    guarded_node,
    guarded_tool,
    open_ledger,
    pure_node,
    rollback_node,
)

NOW = timedelta(0)
ORDER = {"order_id": "1", "basket": {"item": "crème brûlée", "cents": 450, "kilos": 0.25}}
ENTRY_FIELDS = (
    *("id", "key", "name", "parts", "status", "generation", "attempts", "thread_id", "decision", "parent", "pruned"),
    *("created_at", "updated_at", "request", "update", "snapshot", "history"),
)


class Order(TypedDict, total=False):
    order_id: str
    basket: dict
    receipts: Annotated[list, operator.add]  # a replay adds to it, and a skip does not
    a: Flag
    b: Flag
    c: Flag


class Refused(Exception):
    """Proves that nothing happened."""


class Program:
    def __init__(self, folder, where, before=None, after=None, lease=timedelta(hours=1)):
        """`before` and `after` map a change, such as "+a", to the fault that strikes on that side of it.

        With the usual `lease`, a kill is never noticed by that.
        """
        self._folder, self._where = folder, where
        self._before, self._after = before or {}, after or {}
        self._far = FarEnd(folder / "far-end.jsonl")
        self._ledger = open_ledger(**where, lease=lease)

    def close(self):
        self._ledger.close()

    # The far end

    def _send(self, sign, name, order_id, dedupe=False):
        change = sign + name + ("" if order_id == "1" else order_id)
        self._strike(self._before.get(change))
        receipt = self._far.send(change, current_key(), dedupe=dedupe)
        self._strike(self._after.get(change))
        return receipt

    def _strike(self, fault):
        match fault:
            case "refuse":
                raise Refused
            case "disconnect":
                raise ConnectionError
            case "kill":
                die()
            case "hold":
                (self._folder / "held").touch()
                eventually((self._folder / "let-go").exists)

    def _look_up(self, entry):
        keys = self._far.keys
        return Applied({"receipts": [f"rcpt-{keys.index(entry.key) + 1}"]}) if entry.key in keys else NotApplied()

    # Guards and graphs

    def _guard(self, name, **options):
        def effect(state):
            return {"receipts": [self._send("+", name, state["order_id"], dedupe="dedupes_for" in options)]}

        effect.__name__ = name
        guard = {"name": name, "flag": name, "key": "order_id", "request": "basket", "ledger": self._ledger}
        return guarded_node(effect, **guard, not_applied=Refused, in_flight_for=NOW, **options)

    def _follow_up(self, sign, name):
        def follow_up(entry):
            assert entry.request == {"basket": ORDER["basket"]} and entry.update["receipts"]
            self._send(sign, name, entry.parts[0])

        return follow_up

    def _reversible(self, name, **undo_options):
        def undo(entry):
            assert entry.snapshot == b"as it was"
            self._follow_up("-", name)(entry)

        recovery = Reversible(undo, snapshot=lambda state: b"as it was", in_flight_for=NOW, **undo_options)
        return self._guard(name, recovery=recovery, reconcile=self._look_up)

    def _step(self, name):
        return self._reversible(name, reconcile=self._look_up)

    def _stage(self, name):
        promote, discard = self._follow_up("!", name), self._follow_up("-", name)
        return self._guard(name, recovery=Isolated(promote, discard, reconcile=self._look_up, in_flight_for=NOW))

    def _last_step(self, name):
        return self._guard(name, recovery=Irreversible())

    def _compile(self, graph, saver=None):
        @pure_node
        def pause(state):
            interrupt("go on?")

        def alone(node, schema=Order):
            return StateGraph(schema).add_node("node", node).add_edge(START, "node").compile(saver)

        def plan(steps):
            return steps.compile(Order, checkpointer=saver)

        return {
            "plain": lambda: alone(self._guard("a")),
            "flaky": lambda: alone(lambda state: self._strike("disconnect")),
            "looks up": lambda: alone(self._guard("a", reconcile=self._look_up)),
            "re-sends": lambda: alone(self._guard("a", dedupes_for=timedelta(days=1))),
            "asks": lambda: alone(self._guard("a", on_doubt="interrupt")),
            "gated": lambda: alone(self._guard("a", recovery=Irreversible(confirm=True))),
            "reversible": lambda: alone(self._reversible("a")),
            "rollback": lambda: alone(rollback_node(self._reversible("a"))),
            "plan": lambda: plan(Plan([*map(self._step, "abc")])),
            "mirror": lambda: plan(Plan([*map(self._step, "abc")]).mirror()),
            "pausing plan": lambda: plan(Plan([self._step("a"), pause, self._step("b")])),
            "staging plan": lambda: plan(Plan([self._step("a"), self._stage("b"), self._last_step("c")])),
            "tools": lambda: alone(ToolNode([self._tool()]), MessagesState),
        }[graph]()

    def _tool(self):
        @guarded_tool(name="pay", key=PER_TURN, ledger=self._ledger, in_flight_for=NOW)
        def pay(to: str, cents: int) -> str:
            """Pay someone."""
            return self._send("+", "pay", "1")

        return pay

    def _invoke(self, graph, input, thread):
        with SqliteSaver.from_conn_string(str(self._folder / "checkpoints.db")) as saver:
            config = {"configurable": {"thread_id": thread}}
            state = self._compile(graph, saver).invoke(input, config, durability="sync")
        if "__interrupt__" in state:
            (question,) = state["__interrupt__"]
            return {"question": question.value}
        return state

    # A worker's jobs

    def deliver(self, graph, thread="t", **changes):
        return self._invoke(graph, {**ORDER, **changes}, thread)

    def resume(self, graph, value=None, thread="t"):
        return self._invoke(graph, None if value is None else Command(resume=value), thread)

    def reply(self, graph, question, verdict):
        return self.resume(graph, answer(question, verdict if isinstance(verdict, bool) else Applied(verdict)))

    def ask_to_pay(self, turn, call, saved=True):
        """The user speaks, and the model calls the tool. Gives what the model is told.

        Unless it is `saved`, the run has no checkpointer, so only the ledger knows of earlier turns.
        """
        calls = [{"name": "pay", "args": {"to": "Sam", "cents": 500}, "id": call}]
        messages = [HumanMessage("Pay Sam $5.", id=turn), AIMessage("", tool_calls=calls)]
        if saved:
            state = self._invoke("tools", {"messages": messages}, "t")
        else:
            state = self._compile("tools").invoke({"messages": messages}, {"configurable": {"thread_id": "t"}})
        return state["messages"][-1].content

    def keep_working(self):
        """Once it is told to go on, a worker that has been running all along takes its next job."""
        node = self._guard("a")
        node(ORDER)
        self._strike("hold")
        node({**ORDER, "order_id": "2"})

    def succeed_late(self):
        """A holder freezes before it sends, a newer attempt is refused, and then the holder wakes."""
        multiprocessing.current_process().daemon = False  # or it may not start the holder
        self._ledger = open_ledger(**self._where, lease=LEASE)
        node = self._reversible("a")
        holder = Frozen(self._ledger, self._far.before, lambda: node(ORDER))
        try:
            self._far.before.append(Refused())
            with contextlib.suppress(Refused):
                node(ORDER)
        finally:
            holder.wake()
        return [entry.status for entry in self._ledger.entries()]

    # A person's jobs

    def entries(self):
        entries = sorted(self._ledger.entries(), key=lambda entry: (entry.created_at, entry.id))
        return [{field: getattr(entry, field) for field in ENTRY_FIELDS} for entry in entries]

    def survey(self):
        """The first release neither lists stopped threads nor takes them off the list, so they are left out."""

        def is_only_waited_on(entry):
            is_unfinished = entry.status not in ("done", "failed", "undone") or (entry.decision or "").endswith("ing")
            return getattr(entry, "stopped_threads", ()) and not (is_unfinished or entry.alert)

        return {
            "entries": self.entries(),
            "open": sorted(it.name for it in self._ledger.check() if not is_only_waited_on(it)),
        }

    def stopped_threads(self):
        return sorted({thread for entry in self._ledger.check() for thread in entry.stopped_threads})

    def say_applied(self, id, update=None):
        return self._ledger.resolve(id, Applied(update), reason="it is at the far end").status

    def say_applied_as_seen(self, id, update):
        return self.say_applied(self._ledger.get(id), update)

    def say_not_applied(self, id):
        return self._ledger.resolve(id, NotApplied(), reason="it is not at the far end").status

    def redo(self, *ids):
        return [self._ledger.redo(id, reason="asked for again").status for id in ids]

    def prune(self):
        return self._ledger.prune(NOW)

    def command(self, *words):
        """`python -m guardednodes ...`. Gives its exit status and its output."""
        sys.argv = ["guardednodes", *words, "--ledger", str(self._where["path_or_url"])]
        if "schema" in self._where:
            sys.argv += ["--schema", self._where["schema"]]
        with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
            try:
                runpy.run_module("guardednodes", run_name="__main__")
            except SystemExit as end:
                return end.code or 0, output.getvalue()
        return 0, output.getvalue()
