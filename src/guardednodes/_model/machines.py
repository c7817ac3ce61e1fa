"""Every state machine, as a table.

An entry is in one state of each of the `ENTRY_MACHINES`. An event moves every machine whose table names it, and is
illegal if a strict one has no arrow for it. The other machines are the states of marks, and of an entry's stops.

The diagrams in docs/internals/state-machines.md are drawn from these tables, and the checker takes every arrow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum, auto
from typing import Any, Generic, Literal, TypeVar

from .errors import GuardError
from .record import Alert, Decision, Record, Sends, Status, StopState

S = TypeVar("S", bound=str)


class Event(StrEnum):
    """The values are stored in histories."""

    # An attempt starts: afresh, again under the same key, after a redo, or after `expires_after`.
    INTENT = auto()
    RESENT = auto()
    REPEAT = auto()
    EXPIRED = auto()
    # Its holder reports. A late report is one that no longer decides the status.
    SUCCEEDED = auto()
    REFUSED = auto()
    LOST = auto()
    LATE_SUCCESS = auto()
    LATE_FAILURE = auto()
    # A visit finds its effect paused.
    PAUSED = auto()
    # A person, or `reconcile`, acts on the entry.
    APPLIED = auto()
    NOT_APPLIED = auto()
    REDO = auto()
    DISMISSED = auto()
    PRUNED = auto()
    ERASED = auto()
    # A commit, a rollback or a mirror does.
    COMMITTING = auto()
    COMMITTED = auto()
    ROLLING_BACK = auto()
    MIRRORING = auto()
    UNDO = auto()
    UNDONE = auto()
    ROLLED_BACK = auto()
    PASSED_OVER = auto()
    REMOVED = auto()
    MIRRORED = auto()
    CANCELLED = auto()
    # These go with one of the events above, and say more about it.
    SAME_KEY = auto()
    NEW_KEY = auto()
    KEY_SPENT = auto()
    KEY_KEPT = auto()
    REPEAT_PERMITTED = auto()
    RESTAGED = auto()
    ON_WORD = auto()
    DISPUTED = auto()
    OUTLIVED = auto()
    SUSPECTED = auto()
    KEYED = auto()
    UNKEYED = auto()
    KEYLESS = auto()
    # A visit finds its flag off, and turns it on, or finds it on already.
    TURNED_ON = auto()
    FOUND_ON = auto()
    # A turn is given a new entry, or the one before, and its model is given the result.
    BEGAN = auto()
    JOINED = auto()
    ANSWERED = auto()
    # A tool call starts an effect afresh, or replays or sends again one that was there.
    MADE = auto()
    MET = auto()
    # A call fails in a way that rolls its turn back, and all that the turn made has been seen to.
    CALL_FAILED = auto()
    TURN_UNDONE = auto()
    # A thread is stopped on an entry, has its run cancelled, gets past the entry, or is taken over by a person.
    STOPPED = auto()
    RUN_CANCELLED = auto()
    WENT_ON = auto()
    THREAD_DISMISSED = auto()


class IllegalMove(GuardError):
    """A protocol asked for a move that the tables don't have."""


class Machine(Generic[S]):
    """A machine that is not `strict` permits or forbids nothing: where it has no arrow, it stays as it is."""

    def __init__(self, name: str, rows: Iterable[tuple[S, Iterable[Event], S]], *, strict: bool = True) -> None:
        self.name = name
        self.arrows = {(start, event): end for start, events, end in rows for event in events}
        self.events = {event for _, event in self.arrows}
        self.strict = strict

    def allows(self, state: S, event: Event) -> bool:
        return (state, event) in self.arrows

    def after(self, state: S, event: Event) -> S:
        if (end := self.arrows.get((state, event))) is not None:
            return end
        if not self.strict:
            return state
        raise IllegalMove(
            f"{event.value!r} can't happen while the {self.name} is {state or 'undecided'!r}, so nothing was written. "
            "This is a bug in guardednodes, or the ledger was edited by hand. Report it with the entry's history."
        )


class EntryMachine(Machine[S]):
    """`read` finds its state in a record, and `write` gives the fields that store a state."""

    def __init__(
        self,
        name: str,
        rows: Iterable[tuple[S, Iterable[Event], S]],
        read: Callable[[Record], S],
        write: Callable[[S], Mapping[str, Any]],
        *,
        strict: bool = True,
    ) -> None:
        super().__init__(name, rows, strict=strict)
        self.read, self.write = read, write


E = Event

# What is known of the effect. "none" is a key that was never tried: it is stored only to carry a decision, or
# the threads that a pause has stopped.
STATUS: EntryMachine[Status] = EntryMachine(
    "status",
    [
        ("none", [E.INTENT], "running"),
        ("none", [E.PAUSED], "none"),
        ("none", [E.APPLIED], "done"),
        ("none", [E.CANCELLED], "undone"),
        ("running", [E.SUCCEEDED], "done"),
        ("running", [E.REFUSED], "failed"),
        ("running", [E.LOST], "in_doubt"),
        ("in_doubt", [E.RESENT], "running"),
        ("in_doubt", [E.SUCCEEDED, E.APPLIED], "done"),
        ("in_doubt", [E.REFUSED, E.NOT_APPLIED], "failed"),
        ("in_doubt", [E.LOST], "in_doubt"),
        ("in_doubt", [E.UNDO], "undoing"),
        ("failed", [E.INTENT], "running"),
        ("failed", [E.SUCCEEDED, E.APPLIED], "done"),
        ("failed", [E.REFUSED], "failed"),
        ("failed", [E.LOST], "in_doubt"),
        ("failed", [E.CANCELLED], "undone"),
        ("done", [E.APPLIED], "done"),
        ("done", [E.REPEAT, E.EXPIRED], "running"),
        ("done", [E.UNDO], "undoing"),
        ("undoing", [E.UNDONE], "undone"),
        ("undone", [E.INTENT], "running"),
    ],
    read=lambda record: record.status,
    write=lambda state: {"status": state},
)

# What has been decided about the entry's job. No attempt can start while a rollback or a mirror has the entry,
# and no undo can start unless one has.
DECISION: EntryMachine[Decision] = EntryMachine(
    "decision",
    [
        ("", [E.INTENT, E.RESENT, E.REPEAT, E.EXPIRED, E.REDO, E.PASSED_OVER], ""),
        ("", [E.COMMITTING], "committing"),
        ("", [E.COMMITTED], "committed"),
        ("", [E.ROLLING_BACK], "rolling_back"),
        ("", [E.MIRRORING], "mirroring"),
        ("committing", [E.INTENT, E.RESENT, E.REPEAT, E.REDO, E.RESTAGED], "committing"),
        ("committing", [E.COMMITTED], "committed"),
        ("committing", [E.MIRRORING], "mirroring"),
        ("committed", [E.INTENT, E.RESENT, E.REPEAT, E.REDO], "committed"),
        ("committed", [E.RESTAGED], "committing"),
        ("committed", [E.MIRRORING], "mirroring"),
        ("rolling_back", [E.UNDO, E.UNDONE], "rolling_back"),
        ("rolling_back", [E.ROLLED_BACK, E.REMOVED], ""),
        ("rolling_back", [E.MIRRORING], "mirroring"),
        ("mirroring", [E.UNDO, E.UNDONE], "mirroring"),
        ("mirroring", [E.MIRRORED, E.CANCELLED], "mirrored"),
        ("mirrored", [E.REDO], ""),
    ],
    read=lambda record: record.decision,
    write=lambda state: {"decision": state},
)

# Whether the next attempt may send the entry's key, or needs that of a new generation. A far end replays what it has
# stored under a key: a refusal, or a result that has since been undone. A kept key is one that was refused while a
# stray could still send it, and is sent again for as long as that is so.
KeyState = Literal["usable", "kept", "spent", "repeat_permitted"]
_KEY_FIELDS: dict[KeyState, str] = {"repeat_permitted": "may_repeat", "spent": "key_spent", "kept": "key_kept"}


def _key_state(record: Record) -> KeyState:
    if record.may_repeat:
        return "repeat_permitted"
    return "spent" if record.key_spent else "kept" if record.key_kept else "usable"


GENERATION: EntryMachine[KeyState] = EntryMachine(
    "generation",
    [
        ("usable", [E.SAME_KEY, E.NEW_KEY], "usable"),
        ("usable", [E.KEY_KEPT], "kept"),
        ("usable", [E.KEY_SPENT], "spent"),
        ("usable", [E.REPEAT_PERMITTED], "repeat_permitted"),
        ("kept", [E.SAME_KEY, E.NEW_KEY], "usable"),
        ("kept", [E.KEY_SPENT], "spent"),
        ("kept", [E.REPEAT_PERMITTED], "repeat_permitted"),
        ("spent", [E.NEW_KEY], "usable"),
        ("spent", [E.KEY_SPENT], "spent"),
        ("spent", [E.REPEAT_PERMITTED], "repeat_permitted"),
        ("repeat_permitted", [E.NEW_KEY], "usable"),
        ("repeat_permitted", [E.KEY_SPENT], "spent"),
        ("repeat_permitted", [E.REPEAT_PERMITTED], "repeat_permitted"),
    ],
    read=_key_state,
    write=lambda state: {field: int(state == stored) for stored, field in _KEY_FIELDS.items()},
)

# Whether the far end would know the unsettled sends by their key, which a re-send needs. They are keyed if each was
# made under `dedupes_for`, and none has ended without reading the key. They are keyless if one has ended so under a
# guard with no `reconcile`: a look-up by key that is added later would miss it.
SENDS: EntryMachine[Sends] = EntryMachine(
    "sends",
    [
        ("", [E.KEYED], "keyed"),
        ("", [E.KEYLESS], "keyless"),
        ("keyed", [E.UNKEYED], ""),
        ("keyed", [E.KEYLESS], "keyless"),
        ("keyless", [E.KEYED], "keyed"),
        ("keyless", [E.UNKEYED], ""),
    ],
    read=lambda record: record.sends,
    write=lambda state: {"sends": state},
    strict=False,
)

# How far the status can be trusted. A person may have looked before the last send landed, which leaves a failure
# unconfirmed. An earlier attempt may report, late, that it landed or may have, which disputes what a newer one learns.
Evidence = Literal["firm", "unconfirmed", "disputed"]
EVIDENCE: EntryMachine[Evidence] = EntryMachine(
    "evidence",
    [
        ("firm", [E.ON_WORD], "unconfirmed"),
        ("firm", [E.DISPUTED], "disputed"),
        ("unconfirmed", [E.INTENT, E.SUCCEEDED, E.LOST, E.APPLIED, E.CANCELLED], "firm"),
        ("unconfirmed", [E.DISPUTED], "disputed"),
        ("disputed", [E.SUCCEEDED, E.APPLIED, E.NOT_APPLIED, E.UNDO], "firm"),
        ("disputed", [E.ON_WORD], "unconfirmed"),
    ],
    read=lambda record: "unconfirmed" if record.unconfirmed else "disputed" if record.disputed else "firm",
    write=lambda state: {"unconfirmed": int(state == "unconfirmed"), "disputed": None},  # a dispute brings its key
    strict=False,
)

# Whether the entry has the request and the snapshot that an undo would need. Being given a result does not mend that.
# One that is erased no longer says whose it was, either.
Payloads = Literal["whole", "pruned", "erased"]
PAYLOADS: EntryMachine[Payloads] = EntryMachine(
    "payloads",
    [
        ("whole", [E.PRUNED], "pruned"),
        ("whole", [E.ERASED], "erased"),
        ("pruned", [E.INTENT, E.REPEAT, E.EXPIRED], "whole"),
        ("pruned", [E.ERASED], "erased"),
        ("erased", [E.INTENT, E.REPEAT, E.EXPIRED], "whole"),
    ],
    read=lambda record: "erased" if record.erased else "pruned" if record.pruned else "whole",
    write=lambda state: {"pruned": int(state != "whole"), "erased": int(state == "erased")},
    strict=False,
)

# Whether a person must be told that the world may not be as a job left it. An effect that outlived its rollback is
# settled by being undone or committed after all. One that may have landed twice, or after its undo, is not.
ALERT: EntryMachine[Alert] = EntryMachine(
    "alert",
    [
        ("", [E.OUTLIVED], "outlived"),
        ("", [E.SUSPECTED], "suspected"),
        ("outlived", [E.UNDONE, E.COMMITTING, E.COMMITTED, E.DISMISSED], ""),
        ("outlived", [E.SUSPECTED], "suspected"),
        ("suspected", [E.DISMISSED], ""),
    ],
    read=lambda record: record.alert,
    write=lambda state: {"alert": state},
    strict=False,
)

ENTRY_MACHINES: tuple[EntryMachine[Any], ...] = (STATUS, DECISION, GENERATION, SENDS, EVIDENCE, PAYLOADS, ALERT)

# Which key a thread's flag stands for, as seen by a visit. A flag that is on already says nothing about a new key.
FlagState = Literal["unmarked", "this_key", "other_key", "no_key"]
FLAG_MARK: Machine[FlagState] = Machine(
    "flag mark",
    [
        ("unmarked", [E.TURNED_ON], "this_key"),
        ("unmarked", [E.FOUND_ON], "no_key"),
        ("this_key", [E.TURNED_ON, E.FOUND_ON], "this_key"),
        ("other_key", [E.TURNED_ON], "this_key"),
        ("other_key", [E.FOUND_ON], "no_key"),
        ("no_key", [E.TURNED_ON], "this_key"),
        ("no_key", [E.FOUND_ON], "no_key"),
    ],
)

# Where one `PER_TURN` request stands on one thread.
TurnState = Literal["unasked", "asked", "answered"]
TURN: Machine[TurnState] = Machine(
    "turn",
    [
        ("unasked", [E.BEGAN], "asked"),
        ("asked", [E.BEGAN, E.JOINED], "asked"),
        ("asked", [E.ANSWERED], "answered"),
        ("answered", [E.BEGAN, E.JOINED], "asked"),
        ("answered", [E.ANSWERED], "answered"),
    ],
)

# Where one `PER_CALL` call stands with its slot. One that has been answered holds the slot, though it is run again.
CALL: Machine[TurnState] = Machine(
    "call",
    [
        ("unasked", [E.BEGAN, E.JOINED], "asked"),
        ("asked", [E.JOINED], "asked"),
        ("asked", [E.ANSWERED], "answered"),
        ("answered", [E.JOINED, E.ANSWERED], "answered"),
    ],
)

# Whose rollback may undo a tool's effect, as seen by a call. Once a second turn relies on it, nobody's may.
CustodyState = Literal["nobody", "this_turn", "other_turn"]
CUSTODY: Machine[CustodyState] = Machine(
    "custody",
    [
        ("nobody", [E.MADE], "this_turn"),
        ("nobody", [E.MET], "nobody"),
        ("this_turn", [E.MADE, E.MET], "this_turn"),
        ("other_turn", [E.MADE], "this_turn"),
        ("other_turn", [E.MET], "nobody"),
    ],
)

# The rollback that one AI message's calls lead to. Once it is finished, none of those calls can start an effect.
RollbackState = Literal["none", "decided", "finished"]
TURN_ROLLBACK: Machine[RollbackState] = Machine(
    "turn rollback",
    [
        ("none", [E.CALL_FAILED], "decided"),
        ("decided", [E.CALL_FAILED], "decided"),
        ("decided", [E.TURN_UNDONE], "finished"),
        ("finished", [E.CALL_FAILED], "finished"),
    ],
)

# Whether one thread waits on one entry. A verdict moves nothing here: the thread still has to be run.
STOP: Machine[StopState] = Machine(
    "stopped thread",
    [
        ("none", [E.STOPPED], "stopped"),
        ("stopped", [E.STOPPED], "stopped"),
        ("stopped", [E.RUN_CANCELLED], "cancelled"),
        ("stopped", [E.WENT_ON, E.THREAD_DISMISSED], "none"),
        ("cancelled", [E.STOPPED], "stopped"),
        ("cancelled", [E.WENT_ON, E.THREAD_DISMISSED], "none"),
    ],
    strict=False,
)

MACHINES: tuple[Machine[Any], ...] = (*ENTRY_MACHINES, FLAG_MARK, TURN, CALL, CUSTODY, TURN_ROLLBACK, STOP)
