"""Entries as tables for people, and as JSON lines for scripts."""

from __future__ import annotations

import json
import math
import sys
import time
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

from guardednodes import Entry

from .._model.changes import HOLDER_GONE
from .._model.pauses import Pause
from .._model.secrets import Withheld
from .._model.text import align, pad

_PAYLOADS = ("request", "update", "snapshot", "error", "history")
_HEADER = ("ID", "STATUS", "NAME", "KEY PARTS", "THREAD", "TRIES", "CHANGED (UTC)")
_OPEN = {"committing": "commit unfinished", "rolling_back": "rollback unfinished", "mirroring": "mirror unfinished"}


def escaped(text: str) -> str:
    """Stored text can't move the cursor, start a line or turn the text around."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def warn(message: str) -> None:
    print(f"guardednodes: {escaped(message)}", file=sys.stderr, flush=True)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing if count == 1 else 'entries' if thing == 'entry' else f'{thing}s'}"


class Progress:
    """On standard error: one line that a terminal overwrites, or now and then a new one in a log."""

    def __init__(self) -> None:
        self._shown = 0.0

    def show(self, text: str, is_last: bool) -> None:
        on_terminal = sys.stderr.isatty()
        if is_last or time.monotonic() - self._shown > (0.1 if on_terminal else 5):
            self._shown = time.monotonic()
            print(text, end="\r" if on_terminal and not is_last else "\n", file=sys.stderr, flush=True)


def as_json(entry: Entry, payloads: Collection[str] = ()) -> str:
    shown = (name for name in vars(entry) if name in payloads or name not in _PAYLOADS)
    return json.dumps({name: as_data(getattr(entry, name)) for name in shown})


def as_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bytes | Withheld) or (isinstance(value, float) and not math.isfinite(value)):
        return repr(value)
    return value


def print_entries(
    entries: Iterable[Entry], in_json: bool, if_none: str, *, with_why: bool = False, with_request: bool = False
) -> int:
    """Streams, so the first rows set the widths. Gives the count."""
    if in_json:
        lines: Iterable[str] = (as_json(entry, ["request"] * with_request) for entry in entries)
    else:
        header = (*_HEADER, *["WHY IT WAS LEFT"] * with_why, *["REQUEST"] * with_request)
        last = (lambda entry: entry.why_left) if with_why else (lambda entry: _text(entry.request))
        rows = ((*_row(entry), escaped(last(entry) or ""))[: len(header)] for entry in entries)
        first = list(islice(rows, 200))
        widths = [max(map(len, column)) for column in zip(header, *first, strict=True)]
        print(pad(header, widths) if first else if_none)
        lines = (pad(row, widths) for row in chain(first, rows))
    count = 0
    for line in lines:
        print(line)
        count += 1
    return count


def print_pauses(pauses: Sequence[Pause], in_json: bool) -> int:
    """Gives the count."""
    for name, since, by, reason in pauses:
        if in_json:
            print(json.dumps({"paused": name, "since": since.isoformat(), "by": by, "reason": reason}))
        else:
            print(escaped(f"PAUSED: {name or 'every effect'}, since {_time(since)} UTC, by {by}: {reason or '-'}"))
    return len(pauses)


def _row(entry: Entry) -> tuple[str, ...]:
    texts = (entry.name, ", ".join(entry.parts), ", ".join(entry.stopped_threads) or entry.thread_id or "-")
    short = (escaped(text if len(text) <= 40 else text[:37] + "...") for text in texts)
    return (entry.id[:13], escaped(_status(entry)), *short, str(entry.attempts), _time(entry.updated_at))


def _status(entry: Entry) -> str:
    notes = [
        _OPEN.get(entry.decision or "", entry.decision),
        "erased" if entry.erased else "pruned" if entry.pruned else None,
        "never sent" if [event["event"] for event in entry.history[-1:]] == ["paused"] else None,
        entry.alert and "alert",
    ]
    if entry.stopped_threads and (entry.status, entry.stopped_threads) != ("in_doubt", (entry.thread_id,)):
        notes.append(f"{counted(len(entry.stopped_threads), 'thread')} stopped")  # a doubt stops its own, of course
    turning_points = [event["event"] for event in entry.history if event["event"] in ("redo", "repeat", "intent")]
    if entry.status == "done" and turning_points[-1:] == ["redo"]:
        notes.append("redo permitted")
    return ", ".join(filter(None, [entry.status, *notes]))


def _time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M:%S")


def print_entry(entry: Entry, in_json: bool) -> None:
    if in_json:
        print(as_json(entry, _PAYLOADS))
        return
    facts = {
        "id": entry.id,
        "name": entry.name,
        "key parts": _text(entry.parts),
        "status": _status(entry),
        "key": f"{entry.key} (generation {entry.generation})",
        "belongs to": entry.parent,
        "owner": entry.owner,
        "thread": entry.thread_id,
        "stopped on it": ", ".join(entry.stopped_threads),
        "attempts": str(entry.attempts),
        "first sent": entry.first_sent_at and f"{_time(entry.first_sent_at)} UTC",
        "request": _text(entry.request),
        "outcome": _text(entry.update),
        "snapshot": _text(entry.snapshot),
        "error": entry.error or (HOLDER_GONE if entry.status == "in_doubt" else None),
        "alert": entry.alert,
        "seen": entry.seen,
    }
    print(*align([(name, escaped(value)) for name, value in facts.items() if value]), sep="\n")
    if entry.history:
        print("", *align([("TIME (UTC)", "EVENT", "STATUS", "TRY", "DETAILS"), *map(_event, entry.history)]), sep="\n")


def _text(value: Any) -> str | None:
    return None if value is None else json.dumps(as_data(value), ensure_ascii=False)


def _event(event: dict[str, Any]) -> tuple[str, ...]:
    details = [f"{name}: {event[name]}" for name in ("by", "reason", "error", "key", "of_attempt") if event.get(name)]
    details += [f"{event['dropped']:,} lines about older attempts were dropped"] if "dropped" in event else []
    details += [f"threads: {', '.join(event['threads'])}"] if "threads" in event else []
    details += ["amends the verdict before"] * ("amends" in event)
    cells = (event["event"], event["status"], event["attempt"], "; ".join(details))
    return (_time(event["at"]), *(escaped(str(cell)) for cell in cells))
