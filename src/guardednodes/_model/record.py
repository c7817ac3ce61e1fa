"""An entry as the ledger stores it. `machines.py` says how its states may change."""

from __future__ import annotations

import json
from typing import Literal, NamedTuple

from .keys import derive
from .text import label

BORN = "born"  # the mark that says when a ledger was made. One from before that mark counts as old.

Status = Literal["none", "running", "in_doubt", "done", "failed", "undoing", "undone"]
Kind = Literal["irreversible", "reversible", "isolated", "tool", "reversible_tool", "undo", "discard", "promote"]
Decision = Literal["", "committing", "committed", "rolling_back", "mirroring", "mirrored"]
Alert = Literal["", "outlived", "suspected"]
Sends = Literal["", "keyed", "keyless"]
Absence = Literal["dead", "lapsed"]  # how a holder seems to be gone: for certain, or only as its lease has run out
# Why it is in doubt: the effect raised, its run was cancelled, its holder was given up, or a later send was refused.
# One that has failed was refused, or has stopped at a question of its own.
Cause = Literal["", "raised", "cancelled", "holder_gone", "refused", "asked"]
StopState = Literal["none", "stopped", "cancelled"]


class Stop(NamedTuple):
    """A thread that waits on an entry, and where. See `stops.py`."""

    thread: str
    checkpoint: str
    task: str
    root_checkpoint: str  # the outermost graph's, which is the one to resume
    root_task: str  # its task's id, or its node's name where the id is not to be had, or "" for any
    state: StopState = "stopped"
    attempt: int = 0  # the entry's count of attempts at the time
    since: float = 0.0
    tries: int = 0  # how often `recover` has resumed it and seen it fail
    is_reported: bool = False  # by a run that lived to say so, and so should have saved an error or a question
    namespace: str = ""  # its task's, which names each task around it
    run: str = ""  # JSON: the graph and the settings that a resume would need


class Record(NamedTuple):
    """Times are the store's, in epoch seconds. The fields that are 0 or 1 are stored as integers."""

    id: str
    name: str
    parts: str  # a JSON array
    kind: Kind
    key: str
    parent: str | None = None  # the entry that this one undoes, discards or promotes
    thread_id: str | None = None
    owner: str | None = None  # whose it is, where that is not its thread
    fingerprint: str | None = None
    request: bytes | None = None
    result: bytes | None = None
    snapshot: bytes | None = None

    # The states of its machines, and what goes with them.
    status: Status = "none"
    decision: Decision = ""
    claim: str = ""  # the token of the rollback or mirror that is working on it
    key_spent: int = 0  # the far end may have stored a reply under the key, so the next attempt needs a new one
    key_kept: int = 0  # the key would be spent, but a stray may still send it
    may_repeat: int = 0  # a redo has permitted one more effect
    sends: Sends = ""
    unconfirmed: int = 0  # it is failed because a person said so, and the last send could still land
    disputed: str | None = None  # the key of an earlier attempt which reported late that it landed, or may have
    pruned: int = 0
    erased: int = 0  # it is pruned too, and has no parts, thread or owner
    alert: Alert = ""
    stops: tuple[Stop, ...] = ()  # in order

    # Its attempts.
    generation: int = 0
    attempts: int = 0
    repeats: int = 0  # earlier generations that were done, and still stand
    last_sent: int = 0  # the last attempt that may have reached the far end
    strays: tuple[int, ...] = ()  # attempts under this key whose holders lost their leases, and have not reported
    holder: str | None = None
    holder_at: Stop | None = None  # where the last attempt was made, if that was in a graph's thread
    lease: float = 0.0  # seconds
    lease_until: float = 0.0
    error: str | None = None  # for people. What the rules need of it is in `cause` and `raised`.
    cause: Cause = ""
    raised: tuple[str, ...] = ()  # for a doubt, the full names of its error's classes, with its own first

    # The count of attempts when each of these last happened, or -1 if it never has.
    repeated_in: int = -1  # a redo or an expiry started that attempt
    undone_in: int = -1
    rolled_back_in: int = -1
    passed_over_in: int = -1

    # Its doubts and verdicts. The first three start again with each fresh attempt.
    doubts: int = 0  # how often somebody may have seen it go into doubt
    applied_by: Literal["", "reconcile", "person"] = ""
    applied_in: int = 0  # the revision which that verdict made
    was_denied: int = 0  # a verdict has ever said that it was not applied
    answered: tuple[str, ...] = ()  # the last few verdicts from files, each as its event and its `seen` token

    created_at: float = 0.0
    updated_at: float = 0.0
    started_at: float = 0.0  # of the last intent; a re-send keeps it
    first_sent_at: float = 0.0  # of this key
    ended_at: float = 0.0  # of attempt `last_sent`
    not_before: float = 0.0  # until then, a second copy of an undo may land

    history: str = ""  # a JSON object a line. It is only ever shown.
    pages: int = 0  # of older history, in marks
    revision: int = 0  # the count of its events
    version: int = 0  # random, and new with each write but a lease's renewal; 0 while the record is not stored
    earlier: tuple[int, ...] = ()  # its last few versions, by which a writer that got no reply knows its own write

    @property
    def label(self) -> str:
        return label(self.name, json.loads(self.parts))

    @property
    def as_of(self) -> tuple[int, float]:
        """It changes with any news of the effect. The version also changes when a thread is only stopped on it."""
        return self.revision, self.ended_at


def follow_up(record: Record, kind: Kind) -> Record:
    """The blank record of an entry's undo, discard or promote. Each generation has its own."""
    name = f"{record.name}:{kind}"
    key = derive(name, [record.key])
    return Record(key, name, record.parts, kind, key, record.id, record.thread_id, record.owner)


def reversal(record: Record) -> Kind:
    """The follow-up that takes this entry's effect back."""
    return "discard" if record.kind == "isolated" else "undo"


def awaited_follow_up(record: Record) -> Record | None:
    """The blank record of the undo, discard or promote that the entry is waiting on, if there is one."""
    if record.status == "undoing":
        return follow_up(record, reversal(record))
    if record.kind == "isolated" and record.decision == "committing" and record.status == "done" and record.result:
        return follow_up(record, "promote")
    return None
