"""Names, errors and rows as text."""

from __future__ import annotations

from collections.abc import Sequence


def label(name: str, parts: Sequence[str]) -> str:
    """How messages name one effect: `shop.charge['A-1']`."""
    return f"{name}{list(parts)}" if parts else name


def summary(error: BaseException) -> str:
    """An exception as bounded text that every database can store."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return storable(f"{type(error).__name__}: {text}"[:2000] if text else type(error).__name__)


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which databases refuse."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [pad(row, widths) for row in rows]


def pad(row: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
