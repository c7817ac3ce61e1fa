"""An entry's history, which is for people. No rule reads it.

Every change writes it anew, so one that grows long is folded. Its first line stays, and its last ones. The other
attempts are dropped and counted. Verdicts, decisions and late reports are never dropped: once there are many, they move
to a *page*, a mark that is written once.
"""

from __future__ import annotations

import base64
import heapq
import json
from collections.abc import Iterable
from typing import Any

from .changes import Mark, to_json
from .machines import Event
from .record import Record

FOLDED = "folded"  # the event on the second line of a folded history
_LONGEST, _LAST_KEPT, _PAGE_SIZE = 80, 20, 20  # in lines
_LARGEST_QUOTED = 2048  # bytes
_OF_ATTEMPTS = (Event.INTENT, Event.EXPIRED, Event.RESENT, Event.SUCCEEDED, Event.REFUSED, Event.LOST)
_WORDS = ("thread", "threads", "error", "reason", "result", "amends")

Line = dict[str, Any]


def events(record: Record) -> list[Line]:
    return [json.loads(line) for line in record.history.splitlines()]


def quoted(result: bytes) -> str:
    """A result that the entry does not keep, for a line. A large one would be written again with every change."""
    return base64.b64encode(result).decode() if len(result) <= _LARGEST_QUOTED else f"<{len(result):,} bytes>"


def is_long(record: Record) -> bool:
    return record.history.count("\n") > _LONGEST


def fold(record: Record) -> tuple[Record, list[Mark]]:
    """The record with its history folded, and any page to store with it."""
    first, *lines = events(record)
    note = {name: first[name] for name in ("at", "event", "status", "attempt")}
    note = lines.pop(0) if lines[0]["event"] == FOLDED else note | {"event": FOLDED, "dropped": 0}
    older, last = lines[:-_LAST_KEPT], lines[-_LAST_KEPT:]
    lasting = [line for line in older if line["event"] not in _OF_ATTEMPTS or "of_attempt" in line]
    note["dropped"] += len(older) - len(lasting)
    if len(lasting) < _PAGE_SIZE:
        return record._replace(history=_text([first, note, *lasting, *last])), []
    page = Mark(_page_id(record, record.pages), _text(lasting), record.thread_id)
    return record._replace(history=_text([first, note, *last]), pages=record.pages + 1), [page]


def page_ids(record: Record) -> list[str]:
    return [_page_id(record, number) for number in range(record.pages)]


def with_pages(record: Record, pages: Iterable[str]) -> Record:
    """The record with all that is left of its history."""
    first, note, *lines = events(record)
    paged = sorted((json.loads(line) for page in pages for line in page.splitlines()), key=_time)
    return record._replace(history=_text([first, note, *heapq.merge(paged, lines, key=_time)]))


def without_words(text: str, thread: str | None, before_attempt: int) -> str:
    """With nothing that a person or a run could have put in the lines of those attempts, or in those of the thread."""

    def kept(line: Line) -> Line:
        is_theirs = line["attempt"] < before_attempt or thread in [line.get("thread", ""), *line.get("threads", ())]
        return {name: value for name, value in line.items() if not (is_theirs and name in _WORDS)}

    return _text(map(kept, map(json.loads, text.splitlines())))


def _time(line: Line) -> float:
    return float(line["at"])


def _page_id(record: Record, number: int) -> str:
    return f"history/{number:09}/{record.id}"


def _text(lines: Iterable[Line]) -> str:
    return "".join(f"{to_json(line)}\n" for line in lines)
