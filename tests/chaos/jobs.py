"""What the workers run: nodes, tools and plans, against three kinds of far end, sync and async."""

import asyncio
import random
import time
from datetime import timedelta
from itertools import product
from typing import Annotated, NamedTuple, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode

from guardednodes import Irreversible, Plan, Reversible, guarded_node, guarded_tool

LEASE = 2.0
FAR_ENDS = ("dedupes", "looks_up", "plain")  # a person settles the last one's doubts
SHAPES = {"node": ["charge"], "tool": ["refund"], "plan": ["hold", "pay", "ship"], "doomed": ["hold", "pay", "ship"]}
KINDS = list(product(SHAPES, FAR_ENDS))


class Declined(Exception):
    pass


class State(TypedDict, total=False):
    job: str
    messages: Annotated[list, add_messages]
    charge: str
    hold: str
    pay: str
    ship: str


class Job(NamedTuple):
    pair: int  # of the two slots that are both given it
    number: int

    @property
    def kind(self):
        return random.Random(str(self)).choice(KINDS)

    def __str__(self):
        return f"{self.pair}-{self.number}"

    def input(self):
        call = {"name": "refund", "args": {"job": str(self)}, "id": "call"}
        return {"job": str(self), "messages": [AIMessage("", tool_calls=[call], id="asked")]}

    def receipts(self, state):
        if self.kind[0] == "tool":
            return {"refund": state["messages"][-1].content.split()[-1]}  # a replay says that it is one
        return {effect: state[effect] for effect in SHAPES[self.kind[0]]}


class Graphs:
    def __init__(self, ledger, books, is_async):
        self._ledger, self._books, self._is_async = ledger, books, is_async
        self.builders = {kind: self._build(*kind) for kind in KINDS}

    def _slow(self, send, job_of, effect):
        """Some sends take two leases to leave, which only renewal can cover."""

        def before(*args, **kwargs):
            self._books.note("starts", job=job_of(*args, **kwargs), effect=effect)
            return 2 * LEASE if random.random() < 0.04 else random.uniform(0, 0.1)

        def sync(*args, **kwargs):
            time.sleep(before(*args, **kwargs))
            result = send(job_of(*args, **kwargs))
            time.sleep(random.uniform(0, 0.1))
            return result

        async def asynchronous(*args, **kwargs):
            await asyncio.sleep(before(*args, **kwargs))
            result = await asyncio.to_thread(send, job_of(*args, **kwargs))
            await asyncio.sleep(random.uniform(0, 0.1))
            return result

        return asynchronous if self._is_async else sync

    def _build(self, shape, far):
        books, dedupes = self._books, far == "dedupes"
        known = {"dedupes": {"dedupes_for": timedelta(days=1)}, "looks_up": {"reconcile": books.look_up}}.get(far, {})
        known["in_flight_for"] = timedelta(seconds=0.2)
        options = {"key": "job", "request": "job", "ledger": self._ledger, **known}

        def node(effect, is_undoable=False):
            def do(job):
                if (shape, effect) == ("doomed", "pay"):
                    raise Declined
                return {effect: books.send(job, effect, "do", dedupes=dedupes)}

            def undo(job):
                books.send(job, effect, "undo", dedupes=dedupes)

            slow = self._slow(do, lambda state: state["job"], effect)
            slow_undo = self._slow(undo, lambda entry: entry.parts[0], effect)

            def sync(state):
                return slow(state)

            async def asynchronous(state):
                return await slow(state)

            function = asynchronous if self._is_async else sync
            function.__name__ = effect
            name, recovery = (
                f"{shape}.{far}.{effect}",
                Reversible(slow_undo, **known) if is_undoable else Irreversible(),
            )
            return guarded_node(function, name=name, not_applied=Declined, recovery=recovery, **options)

        if shape == "node":
            step = node("charge")
        elif shape == "tool":
            send = self._slow(lambda job: books.send(job, "refund", "do", dedupes=dedupes), lambda job: job, "refund")
            schema = {"type": "object", "properties": {"job": {"type": "string"}}, "required": ["job"]}
            how = {"coroutine" if self._is_async else "func": send}
            tool = StructuredTool(name="refund", description="Refund.", args_schema=schema, **how)
            step = ToolNode(
                [guarded_tool(tool, name=f"tool.{far}.refund", shared=True, **options)], handle_tool_errors=False
            )
        else:
            return Plan([node("hold", is_undoable=True), node("pay", is_undoable=True), node("ship")])
        return StateGraph(State).add_node("step", step).add_edge(START, "step")

    def compile(self, job, checkpointer):
        builder = self.builders[job.kind]
        if isinstance(builder, Plan):
            return builder.compile(State, checkpointer=checkpointer)
        return builder.compile(checkpointer)
