"""How long a call waits for the ledger, and how it tries again meanwhile."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TypeVar

from .._model.errors import LedgerError

T = TypeVar("T")

PATIENCE = 8.0  # seconds, which leaves room for the error to reach its caller within 10
_SHORT_TRY = 3 / 8  # of that, so that a connection which has gone silent leaves time for another
_LONGEST_PAUSE = 0.25
_LAST_CHANCE = 0.3  # for a call whose time went by in the queue, behind others that gave up
_TROUBLE_LASTS = 1.0  # seconds for which a failure counts against the ledger
_MAY_BE_MADE = "the write may have been made"


def time_for_a_batch() -> float:
    return PATIENCE / 8


class TryAgain(LedgerError):
    """Another try may get through. The message is the one to give if none does.

    One that `lost_race` met a lock that all writers take in turn, so it is still only in a queue.
    """

    def __init__(self, message: str, *, may_land: bool = False, lost_race: bool = False) -> None:
        super().__init__(message)
        self.may_land, self.lost_race = may_land, lost_race


class ReplyLost(Exception):
    """The cause of a `LedgerError` for a write that was sent and never answered. It may have been made, or yet be."""


class Wait:
    """One call's wait, which `ends` on the monotonic clock."""

    __slots__ = (
        "at_least",
        "ends",
        "is_queued",
        "is_renewal",
        "longest_connect",
        "longest_try",
        "may_have_landed",
        "queue",
    )

    def __init__(self, ends: float, queue: Patience | None = None, *, is_renewal: bool = False) -> None:
        self.ends, self.queue = ends, queue
        self.is_queued = queue is not None  # once it has left the queue, its time can only be cut
        self.at_least = ends  # what its queue adds to this is taken back if others start to give up
        self.longest_try = PATIENCE * _SHORT_TRY
        self.longest_connect = PATIENCE / 4  # after which another attempt starts beside the first
        self.is_renewal = is_renewal  # it goes on the connection that is kept for renewals
        self.may_have_landed = False  # an earlier try was sent, and not answered

    def left(self) -> float:
        """The seconds for which to go on waiting for a connection. A queue that moves is no outage, however long."""
        if self.queue:
            latest = max(self.at_least, self.queue.extension())
            self.ends = latest if self.is_queued else min(self.ends, latest)
        return self.ends - time.monotonic()

    def try_ends(self) -> float:
        return min(self.ends, time.monotonic() + self.longest_try)


class Patience:
    """A call's time runs from its own start, or from when the ledger last answered anyone, if that is later."""

    def __init__(self) -> None:
        self._answered_at = self._gave_up_at = self._write_failed_at = -math.inf
        self._stalled_since = -math.inf  # the start of the last try that timed out
        self._failure = ""
        self._writing: set[Wait] = set()

    def extension(self) -> float:
        """Until when any queued call may wait. While some give up, say on locked rows, the others earn them little."""
        is_stalled = self._stalled_since >= self._answered_at  # a whole try went by with no answer to anyone
        is_troubled = is_stalled or time.monotonic() < self._gave_up_at + _TROUBLE_LASTS
        return self._answered_at + (_LAST_CHANCE if is_troubled else PATIENCE)

    def note_answer(self, *, is_write: bool) -> None:
        now = time.monotonic()
        if is_write or not (self._writing or now < self._write_failed_at + _TROUBLE_LASTS):  # a lock stops only writes
            self._answered_at = now

    def call(
        self, trip: Callable[[Wait], T], since: float | None = None, *, is_write: bool = False, is_repeat: bool = False
    ) -> T:
        """Make the trip, until it gets through or its time is up. `since` is when the caller began to wait.

        `is_repeat` says that the write has been sent before, and was not answered.
        """
        now = time.monotonic()
        own_end = (now if since is None else since) + PATIENCE
        wait = Wait(own_end, self)
        wait.may_have_landed = is_repeat
        if wait.left() < min(_LAST_CHANCE, PATIENCE / 8):
            if now >= self._gave_up_at + _TROUBLE_LASTS and wait.ends <= now:
                wait.ends = wait.at_least = now + PATIENCE  # nothing has failed: it is this process that stood still
            elif self._answered_at > now - PATIENCE / 2:
                wait.ends = wait.at_least = now + _LAST_CHANCE
            elif wait.ends <= now:
                self._gave_up_at = now
                raise LedgerError(self._failure) from ReplyLost(_MAY_BE_MADE) if is_repeat else None
        try:
            if is_write:
                self._writing.add(wait)
            result = self._persist(trip, wait, own_end, is_write)
        finally:
            self._writing.discard(wait)
        self.note_answer(is_write=is_write)
        return result

    def _persist(self, trip: Callable[[Wait], T], wait: Wait, own_end: float, is_write: bool) -> T:
        pause = 0.001
        while True:
            began = time.monotonic()
            try:
                return trip(wait)
            except TryAgain as error:
                failure, wait.is_queued = str(error), wait.is_queued and error.lost_race
                wait.may_have_landed |= error.may_land
            except LedgerError as error:
                if not (is_write and wait.may_have_landed):
                    raise
                failure, wait.is_queued, wait.ends = str(error), False, began
            now = time.monotonic()
            if is_write:
                self._write_failed_at = now
            if not wait.is_queued and now - began > wait.longest_try * 0.7:
                wait.longest_try = PATIENCE  # it may only be slow, so it gets what is left
                wait.ends = wait.at_least = min(wait.ends, max(own_end, now + PATIENCE / 8))
                self._stalled_since = max(self._stalled_since, began)
            if wait.left() <= pause + min(_LONGEST_PAUSE, PATIENCE / 32):  # a last try could only be cut short
                self._failure, self._gave_up_at = failure, now
                is_unknown = is_write and wait.may_have_landed
                raise LedgerError(failure) from ReplyLost(_MAY_BE_MADE) if is_unknown else None
            time.sleep(pause)
            pause = pause if wait.is_queued else min(2 * pause, _LONGEST_PAUSE)
