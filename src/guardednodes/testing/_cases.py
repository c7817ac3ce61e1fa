"""Which cases there are, and running one to its verdict."""

from __future__ import annotations

import difflib
import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from guardednodes import GuardConfigError

from .._model.text import summary
from . import _advice as advice
from ._baseline import Baseline, with_its_cause
from ._delivery import WENT_ON
from ._faults import (
    END,
    KILL_AFTER,
    KILL_BEFORE,
    LATE_LANDING,
    LOST_REPLY,
    NO_FAULT,
    REDELIVERY,
    SIDE_BY_SIDE,
    TIME_TRAVEL,
    TWO_WORKERS,
    Actor,
    Place,
    Strike,
)
from ._job import Job
from ._report import CLEAN_RUN, THEN, Case, Outcome
from ._story import Ending, Story
from ._trial import Trial, fresh_trial
from ._workers import Work
from ._worlds import EMPTY, Tally, brief, differences, doubled, excess, tally

_SECOND_FAULTS = (KILL_BEFORE, KILL_AFTER, LOST_REPLY, LATE_LANDING)


class Script(NamedTuple):
    """One case. `place` is the first strike's."""

    place: Place
    strikes: tuple[Strike, ...]

    @property
    def id(self) -> str:
        return THEN.join(map(str, self.strikes))


class Tried(NamedTuple):
    script: Script
    case: Case
    story: Story
    is_void: bool  # its fault never struck, through no fault of the graph's


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""
    fix: str = ""


class Bench:
    def __init__(self, job: Job, clean: Baseline) -> None:
        self._job, self._clean = job, clean
        self._acting = clean.makers.changers()

    def single_faults(self) -> list[Script]:
        story = self._clean.story
        places = [place for place in story.places if place.kind != "tool" or place.actor in self._acting]
        strikes = [(place, fault) for place in (*places, END) for fault in _faults_at(place, story)]
        has_history = self._job.options["durability"] != "exit"
        return [Script(place, (Strike(it, place.name),)) for place, it in strikes if has_history or it != TIME_TRAVEL]

    def second_faults(self, tried: Sequence[Tried], seed: int, budget: int) -> list[Script]:
        """Each fault at each site is drawn once before any is twice, and first where no clean run goes.

        A first fault that struck before anything had happened leaves a fresh run, so it is drawn last.
        """
        usual, draw = {place.site for place in self._clean.story.places}, random.Random(seed)
        kinds: dict[tuple[bool, bool, str, str], list[Script]] = defaultdict(list)
        for script, case, story, _ in tried:
            if case.ok and script.strikes[0].fault in (*_SECOND_FAULTS, REDELIVERY):
                is_fresh = not any(place.kind == "write" or place.actor in self._acting for place in story.places)
                for place in sorted(set(story.recovery), key=lambda place: place.name):
                    is_new = place.site not in usual
                    if is_new or place.kind == "write" or place.actor in self._acting:
                        is_dull = not is_new or place.kind == "write"
                        for fault in (it for it in _faults_at(place, story) if it in _SECOND_FAULTS):
                            second = Script(script.place, (*script.strikes, Strike(fault, place.name)))
                            kinds[is_fresh and not is_new, is_dull, place.site, fault].append(second)
        order = sorted(draw.sample(sorted(kinds), len(kinds)), key=lambda kind: kind[:2])
        rounds = itertools.zip_longest(*(draw.sample(kinds[kind], len(kinds[kind])) for kind in order))
        drawn = [(kind[0], script) for round in rounds for kind, script in zip(order, round, strict=True) if script]
        return [script for _, script in sorted(drawn, key=lambda it: it[0])][:budget]

    def named(self, id: str) -> Script:
        singles = {script.id: script for script in self.single_faults()}
        first, _, second = str(id).partition(THEN)
        fault, _, at = second.partition(" @ ")
        if first not in singles or (second and not (fault in _SECOND_FAULTS and at)):
            close = difflib.get_close_matches(first, singles, 3, 0)
            raise GuardConfigError(f"This graph has no case {id!r}. The closest are {', '.join(map(repr, close))}.")
        script = singles[first]
        return Script(script.place, (*script.strikes, Strike(fault, at))) if second else script

    def against(self, expected: Any) -> Case | None:
        """The clean run as a case, if it does not leave this world."""
        clean, wanted = self._clean, tally(expected)
        if not (wrong := differences(wanted, clean.wanted)):
            return None
        detail = f"Expected {brief(expected)}, and with no fault at all found {brief(clean.world)}."
        detail = with_its_cause(self._job, detail, clean.story)
        if extra := excess(clean.wanted, [wanted, clean.story.start or EMPTY]):
            is_foreign = all(isinstance(part, tuple) and not wanted.items[part] for part in extra)
            return Case(NO_FAULT, CLEAN_RUN, "repeated", detail, advice.for_clean_excess(clean, extra, is_foreign))
        return Case(NO_FAULT, CLEAN_RUN, "lost", detail, advice.for_clean_loss(clean, wrong))

    def against_itself(self) -> Case | None:
        """The clean run as a case, if it seems to do one thing twice."""
        clean = self._clean
        if items := doubled(clean.wanted, clean.story.start or EMPTY, clean.makers.copies):
            item, count = items[0]
            actor, did = advice.maker_of(clean, [item]), f"adds {item[1]} to the world"
        elif steps := clean.makers.repeated_steps():
            actor, path, count = steps[0]
            did = f"makes the same change to {path.lstrip('/') or 'the number that observe gives'}"
        else:
            return None
        detail = f"With no fault at all, {actor or 'the run'} {did} {count} times."
        return Case(NO_FAULT, CLEAN_RUN, "repeated", detail, advice.for_clean_repeat(clean, actor))

    def try_case(self, script: Script) -> Work[Tried]:
        tried = yield from self._try(script, script.strikes)
        place, (strike, *_) = script
        acts = place.kind == "node" and any(actor.node == place.actor.node for actor in self._acting)
        if strike.fault == TWO_WORKERS and acts and tried.case.ok:
            in_step = yield from self._try(script, [Strike(SIDE_BY_SIDE, place.name)])
            return tried if in_step.case.ok else in_step
        return tried

    def _try(self, script: Script, strikes: Sequence[Strike]) -> Work[Tried]:
        with fresh_trial(self._job, self._clean.story.start) as trial:
            ending = yield from trial.inject(script.place, strikes)
            verdict = yield from self._judge(trial, script.place, ending)
        # Where tasks race, a recovery may take another path, and a write that loses is made again as another place.
        is_by_chance = len(strikes) > 1 or script.place.kind == "write"
        fault, _, place = script.id.partition(" @ ")
        return Tried(script, Case(fault, place, *verdict), trial.story, ending.how == "missed" and is_by_chance)

    def _judge(self, trial: Trial, place: Place, ending: Ending) -> Work[Verdict]:
        clean, story = self._clean, trial.story
        if ending.how == "rolled back":
            if (left := trial.site.glimpse()) is not None and left == clean.story.start:
                return Verdict("safe", "The plan rolled back, and restored the world.")
            if left is None or not excess(left, clean.moments):
                if left and (actor := self._not_taken_back(story, left)):  # the next try could hide that
                    detail = f"The plan rolled back, and left {brief(trial.site.observe())}."
                    return Verdict("lost", detail, advice.for_leftover(actor))
                ending = yield from trial.deliver("input")
        if ending.how in ("timed out", "killed", "missed", "async"):
            return Verdict("not tested", f"{ending.detail[:1].upper()}{ending.detail[1:]}.", advice.NOT_TESTED)
        stop, has_stopped = _stop(clean, story, ending), ending.how in ("stopped", "went on", "conflict")
        try:
            found = trial.site.observe()
        except Exception as error:
            if has_stopped and clean.story.start is None:  # it can't read an empty world either
                return stop
            detail = f"observe failed on the world that was left: {summary(error)}"
            return Verdict("lost", detail, advice.for_loss(clean, story, None, ending))
        seen = tally(found)
        ended_in = f"The run ended in {ending.detail}" if ending.detail else ""
        detail = f"Wanted {brief(clean.world)}, found {brief(found)}. {ended_in}".strip()
        if extra := excess(seen, clean.moments):
            return Verdict("repeated", detail, advice.for_repeat(clean, story, extra, place))
        if ending.how in ("went on", "finished") and (actor := self._passed_over(story, seen)):
            return Verdict("lost", detail, advice.for_passing_over(actor))
        if has_stopped:
            return stop
        if not (missing := differences(seen, clean.wanted)):
            return (
                Verdict("stuck", ended_in, advice.for_error(story, ending))
                if ending.how == "raised"
                else Verdict("safe", ended_in)
            )
        if told := story.first("conflict"):
            return Verdict(
                "key conflict",
                f"{detail} The model was told: {min(map(str, told[1]))}",
                advice.for_conflict(told[0].node),
            )
        if any(actor.name in story.doubts.values() for actor in clean.makers.changers(missing)) and not ending.detail:
            return _stop(clean, story, Ending("went on", WENT_ON))  # an earlier worker did
        return Verdict("lost", detail, advice.for_loss(clean, story, missing, ending))

    def _not_taken_back(self, story: Story, left: Tally) -> Actor | None:
        """A step that was undone, though its change stands. That of a step with no undo may stand."""
        for part in sorted(differences(left, self._clean.story.start or EMPTY), key=str):
            makers = self._clean.makers.changers([part])
            if makers and all(story.facts[actor.name, "undone"] for actor in makers):
                return min(makers)
        return None

    def _passed_over(self, story: Story, seen: Tally) -> Actor | None:
        """A missing effect whose doubt held nothing else back. A model that is told of one may choose to go on."""
        clean = self._clean.story
        makers = self._clean.makers.changers(differences(seen, self._clean.wanted))
        if any(it.name not in story.doubts.values() for it in makers):
            return None
        untold = (it for it in makers if it not in clean.in_tools)
        return next((it for it in untold if story.acted_past_doubt(it.name, clean.nodes_beside(it.node))), None)


def _stop(clean: Baseline, story: Story, ending: Ending) -> Verdict:
    if ending.how == "conflict":
        return Verdict("key conflict", ending.detail, advice.for_conflict(ending.node))
    if fix := advice.for_broken_reconcile(story):
        return Verdict("stuck", ending.detail, fix)
    return Verdict("stopped in doubt", ending.detail, advice.for_stop(clean, story, ending))


def _faults_at(place: Place, story: Story) -> list[str]:
    """A place that raised has no reply to lose."""
    return [fault for fault in place.faults() if fault != LOST_REPLY or place not in story.raised]
