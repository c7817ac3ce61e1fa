"""Values that a `default_factory` makes up, such as a time or a fresh id. They don't make a request another one."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .._model.errors import InvalidKey
from .._model.fingerprint import Path, fingerprint, without

_EMPTY = (None, dataclasses.MISSING, list, dict, set, frozenset, tuple)
_SIMPLE = (str, int, float, bool, bytes, type(None))


class MadeUp(NamedTuple):
    """Where a request has such values."""

    surely: list[Path]  # nobody gave these
    perhaps: list[Path]  # a dataclass does not say which of its fields were given
    once: list[Path]  # a model says that these were given, but so does one that has been through a checkpoint

    def identity(self, request: Any) -> str | None:
        """A fingerprint that is the same for every try, if the request's own would not be."""
        paths = [*self.surely, *self.perhaps, *self.once]
        return fingerprint(without(request, paths)) if paths else None


def made_up(request: Any, given: Mapping[int, Any] = {}) -> MadeUp:
    """`given` has the raw input from which a record was made, by the record's id, where that is known."""
    found = MadeUp([], [], [])
    for path, record in _records_in(request, ()):
        raw = given.get(id(record))
        kind: Any = type(record)
        for name in _varying_fields(kind):
            if raw is not None:
                found.surely.extend([(*path, name)] * (name not in raw))
            elif dataclasses.is_dataclass(record):
                found.perhaps.append((*path, name))
            else:
                (found.once if name in record.model_fields_set else found.surely).append((*path, name))
    return found


def raw_inputs(value: Any, raw: Any) -> dict[int, Any]:
    """The part of a raw input from which each record in `value` was made."""
    found: dict[int, Any] = {}
    for path, record in _records_in(value, ()):
        with contextlib.suppress(LookupError, TypeError):
            part = functools.reduce(lambda whole, step: whole[step], path, raw)
            found |= {id(record): part} if isinstance(part, Mapping) else {}
    return found


def _records_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The request has a fingerprint, so it is finite."""
    parts: Any = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = zip(value._fields, value, strict=True) if hasattr(value, "_fields") else enumerate(value)
    elif names := _factories(type(value)):
        yield path, value
        parts = [(name, getattr(value, name, None)) for name in names]
    for step, part in parts:
        if type(part) not in _SIMPLE:
            yield from _records_in(part, (*path, step))


def _factories(kind: Any) -> dict[str, Any]:
    """Each field of a dataclass or a Pydantic model, with its factory if it has one."""
    if dataclasses.is_dataclass(kind):
        return {field.name: field.default_factory for field in dataclasses.fields(kind)}
    return {name: field.default_factory for name, field in getattr(kind, "model_fields", {}).items()}


@functools.lru_cache(maxsize=1024)
def _varying_fields(kind: Any) -> list[str]:
    return [name for name, factory in _factories(kind).items() if factory not in _EMPTY and _varies(factory)]


def _varies(factory: Callable[[], Any]) -> bool:
    """One that gives a constant is an ordinary default."""
    try:
        first, tick = factory(), time.time()
        while abs(time.time() - tick) < 2e-6:  # so that a time differs
            pass
        return fingerprint(first) != fingerprint(factory())
    except (TypeError, InvalidKey):  # it reads the other fields
        return False
