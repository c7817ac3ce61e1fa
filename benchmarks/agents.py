"""What the one line adds to each tool call of an agent, in a long turn and late in a long conversation."""

from __future__ import annotations

import statistics
import time
import uuid
from collections.abc import Iterator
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

WINDOW = 10  # the calls that are timed, at the end of each length


class Model(BaseChatModel):
    """It makes so many calls in a turn, one in each message. Every other one runs the tests again."""

    calls: int
    made: int = 0

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        self.made = 1 if isinstance(messages[-1], HumanMessage) else self.made + 1
        command = "test" if self.made % 2 else f"edit {self.made}"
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


def calls_of(middleware: list[Any], calls: int, turns: int) -> Iterator[tuple[float, float]]:
    """For each call, the time that it took in all, and the part of that in its model call and its tool call."""
    watch, saver = Stopwatch(), LatestOnly() if turns > 1 else None
    agent = create_agent(Model(calls=calls), [sh], middleware=[watch, *middleware], checkpointer=saver)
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


def agents(folder: Path, effort: Effort) -> Section:
    sizes, rounds = ((10, 100, 1000), 3) if effort.rounds > 2 else ((10, 20), 1)
    ledger, rows, verdicts = open_ledger(folder / "agents.db"), [], []
    for what, shape in {"calls in a turn": (sizes[-1], 1), "turns on a thread": (1, sizes[-1])}.items():
        times: dict[int, list[tuple[float, float, float]]] = {size: [] for size in sizes}
        for _ in range(rounds):
            arms = zip(calls_of([], *shape), calls_of([GuardMiddleware(ledger=ledger)], *shape), strict=True)
            for number, ((whole, inside), (_, guarded)) in enumerate(arms, 1):
                for size in [size for size in sizes if size - WINDOW < number <= size]:
                    times[size].append((whole, inside, guarded - inside))
        figures = {size: [Figure(*statistics.quantiles(it)) for it in zip(*times[size], strict=True)] for size in sizes}
        rows += [[f"{size:,} {what}", figures[size][0].micros(), figures[size][2].micros()] for size in sizes]
        verdicts.append(at_most(f"the one line, as {what} grow", 1.25, figures[sizes[-1]][2], figures[sizes[0]][2]))
    return table(["one tool call, µs", "an unguarded agent", "what the one line adds"], rows), verdicts
