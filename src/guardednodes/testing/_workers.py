"""Each delivery runs in a forked process, so that it can be killed, and closures need no pickling.

Forks are safest from a process's only busy thread. So what waits for workers is a generator, which yields those
that it waits for, and one loop takes several of these in turn.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import logging
import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextvars import Context
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any, TypeAlias, TypeVar

from .._model.text import summary
from ._story import Ending, News

T = TypeVar("T")
Work: TypeAlias = Generator[Sequence["Worker"], None, T]


class Line:
    """A worker's end of its pipe."""

    def __init__(self, connection: Connection[Any, Any]) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def tell(self, news: News) -> None:
        with self._lock:
            self._connection.send(news)

    def ask(self, news: News) -> None:
        """It returns when the worker is let go."""
        with self._lock:
            self._connection.send(news)
            self._connection.recv()


class Worker:
    """`ending` is set once its process is gone."""

    def __init__(self, deliver: Callable[[Line], Ending], timeout: float) -> None:
        self.ending: Ending | None = None
        self.is_stalled = self.is_waiting = False
        self.last_heard = math.inf
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self.connection, theirs = Pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads: the timeout covers a deadlock
            self._pid = os.fork()
        if not self._pid:
            try:
                _be_child(deliver, Line(theirs), timeout)
            finally:
                os._exit(0)
        theirs.close()
        with contextlib.suppress(OSError):
            os.setpgid(self._pid, self._pid)

    def news(self) -> Iterator[News]:
        """What it has told since the last call."""
        if self.ending:
            return
        pid, status = os.waitpid(self._pid, os.WNOHANG)  # a process that it started may keep the pipe open
        try:
            while self.connection.poll():
                if isinstance(news := self.connection.recv(), Ending):
                    self.stop(news)
                    return
                self.last_heard = time.monotonic()
                yield news
        except (EOFError, OSError):
            pid, status = (pid, status) if pid else os.waitpid(self._pid, 0)
        if pid:
            self.stop(Ending("killed", f"its process ended with status {os.waitstatus_to_exitcode(status)}"))
        elif time.monotonic() > self._deadline:
            self.stop(Ending("timed out", f"it had not ended after {self._timeout:g} s"))

    def let_go(self) -> None:
        self.is_stalled = False
        with contextlib.suppress(OSError):
            self.connection.send(None)

    def stop(self, ending: Ending | None = None) -> None:
        """Kill the process, and any that it started."""
        if self.ending is None:
            self.ending = ending or Ending("killed")
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
            self.connection.close()


def run_all(works: Iterable[Work[T]], at_once: int, on_result: Callable[[T], object] = lambda result: None) -> list[T]:
    """Their results, in order."""
    results: dict[int, T] = {}
    running: dict[int, Work[T]] = {}
    queue = enumerate(works)
    try:
        while True:
            running.update(itertools.islice(queue, at_once - len(running)))
            if not running:
                return [results[number] for number in sorted(results)]
            awaited: list[Worker] = []
            count = len(running)
            for number, work in list(running.items()):
                try:
                    awaited += next(work)
                except StopIteration as end:
                    del running[number]
                    results[number] = end.value
                    on_result(end.value)
            if len(running) == count:
                wait([worker.connection for worker in awaited if worker.ending is None], 0.05)
    finally:
        for work in running.values():
            work.close()


def run_one(work: Work[T]) -> T:
    return run_all([work], 1)[0]


def _be_child(deliver: Callable[[Line], Ending], line: Line, timeout: float) -> None:
    gc.freeze()  # a collection would copy every page of the parent's heap
    os.setpgid(0, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(timeout) + 5)  # it ends even if its parent is killed
    sys.stdout = sys.stderr = sink = open(os.devnull, "w")  # noqa: SIM115
    os.dup2(sink.fileno(), 1)
    os.dup2(sink.fileno(), 2)
    logging.disable()

    def work() -> None:
        try:
            line.tell(deliver(line))
        except BaseException as error:
            line.tell(Ending("raised", summary(error)))

    # A new thread has no event loop and no context, as a notebook's cell does.
    thread = threading.Thread(target=Context().run, args=(work,))
    thread.start()
    thread.join()
