"""Digests of a run's settings, which may be secrets, clients or anything else.

A healthy run pays for these, so making one calls no method of a client, never raises, and takes a bounded time.
"""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any
from uuid import UUID

UNKNOWN = "unknown"  # it is too large to be compared, so nothing matches it
_MOST_PARTS = 2_000
_VALUES = (str, bytes, int, float, type(None), UUID, Decimal, date, time, timedelta, PurePath, Enum)
_CODE = (type, FunctionType, MethodType, BuiltinFunctionType)
_OF_RECORDS = ("__dataclass_fields__", "model_fields", "get_secret_value")


def digest(value: object, thread: str) -> str:
    """Salted with the thread, so that one guess can't be tried on a whole ledger at once."""
    try:
        return short(ascii([thread, _Walk().spell(value)]))
    except Exception:
        return UNKNOWN


def short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def attributes(value: object) -> dict[str, Any]:
    """A mapping's items, or an object's public attributes."""
    if issubclass(kind := type(value), Mapping):
        return {str(name): item for name, item in value.items()}  # type: ignore[attr-defined]
    state: Any = object.__getstate__(value)
    parts = [part or {} for part in (state if isinstance(state, tuple) else [state])]  # its dict, and its slots
    is_secret = hasattr(kind, "get_secret_value")
    return {name: item for part in parts for name, item in part.items() if is_secret or not name.startswith("_")}


class _Walk:
    def __init__(self) -> None:
        self._parts = 0
        self._inside: set[int] = set()

    def spell(self, value: Any) -> Any:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise OverflowError
        if issubclass(kind := type(value), _VALUES):
            return repr(value)
        if issubclass(kind, _CODE):
            return value.__qualname__
        if hasattr(kind, "unicode_string"):  # one of Pydantic's URLs
            return str(value)
        if kind is functools.partial:
            return self.spell([value.func, value.args, value.keywords])
        if id(value) in self._inside:
            return "itself"
        self._inside.add(id(value))
        try:
            if issubclass(kind, list | tuple | set | frozenset):
                items = [ascii(self.spell(item)) for item in value]
                return items if issubclass(kind, list | tuple) else sorted(items)
            parts = attributes(value)
            if _is_a_client(kind):
                parts = {name: part for name, part in parts.items() if type(part) is str}
            return [kind.__qualname__, sorted((name, ascii(self.spell(part))) for name, part in parts.items())]
        finally:
            self._inside.discard(id(value))


def _is_a_client(kind: type) -> bool:
    """An installed library's object. Its counters and connections differ in each process, so only its texts count."""
    is_data = issubclass(kind, Mapping) or kind.__name__ in ("SimpleNamespace", "Namespace")
    if is_data or any(hasattr(kind, it) for it in _OF_RECORDS):
        return False
    path = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names or "-packages" in path
