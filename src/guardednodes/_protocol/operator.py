"""What a person can do to an entry: settle it, dismiss its alert or its threads, or permit a repeat."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .._model.changes import move
from .._model.errors import EffectRunning, GuardConfigError, LedgerError
from .._model.history import quoted
from .._model.machines import Event
from .._model.predicates import OF_TOOLS, UNFINISHED, has_had_two_doubts, is_done_on_word, rests_on_word, was_doubted
from .._model.record import Absence, Record, Stop, awaited_follow_up
from .._model.stops import in_hand, stops_after, stops_on
from .._model.verdicts import Applied, NotApplied
from .._model.views import Codec, seen_token, shown_status
from .doubt import settled
from .lapse import give_up
from .ops import Read, Seen, Steps, Write


def resolve(
    id: str, verdict: Applied | NotApplied, codec: Codec, who: dict[str, Any], as_seen: str | None = None
) -> Steps[Record]:
    """Settle the entry, or the undo or promote that it is waiting on. Gives the record that was settled.

    `as_seen` is the token of what the person saw. With none, there must have been only one doubt to see.
    """
    while True:
        entry, seen = yield from _look_at(id, as_seen)
        record = _to_settle(entry, seen, as_seen)
        if record.status == "running":
            yield from give_up([record], seen)
            continue
        result, details = _result(record, verdict, codec), who
        if record.status == "done" and record.result is not None:
            details = {**who, "amends": quoted(record.result)}
        change = settled(record, result, details, by_person=True)
        if written := (yield Write("verdict", [change], [] if record is entry else [entry])):
            ended: Record = written[0]
            return ended


def _to_settle(entry: Record, seen: Seen, as_seen: str | None) -> Record:
    record = entry
    if awaited := awaited_follow_up(entry):
        if as_seen is None and (was_doubted(entry) or entry.result is None):
            raise LedgerError(
                f"{entry.label} may have been seen in doubt, or with no result, and is now waiting on its "
                f"{awaited.kind}. So this verdict could be about either, and nothing was changed. The effect needs "
                f"none now. For one about the {awaited.kind}, resolve that by its own id, {awaited.id}."
            )
        record = seen.records.get(awaited.id, awaited)
    if record.status == "running" and record.id not in seen.gone:
        raise EffectRunning(
            f"{record.label} is still running, and its holder is alive. "
            "Wait for it to finish, or stop that worker first."
        )
    if as_seen is None and shown_status(record, seen.gone.get(record.id)) == "in_doubt" and has_had_two_doubts(record):
        raise LedgerError(
            f"{record.label} has been sent again, or has reported late, so a look at the far end from before that may "
            "be out of date, and nothing was changed. Read the entry, look at the far end again, and give the verdict "
            "with what was seen: pass resolve the Entry from ledger.get(id), or --seen with the token from `show`."
        )
    return record


class Prospect(NamedTuple):
    id: str  # of the record that the verdict is about
    seen: str  # the token with which `resolve` finds all as it is now, or else refuses
    is_settled: bool  # that way, already


def foresee(id: str, verdict: Applied | NotApplied, codec: Codec, as_seen: str | None) -> Steps[Prospect]:
    """For a verdict from a file, which may be run twice. It raises what `resolve` would, and changes nothing."""
    entry, seen = yield from _look_at(id)
    token, awaited = seen_token(seen.records, id, seen.gone), awaited_follow_up(entry)
    target = seen.records.get(awaited.id, awaited) if awaited else entry
    event, status = (Event.APPLIED, "done") if isinstance(verdict, Applied) else (Event.NOT_APPLIED, "failed")
    agrees = shown_status(target) == status and (status == "failed" or target.result is not None)
    # Once the entry awaits a follow-up, a verdict that does not fit its token may have been about either.
    if f"{event} {as_seen}" in (*entry.answered, *target.answered) or (agrees and as_seen != token and not awaited):
        if isinstance(verdict, Applied) and not awaited:
            _require_same_update(entry, verdict, codec, token)
        return Prospect(id, token, is_settled=True)
    entry, seen = yield from _look_at(id, as_seen or token)
    record = _to_settle(entry, seen, as_seen)
    if agrees and status == "failed":
        return Prospect(record.id, token, is_settled=True)
    if as_seen is None and record.was_denied:
        raise LedgerError(
            f"{record.label} was found not applied once before, so this verdict could be about that attempt. "
            "Give its seen, as `list` writes it."
        )
    is_doubt = shown_status(record, seen.gone.get(record.id)) == "in_doubt"
    _result(record._replace(status="in_doubt") if is_doubt else record, verdict, codec)
    return Prospect(record.id, token, is_settled=False)


def _require_same_update(record: Record, verdict: Applied, codec: Codec, token: str) -> None:
    """A row that was corrected must not be passed over, and an old file must not undo a correction."""
    if not is_done_on_word(record) or record.result is None or _is_empty(verdict):
        return
    if codec.decode(record.result, record) != codec.decode(_result(record, verdict, codec), record):
        raise LedgerError(f"{record.label} was settled with another update. To amend that, put {token} in seen.")


def _is_empty(verdict: Applied | NotApplied) -> bool:
    """An empty amendment would only wipe a result."""
    return verdict.update is None or (type(verdict.update) is dict and not verdict.update)


def _look_at(id: str, as_seen: str | None = None) -> Steps[tuple[Record, Seen]]:
    """An entry, and the follow-up that it awaits, at one moment. With `as_seen`, it must be as that person saw it."""
    ids = [id]
    while True:
        seen: Seen = yield Read(ids)
        if (record := seen.records.get(id)) is None:
            raise LedgerError(f"Entry {id} was never tried, and was removed when its rollback finished. Run its job.")
        if (awaited := awaited_follow_up(record)) is None or awaited.id in ids:
            break
        ids = [id, awaited.id]
    if as_seen is not None and as_seen != seen_token(seen.records, id, seen.gone):
        waits = f", waiting on its {awaited.kind}, entry {awaited.id}" if awaited else ""
        raise LedgerError(
            f"{record.label} has moved on since it was seen, or the token is wrong, so nothing was changed. It is now "
            f"{shown_status(record, seen.gone.get(id))}{waits}, at attempt {record.attempts}. Look at it again."
        )
    return record, seen


def _result(record: Record, verdict: Applied | NotApplied, codec: Codec) -> bytes | None:
    """The result to store, if this verdict fits the record."""
    # Work that a decision is waiting on may have been done by hand, though no attempt of ours did it.
    owed = record.parent or record.decision == "committing" or rests_on_word(record)
    by_hand = owed and record.status in ("none", "failed")
    amends = is_done_on_word(record) and not _is_empty(verdict)
    takes_result = record.status == "done" and (record.result is None or amends)
    if record.status != "in_doubt" and not (isinstance(verdict, Applied) and (by_hand or takes_result)):
        advice = "To repeat it on purpose, use redo." if record.status == "done" else "Run its job again."
        if record.alert:
            advice = "To close its alert, once the far end is put right, use dismiss."
        raise LedgerError(f"{record.label} is {shown_status(record)}, so there is no doubt to settle. {advice}")
    if isinstance(verdict, NotApplied):
        return None
    update = verdict.update
    if record.kind not in OF_TOOLS and isinstance(update, str | bytes | int | float | list | tuple):
        raise GuardConfigError(
            f'{record.label} needs a state update such as {{"receipt": ...}}, not a {type(update).__name__} value.'
        )
    return codec.encode(dict(update) if isinstance(update, Mapping) else update, f"The update of {record.label}")


def dismiss(
    id: str, who: dict[str, Any], as_seen: str | None = None, thread: str | None = None, beside: Sequence[str] = ()
) -> Steps[Record]:
    """Close what a person has dealt with: this stopped thread, or else the alert, or else every stopped thread.

    A thread is also dismissed from those entries `beside` that stopped it in the same step, since a resume through one
    of them would run the whole step. For that reason too, it is refused while one of them is running in that step.
    """
    while True:
        record, seen = yield from _look_at(id, as_seen)
        if record.alert and thread is None:
            write = Write("dismiss", [move(record, Event.DISMISSED, details=who)])
        else:
            steps = {(stop.thread, stop.root_checkpoint) for stop in _to_dismiss(record, seen.gone.get(id), thread)}
            others: Seen = (yield Read(beside)) if beside else seen._replace(records={})
            entries = [(record, seen.gone.get(id)), *((it, others.gone.get(it.id)) for it in others.records.values())]
            _require_at_rest(entries[1:], steps)
            write = _dismissal(entries, steps, who, seen.now)
        if (yield write):
            return (yield from _look_at(id))[0]


def _require_at_rest(entries: Sequence[tuple[Record, Absence | None]], steps: set[tuple[str, str]]) -> None:
    for record, gone in entries:
        if (held := in_hand(record, gone)) and (held.thread, held.root_checkpoint) in steps:
            raise LedgerError(
                f"Thread {held.thread!r} is still running {record.label}, which could list it again. "
                "Dismiss it once that has ended."
            )


def _dismissal(
    entries: Sequence[tuple[Record, Absence | None]], steps: set[tuple[str, str]], who: dict[str, Any], now: float
) -> Write:
    changes, event = [], Event.THREAD_DISMISSED
    for record, gone in entries:
        if stops := [it for it in stops_on(record, gone).values() if (it.thread, it.root_checkpoint) in steps]:
            left = record
            for stop in stops:
                left = left._replace(stops=stops_after(left, gone, stop, event, now))
            details = {**who, "threads": [stop.thread for stop in stops]}
            changes.append(move(record, event, details=details, stops=left.stops))
    return Write("dismiss", changes)


def _to_dismiss(record: Record, gone: Absence | None, thread: str | None) -> list[Stop]:
    stops = stops_on(record, gone)
    if thread is not None:
        if thread not in stops:
            raise LedgerError(f"Thread {thread!r} is not stopped on {record.label}. Stopped on it: {sorted(stops)}.")
        return [stops[thread]]
    if shown_status(record, gone) == "in_doubt":
        raise LedgerError(f"{record.label} is in doubt, which only resolve can close.")
    if not stops:
        raise LedgerError(f"{record.label} has no alert to dismiss, and no stopped thread.")
    return list(stops.values())


def redo(id: str, who: dict[str, Any], as_seen: str | None = None) -> Steps[Record]:
    """Permit one more effect for this key, in its next generation."""
    while True:
        record, seen = yield from _look_at(id, as_seen)
        if problem := _against_redo(record, seen.gone.get(id)):
            raise LedgerError(f"{record.label} can't be redone: {problem}.")
        # A failed entry may still have its key, under which the far end replays a stored error.
        moves_key = [Event.REPEAT_PERMITTED] if record.status == "done" else [Event.KEY_SPENT] * (record.attempts > 0)
        change = move(record, Event.REDO, *moves_key, details=who)
        if written := (yield Write("redo", [change])):
            ended: Record = written[0]
            return ended


def _against_redo(record: Record, gone: Absence | None) -> str | None:
    status = shown_status(record, gone)
    if record.parent and not (status == "failed" and record.key_kept):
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
