"""Which node `assert_pure` is watching, and what it has been caught at."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

Allowance = Literal["mutation", "files", "network", "processes", "variation"]
_LOGGERS = ("logging", "loguru", "structlog")


def _unlisted_threads() -> set[int]:
    return set(sys._current_frames()) - {thread.ident for thread in threading.enumerate()}


@dataclass(eq=False)
class Watch:
    allow: Collection[str]
    bystanders: set[threading.Thread] = field(default_factory=lambda: set(threading.enumerate()))  # here first
    unlisted: set[int] = field(default_factory=_unlisted_threads)  # so were these, such as pytest-xdist's receiver
    offences: list[str] = field(default_factory=list)
    own_databases: list[object] = field(default_factory=list)  # the SQLite connections that the node has opened
    databases: dict[Any, bool] = field(default_factory=dict)  # the others that it has met, and if rows were pending

    def note(self, kind: Allowance, what: str) -> None:
        self.offences.append(f"{what} (allow={kind!r} permits it)")

    def stop(self, kind: Allowance, what: str) -> PermissionError:
        """Note the offence, since the node may swallow the error that this gives."""
        self.note(kind, what)
        return PermissionError(f"assert_pure stopped the node: it {what}")


_watch: ContextVar[Watch | None] = ContextVar("guardednodes_watch", default=None)
_watches: list[Watch] = []


@contextlib.contextmanager
def watching(watch: Watch) -> Iterator[None]:
    token = _watch.set(watch)
    _watches.append(watch)
    try:
        yield
    finally:
        _watches.remove(watch)
        _watch.reset(token)


def forbidding(kind: Allowance) -> Watch | None:
    """The watch that forbids this to the calling code. There is none for a bystander, or for a logger."""
    watch = _current()
    return None if watch is None or kind in watch.allow or _is_logging() else watch


def handed_on(work: Callable[[], Any]) -> Callable[[], Any]:
    """The same work, which stays under the caller's watch on whichever thread it runs."""
    watch = _current()

    def run() -> Any:
        token = _watch.set(watch)
        try:
            return work()
        finally:
            _watch.reset(token)

    return run


def _current() -> Watch | None:
    if not _watches:
        return None
    latest = _watches[-1]
    is_bystander = threading.get_ident() in latest.unlisted or threading.current_thread() in latest.bystanders
    return _watch.get() or (None if is_bystander else latest)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_logging() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and package_of(frame) not in _LOGGERS:
        frame = frame.f_back
    return frame is not None
