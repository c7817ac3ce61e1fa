"""`assert_pure`: run a node twice, and watch what it touches."""

from __future__ import annotations

import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal, get_args

from guardednodes import GuardConfigError, ImpureNode, pure_node

from .._drivers.run import drive
from .._langgraph.replay import trace
from .._protocol.ops import Call, Steps, is_async
from ._worlds import spelt

Allowance = Literal["mutation", "files", "network", "processes", "variation"]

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


def _bystanders() -> set[threading.Thread]:
    """The threads that were here first, but for those of pools, to which the node may hand work."""
    return {thread for thread in threading.enumerate() if not thread.name.startswith("ThreadPoolExecutor")}


@dataclass(eq=False)
class _Watch:
    allow: Collection[str]
    bystanders: set[threading.Thread] = field(default_factory=_bystanders)
    offences: list[str] = field(default_factory=list)


_watch: ContextVar[_Watch | None] = ContextVar("guardednodes_watch", default=None)
_watches: list[_Watch] = []


def assert_pure(node: Callable[..., Any], state: Any, *, allow: Collection[Allowance] = (), **kwargs: Any) -> None:
    """Raise `AssertionError` if the node is not safe to run again. It is stopped before it touches anything.

    `allow` names what it may do: "mutation" of its input, write "files", use the "network", start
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
        given, watch = copy.deepcopy(state), _Watch(allowed)
        token = _watch.set(watch)
        _watches.append(watch)
        profiler, thread_profiler = sys.getprofile(), threading.getprofile()
        sys.setprofile(_profile)
        threading.setprofile(_profile)
        try:
            results.append(
                drive(_call(functools.partial(wrapped, given, **kwargs), is_async(wrapped)), None, trace.ask)
            )
        except ImpureNode as error:
            watch.offences.append(f"reaches a guarded effect ({error})")
        except Exception:
            if not watch.offences:
                raise
        finally:
            sys.setprofile(profiler)
            threading.setprofile(thread_profiler)
            _watches.remove(watch)
            _watch.reset(token)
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
    """These drivers connect through a C library, which raises no audit event."""
    if event == "call" and frame.f_code.co_name == "connect":
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("psycopg", "psycopg2"):
            _audit("socket.connect", (None, "Postgres"))


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if not _watches or event not in _EVENTS:
        return
    watch = _watch.get() or _watches[-1]
    if _watch.get() is None and threading.current_thread() in watch.bystanders:
        return
    kind, text, index = _EVENTS[event]
    target = args[index] if args else ""
    if event == "open" and (isinstance(target, int) or not args[2] & _WRITING):
        return
    if kind in watch.allow or target in (os.devnull, ":memory:") or "__pycache__" in str(target):
        return
    watch.offences.append(f"{text} {target!r} (allow={kind!r} permits it)")
    raise PermissionError(f"assert_pure stopped the node: it {text} {target!r}")
