"""What the one line adds to each tool call of an agent, in a long turn and late in a long conversation."""

from __future__ import annotations

import statistics
import time
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from guardednodes import open_ledger
from guardednodes.agents import GuardMiddleware

from .measures import Section
from .timing import Effort, Figure, at_most, table

WINDOW = 30  # the calls that are timed, after each length
REPEATS, TURNS = "identical calls in a turn", "turns on a thread"


class Model(BaseChatModel):
    """It makes so many calls in a turn, one in each message."""

    calls: int
    repeats: bool
    made: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        self.made = 1 if isinstance(messages[-1], HumanMessage) else self.made + 1
        command = "test" if self.repeats else f"edit {self.made}"
        calls = [{"name": "sh", "args": {"command": command}, "id": uuid.uuid4().hex}] * (self.made <= self.calls)
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


@tool
def sh(command: str) -> str:
    """Do nothing."""
    return "ok"


class Stopwatch(AgentMiddleware[Any, Any]):
    """The time in all that is listed after it. An agent's own cost grows with its history, and hides the guard's."""

    def __init__(self) -> None:
        self.spent = 0.0

    def _timed(self, request: Any, handler: Any) -> Any:
        began = time.perf_counter()
        try:
            return handler(request)
        finally:
            self.spent += time.perf_counter() - began

    wrap_model_call = wrap_tool_call = _timed


class LatestOnly(InMemorySaver):
    """A thousand turns' checkpoints would fill the memory."""

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self.delete_thread(config["configurable"]["thread_id"])
        return super().put(config, checkpoint, metadata, checkpoint["channel_versions"])


def calls_of(middleware: list[Any], calls: int, turns: int, repeats: bool) -> Iterator[tuple[float, float]]:
    """For each call, the time that it took in all, and the part of that in its model call and its tool call."""
    watch, saver = Stopwatch(), LatestOnly() if turns > 1 else None
    agent = create_agent(Model(calls=calls, repeats=repeats), [sh], middleware=[watch, *middleware], checkpointer=saver)
    config: Any = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10 * calls + 10}
    for _ in range(turns):
        began, watch.spent = time.perf_counter(), 0.0
        options: Any = {"durability": "exit"} if saver else {}
        for update in agent.stream({"messages": [HumanMessage("Go.")]}, config, stream_mode="updates", **options):
            if "tools" in update and turns == 1:
                yield time.perf_counter() - began, watch.spent
                began, watch.spent = time.perf_counter(), 0.0
        if turns > 1:
            yield time.perf_counter() - began, watch.spent


def after(size: int, what: str, guard: GuardMiddleware) -> Iterator[tuple[float, float]]:
    """Once there have been so many: each next call's time unguarded, and what the guard adds to it."""
    shape = (1, size + WINDOW) if what == TURNS else (size + WINDOW, 1)
    arms = [calls_of(middleware, *shape, what == REPEATS) for middleware in ([], [guard])]
    times = ((whole, guarded - inside) for (whole, inside), (_, guarded) in zip(*arms, strict=True))
    next(islice(times, size - 1, None))
    return times


def agents(folder: Path, effort: Effort) -> Section:
    sizes = (10, 100, 1000) if effort.rounds > 2 else (10, 20)
    guard, rows, verdicts = GuardMiddleware(ledger=open_ledger(folder / "agents.db")), [], []
    for what in ("different calls in a turn", REPEATS, TURNS):
        interleaved = list(zip(*(after(size, what, guard) for size in sizes), strict=True))
        added = []
        for size, times in zip(sizes, zip(*interleaved, strict=True), strict=True):
            unguarded, adds = (Figure(*statistics.quantiles(it)) for it in zip(*times, strict=True))
            rows.append([f"after {size:,} {what}", unguarded.micros(), adds.micros()])
            added.append(adds)
        verdicts.append(at_most(f"the one line, as {what} grow", 1.25, added[-1], added[0]))
    return table(["one tool call, µs", "an unguarded agent", "what the one line adds"], rows), verdicts
