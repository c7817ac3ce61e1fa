"""Giving a holder up for lost.

One that is provably dead is given up at once. A lease that has run out proves less, since the ledger may have been out
of reach of a holder that is alive and well. Such a holder renews within a quarter of a lease of getting through. So a
rival first watches for half a lease in which it can write to that very entry, and sees no renewal.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from itertools import pairwise

from .._model.changes import holder_gone
from .._model.errors import LedgerError
from .._model.record import Record
from .ops import Read, Report, Seen, Sleep, Steps, Write, report

PAUSES = 8  # in one watch
_JITTER = 0.25  # seconds by which any look may be late on a busy host
_MOST_DELAYS = 6
NOTICED = 1.0  # seconds of waiting that a person would take for a hang


def waiting(record: Record, seconds: float, why: str) -> Report:
    """A long wait is a warning, which Python prints even where no logging is set up."""
    return report("waiting", record, logging.WARNING if seconds > NOTICED else logging.INFO, f"{seconds:.1f} s, {why}")


def give_up(records: Sequence[Record], seen: Seen) -> Steps[None]:
    """Write down the loss of each of these holders, unless it shows life. The caller then looks again."""
    overdue = [record for record in records if seen.gone[record.id] == "lapsed"]
    for record in records:
        if seen.gone[record.id] == "dead":
            yield Write("doubt", [holder_gone(record, "dead", seen.now)], sync=False)
    if overdue:
        overdue, now = yield from _watch(overdue, max(record.lease for record in overdue), seen.now)
        for record in overdue:
            yield Write("doubt", [holder_gone(record, "lapsed", now)], sync=False)


def _watch(overdue: list[Record], lease: float, looked: float) -> Steps[tuple[list[Record], float]]:
    """Gives those that were not renewed, and the time. A late look may hide an outage, so the watch starts anew."""
    yield waiting(overdue[0], lease / 2, "in case its holder can renew its lease")
    pause, began, delays = lease / 2 / PAUSES, math.inf, 0
    while True:
        probed = yield Write("probe", unchanged=overdue, sync=False)  # a ledger that is locked can still be read
        seen: Seen = yield Read([record.id for record in overdue], payloads=False)
        overdue = [seen.records[record.id] for record in overdue if _is_still_overdue(record, seen)]
        if overdue and probed is None:  # one had changed, so the others may not have been tried
            continue
        is_late = _longest_gap(looked, seen) > pause + max(lease / 8, _JITTER)
        began, delays, looked = math.inf if is_late else min(began, seen.now), delays + is_late, seen.now
        if not overdue or seen.now - began >= lease / 2:
            return overdue, seen.now
        if delays > _MOST_DELAYS:
            raise LedgerError(
                f"The lease on {overdue[0].label} has run out, but the ledger has been too slow to tell whether its "
                "holder is gone. Nothing was sent. Run again once the ledger is steady, or raise lease=."
            )
        yield Sleep(pause)


def _longest_gap(looked: float, seen: Seen) -> float:
    """A look that only queued behind this process's other writes hides no outage."""
    times = [looked, *(time for time in seen.written_at if looked < time < seen.now), seen.now]
    return max(later - earlier for earlier, later in pairwise(times))


def _is_still_overdue(record: Record, seen: Seen) -> bool:
    return seen.gone.get(record.id) == "lapsed" and seen.records[record.id].lease_until == record.lease_until
