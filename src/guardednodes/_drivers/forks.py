"""Telling long-lived objects about `fork`, which copies their locks and connections but not their threads."""

from __future__ import annotations

import os
import threading
import weakref


class ForkAware:
    def __init__(self) -> None:
        with _registry_lock:
            _registry.add(self)

    def before_fork(self) -> None:
        """In the parent."""

    def after_fork(self, *, in_child: bool) -> None:
        """In both processes."""


_registry: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_registry_lock = threading.RLock()
_forking: list[ForkAware] = []


def _before() -> None:
    _registry_lock.acquire()
    _forking[:] = _registry
    for item in _forking:
        item.before_fork()


def _after(in_child: bool) -> None:
    global _registry_lock
    while _forking:
        _forking.pop().after_fork(in_child=in_child)
    if in_child:
        _registry_lock = threading.RLock()
    else:
        _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True))
