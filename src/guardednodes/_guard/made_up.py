"""Values that a `default_factory` makes up, such as a time or a fresh id. They don't make a request another one.

The rule is the same for every kind of record and of guard: a value counts unless it is known that nobody gave it. A
Pydantic model knows that of its fields, and a tool's raw input shows it. A dataclass by itself does not.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .._model.fingerprint import Path, fingerprint, without

_EMPTY = (None, dataclasses.MISSING, list, dict, set, frozenset, tuple)
_SIMPLE = (str, int, float, bool, bytes, type(None))
_DEEPEST = 8


class MadeUp:
    """Where a request has such values. `raw` has the input from which each record was made, where that is known."""

    def __init__(self, request: Any, raw: Mapping[int, Mapping[str, Any]] = {}) -> None:
        self._request = request
        self.surely: list[tuple[Path, Any]] = []  # each with its record
        self.perhaps: list[Path] = []
        for path, record in records_in(request):
            for name, factory in _factories(record).items():
                if factory in _EMPTY:
                    continue
                if (given := raw.get(id(record))) is not None:
                    is_made_up = name not in given or is_default(factory, getattr(record, name))
                elif dataclasses.is_dataclass(record):
                    self.perhaps.append((*path, name))
                    continue
                else:
                    is_made_up = name not in record.model_fields_set
                self.surely += [((*path, name), record)] * is_made_up

    def fingerprint(self, *, lasting: Collection[int] = (), perhaps: bool = False) -> str | None:
        """That of the request without them, if it has any. The values of the records with these ids stay."""
        paths = [path for path, record in self.surely if id(record) not in lasting] + self.perhaps * perhaps
        return fingerprint(without(self._request, paths)) if paths else None


def is_default(factory: Any, value: Any) -> bool:
    """A model may spell out a default, which is then the same request as if it had not."""
    with contextlib.suppress(Exception):  # it reads the other fields, or a setting that is not there
        return bool(factory() == value)
    return False


def raw_inputs(value: Any, raw: Any) -> dict[int, Any]:
    """The part of a raw input from which each record in `value` was made, by the record's id."""
    found: dict[int, Any] = {}
    for path, record in records_in(value):
        with contextlib.suppress(LookupError, TypeError):
            part = functools.reduce(lambda whole, step: whole[step], path, raw)
            found |= {id(record): part} if isinstance(part, Mapping) and dataclasses.is_dataclass(record) else {}
    return found


def records_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each dataclass and Pydantic model, with its place."""
    parts: Any = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = zip(value._fields, value, strict=True) if hasattr(value, "_fields") else enumerate(value)
    elif names := _factories(value):
        yield path, value
        parts = [(name, getattr(value, name, None)) for name in names]
    for step, part in parts if len(path) < _DEEPEST else ():
        if type(part) not in _SIMPLE:
            yield from records_in(part, (*path, step))


def _factories(record: Any) -> dict[str, Any]:
    """Each of its fields, with its factory if it has one."""
    if dataclasses.is_dataclass(kind := type(record)):
        return {field.name: field.default_factory for field in dataclasses.fields(kind)}
    return {name: field.default_factory for name, field in getattr(kind, "model_fields", {}).items()}
