"""An entry as people see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

EntryStatus = Literal["running", "in_doubt", "done", "failed", "undoing", "undone"]


@dataclass(frozen=True)
class Entry:
    """What the ledger knows of one effect. Its repr leaves the payloads out."""

    id: str
    key: str
    name: str
    parts: tuple[str, ...]
    status: EntryStatus
    generation: int
    attempts: int
    thread_id: str | None
    decision: str | None
    parent: str | None
    pruned: bool
    created_at: datetime
    updated_at: datetime
    first_sent_at: datetime | None
    error: str | None = field(repr=False)
    request: Any = field(repr=False)
    update: Any = field(repr=False)
    snapshot: Any = field(repr=False)
    history: tuple[dict[str, Any], ...] = field(repr=False)
    alert: str | None = None
    seen: str = field(default="", repr=False)
    stopped_threads: tuple[str, ...] = ()
    why_left: str | None = None  # only from `sweep`, on a doubt that it did not settle
    owner: str | None = None
    erased: bool = False


class Erasure(NamedTuple):
    """What `erase` did, or would do."""

    erased: list[str]  # the entries' ids
    left: list[Entry]  # since they are open. Settle them, and erase again.
