"""The workers of one case: who starts when, and who recovers from which fault."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ._delivery import Delivery, Start
from ._faults import END, LATE_LANDING, REDELIVERY, SIDE_BY_SIDE, TIME_TRAVEL, TWO_WORKERS, Place, Strike
from ._job import Job
from ._lockstep import Lockstep
from ._site import Site, fresh_site
from ._story import Ending, Moment, Stalled, Story, Waiting
from ._workers import Work, Worker
from ._worlds import Tally

_SILENCE = 1.0  # seconds after which a second worker is taken to be waiting for a lock of the first's


class Trial:
    def __init__(self, site: Site, start: Tally | None) -> None:
        self.site, self.story = site, Story(start)
        self.on_moment: Callable[[], object] = lambda: None
        self.timeout = site.job.timeout
        self.workers: list[Worker] = []

    def deliver(self, start: Start, strikes: Sequence[Strike] = (), **more: Any) -> Work[Ending]:
        return (yield from self._ending(self._start(start, strikes, **more)))

    def inject(self, place: Place, strikes: Sequence[Strike]) -> Work[Ending]:
        """`place` is the first strike's. It gives how the last recovery ended."""
        fault = strikes[0].fault
        if fault == TIME_TRAVEL or place is END:
            first = yield from self.deliver("input")
            if first.how != "finished":
                return first
            return (yield from self.deliver("input" if place.step is None else place.step))
        if fault in (TWO_WORKERS, SIDE_BY_SIDE):
            endings = yield from (self._overtake if fault == TWO_WORKERS else self._side_by_side)(place)
            ending = min(endings, key=lambda it: (it.how != "timed out", not _is_cut_short(it), it.how == "finished"))
        else:
            ending = yield from self.deliver("input", strikes)
        for _ in strikes:
            if (struck := self.story.struck) and _is_cut_short(ending):
                start: Start = "input" if struck[-1].fault == REDELIVERY else "resume"
                ending = yield from self.deliver(start, strikes[len(struck) :])
        if ending.how == "stopped" and any(strike.fault == LATE_LANDING for strike in self.story.struck):
            ending = yield from self.deliver("resume")  # it has landed by now, so `reconcile` may find it
        if ending.how != "timed out" and (missed := strikes[len(self.story.struck) :]):
            return Ending("missed", f"this run never reached {missed[0].at}")
        return ending

    def _overtake(self, place: Place) -> Work[list[Ending]]:
        first = self._start("input", [Strike(TWO_WORKERS, place.name)])
        yield from self._until(lambda: first.is_stalled or first.ending)
        second = self._start("resume")
        yield from self._until(
            lambda: second.ending or second.is_waiting or time.monotonic() > second.last_heard + _SILENCE
        )
        first.let_go()
        return [(yield from self._ending(second)), (yield from self._ending(first))]

    def _side_by_side(self, place: Place) -> Work[list[Ending]]:
        """The second worker resumes the thread, so it comes to the first's node next."""
        other = (lockstep := Lockstep()).other_side()
        first = self._start("input", [Strike(SIDE_BY_SIDE, place.name)], lockstep=lockstep, is_watched=False)
        yield from self._until(lambda: first.is_stalled or first.ending)
        second = self._start("resume", [Strike(SIDE_BY_SIDE, f"{place.site} #1")], lockstep=other, is_watched=False)
        yield from self._until(lambda: second.is_stalled or second.is_waiting or second.ending)
        if not second.is_stalled:
            other.leave()
        first.let_go()
        second.let_go()
        return [(yield from self._ending(first)), (yield from self._ending(second))]

    def _start(self, start: Start, strikes: Sequence[Strike] = (), **more: Any) -> Worker:
        self.workers.append(worker := Worker(Delivery(self.site, start, strikes, **more).run, self.timeout))
        return worker

    def _ending(self, worker: Worker) -> Work[Ending]:
        yield from self._until(lambda: worker.ending)
        assert worker.ending is not None
        return worker.ending

    def _until(self, condition: Callable[[], object]) -> Work[None]:
        while True:
            for worker in self.workers:
                self._listen_to(worker)
            if condition():
                return
            yield self.workers

    def _listen_to(self, worker: Worker) -> None:
        for news in worker.news():
            if isinstance(news, Moment) and news.seen is None:
                news = news._replace(seen=self.site.glimpse())
                self.on_moment()
                worker.let_go()
            worker.is_stalled |= isinstance(news, Stalled)
            worker.is_waiting |= isinstance(news, Waiting)
            self.story.hear(news)


def _is_cut_short(ending: Ending) -> bool:
    return ending.how in ("killed", "raised")


@contextlib.contextmanager
def fresh_trial(job: Job, start: Tally | None = None) -> Iterator[Trial]:
    with fresh_site(job) as site:
        trial = Trial(site, start)
        try:
            yield trial
        finally:
            for worker in trial.workers:
                worker.stop()
