"""Making `hash()` and `id()` differ in each worker, as they do after a real restart. A fork would share them."""

from __future__ import annotations

import functools
import itertools
import numbers
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from uuid import UUID

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(*site.getsitepackages(), site.getusersitepackages()),
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)


def users_modules(after: int = 0) -> Iterator[str]:
    """The names of those that were imported after that many others.

    A fork that looked at every module would copy a page of memory for each, so it looks only at its own.
    """
    for name, module in list(itertools.islice(reversed(sys.modules.items()), max(len(sys.modules) - after, 0))):
        if type(module) is ModuleType:
            file = vars(module).get("__file__")
            if name == "__main__" or (file and not file.startswith(_LIBRARIES)):
                yield name


def salt_in(modules: Iterable[str]) -> None:
    """Shadow the two built-ins there. It can't be undone, so it is for a worker."""
    salt = int.from_bytes(os.urandom(5))
    for module in filter(None, map(sys.modules.get, modules)):
        vars(module).setdefault("hash", functools.partial(_salted, hash, salt))
        vars(module).setdefault("id", functools.partial(_salted, id, salt))


def _salted(function: Callable[[object], int], salt: int, value: object) -> int:
    """A method such as `__hash__` must agree with the dicts that were filled before the fork."""
    caller = sys._getframe(1).f_code.co_name
    is_exempt = caller in ("__hash__", "__eq__", "__deepcopy__") or (function is hash and _hashes_alike(value))
    return function(value) if is_exempt else function(value) ^ salt


def _hashes_alike(value: object) -> bool:
    """Whether every process gives it the same hash."""
    if isinstance(value, tuple | frozenset):
        return all(map(_hashes_alike, value))
    return isinstance(value, numbers.Number | UUID)
