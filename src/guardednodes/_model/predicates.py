"""The questions that are asked of a record's states, each under one name."""

from __future__ import annotations

from collections.abc import Collection

from .record import Absence, Decision, Kind, Record, Status

UNDOABLE: tuple[Kind, ...] = ("reversible", "isolated", "reversible_tool")
OF_TOOLS: tuple[Kind, ...] = ("tool", "reversible_tool")  # their results are no state updates
UNSETTLED: tuple[Status, ...] = ("running", "in_doubt", "undoing")
UNFINISHED: tuple[Decision, ...] = ("committing", "rolling_back", "mirroring")


def is_committed(record: Record) -> bool:
    return record.decision in ("committing", "committed")


def is_mirrored(record: Record) -> bool:
    """A mirror has it, or has had it, and no redo has brought it back."""
    return record.decision in ("mirroring", "mirrored")


def is_claimed_by(record: Record, token: str) -> bool:
    """The rollback or mirror with this token is working on it. A mirror that found it mirrored has no token."""
    return bool(token) and record.claim == token


def is_at_rest(record: Record) -> bool:
    """Its effect is known not to stand."""
    return record.status in ("none", "failed", "undone")


def is_taken_back(record: Record) -> bool:
    return record.status in ("undoing", "undone")


def is_taken(record: Record) -> bool:
    """Its key stands for an effect that has happened, or may have."""
    return record.status in ("running", "in_doubt", "done") and not record.may_repeat


def has_expired(record: Record, after: float | None, now: float) -> bool:
    """It counts from the entry's last change. So a doubt that has just been settled is replayed, however old."""
    return after is not None and record.status == "done" and not record.decision and now >= record.updated_at + after


def rests_on_word(record: Record) -> bool:
    """It is failed only because a person said so."""
    return record.status == "failed" and bool(record.unconfirmed)


def is_done_on_word(record: Record) -> bool:
    """It is done because a person said so, and its result is the one that they gave."""
    return record.status == "done" and record.applied_by == "person"


def was_doubted(record: Record) -> bool:
    """Somebody may have seen its effect in doubt."""
    return record.doubts > 0


def may_stand_unknown(record: Record, gone: Absence | None) -> bool:
    """Its effect has been in doubt, and is not known to have failed."""
    return gone is not None or rests_on_word(record) or (is_taken(record) and was_doubted(record))


def has_had_two_doubts(record: Record) -> bool:
    """A look at the far end for an earlier doubt may be out of date: it was sent again, or has ended since."""
    return record.attempts > 1 or record.doubts > 1


def is_counted(record: Record, attempt: int) -> bool:
    """That attempt's effect was recorded as done, and a redo or an expiry has started another since."""
    return record.repeated_in > attempt


def is_passed_over(record: Record) -> bool:
    """A turn's rollback has gone on without its last attempt."""
    return record.passed_over_in >= record.attempts


def has_late_result(record: Record) -> bool:
    """An earlier attempt under its key has succeeded meanwhile, so it is done however the running one ends."""
    return record.status == "running" and record.result is not None


def needs_a_person(record: Record) -> bool:
    """An earlier key landed, or may have. A look-up or a re-send of the present key can say nothing about that."""
    return record.status in ("running", "in_doubt") and record.disputed not in (None, record.key)


def has_other_request(record: Record, fingerprint: str | None) -> bool:
    """A request that only one side has can't be compared: `request=` was added or dropped since."""
    return record.fingerprint != fingerprint and None not in (record.fingerprint, fingerprint)


def is_waited_on(record: Record) -> bool:
    return any(stop.state != "none" for stop in record.stops)


def is_open(record: Record) -> bool:
    """Somebody still has to finish it, or a thread that stopped on it."""
    is_unfinished = record.status in UNSETTLED or record.decision in UNFINISHED
    return is_unfinished or bool(record.alert) or is_waited_on(record)


def is_bare(record: Record) -> bool:
    """It has been pruned, and nothing has happened to it since."""
    return bool(record.pruned) and not record.history


def is_undecided(record: Record) -> bool:
    """It stands, and may yet be committed or undone."""
    return record.status == "done" and not record.decision and record.kind in UNDOABLE


def is_prunable(record: Record, parent: Record | None) -> bool:
    """No job, undo or person can still need its payloads. `parent` is the entry that a follow-up is about."""
    is_awaited = parent is not None and parent.decision in UNFINISHED
    is_needed = is_open(record) or is_undecided(record) or is_awaited or record.may_repeat or rests_on_word(record)
    return not (is_needed or is_bare(record))


def is_erasable(record: Record, parent: Record | None) -> bool:
    """Unlike pruning, erasure takes an effect that could still be undone, which it then can't be."""
    may_be_promoted = is_undecided(record) and record.kind == "isolated"
    return not (is_open(record) or may_be_promoted or (parent is not None and parent.decision in UNFINISHED))


def opened_at(record: Record) -> float:
    """An attempt counts from its intent, and a thread from its stop. So neither a re-send nor a verdict hides it."""
    own = record.started_at if record.status in ("running", "in_doubt") else record.updated_at
    return min([own, *(stop.since for stop in record.stops if stop.state != "none")])


def needs_attention(record: Record, gone: Absence | None) -> bool:
    """`check` lists it: it is open, and not merely in the hands of a live holder."""
    is_in_hand = record.status == "running" and not gone
    return is_open(record) and (
        not is_in_hand or record.decision in UNFINISHED or bool(record.alert or record.disputed) or is_waited_on(record)
    )


def is_anothers(record: Record, threads: Collection[str], owner: str | None) -> bool:
    """It belongs to neither these threads nor this owner. One that was made with neither belongs to nobody."""
    if record.owner is None:
        return record.thread_id is not None and record.thread_id not in threads
    return record.thread_id not in threads and record.owner not in ([owner] if owner else threads)
