"""Who holds a running entry, and whether they are known to be dead.

A holder is "host pid start serial". Only the lease can speak for a holder on another host, or on one that can't be told
from another.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import socket
import sys
import weakref
from pathlib import Path

from .._drivers.run import Owner

_serials = itertools.count()
_owners: dict[str, weakref.ref[Owner]] = {}  # by serial


def begin(owner: Owner) -> str:
    """Gives a new holder's serial."""
    hand_over(serial := str(next(_serials)), owner)
    return serial


def name(serial: str) -> str:
    """It may read files, so it is not for an event loop."""
    return f"{_process(os.getpid())} {serial}"


def hand_over(serial: str, owner: Owner) -> None:
    _owners[serial] = weakref.ref(owner)


def end(serial: str) -> None:
    _owners.pop(serial, None)


def can_finish(serial: str) -> bool:
    """Whether something in this process can still finish that attempt."""
    return (known := _owners.get(serial)) is not None and (owner := known()) is not None and not owner.is_abandoned()


def is_at_work(holder: str) -> bool:
    process, _, serial = holder.rpartition(" ")
    return process == _process(os.getpid()) and can_finish(serial)


is_ours = is_at_work  # then it is trusted, whatever its lease says


def is_dead(holder: str) -> bool:
    process, ours = holder.rpartition(" ")[0], _process(os.getpid())
    if process == ours:
        return not is_at_work(holder)
    host, _, rest = process.partition(" ")
    pid, _, start = rest.partition(" ")
    if host != ours.partition(" ")[0] or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except OSError:
        pass  # it belongs to another user
    state, started = _status(int(pid))
    return state in ("Z", "X") or ("-" not in (start, started) and started != start)


def is_alive(holder: str) -> bool:
    """Whether its process is known to be there still. On another host that is never known."""
    host, _, start, *_ = *holder.split(" "), "", "-"
    return host == _process(os.getpid()).partition(" ")[0] and start != "-" and not is_dead(holder)


@functools.cache
def _process(pid: int) -> str:
    host = hashlib.sha256(f"{socket.gethostname()} {_pid_space()}".encode()).hexdigest()[:12]
    return f"{host} {pid} {_status(pid)[1]}"


def _pid_space() -> str:
    """Containers can share a host name while their pids mean different things. An unknown space is like no other."""
    if sys.platform == "darwin":  # it has only one
        return ""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return os.urandom(16).hex()


def _status(pid: int) -> tuple[str, str]:
    """A process's state and start time, which tell a zombie and a reused pid. "-" where unknown."""
    try:
        if os.readlink("/proc/self") == str(os.getpid()):  # or this /proc is another namespace's
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
            return fields[0], fields[19]
    except (OSError, IndexError):
        pass
    return "-", "-"


def _forget_the_parent() -> None:
    _owners.clear()
    _process.cache_clear()  # in a new namespace, a child can have its parent's pid


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
