"""Keeping a SQLite connection on the files that everyone else sees.

SQLite's locks are POSIX locks, and a process loses them all when it closes *any* descriptor of the file, as a copy
does. The next process to close the database then takes itself for the last, and removes the write-ahead log. This one
would go on writing intents that nobody can read, as it would after the file was deleted or replaced. So:

- On Linux, a lock of the kind that belongs to one descriptor keeps the log in place through a copy.
- Everywhere, the paths are looked at around each write. A connection whose files have changed is never used again, and
  never closed either, since closing it would copy its stale log into the database that others are using.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sqlite3
import struct
import sys
import threading
import weakref
from collections.abc import Callable

from .._drivers.forks import ForkAware
from .._model.errors import LedgerError

Identity = tuple[int, int] | None  # a file's device and inode
# The bytes that SQLite locks for as long as it has a database open: the first, and how many.
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}


def identity(path: str) -> Identity:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def changed_under_us(path: str) -> LedgerError:
    return LedgerError(
        f"The ledger at {path} was deleted or replaced, or lost its -wal file, while this process had it open. Others "
        "might not see what it writes, so it sends nothing more. Entries may have been lost, and their effects would "
        "be repeated: hold recent jobs back as after restoring a backup, then restart this process."
    )


class KnownFile:
    """The file that a ledger was first opened on."""

    def __init__(self, path: str) -> None:
        self._path, self._identity = path, identity(path)
        if hasattr(os, "O_PATH"):  # so that no new file is given its inode. Closing this kind drops no locks.
            weakref.finalize(self, os.close, os.open(path, os.O_PATH))

    def is_in_place(self) -> bool:
        return identity(self._path) == self._identity


class _Files:
    """One database's files, for all of this process's connections to it, which share SQLite's state about them."""

    def __init__(self, path: str) -> None:
        self.paths = (path, f"{path}-wal", f"{path}-shm")
        self.identities = tuple(map(identity, self.paths))
        self.users = 0
        self.is_stale = False
        self._pins = [(pin, *_IN_USE[end]) for end in _IN_USE if (pin := _registry.descriptor(path + end)) is not None]
        self.pin(True)

    def are_in_place(self) -> bool:
        if not self.is_stale and tuple(map(identity, self.paths)) != self.identities:
            self.is_stale = True
            self.pin(False)
        return not self.is_stale

    def are_safe_to_close(self) -> bool:
        """Where nothing is left at their paths, closing can harm nothing."""
        return self.are_in_place() or not any(map(identity, self.paths))

    def pin(self, is_held: bool) -> None:
        if sys.platform == "linux":
            import fcntl

            for descriptor, start, length in self._pins:
                lock = struct.pack("hhqqi4x", fcntl.F_RDLCK if is_held else fcntl.F_UNLCK, 0, start, length, 0)
                with contextlib.suppress(OSError):  # not every file system has them
                    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
        if not is_held:
            self._pins = []


class _Registry(ForkAware):
    """Walk only copies of its dicts: the collector may close a connection at any allocation, even inside `list`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: dict[Identity, _Files] = {}
        self._descriptors: dict[Identity, tuple[int, str]] = {}  # each with its database's path
        super().__init__()

    def descriptor(self, path: str) -> int | None:
        if sys.platform != "linux" or (file := identity(path)) is None:
            return None
        if file not in self._descriptors:
            self._descriptors[file] = os.open(path, os.O_RDONLY), path.removesuffix("-shm")
        return self._descriptors[file][0]

    def close_descriptors(self) -> None:
        """Closing one would drop the locks of a checkpointer on that file, so each waits until nobody has it open."""
        in_use = {file for files in self.open.copy().values() if not files.is_stale for file in files.identities}
        for file, (descriptor, path) in self._descriptors.copy().items():
            is_needed = file in in_use or file not in self._descriptors  # or a finalizer has just closed it
            if not (is_needed or (os.fstat(descriptor).st_nlink and os.path.exists(f"{path}-shm"))):
                os.close(self._descriptors.pop(file)[0])

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:  # it has no POSIX locks yet, and must not touch the parent's through a shared descriptor
            self.lock = threading.RLock()
            for files in self.open.copy().values():
                files.is_stale = True
                files._pins = []
            while self._descriptors:
                os.close(self._descriptors.popitem()[1][0])


_registry = _Registry()


def wait_for_closes() -> None:
    """Those that other threads are in the middle of."""
    with _registry.lock:
        pass


class Connection:
    """`sqlite` may be used only after `check`. Its `close` is safe at any time."""

    _files: _Files | None = None

    def __init__(self, path: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, self.is_synced = path, True
        with _registry.lock:
            self._identity = identity(path)
            if self._identity in [file for file, files in _registry.open.copy().items() if not files.are_in_place()]:
                raise changed_under_us(path)
            self.sqlite = connect()
            files = _registry.open.get(self._identity) or _Files(os.path.realpath(path))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.sqlite))  # or Python would close it, at the latest on exit
            files.users += 1
            self._files = _registry.open[self._identity] = files
            files.is_stale |= files.identities[0] != self._identity

    def check(self) -> None:
        files = self._files
        is_relinked = files and files.paths[0] != self._path and identity(self._path) != self._identity
        if files is None or is_relinked or not files.are_in_place():
            raise changed_under_us(self._path)

    def close(self) -> None:
        with _registry.lock:
            if (files := self._files) is None or not files.are_safe_to_close():
                return
            self._files = None
            files.users -= 1
            if not files.users:
                files.pin(False)  # the last to close tidies the log away, which our own pin would stop
                del _registry.open[self._identity]
            self.sqlite.close()
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(self.sqlite))
            _registry.close_descriptors()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.close()
