"""Remembering which thread the guard stopped on which entry, until that thread goes on."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from .._model.changes import Change
from .._model.errors import EffectUndone, GuardError, KeyConflict, LedgerError, RollbackStuck, is_a, is_cancellation
from .._model.machines import Event
from .._model.predicates import UNFINISHED, UNSETTLED
from .._model.record import Absence, Record, Stop
from .._model.search import owners_mark
from .._model.stops import in_hand, stops_after, stops_on
from .ops import Op, Read, Report, Seen, Sleep, Steps, Write, relayed

T = TypeVar("T")

# The ledger is out of reach, or the job itself is refused. Neither says whether a thread that was stopped has gone on.
_SILENT = (LedgerError, KeyConflict, EffectUndone)


@dataclass
class Keeper:
    """A `recover` keeps the stops on these entries until its run ends, since no queue stands behind that run."""

    thread: str
    ids: Collection[str]
    stopped_on: set[str] = field(default_factory=set)  # the entries on which that run has been stopped


class Caller(NamedTuple):
    at: Stop | None
    keeper: Keeper | None = None


class Minder:
    """Follows one caller's protocols on one ledger, and knows from their end which entries stopped it."""

    def __init__(self, caller: Callable[[], Caller], whose: Callable[[], tuple[str, str] | None] | None = None) -> None:
        """`whose` gives the run's owner and its thread. The first write notes those, so that an erasure finds both."""
        self._caller, self._whose = caller, whose
        self._records: dict[str, Record] = {}
        self._gone: dict[str, Absence | None] = {}
        self._doubted: set[str | None] = set()  # even if a verdict has come since, the caller goes by the doubt
        self._now = 0.0

    def mind(self, steps: Steps[T]) -> Steps[T]:
        try:
            result = yield from self.follow(steps)
        except BaseException as error:
            if isinstance(error, Exception) or is_cancellation(error):
                yield from self.conclude(error)
            raise
        yield from self.conclude(None)
        return result

    def follow(self, steps: Steps[T]) -> Steps[T]:
        return relayed(steps, self._carry_out)

    def _carry_out(self, op: Op) -> Steps[Any]:
        value = (yield from self._write(op)) if type(op) is Write and self._whose else (yield op)
        if type(op) is Read:
            self._now = value.now
            self._note(value.records.values(), value.gone)
        elif type(op) is Write and value:
            self._note(value, {})
        elif type(op) is Report and op.decision == "in_doubt":
            self._doubted.add(op.id)
        return value

    def _write(self, op: Write) -> Steps[Any]:
        if op.step in ("probe", "sync") or not (whose := self._whose and self._whose()):
            return (yield op)
        owner, thread = whose
        threads = sorted({thread, *(mark.thread for mark in op.marks if mark.thread)})
        if (written := (yield op._replace(marks=[*op.marks, *(owners_mark(owner, it) for it in threads)]))) is not None:
            self._whose = None
        return written

    def _note(self, records: Collection[Record], gone: Mapping[str, Absence]) -> None:
        for record in records:
            self._records[record.id], self._gone[record.id] = record, gone.get(record.id)

    def conclude(self, error: BaseException | None) -> Steps[None]:
        """`error` is what the caller is about to be given."""
        records = list(self._records.values())
        if error is None:
            records = [it for it in records if it.stops or it.status in UNSETTLED]
        stopped_by = error._stopped_by if isinstance(error, GuardError) else None
        if not records or (isinstance(error, _SILENT) and not stopped_by):
            return
        at, keeper = self._caller()
        if at is None:
            return
        at = at._replace(is_reported=True)
        keeper = keeper if keeper and keeper.thread == at.thread else Keeper(at.thread, ())
        is_cancelled = is_cancellation(error)
        records = [it for it in records if is_cancelled or not self._is_in_hand(it, at)]
        blocking = {*_blocking(records, error), *self._doubted, stopped_by} if isinstance(error, Exception) else ()
        for record in records:
            gone = self._gone[record.id]
            if record.id in blocking:
                keeper.stopped_on.add(record.id)
                event = Event.STOPPED
            elif is_cancelled:
                event = Event.RUN_CANCELLED
            elif _is_a_siblings(stops_on(record, gone).get(at.thread), at):
                continue
            else:
                keeper.stopped_on.discard(record.id)
                if record.id in keeper.ids:
                    continue
                event = Event.WENT_ON
            with contextlib.suppress(LedgerError):  # the caller must still get its result, or its own error
                yield from self.follow(note(record, gone, at, event, self._now))

    def _is_in_hand(self, record: Record, at: Stop) -> bool:
        """Another delivery of this very thread holds it, and will say how it ends."""
        held = in_hand(record, self._gone[record.id])
        return held is not None and held.thread == at.thread


def _blocking(records: Collection[Record], error: Exception) -> Collection[str]:
    """A stuck rollback or commit has all its entries open. Those that are unsettled stand for it, or else one does."""
    unsettled = {it.id for it in records if it.status in UNSETTLED}
    is_stuck = isinstance(error, RollbackStuck)  # even if another run has finished it since
    return unsettled or [it.id for it in records if it.attempts and (is_stuck or it.decision in UNFINISHED)][:1]


def _is_a_siblings(stop: Stop | None, at: Stop) -> bool:
    return stop is not None and stop.checkpoint == at.checkpoint and stop.task != at.task


def note(record: Record, gone: Absence | None, at: Stop, event: Event, now: float) -> Steps[None]:
    """A stop is no event in the entry's history, and does not make the entry any younger."""
    lost = 0
    while (stops := stops_after(record, gone, at, event, now)) != record.stops:
        if (yield Write("stop", [Change(record, {"stops": stops})], sync=event is not Event.WENT_ON)):
            return
        if (lost := lost + 1) > 2:  # a crowd is stopping here, and only one of it can win each race
            yield from _back_off(at.thread, lost)
        seen: Seen = yield Read([record.id], payloads=False)
        if record.id not in seen.records:
            return
        record, gone = seen.records[record.id], seen.gone.get(record.id)


def _back_off(thread: str, lost: int) -> Steps[None]:
    share = zlib.crc32(f"{thread} {lost}".encode()) / 2**32
    try:
        yield Sleep(share * 0.01 * 2 ** min(lost, 9))
    except BaseException as error:
        if not is_a(type(error), "CancelledError"):  # the driver raises that again, once the stop is written
            raise
