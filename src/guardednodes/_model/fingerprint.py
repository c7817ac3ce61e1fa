"""Fingerprints of requests. They are stored in ledgers, so a value's fingerprint never changes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import math
import operator
from collections import deque
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import rfc8785

from .errors import InvalidKey

DEEPEST = 100
LARGEST = 16 * 1024 * 1024
_SAFE_INTEGER = 2**53 - 1

Path = tuple[Any, ...]  # the keys and indexes that lead to a part of a value


def fingerprint(value: object) -> str:
    """Give the SHA-256 hex digest of the value's canonical JSON. Guards compare requests by it."""
    data = _canonical(plain(value))
    if len(data) > LARGEST:
        raise _too_large()
    return hashlib.sha256(data).hexdigest()


def plain(value: object) -> Any:
    """The value as plain JSON data, spelt the same before and after a checkpoint."""
    return _Walk().plain(value, 0)


def without(value: object, paths: Iterable[Path]) -> Any:
    """The value as plain data, less these fields."""
    data = plain(value)
    for *steps, field in paths:
        with contextlib.suppress(LookupError, TypeError):
            del functools.reduce(operator.getitem, steps, data)[field]
    return data


def is_spelling_of(stored: Any, value: Any) -> bool:
    """Whether a checkpoint could have made `stored` of `value`: a list of a set, or text of a time as a key."""
    mine, theirs = _contents(value), _contents(stored)
    if isinstance(mine, Set) and isinstance(theirs, list) and not all(_contents(item) is None for item in mine):
        return sorted(map(fingerprint, mine)) == sorted(map(fingerprint, theirs))
    if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
        spelt = {key.isoformat() if isinstance(key, date | time) else key: item for key, item in mine.items()}
        if spelt.keys() == theirs.keys():
            return all(is_spelling_of(theirs[key], item) for key, item in spelt.items())
    if isinstance(mine, list | tuple) and isinstance(theirs, list) and len(mine) == len(theirs):
        return all(map(is_spelling_of, theirs, mine))
    return fingerprint(stored) == fingerprint(value)


def differing_fields(first: object, second: object) -> list[str]:
    """The top-level fields in which two requests differ, if they have fields."""
    one, other = plain(first), plain(second)
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return []
    both = one.keys() & other.keys()
    return sorted(k for k in one | other if k not in both or _canonical(one[k]) != _canonical(other[k]))


def _canonical(data: Any) -> bytes:
    try:
        return rfc8785.dumps(data)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise InvalidKey(f"The value has no fingerprint: {error}.") from None


def _too_large() -> InvalidKey:
    return InvalidKey("The value is over 16 MiB, too large to fingerprint. Use an id or a digest of it.")


class _Walk:
    """Counts as it goes, so a small value that refers to itself many times over is refused early."""

    def __init__(self) -> None:
        self.size = 0

    def plain(self, value: Any, depth: int) -> Any:
        self.size += len(value) + 2 if isinstance(value, str | bytes | bytearray) else 1
        if self.size > LARGEST:
            raise _too_large()
        if type(value) is str or value is None or isinstance(value, bool):
            return value
        if isinstance(value, Enum):
            return self.plain(value.value, depth)
        if isinstance(value, int):
            return int(value) if abs(value) <= _SAFE_INTEGER else {"$int": hex(value)}
        inner = _contents(value)
        if inner is None:
            return _scalar(value)
        if depth >= DEEPEST:
            raise InvalidKey(f"The value is nested over {DEEPEST} levels, or contains itself. Flatten it.")
        self.size += 1 + max(len(inner) - 1, 0)
        if isinstance(inner, Mapping):
            pairs = [[self.plain(k, depth + 1), self.plain(v, depth + 1)] for k, v in inner.items()]
            if all(isinstance(key, str) for key, _ in pairs):
                return dict(pairs)
            return {"$map": sorted(pairs, key=_canonical)}
        items = [self.plain(item, depth + 1) for item in inner]
        return {"$set": sorted(items, key=_canonical)} if isinstance(inner, Set) else items


def _contents(value: Any) -> Any:
    """What a container holds. Objects count as their fields, as a strict checkpoint returns them."""
    if isinstance(value, dict | list | Mapping | Set | deque):
        return value
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, type):
        return None
    if callable(getattr(value, "model_dump", None)):
        dumped = value.model_dump()
        return dumped if isinstance(dumped, dict | list) else [dumped]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _scalar(value: object) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, Decimal) and value.is_finite():
        return {"$decimal": _decimal(value)}
    if isinstance(value, bytes | bytearray):
        return {"$bytes": value.hex()}
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(UTC).isoformat()
    if isinstance(value, time) and value.utcoffset() is not None:
        return datetime.combine(date(2000, 1, 2), value).astimezone(UTC).timetz().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return {"$timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, UUID | PurePath) or type(value).__module__ == "ipaddress" or hasattr(value, "unicode_string"):
        return str(value)  # the last is one of Pydantic's URLs
    if hasattr(value, "get_secret_value"):
        return {"$secret": fingerprint(value.get_secret_value())}
    what = repr(value) if isinstance(value, float | Decimal) else f"A {type(value).__name__}"
    raise InvalidKey(f"{what} has no fingerprint. Use plain data, a dataclass or a Pydantic model.")


def _decimal(value: Decimal) -> str:
    """Without trailing zeros. `Decimal.normalize` would round to the context's precision."""
    sign, digits, exponent = value.as_tuple()
    spelt = "".join(map(str, digits))
    kept = spelt.rstrip("0")
    if not kept:
        return "0"
    power = int(exponent) + len(spelt) - len(kept)
    exact = Decimal((sign, tuple(map(int, kept)), power))
    return format(exact, "f" if abs(power) <= 100 else "E")
