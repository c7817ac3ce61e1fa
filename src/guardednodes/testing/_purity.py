"""`assert_pure`: run a node twice, and watch what it touches."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, get_args
from unittest import mock

from guardednodes import GuardConfigError, ImpureNode, pure_node

from .._drivers.run import drive
from .._langgraph.replay import trace
from .._protocol.ops import Call, Steps, is_async
from ._open_databases import drivers_watched, follow_sqlite, release_sqlite
from ._open_files import files_watched
from ._open_sockets import sockets_watched
from ._watch import Allowance, Watch, forbidding, handed_on, package_of, watching
from ._worlds import spelt

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_FILE_EVENTS = ("remove", "rename", "mkdir", "rmdir", "truncate", "link", "symlink", "chmod", "chown", "utime")
# Audit event: what it counts as, how to say it, and which of its arguments names the target.
_EVENTS: dict[str, tuple[Allowance, str, int]] = {
    "open": ("files", "writes the file", 0),
    **{f"os.{name}": ("files", f"changes a file ({name})", 0) for name in _FILE_EVENTS},
    "sqlite3.connect": ("files", "opens a connection to the database file", 0),
    "socket.connect": ("network", "opens a connection to", 1),
    "socket.sendto": ("network", "opens a connection to", 1),
    "socket.getaddrinfo": ("network", "opens a connection to", 0),
    "subprocess.Popen": ("processes", "starts a process", 1),
    **{f"os.{name}": ("processes", "starts a process", 0) for name in ("system", "exec", "posix_spawn", "spawn")},
    "os.fork": ("processes", "starts a process (fork)", 0),
}


def assert_pure(node: Callable[..., Any], state: Any, *, allow: Collection[Allowance] = (), **kwargs: Any) -> None:
    """Run a node twice, and raise `AssertionError` if it is not safe to repeat. It is stopped before any harm.

    `allow` names what it may do: "mutation" of its input or of a store, write "files", use the "network", start
    "processes", or show "variation" in its results. `kwargs` go to the node, such as its `config`.
    """
    __tracebackhide__ = True
    allowed: Collection[str] = [allow] if isinstance(allow, str) else allow
    if unknown := [name for name in allowed if name not in get_args(Allowance)]:
        raise GuardConfigError(f"allow takes {', '.join(map(repr, get_args(Allowance)))}, not {unknown[0]!r}.")
    wrapped = pure_node(node)
    _listen()
    results = []
    for _ in range(2):
        given, watch = copy.deepcopy(state), Watch(allowed)
        steps = _call(functools.partial(wrapped, given, **kwargs), is_async(wrapped))
        try:
            with _watched(watch, kwargs.values()):
                results.append(drive(steps, None, trace.ask))
        except ImpureNode as error:
            watch.offences.append(f"reaches a guarded effect ({error})")
        except Exception:
            if not watch.offences:
                raise
        if "mutation" not in allowed and not _same(given, state):
            watch.offences.append(f"changes its input, from {state!r} to {given!r} (allow='mutation' permits it)")
        if watch.offences:
            raise AssertionError(f"{wrapped.__name__} is not pure: it {watch.offences[0]}.")
        results[-1] = copy.deepcopy(results[-1])
    if "variation" not in allowed and not _same(*results):
        raise AssertionError(
            f"{wrapped.__name__} is not pure: it gives different results for one state, {results[0]!r} and then "
            f"{results[1]!r} (allow='variation' permits it)."
        )


@contextlib.contextmanager
def _watched(watch: Watch, arguments: Collection[object]) -> Iterator[None]:
    """The profiler is also set in new threads, and for the work that is handed to a pool's old ones."""
    submit, thread_profiler = ThreadPoolExecutor.submit, threading.getprofile()

    def submit_profiled(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _profiled()(handed_on(functools.partial(work, *args, **kwargs))))

    with contextlib.ExitStack() as stack:
        flush_files = stack.enter_context(files_watched())
        stack.enter_context(sockets_watched())
        stack.enter_context(drivers_watched(arguments))
        stack.callback(release_sqlite, watch)
        stack.enter_context(mock.patch.object(ThreadPoolExecutor, "submit", submit_profiled))
        stack.enter_context(watching(watch))
        stack.callback(flush_files)
        stack.callback(threading.setprofile, thread_profiler)
        threading.setprofile(_profile)
        with _profiled():
            yield


@contextlib.contextmanager
def _profiled() -> Iterator[None]:
    profiler: Any = sys.getprofile()
    sys.setprofile(_profile)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if not callable(profiler) and hasattr(profiler, "enable"):  # cProfile's, which only it can put back
            profiler.enable()


def _call(function: Callable[[], Any], awaits: bool) -> Steps[Any]:
    return (yield Call(function, awaits))


def _same(one: Any, other: Any) -> bool:
    """Objects that define no equality are compared by what they hold."""
    try:
        if one == other:
            return True
    except ValueError:  # an array
        pass
    return spelt(one) == spelt(other)


@functools.cache
def _listen() -> None:
    """An audit hook can't be removed, so there is one, which is idle unless a node is being watched."""
    sys.addaudithook(_audit)


def _profile(frame: FrameType, event: str, arg: object) -> None:
    """sqlite3's statements and these drivers' connections raise no audit event."""
    follow_sqlite(frame, event, arg)
    if event == "call" and frame.f_code.co_name == "connect" and package_of(frame) in ("psycopg", "psycopg2"):
        _audit("socket.connect", (None, "Postgres"))
    if event == "call":  # before 3.13, locals that were read are written back, so they must not be out of date
        frame.f_locals  # noqa: B018


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect/handle" and (watch := forbidding("files")):  # it is in memory, or it was stopped
        watch.own_databases.append(args[0])
    if event not in _EVENTS:
        return
    kind, text, index = _EVENTS[event]
    if (watch := forbidding(kind)) is None:
        return
    target = args[index] if args else ""
    if event == "open" and (isinstance(target, int) or not args[2] & _WRITING):
        return
    if target not in (os.devnull, ":memory:") and "__pycache__" not in str(target):
        raise watch.stop(kind, f"{text} {target!r}")
