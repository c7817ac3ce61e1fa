"""The clean runs, with which every case is compared."""

from __future__ import annotations

import contextlib
import importlib
import time
from dataclasses import dataclass
from typing import Any

from .._model.text import summary
from ._job import Job
from ._salt import users_modules
from ._site import Site, fresh_site
from ._story import Ending, Story
from ._trial import fresh_trial
from ._workers import run_one
from ._worlds import Tally, brief, tally

_LOADED_ON_USE = ("jsonschema", "langgraph.checkpoint.sqlite.aio")  # or every worker would load them anew
_NO_TABLE = "no such table"
_HINTS = {
    "Event loop is closed": " A client is bound to an old loop. Pass build(folder, checkpointer), and make it there.",
    "FileNotFoundError": " The graph runs in a fresh folder, so have reset= copy in what it reads by a relative path.",
    _NO_TABLE: " Make the tables in reset=. A transaction needs them in the file that database= names.",
}


class NothingToCompare(Exception):
    pass


@dataclass
class Baseline:
    world: Any  # as `observe` gave it
    wanted: Tally
    story: Story
    makers: Story  # the same, unless that can't tell who changed what

    @property
    def moments(self) -> list[Tally]:
        """Every world that a run may leave, if it stops half way."""
        return [self.wanted, *self.story.moments, *self.makers.moments]


@dataclass
class _CleanRun:
    ending: Ending
    story: Story
    seconds: float
    world: Any = None
    spilled: bool = False  # into the world of another folder


def learn(job: Job, *, may_be_in_folder: bool) -> Baseline:
    """Two clean runs must agree. The first is observed as it goes, and so is an idle world beside it."""
    for module in _LOADED_ON_USE:
        importlib.import_module(module)
    with fresh_site(job) if may_be_in_folder else contextlib.nullcontext() as beside:
        first = _clean_run(job, beside)
        if first.ending.how == "async":
            job.is_async = True
            first = _clean_run(job, beside)
    if first.ending.unstable_key:
        raise NothingToCompare(first.ending.unstable_key)
    again = _second_run(job, first) if first.ending.how == "finished" else first
    if again.ending.how != "finished":
        problem = f"the clean run failed, before any fault: {again.ending.detail}"
        raise NothingToCompare(with_its_cause(job, problem, again.story))
    wanted, story = tally(first.world), first.story
    if wanted != tally(again.world):
        raise NothingToCompare(
            f"the world differs between two clean runs: {brief(first.world)}, then {brief(again.world)}. Leave ids, "
            "times and paths out of what observe returns, and pass reset= for a world that lives elsewhere."
        )
    if story.start != again.story.start:
        raise NothingToCompare(
            "the second clean run began in the world that the first had left, so no loss could show. Pass reset= to "
            "empty it."
        )
    shows_earlier = job.earlier and any(moment != wanted for moment in story.moments)
    if story.start == wanted and not (story.undid or job.raises or shows_earlier):
        problem = f"observe gives {brief(first.world)} both before and after a clean run, so it could not see a repeat."
        guess = (
            " Check that this input and these answers lead to the effect. If they do, keep the world in the folder or "
            "a server, not in memory, since the graph runs in other processes."
        )
        raise NothingToCompare(with_its_cause(job, problem, story) if story.first_error else problem + guess)
    makers = story
    if story.is_ambiguous:  # tasks that wait for each other can't run in turn, and then the first story must do
        in_turn = _clean_run(job, in_turn=True, timeout=min(job.timeout, 2 + 5 * first.seconds))
        makers = in_turn.story if in_turn.ending.how == "finished" and tally(in_turn.world) == wanted else story
    job.script, job.idle = first.ending.script, frozenset(makers.runs.keys() - makers.changers().keys())
    job.keyless = frozenset(guard for (guard, fact), ids in story.facts.items() if fact == "keyless" and ids)
    job.flag_only = frozenset(actor.node for actor in story.runs if actor.level in ("flag", "key"))
    job.is_in_folder = may_be_in_folder and not first.spilled and bool(story.changers())
    return Baseline(first.world, wanted, story, makers)


def _second_run(job: Job, first: _CleanRun) -> _CleanRun:
    """Workers are salted from here on, unless that upsets the graph, as it does a table of hashes made at import."""
    job.salted = list(users_modules())
    again = _clean_run(job)
    if again.ending.how == "finished" and tally(again.world) == tally(first.world):
        return again
    job.salted = ()
    return _clean_run(job)


def with_its_cause(job: Job, problem: str, story: Story) -> str:
    """A graph's error handling may have hidden that."""
    text = f"{problem.removesuffix('.')}. First, {story.first_error}" if story.first_error else problem
    hints = [hint for sign, hint in _HINTS.items() if sign in text and (job.runs_in_folder or sign == _NO_TABLE)]
    return f"{text.removesuffix('.')}.{hints[0]}" if hints else text


def _clean_run(job: Job, beside: Site | None = None, timeout: float | None = None, **more: Any) -> _CleanRun:
    with fresh_trial(job) as trial:
        idle_worlds = [beside.glimpse()] if beside else []
        trial.on_moment = lambda: idle_worlds.extend([beside.glimpse()] if beside else [])
        trial.timeout, began = timeout or job.timeout, time.monotonic()
        ending = run_one(trial.deliver("input", **more))
        run = _CleanRun(ending, trial.story, time.monotonic() - began)
        run.spilled = any(world != idle_worlds[0] for world in idle_worlds)
        if ending.how == "finished":
            try:
                run.world = trial.site.observe()
            except Exception as error:
                raise NothingToCompare(f"observe failed after a clean run: {summary(error)}") from error
        return run
