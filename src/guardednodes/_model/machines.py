"""Every state machine, as a table.

An entry is in one state of each of the `ENTRY_MACHINES`. An event moves every machine whose table names it, and is
illegal in a state that has no arrow for it. `FLAG_MARK` and `TURN` are the states of the two kinds of mark.

The diagrams in docs/protocol.md are drawn from these tables, and the checker takes every arrow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum, auto
from typing import Any, Generic, Literal, TypeVar

from .errors import GuardError
from .record import Decision, Record, Status

S = TypeVar("S", bound=str)


class Event(StrEnum):
    """The values are stored in histories."""

    # An attempt starts: afresh, again under the same key, or after a redo.
    INTENT = auto()
    RESENT = auto()
    REPEAT = auto()
    # Its holder reports. A late report is one that no longer decides the status.
    SUCCEEDED = auto()
    REFUSED = auto()
    LOST = auto()
    LATE_SUCCESS = auto()
    LATE_FAILURE = auto()
    # A person, or `reconcile`, acts on the entry.
    APPLIED = auto()
    NOT_APPLIED = auto()
    REDO = auto()
    PRUNED = auto()
    # A commit, a rollback or a mirror does.
    COMMITTING = auto()
    COMMITTED = auto()
    ROLLING_BACK = auto()
    MIRRORING = auto()
    UNDO = auto()
    UNDONE = auto()
    ROLLED_BACK = auto()
    REMOVED = auto()
    MIRRORED = auto()
    CANCELLED = auto()
    # These go with one of the events above, and say more about it.
    SAME_KEY = auto()
    NEW_KEY = auto()
    KEY_SPENT = auto()
    REPEAT_PERMITTED = auto()
    RESTAGED = auto()
    ON_WORD = auto()
    # A visit finds its flag off, and turns it on, or finds it on already.
    TURNED_ON = auto()
    FOUND_ON = auto()
    # A turn is given a new entry, or the one before, and its model is given the result.
    BEGAN = auto()
    JOINED = auto()
    ANSWERED = auto()


class IllegalMove(GuardError):
    """A protocol asked for a move that the tables don't have."""


class Machine(Generic[S]):
    """In its `resting` state, if it has one, a machine ignores the events that have no arrow from there."""

    def __init__(self, name: str, rows: Iterable[tuple[S, Iterable[Event], S]], resting: S | None = None) -> None:
        self.name = name
        self.arrows = {(start, event): end for start, events, end in rows for event in events}
        self.events = {event for _, event in self.arrows}
        self.resting = resting

    def allows(self, state: S, event: Event) -> bool:
        return (state, event) in self.arrows

    def after(self, state: S, event: Event) -> S:
        if (end := self.arrows.get((state, event))) is not None:
            return end
        if state == self.resting:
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
        resting: S | None = None,
    ) -> None:
        super().__init__(name, rows, resting)
        self.read, self.write = read, write


E = Event

# What is known of the effect. "none" is a key that was never tried: it is stored only to carry a decision.
STATUS: EntryMachine[Status] = EntryMachine(
    "status",
    [
        ("none", [E.INTENT], "running"),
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
        ("done", [E.REPEAT], "running"),
        ("done", [E.UNDO], "undoing"),
        ("undoing", [E.UNDONE], "undone"),
        ("undone", [E.INTENT], "running"),
    ],
    read=lambda record: record.status,
    write=lambda state: {"status": state},
)

# What has been decided about the entry's job. No attempt can start while a rollback or a mirror has the entry.
DECISION: EntryMachine[Decision] = EntryMachine(
    "decision",
    [
        ("", [E.INTENT, E.RESENT, E.REPEAT, E.REDO], ""),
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
        ("rolling_back", [E.ROLLED_BACK, E.REMOVED], ""),
        ("rolling_back", [E.MIRRORING], "mirroring"),
        ("mirroring", [E.MIRRORED, E.CANCELLED], "mirrored"),
        ("mirrored", [E.REDO], ""),
    ],
    read=lambda record: record.decision,
    write=lambda state: {"decision": state},
)

# Whether the next attempt may send the entry's key, or needs that of a new generation. A far end replays what it has
# stored under a key: a refusal, or a result that has since been undone.
KeyState = Literal["usable", "spent", "repeat_permitted"]
GENERATION: EntryMachine[KeyState] = EntryMachine(
    "generation",
    [
        ("usable", [E.SAME_KEY, E.NEW_KEY], "usable"),
        ("usable", [E.KEY_SPENT], "spent"),
        ("usable", [E.REPEAT_PERMITTED], "repeat_permitted"),
        ("spent", [E.NEW_KEY], "usable"),
        ("spent", [E.KEY_SPENT], "spent"),
        ("spent", [E.REPEAT_PERMITTED], "repeat_permitted"),
        ("repeat_permitted", [E.NEW_KEY], "usable"),
        ("repeat_permitted", [E.KEY_SPENT], "spent"),
        ("repeat_permitted", [E.REPEAT_PERMITTED], "repeat_permitted"),
    ],
    read=lambda record: "repeat_permitted" if record.may_repeat else "spent" if record.key_spent else "usable",
    write=lambda state: {"key_spent": int(state == "spent"), "may_repeat": int(state == "repeat_permitted")},
)

# How far the status can be trusted. A person may have looked before the last send landed.
Evidence = Literal["firm", "unconfirmed"]
EVIDENCE: EntryMachine[Evidence] = EntryMachine(
    "evidence",
    [
        ("firm", [E.ON_WORD], "unconfirmed"),
        ("unconfirmed", [E.INTENT, E.SUCCEEDED, E.REFUSED, E.LOST, E.APPLIED, E.CANCELLED], "firm"),
    ],
    read=lambda record: "unconfirmed" if record.unconfirmed else "firm",
    write=lambda state: {"unconfirmed": int(state == "unconfirmed")},
    resting="firm",
)

# Whether the entry still has the request and the snapshot of its last intent.
Payloads = Literal["whole", "pruned"]
PAYLOADS: EntryMachine[Payloads] = EntryMachine(
    "payloads",
    [
        ("whole", [E.PRUNED], "pruned"),
        ("pruned", [E.INTENT, E.REPEAT, E.APPLIED], "whole"),
    ],
    read=lambda record: "pruned" if record.pruned else "whole",
    write=lambda state: {"pruned": int(state == "pruned")},
    resting="whole",
)

ENTRY_MACHINES: tuple[EntryMachine[Any], ...] = (STATUS, DECISION, GENERATION, EVIDENCE, PAYLOADS)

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

MACHINES: tuple[Machine[Any], ...] = (*ENTRY_MACHINES, FLAG_MARK, TURN)
