"""An entry as people see it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

EntryStatus = Literal["running", "in_doubt", "done", "failed", "undoing", "undone"]


@dataclass(frozen=True)
class Entry:
    """What the ledger knows of one effect. It is frozen, and its repr leaves the payloads out.

    Attributes:
        id, key, generation: Its first key, and the key and the generation of its last attempt.
        name, parts: The effect's name, and its key's parts as text.
        thread_id, owner: The thread of its last intent, and whose it is if the ledger has `owner=`.
        status: "running", "in_doubt", "done", "failed", "undoing" or "undone".
        request, update, snapshot: The payloads, or None.
        attempts, error: How often it was started, and the last exception as text.
        decision: None, "committing", "committed", "rolling_back", "mirroring" or "mirrored".
        parent: For an undo, a promote or a discard, the id of the effect's entry.
        pruned: Its payloads were dropped, or are not those of the attempt that happened.
        erased: All that it said of anyone was removed.
        alert: Why a person should look at the far end, or None.
        stopped_threads: The ids of the threads that wait on it.
        why_left: From `sweep`, why it is still in doubt.
        seen: A token for the entry as it was read, for `--seen`.
        created_at, updated_at, first_sent_at: Times in UTC.
        history: A dict for each change, with `at`, `event`, `status`, `attempt` and its details.
    """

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
    why_left: str | None = None
    owner: str | None = None
    erased: bool = False


class Erasure(NamedTuple):
    """What `erase` did, or would do."""

    erased: list[str]  # the entries' ids
    left: list[Entry]  # since they are open. Settle them, and erase again.
