"""The one way to a store, for threads and event loops alike: batches, deadlines, retries and lost replies.

A caller queues a request, and waits for its future. One thread, the *lead*, takes whatever of one kind has come while
its last try was under way, and makes a single try for all of that. So no signal, cancellation or blocked event loop can
cut a try short. A timer fails the requests whose time is up, and replaces a lead that is stuck.
"""

from __future__ import annotations

import math
import queue
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from .._drivers.forks import ForkAware
from .._drivers.future import Future
from .._drivers.timers import aside, start_thread, timers
from .._model.changes import StoredMark
from .._model.errors import LedgerError
from .._model.search import Place
from .lost_replies import confirmed
from .store import NO_ANSWER, Commit, Found, Head, Index, Outcome, Store, Try, TryAgain, Unfit

T = TypeVar("T")

DEADLINE = 8.0  # seconds, which leaves room for the error to reach its caller within 10
_FIRST_TRY = 3 / 8  # of that, so that a connection which has gone silent leaves time for another
_SHORTEST_TRY, _LONGEST_PAUSE = 0.25, 0.1
_TICK, _STUCK_AFTER, _LINGER = 0.1, 0.2, 2.0

Kind = Literal["read", "large read", "glance", "write", "large write", "scan"]  # a glance is a read with no payloads
_MOST: dict[Kind, int] = {"read": 256, "glance": 256, "write": 256}  # in a batch. The others go alone.
_MOST_RENEWALS = 1024
_ENTRY_LOCKED = "another transaction has locked an entry that this call must write"


class Lane(NamedTuple):
    kind: Kind
    is_renewal: bool


class Request(Future[T]):
    """`conclude` makes its result of the store's, on the gateway's thread, while that is fresh."""

    commit: Commit  # as it was last sent
    tries = 0
    has_timed_out = False
    failure: str | None = None

    def __init__(self, lane: Lane, asked: Any, conclude: Callable[[Any], T], seconds: float) -> None:
        super().__init__()
        self.lane, self.asked, self.conclude = lane, asked, conclude
        self.queued_at = time.monotonic()
        self.deadline = self.queued_at + seconds


class _Lead:
    """Made by its own thread, since gevent may have patched `queue` after the ledger was made."""

    def __init__(self) -> None:
        self.bell: queue.SimpleQueue[bool] = queue.SimpleQueue()  # False tells it not to linger
        self.busy_since, self.has_renewed = math.inf, False


class Gateway(ForkAware):
    """Renewals go in batches of their own, and must get through within a quarter of `lease`."""

    def __init__(self, store: Store, lease: float) -> None:
        self.store, self._lease = store, lease
        self._offset: float | None = None  # from the monotonic clock to the store's, where that has its own
        self.leases_held: Collection[object] = ()  # while there is one, the lead stays, lest no other can start
        self.after_fork(in_child=True)
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._queues: dict[Lane, deque[Request[Any]]] = defaultdict(deque)
            self._unfinished: dict[Request[Any], bool] = {}  # whoever takes one out of here finishes it
            self._tries: set[object] = set()  # those that are under way
            self._lead: _Lead | None = None
            self._answered_at = -math.inf
            self._renewal_needs = 0.0  # seconds, as lately seen

    def clock(self) -> float:
        """The store's time, carried forward from the last read."""
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def close(self) -> None:
        self.store.close()
        if lead := self._lead:
            lead.bell.put(False)

    def read(
        self,
        ids: Sequence[str],
        marks: Sequence[str],
        conclude: Callable[[Found], T],
        *,
        payloads: bool,
        is_renewal: bool = False,
    ) -> Future[T]:
        return self._submit(Lane("read" if payloads else "glance", is_renewal), (ids, marks), conclude)

    def write(
        self,
        prepare: Callable[[], Commit],
        conclude: Callable[[Commit | None], T],
        *,
        is_large: bool = False,
        is_renewal: bool = False,
    ) -> Future[T]:
        """`prepare` is called just before a try, so no lease runs down in the queue. A stale write concludes None."""
        return self._submit(Lane("large write" if is_large else "write", is_renewal), prepare, conclude)

    def scan(self, index: Index, after: Place | None, limit: int) -> list[Head]:
        return self._ask(partial(self.store.scan, index, after, limit))

    def scan_marks(self, index: Index, after: str | None, limit: int) -> list[StoredMark]:
        return self._ask(partial(self.store.scan_marks, index, after, limit))

    def wipe(self) -> None:
        self._ask(self.store.wipe)

    def _ask(self, method: Callable[[Try], T]) -> T:
        request: Future[T] = self._submit(Lane("scan", False), [method], lambda result: result)
        return request.result()

    def _submit(self, lane: Lane, asked: Any, conclude: Callable[[Any], T]) -> Future[T]:
        request = Request(lane, asked, conclude, max(self._lease / 2, 1.0) if lane.is_renewal else DEADLINE)
        self._unfinished[request] = True
        try:
            timers.set(self, _TICK, partial(self._tend, request.queued_at + _TICK))
            self._enqueue([request])
        except LedgerError as error:  # no thread can start
            self._fail(request, error)
        return request

    def _enqueue(self, requests: Sequence[Request[Any]]) -> None:
        self._queues[requests[0].lane].extend(requests)
        if lead := self._lead:
            lead.bell.put(True)
        else:
            start_thread("ledger", self._serve)

    def _serve(self) -> None:
        """Until another thread takes the lead, or nothing has come for a while."""
        me = self._lead = _Lead()
        while self._lead is me:
            if self._serve_a_batch(me):
                continue
            try:
                goes_on = me.bell.get(timeout=_LINGER)
            except queue.Empty:
                goes_on = False
            if not (goes_on or self.leases_held) and self._lead is me:
                self._lead = None
                self._lead = me if self._next_lane() else self._lead  # one may have come just before that
        if lead := self._lead:  # it may have been waiting for this thread's last try to end
            lead.bell.put(True)

    def _next_lane(self, *, has_renewed: bool = False) -> Lane | None:
        """Renewals come first, but not twice in a row, or on a slow store they would leave the calls no turn.

        They alone may be tried while the store has its fill of tries, which may all be waiting for a connection.
        """
        has_room = len(self._tries) < self.store.concurrency
        queues = [(lane, it) for lane, it in self._queues.copy().items() if it and (has_room or lane.is_renewal)]
        try:
            heads = [(lane.is_renewal == has_renewed, it[0].queued_at, lane) for lane, it in queues]
        except IndexError:  # the last lead has just emptied one
            return self._next_lane()
        return min(heads)[-1] if heads else None

    def _serve_a_batch(self, me: _Lead) -> bool:
        if (lane := self._next_lane(has_renewed=me.has_renewed)) is None:
            return False
        batch: list[Request[Any]] = []
        waiting, most = self._queues[lane], _MOST_RENEWALS if lane.is_renewal else _MOST.get(lane.kind, 1)
        try:
            while waiting and len(batch) < most:
                batch.append(waiting.popleft())
        except IndexError:
            pass
        me.busy_since, me.has_renewed = time.monotonic(), lane.is_renewal
        self._try(lane, batch)
        me.busy_since = math.inf
        return True

    def _try(self, lane: Lane, batch: list[Request[Any]]) -> None:
        began, unanswered = time.monotonic(), {request for request in batch if request.may_have_landed}
        if not (batch := [request for request in batch if self._make_ready(request)]):
            return
        attempt = Try(self._seconds_for(batch, began), lane.is_renewal, partial(self._allow_more_time, batch))
        self._tries.add(under_way := object())
        try:
            results = self._call_store(lane.kind, batch, attempt, unanswered)
        except Exception as error:
            results = [error] * len(batch)
        self._tries.discard(under_way)
        took, failure = time.monotonic() - began, results[0]
        if lane.is_renewal and (took >= attempt.seconds or not isinstance(failure, Exception)):
            self._renewal_needs = 2 * took
        for request, result in zip(batch, results, strict=True):
            if request.may_have_landed and request not in unanswered:
                request.may_have_landed = result is Outcome.MADE or (isinstance(result, TryAgain) and result.may_land)
        if isinstance(failure, Unfit) and len(batch) > 1:  # it is one call's fault, and must fail only that
            self._try(lane, batch[: len(batch) // 2])
            self._try(lane, batch[len(batch) // 2 :])
        elif again := [it for it, result in zip(batch, results, strict=True) if not self._settle(it, result)]:
            for request in again:
                request.queued_at = time.monotonic()  # or a write that waits for a lock would leave the reads no turn
                request.has_timed_out |= took >= attempt.seconds
                if lane.kind == "read" and took >= attempt.seconds:  # one huge payload may have been the cause
                    request.lane, request.tries = Lane("large read", False), 0  # so it queues afresh
            pause = min(0.001 * 2 ** min(again[0].tries, 10), _LONGEST_PAUSE)
            timers.set(object(), pause, partial(self._enqueue, again))

    def _make_ready(self, request: Request[Any]) -> bool:
        """Gives whether it is still wanted. A write counts as sent before that is looked at, lest it expire between."""
        if not request.tries:
            request.deadline = self._deadline_of(request)
        request.tries += 1
        if callable(request.asked) and not request.may_have_landed and request in self._unfinished:
            try:
                request.commit, request.may_have_landed = request.asked(), True
            except Exception as error:
                self._fail(request, error)
        return request in self._unfinished

    def _seconds_for(self, batch: list[Request[Any]], now: float) -> float:
        if batch[0].lane.is_renewal:
            return min(max(self._lease / 4, self._renewal_needs, _SHORTEST_TRY), DEADLINE / 2)
        left = max(max(request.deadline for request in batch) - now, _SHORTEST_TRY)
        may_be_slow = any(request.has_timed_out for request in batch)
        return left if may_be_slow else min(left, DEADLINE * _FIRST_TRY)

    def _call_store(
        self, kind: Kind, batch: list[Request[Any]], attempt: Try, unanswered: set[Request[Any]]
    ) -> Sequence[Any]:
        if kind == "scan":
            (method,) = batch[0].asked
            return [method(attempt)]
        if kind in ("write", "large write"):
            commits = [request.commit for request in batch]
            outcomes = self.store.commit(commits, attempt)
            repeats = [request in unanswered for request in batch]
            return confirmed(self.store, commits, outcomes, repeats, attempt) if unanswered else outcomes
        ids, marks = ([id for request in batch for id in request.asked[part]] for part in (0, 1))
        asked_at, found = time.monotonic(), self.store.read(ids, marks, attempt, payloads=kind != "glance")
        if found.now is not None:  # it was that time at some moment since, and this process may have stood still
            least, most = found.now - time.monotonic(), found.now - asked_at
            self._offset = least if self._offset is None else min(max(self._offset, least), most)
        found = Found(found.records, found.marks, found.now, asked_at)
        return [found] if len(batch) == 1 else [found.part(*request.asked) for request in batch]

    def _settle(self, request: Request[Any], result: Any) -> bool:
        """Gives False if it must be tried again."""
        if result is Outcome.LOCKED or isinstance(result, TryAgain):
            request.failure = str(result) if isinstance(result, TryAgain) else self._message(_ENTRY_LOCKED)
            return False
        if isinstance(result, Exception):  # each caller gets its own, since raising one changes it
            self._fail(request, LedgerError(str(result)) if isinstance(result, LedgerError) else result)
        elif self._unfinished.pop(request, False):
            self._answered_at = time.monotonic()
            if type(result) is Outcome:
                request.may_have_landed = result is Outcome.MADE
                result = request.commit if result is Outcome.MADE else None
            try:
                value = request.conclude(result)
            except Exception as error:
                request.fail(error)
            else:
                request.finish(value)
        return True

    def _fail(self, request: Request[Any], error: Exception) -> None:
        if self._unfinished.pop(request, False):
            request.fail(error)

    def _message(self, why: str) -> str:
        return f"The ledger at {self.store.where} can't be used: {why}. Check that the database is up, then run again."

    def _deadline_of(self, request: Request[Any]) -> float:
        """A queue that moves is no outage, however long. So until its first try, its time runs from the last answer."""
        is_queued = not (request.tries or request.lane.is_renewal)
        return max(request.deadline, self._answered_at + DEADLINE) if is_queued else request.deadline

    def _allow_more_time(self, requests: Sequence[Request[Any]]) -> None:
        self._answered_at = time.monotonic()
        for request in requests:
            request.deadline = max(request.deadline, self._answered_at + DEADLINE)

    def _tend(self, due: float) -> None:
        now, requests = time.monotonic(), list(self._unfinished.copy())
        if requests:
            timers.set(self, _TICK, partial(self._tend, now + _TICK))
        if now - due > 1.0:  # it is this process that stood still, and not the ledger
            for request in requests:
                request.deadline += now - due
        if late := [it for it in requests if self._deadline_of(it) < now and self._unfinished.pop(it, False)]:
            aside(partial(self._time_out, late))
        is_stuck = (lead := self._lead) is None or now - lead.busy_since > _STUCK_AFTER
        if is_stuck and self._next_lane() and len(self._tries) < 2 * self.store.concurrency - 1:
            start_thread("ledger", self._serve)

    def _time_out(self, requests: Sequence[Request[Any]]) -> None:
        for request in requests:
            request.fail(LedgerError(request.failure or self._message(NO_ANSWER)))
