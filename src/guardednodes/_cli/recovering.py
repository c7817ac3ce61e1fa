"""`recover`: getting a graph from its name, and going over its threads once or again and again."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import inspect
import json
import signal
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any

from guardednodes import GuardConfigError, GuardError, StoppedThread

from .._langgraph.resume.calls import Calls, from_loop
from .._langgraph.resume.recover import Recoverer
from .._model.text import align, summary
from . import output
from .arguments import ledger_in, load, location_in

Work = Callable[[Any, Calls], int]


def recover_threads(args: Namespace) -> int:
    return _Command(args).run()


class _Command:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._source = load(args.graph)
        self._guards = list(map(load, args.guards))
        self._context = None if args.context is None else load(args.context)
        self._config = None if args.config is None else load(args.config)
        self._stopping = threading.Event()
        self._signal = 0
        self._told: set[StoppedThread] | None = None

    def run(self) -> int:
        with self._minding_signals(), contextlib.closing(asyncio.Runner()) as runner:
            if callable(factory := self._source) and not isinstance(factory, _CONTEXT_MANAGERS):
                # A new graph for each round has new connections, so an outage of the checkpointer ends with it.
                status = self._rounds(lambda: self._with_graph(lambda: _call(factory), self._round, runner))
            else:
                status = self._with_graph(lambda: self._source, self._all_rounds, runner)
        return 128 + self._signal if self._signal else status

    def _with_graph(self, make: Callable[[], Any], work: Work, runner: asyncio.Runner) -> int:
        try:
            if isinstance(made := make(), AbstractAsyncContextManager) or inspect.isawaitable(made):
                return runner.run(_on_loop(made, work))
            with made if isinstance(made, AbstractContextManager) else contextlib.nullcontext(made) as graph:
                return work(graph, Calls())
        except (GuardError, BrokenPipeError):
            raise
        except Exception as error:
            raise GuardError(f"{self._args.graph} failed: {summary(error)}") from error

    def _all_rounds(self, graph: Any, calls: Calls) -> int:
        return self._rounds(lambda: self._round(graph, calls))

    def _rounds(self, one: Callable[[], int]) -> int:
        """A first round that fails is most likely a mistake, and a later one an outage."""
        status = one()
        while self._args.every and not self._stopping.wait(min(self._args.every.total_seconds(), 1e9)):
            try:
                status = one()
            except GuardError as error:
                output.warn(str(error))
        return status

    def _round(self, graph: Any, calls: Calls) -> int:
        args, progress = self._args, output.Progress()
        recoverer = Recoverer(graph, self._guards, self._context, self._config, args.concurrency, args.dry_run)
        places = [desk.backend.where for desk in recoverer.desks]
        if location_in(args) is not None and (named := ledger_in(args)._backend.where) not in places:
            raise GuardConfigError(f"The graph's guards use the ledger at {', '.join(places)}, not the one at {named}.")
        recoverer.stopping = self._stopping
        if self._told is None:
            recoverer.progress = lambda done, total: progress.show(f"{done:,} of {total:,} threads", done == total)
        rows = recoverer.run(calls)
        self._tell(rows, places)
        return int(any(row.outcome not in ("resumed", "gone_on") for row in rows))

    def _tell(self, rows: list[StoppedThread], places: list[str]) -> None:
        """After the first round, only what is new."""
        news = [row for row in rows if row.outcome == "resumed" or row not in (self._told or ())]
        if self._args.json:
            lines = [json.dumps(dataclasses.asdict(row)) for row in news]
        elif news:
            cells = ([output.escaped(text) for text in (row.thread_id, row.outcome, row.why)] for row in news)
            counts = Counter(row.outcome for row in rows)
            total = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
            lines = [*align([("THREAD", "OUTCOME", "WHY"), *cells]), f"{output.counted(len(rows), 'thread')}: {total}."]
        else:
            is_idle = self._told is None and not self._stopping.is_set()
            lines = [f"No thread is stopped in the ledger at {', '.join(places)}."] * is_idle
        self._told = set(rows)
        for line in lines:
            print(line, flush=True)

    @contextlib.contextmanager
    def _minding_signals(self) -> Iterator[None]:
        """A run that is cut short can leave a new doubt. So the first signal lets those under way finish."""

        def stop(number: int, _: object) -> None:
            self._signal = number
            self._stopping.set()
            for each in before:
                signal.signal(each, signal.SIG_DFL)
            output.warn("stopping once what is under way has finished. Signal again to stop at once.")

        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


_CONTEXT_MANAGERS = (AbstractContextManager, AbstractAsyncContextManager)


def _call(factory: Callable[..., Any]) -> Any:
    """One that is written for LangGraph Server takes a config."""
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    takes_config = first is not None and first.name == "config" and first.default is first.empty
    return factory({"configurable": {}}) if takes_config else factory()


async def _on_loop(made: Any, work: Work) -> int:
    made = made if isinstance(made, AbstractAsyncContextManager) else await made
    async with made if isinstance(made, AbstractAsyncContextManager) else contextlib.nullcontext(made) as graph:
        return await from_loop(lambda calls: work(graph, calls))
