"""How large a payload may be."""

from __future__ import annotations

import contextlib
from typing import Any

from .errors import LedgerError
from .secrets import parts_of

LARGEST = 100_000_000  # bytes. An entry holds three, and must be written within a call's deadline.
_FOR_A_COPY = 16  # bytes that a container counts each time it comes again, since a replay makes another of it


def too_large(what: str, size: int, largest: int = LARGEST) -> LedgerError:
    return LedgerError(
        f"{what} is {size:,} bytes or more, and this ledger stores at most {largest:,}. "
        "Keep the data elsewhere, and give the guard its path or id."
    )


def require_small(value: Any, what: str) -> None:
    """Refuse a value that is small in memory only because it refers to the same parts over and over."""
    known: dict[int, tuple[int, object]] = {}  # each with its value, whose id must not go to another

    def size_of(value: Any) -> int:
        if isinstance(value, str | bytes):
            return 1 + len(value)
        if id(value) in known:
            return known[id(value)][0] + _FOR_A_COPY
        if (parts := parts_of(value)) is None:
            return 1
        known[id(value)] = 0, value
        known[id(value)] = (size := 1 + sum(map(size_of, parts.values()))), value
        return size

    with contextlib.suppress(RecursionError):  # the serializer explains that
        if (size := size_of(value)) > LARGEST:
            raise too_large(what, min(size, 1000 * LARGEST))
