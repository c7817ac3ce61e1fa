"""Who holds a running entry, and whether they are known to be dead.

A holder is "host pid start serial". Only the lease can speak for a holder on another host.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import socket
from pathlib import Path

_serials = itertools.count()
_active: set[str] = set()


def begin() -> str:
    holder = f"{_process(os.getpid())} {next(_serials)}"
    _active.add(holder)
    return holder


def end(holder: str) -> None:
    _active.discard(holder)


def is_ours(holder: str) -> bool:
    """Whether this very process is still at it, whatever the lease says."""
    return holder in _active and holder.startswith(_process(os.getpid()))


def is_dead(holder: str) -> bool:
    process, ours = holder.rpartition(" ")[0], _process(os.getpid())
    if process == ours:
        return holder not in _active
    host, _, rest = process.partition(" ")
    pid, _, start = rest.partition(" ")
    if os.name != "posix" or host != ours.partition(" ")[0] or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except OSError:
        pass  # it belongs to another user
    state, started = _status(int(pid))
    return state in ("Z", "X") or ("-" not in (start, started) and started != start)


@functools.cache
def _process(pid: int) -> str:
    """Containers can share a host name while their pids mean different things, so the namespace counts."""
    try:
        space = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        space = ""
    host = hashlib.sha256(f"{socket.gethostname()} {space}".encode()).hexdigest()[:12]
    return f"{host} {pid} {_status(pid)[1]}"


def _status(pid: int) -> tuple[str, str]:
    """A process's state and start time, which tell a zombie and a reused pid. "-" where unknown."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        return fields[0], fields[19]
    except (OSError, IndexError):
        return "-", "-"
