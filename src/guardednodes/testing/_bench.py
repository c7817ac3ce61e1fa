"""Fresh worlds, a fault in each, and the verdict on what is left."""

from __future__ import annotations

import contextlib
import inspect
import reprlib
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from .._model.text import summary
from ._advice import advise
from ._delivery import Delivery, Ending, Job
from ._faults import END, FAULTS, HEAD_START, LOST_REPLY, REDELIVERY, TIME_TRAVEL, TWO_WORKERS, Place
from ._lockstep import Lockstep
from ._report import Case, Outcome
from ._workers import Worker
from ._worlds import exceeds, settled, tally

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxdict = 12
_brief.maxstring = _brief.maxother = 200


class NothingToCompare(Exception):
    pass


@dataclass
class _World:
    """One fresh world, and the workers that run in it."""

    job: Job
    folder: Path
    scratch: Path
    timeout: float
    stack: contextlib.ExitStack

    def start(self, start: Any, fault: str | None = None, at: str | None = None, **more: Any) -> Worker:
        worker = Worker(Delivery(self.job, self.folder, self.scratch, start, fault, at, **more), self.timeout)
        self.stack.callback(worker.stop)
        return worker

    def has(self, marker: str) -> bool:
        return (self.scratch / marker).exists()

    def observe(self) -> Any:
        return settled(self.job.observe(self.folder))


class Bench:
    def __init__(self, job: Job, reset: Callable[..., object] | None, timeout: float) -> None:
        self._job, self._reset, self._timeout = job, reset, timeout

    @contextlib.contextmanager
    def _fresh(self) -> Iterator[_World]:
        with contextlib.ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crash-test-")))
            (folder := root / "world").mkdir()
            if self._reset:
                self._reset(*([folder] if _needs_argument(self._reset) else []))
            yield _World(self._job, folder, root, self._timeout, stack)

    def _clean_run(self, *, traced: bool = False) -> tuple[Ending, Any]:
        with self._fresh() as world:
            ending = world.start("input", traced=traced).ending()
            if ending.how == "finished":
                try:
                    return ending, world.observe()
                except Exception as error:
                    raise NothingToCompare(f"observe failed after a clean run: {summary(error)}") from error
        needs_loop = "NotImplementedError" in ending.detail or "No synchronous function" in ending.detail
        if not self._job.is_async and (needs_loop or "only supported for async" in ending.detail):
            self._job.is_async = True
            return self._clean_run(traced=traced)
        raise NothingToCompare(f"the clean run failed, before any fault: {ending.detail}")

    def learn(self) -> None:
        """Two clean runs must agree. A third is observed as it goes, to learn what a half-made world looks like."""
        (_, self._clean), (_, again) = self._clean_run(), self._clean_run()
        self._wanted = tally(self._clean)
        if self._wanted != tally(again):
            raise NothingToCompare(
                f"the world differs between two clean runs: {_brief.repr(self._clean)}, then {_brief.repr(again)}. "
                "Leave ids, times and paths out of what observe returns, keep the ledger in the folder, "
                "and pass reset= for a world that lives elsewhere."
            )
        self._trace, _ = self._clean_run(traced=True)
        self._job.script = self._trace.script
        moments = self._trace.moments
        self._moments = [self._wanted, *(moment for _, moment in moments)]
        self._before = moments[0][1] if moments and not moments[0][0] else None
        self._acting = [node for (_, old), (node, new) in pairwise([("", None), *moments]) if node and old != new]
        if self._before == self._wanted and not (self._trace.undid or self._job.raises):
            raise NothingToCompare(
                f"observe gives {_brief.repr(self._clean)} both before and after a clean run, so it could not see a "
                "repeat. The graph runs in other processes: keep the world in the folder or a server, not in memory."
            )

    def cases(self) -> list[tuple[str, Place]]:
        def applies(fault: str, place: Place) -> bool:
            if fault == TIME_TRAVEL:
                return place.step is not None
            return fault != LOST_REPLY or place.name not in self._trace.raised

        pairs = [(fault, place) for place in self._trace.places for fault in FAULTS if applies(fault, place)]
        return [*pairs, (REDELIVERY, END)]

    def try_case(self, fault: str, place: Place) -> Case:
        with self._fresh() as world:
            outcome, detail = self._judge(world, self._inject(world, fault, place))
        acts = place.node in self._acting and place.name.startswith(f"{place.node} #")
        if fault == TWO_WORKERS and acts and outcome == "safe":
            with self._fresh() as world:
                outcome, detail = self._judge(world, self._side_by_side(world, place))
        levels = self._trace.levels
        weakest = sorted(self._acting, key=lambda node: (levels.get(node) == "ledger", node != place.node))
        node = weakest[0] if weakest else place.node
        return Case(fault, place.name, outcome, detail, advise(outcome, node, levels.get(node, "none"), detail))

    def _inject(self, world: _World, fault: str, place: Place) -> Ending:
        if fault == TIME_TRAVEL or place is END:
            first = world.start("input").ending()
            return world.start("input" if place is END else place.step).ending() if first.how == "finished" else first
        worker = world.start("input", fault, place.name)
        endings = []
        if fault == TWO_WORKERS:
            worker.wait(until=lambda: world.has("struck"))
            second, deadline = world.start("resume"), time.monotonic() + HEAD_START
            second.wait(until=lambda: world.has("waiting") or time.monotonic() > deadline)
            (world.scratch / "go").touch()
            endings.append(second.ending())
        endings.append(worker.ending())
        return self._recover(world, endings, place, "input" if fault == REDELIVERY else "resume")

    def _side_by_side(self, world: _World, place: Place) -> Ending:
        lockstep = Lockstep(place.node)
        first = world.start("input", None, place.name, lockstep=lockstep)
        first.wait(until=lambda: world.has("struck"))
        second = world.start("resume", lockstep=lockstep.other_side())
        return self._recover(world, [first.ending(), second.ending()], place, "resume")

    def _recover(self, world: _World, endings: list[Ending], place: Place, start: str) -> Ending:
        if late := [ending for ending in endings if ending.how == "timed out"]:
            return late[0]
        if not world.has("struck"):
            return Ending("timed out", f"this run never reached {place.name}")
        if any(ending.how in ("killed", "raised") for ending in endings):
            return world.start(start).ending()
        return next((ending for ending in endings if ending.how != "finished"), endings[0])

    def _judge(self, world: _World, ending: Ending) -> tuple[Outcome, str]:
        try:
            if ending.how == "rolled back":
                if tally(world.observe()) == self._before:
                    return "safe", "The plan rolled back, and restored the world."
                ending = world.start("input").ending()
            if ending.how in ("timed out", "killed"):
                return "not tested", f"{ending.detail.capitalize()}."
            found = world.observe()
        except Exception as error:
            if ending.how == "stopped" and self._before is None:  # it can't read an empty world either
                return "stopped in doubt", ending.detail
            return "lost", f"observe failed on the world that was left: {summary(error)}"
        seen = tally(found)
        error_text = f" The run ended in {ending.detail}" if ending.detail else ""
        detail = f"Wanted {_brief.repr(self._clean)}, found {_brief.repr(found)}.{error_text}"
        if exceeds(seen, self._moments):
            return "repeated", detail
        if ending.how == "stopped":
            return "stopped in doubt", ending.detail
        return ("safe", error_text.strip()) if seen == self._wanted else ("lost", detail)


def _needs_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in with no signature, such as a list's clear
        pass
    return False
