"""Background threads, and one of them that does small things later, for the whole process."""

from __future__ import annotations

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from functools import partial

from .._model.errors import LedgerError
from .forks import ForkAware


def start_thread(name: str, work: Callable[[], object]) -> None:
    """A daemon, so that it never keeps a program from ending."""
    try:
        threading.Thread(target=work, name=f"guardednodes-{name}", daemon=True).start()
    except RuntimeError as error:
        if error.__context__ and "unlocked lock" in str(error):  # what `threading` makes of a KeyboardInterrupt
            raise error.__context__ from None
        raise LedgerError(
            f"The ledger can't start a thread that it needs ({error}). Call guards before the interpreter "
            "exits, not from atexit, and check the process's limit on threads."
        ) from None


def run_safely(work: Callable[[], object]) -> None:
    """On a thread that others depend on."""
    try:
        work()
    except Exception:
        logging.getLogger("guardednodes").exception("A step of the ledger's own has failed.")


def aside(work: Callable[[], object]) -> None:
    """For a timer's work that may block, as a program's log handler can. With no thread to be had, it is done here."""
    try:
        start_thread("aside", partial(run_safely, work))
    except LedgerError:
        work()


class _Timers(ForkAware):
    """It takes no lock, so a signal can strike any of its callers. A timer's work must not block."""

    def __init__(self) -> None:
        self.after_fork(in_child=True)
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._due: dict[object, tuple[float, Callable[[], object]]] = {}
            self._bell: queue.SimpleQueue[None] | None = None
            self._wakes_at = math.inf

    def set(self, key: object, seconds: float, work: Callable[[], object]) -> None:
        """If this key has a timer already, that one stands."""
        when, _ = self._due.setdefault(key, (time.monotonic() + seconds, work))
        if self._bell is None:
            start_thread("timers", self._run)
        elif when < self._wakes_at:
            self._bell.put(None)

    def cancel(self, key: object) -> bool:
        """Gives False if it is too late."""
        return self._due.pop(key, None) is not None

    def _run(self) -> None:
        bell = self._bell = queue.SimpleQueue()  # made only now, since gevent may have patched `queue` after the import
        while self._bell is bell:
            self._wakes_at = math.inf
            self._fire(time.monotonic())
            self._wakes_at = soonest = min((when for when, _ in self._due.copy().values()), default=math.inf)
            with contextlib.suppress(queue.Empty):
                bell.get(timeout=min(max(0.0, soonest - time.monotonic()), 3600))

    def _fire(self, now: float) -> None:
        for key, (when, _) in self._due.copy().items():
            if when <= now and (timer := self._due.pop(key, None)):
                run_safely(timer[1])


timers = _Timers()
