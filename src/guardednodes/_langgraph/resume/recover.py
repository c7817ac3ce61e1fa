"""`recover` and `arecover`: sweep a graph's doubts, find its stopped threads, and see to several at once."""

from __future__ import annotations

import contextvars
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from ..._ledger.scans import Selection, scan
from ..._model.arguments import require_bool
from ..._model.errors import GuardConfigError
from ..._model.stops import stops_on
from ..sweep import Desk, desks, sweep_desk
from .calls import Calls, from_loop
from .settings import checked_config
from .thread import Case, Setting, StoppedThread

_PATIENCE = 60.0  # seconds. A longer `in_flight_for` is left to a later run, so as not to hold up the other threads.


def recover(
    graph: Pregel[Any, Any, Any, Any],
    *,
    guards: Iterable[object] = (),
    context: object = None,
    config: RunnableConfig | Callable[[str], Any] | None = None,
    concurrency: int = 4,
    dry_run: bool = False,
) -> list[StoppedThread]:
    """Sweep a graph's doubts, and resume each stopped thread whose entries are settled or can be sent again.

    It gives a `StoppedThread` for each. It never answers a question, passes a breakpoint, or changes a run's setting.

    Args:
        graph: The compiled graph, with the workers' checkpointer.
        guards: Any that can't be found by looking at the graph, such as guarded functions that its nodes call.
        context: The runs' context, or a function that gives it for a thread's id.
        config: The same for their config, where that has values which a checkpoint does not keep.
        concurrency: How many threads to resume at once.
        dry_run: Say what would be done, with no sweep. It may still call `context` and `config`.
    """
    return Recoverer(graph, guards, context, config, concurrency, dry_run).run(Calls())


async def arecover(
    graph: Pregel[Any, Any, Any, Any],
    *,
    guards: Iterable[object] = (),
    context: object = None,
    config: RunnableConfig | Callable[[str], Any] | None = None,
    concurrency: int = 4,
    dry_run: bool = False,
) -> list[StoppedThread]:
    """`recover`, for a graph that is run with `ainvoke`. Cancelling it cancels the runs that it has under way."""
    return await from_loop(Recoverer(graph, guards, context, config, concurrency, dry_run).run)


class Recoverer:
    def __init__(
        self, graph: Any, guards: object, context: object, config: object, concurrency: int, dry_run: bool
    ) -> None:
        if not isinstance(graph, Pregel):
            raise GuardConfigError(
                f"recover takes a compiled graph, not a {type(graph).__name__}. "
                "Compile it with the checkpointer that the workers use."
            )
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise GuardConfigError("This graph has no checkpointer. Compile it with the one that the workers use.")
        if type(concurrency) is not int or concurrency < 1:
            raise GuardConfigError(f"concurrency must be a whole number from 1 up, not {concurrency!r}.")
        require_bool(dry_run, "dry_run")
        named = list(guards) if isinstance(guards, Iterable) and not hasattr(guards, "invoke") else [guards]
        found = desks([*([graph] if hasattr(graph, "builder") else []), *named])
        if not found:
            raise GuardConfigError(
                "No guard with a ledger was found in this graph. Name those that its nodes or tasks call, in guards=."
            )
        self.desks = sorted(found, key=lambda desk: desk.backend.where)
        self._graph, self._concurrency, self._dry_run = graph, concurrency, dry_run
        self._context, self._config = context, config if callable(config) else checked_config(config)
        self.progress: Callable[[int, int], object] = lambda done, total: None
        self.stopping = threading.Event()  # once it is set, no more threads are taken up

    def run(self, calls: Calls) -> list[StoppedThread]:
        swept = [] if self._dry_run else [it for desk in self.desks for it in sweep_desk(desk, calls.drive, _PATIENCE)]
        why_left = {it.id: it.why_left for it in swept}
        setting = Setting(self._graph, self._context, self._config, calls, self._dry_run, why_left)
        cases = [Case(setting, thread, stopped_on) for thread, stopped_on in self._stopped_threads().items()]

        def see_to(case: Case) -> StoppedThread | None:
            return None if self.stopping.is_set() else case.see_to(self.desks[0])

        pool = ThreadPoolExecutor(self._concurrency, "guardednodes-recover")
        try:
            rows = [pool.submit(contextvars.copy_context().run, see_to, case) for case in cases]
            for done, row in enumerate(as_completed(rows), 1):
                if row.result():
                    self.progress(done, len(rows))
            return [result for row in rows if (result := row.result())]
        finally:
            pool.shutdown(cancel_futures=True)  # on Ctrl-C, a run that is cut short would leave a new doubt

    def _stopped_threads(self) -> dict[str, list[tuple[Desk, list[str]]]]:
        threads: dict[str, list[tuple[Desk, list[str]]]] = defaultdict(list)
        for desk in self.desks:
            ids = defaultdict(list)
            for record, gone in scan(desk.backend, Selection(open_since=math.inf)):
                for thread in stops_on(record, gone):
                    ids[thread].append(record.id)
            for thread in ids:
                threads[thread].append((desk, ids[thread]))
        return threads
