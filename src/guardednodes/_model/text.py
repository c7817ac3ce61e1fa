"""Names, errors and rows as text."""

from __future__ import annotations

import re
from collections.abc import Sequence

_LONGEST = 2000
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"\?[\w.%\[\]-]+=[^\s'\"<>]*")  # some clients give it after a bare path
_QUERY_VALUE = re.compile(r"=[^&]*")
_SHORTEST_SECRET = 6  # a shorter text would turn up by chance


def label(name: str, parts: Sequence[str]) -> str:
    """How messages name one effect: `shop.charge['A-1']`."""
    return f"{name}{list(parts)}" if parts else name


def summary(error: BaseException, secrets: Sequence[str] = ()) -> str:
    """An exception as bounded text that every database can store, without these secrets or those of its URLs."""
    try:
        text = str(error)
    except Exception:
        text = ""
    for secret in secrets:
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    return storable(f"{type(error).__name__}: {masked(text)}"[:_LONGEST] if text else type(error).__name__)


def masked(text: str) -> str:
    """Bounded, and without the credentials and the query values of its URLs."""
    text = _CREDENTIALS.sub("***@", text[: 10 * _LONGEST])
    return _QUERY.sub(lambda query: _QUERY_VALUE.sub("=***", query[0]), text)[:_LONGEST]


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which databases refuse."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [pad(row, widths) for row in rows]


def pad(row: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
