"""What a person can do to an entry: settle it, or permit a repeat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._model.changes import holder_gone, move
from .._model.errors import EffectRunning, GuardConfigError, LedgerError
from .._model.machines import Event
from .._model.predicates import UNFINISHED, rests_on_word
from .._model.record import Record, follow_up, reversal
from .._model.verdicts import Applied, NotApplied
from .._model.views import Codec, shown_status
from .doubt import settled
from .ops import Read, Seen, Steps, Write


def resolve(id: str, verdict: Applied | NotApplied, codec: Codec, who: dict[str, Any]) -> Steps[Record]:
    """Settle the entry, or the undo or promote that it is waiting on. Gives the record that was settled."""
    while True:
        seen: Seen = yield Read([id])
        record = seen.records[id]
        if waited_on := _waited_on(record):
            seen = yield Read([waited_on.id])
            record = seen.records.get(waited_on.id, waited_on)
        if record.status == "running":
            if record.id not in seen.gone:
                raise EffectRunning(
                    f"{record.label} is still running, and its holder is alive. "
                    "Wait for it to finish, or stop that worker first."
                )
            yield Write("doubt", [holder_gone(record, seen.now)], sync=False)
            continue
        result = _result(record, verdict, codec)
        if written := (yield Write("verdict", [settled(record, result, who, by_person=True)])):
            ended: Record = written[0]
            return ended


def _waited_on(record: Record) -> Record | None:
    if record.status == "undoing":
        return follow_up(record, reversal(record))
    if record.kind == "isolated" and record.decision == "committing" and record.result is not None:
        return follow_up(record, "promote")
    return None


def _result(record: Record, verdict: Applied | NotApplied, codec: Codec) -> bytes | None:
    """The result to store, if this verdict fits the record."""
    # Work that a decision is waiting on may have been done by hand, though no attempt of ours did it.
    owed = record.parent or record.decision == "committing" or rests_on_word(record)
    by_hand = owed and record.status in ("none", "failed")
    no_result = record.status == "done" and record.result is None
    if record.status != "in_doubt" and not (isinstance(verdict, Applied) and (by_hand or no_result)):
        advice = "To repeat it on purpose, use redo." if record.status == "done" else "Run its job again."
        raise LedgerError(f"{record.label} is {shown_status(record)}, so there is no doubt to settle. {advice}")
    if isinstance(verdict, NotApplied):
        return None
    update = verdict.update
    if record.kind != "tool" and isinstance(update, str | bytes | int | float | list | tuple):
        raise GuardConfigError(
            f"{record.label} needs a state update such as {{'receipt': ...}}, not a {type(update).__name__}."
        )
    return codec.encode(dict(update) if isinstance(update, Mapping) else update, f"The update of {record.label}")


def redo(id: str, who: dict[str, Any]) -> Steps[Record]:
    """Permit one more effect for this key, in its next generation."""
    while True:
        seen: Seen = yield Read([id])
        record = seen.records[id]
        if problem := _against_redo(record, id in seen.gone):
            raise LedgerError(f"{record.label} can't be redone: {problem}.")
        # A failed entry may still have its key, under which the far end replays a stored error.
        moves_key = [Event.REPEAT_PERMITTED] if record.status == "done" else [Event.KEY_SPENT] * (record.attempts > 0)
        change = move(record, Event.REDO, *moves_key, details=who)
        if written := (yield Write("redo", [change])):
            ended: Record = written[0]
            return ended


def _against_redo(record: Record, gone: bool) -> str | None:
    status = shown_status(record, gone)
    if record.parent:
        return f"it belongs to entry {record.parent}, which is the one to redo"
    if status == "running":
        return "it is still running"
    if status == "in_doubt":
        return "it is in doubt. Settle that first, with resolve"
    if record.decision in UNFINISHED and (status, record.decision) != ("failed", "committing"):
        return "its commit or rollback is unfinished. Run that to its end first"
    if status == "undone" and record.decision != "mirrored":
        return "it was rolled back, so its next visit acts without a redo"
    return None
