"""Under `Flags` with no ledger, tasks of one step all find a key missing, and only one of them may act.

A question can put them in different runs, and a subgraph's flag is its own until it ends. So the one that acts leaves a
note with the outermost graph's step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .internals import Level


class Place(NamedTuple):
    """One of the tasks around a visit."""

    graph: str
    step: str
    task: str


class Taken(NamedTuple):
    places: list[Place]  # from the outermost
    has_update: bool

    def is_beside(self, levels: Sequence[Level]) -> bool:
        """Whether it gives this visit's own state its update."""
        return self.places[-1][:2] == places_of(levels)[-1][:2]


def places_of(levels: Sequence[Level]) -> list[Place]:
    return [Place(level.graph, level.step, level.task_id) for level in reversed(levels)]


def was_taken_out(key: str, flag: str, taker: Sequence[Place], levels: Sequence[Level]) -> bool:
    """Whether a graph around the taker has gone on without this key, which asks for another effect."""
    for theirs, own, level in zip(taker, places_of(levels), reversed(levels), strict=False):
        if theirs != own:
            is_held = type(held := level.value_of(flag)) is dict and key in held
            return theirs.graph == own.graph and theirs.step != own.step and not is_held
    return False


def note_taken(key: str, levels: Sequence[Level], *, has_update: bool) -> None:
    if len(levels) > 1 or not levels[0].is_alone:
        levels[-1].save_note([key, [list(place) for place in places_of(levels)], has_update])


def taken_earlier(key: str, flag: str, levels: Sequence[Level]) -> Taken | None:
    """By another task, in a run that this one resumes."""
    root = levels[-1]
    if root.notes.get("taken", (None,))[0] != root.step:
        by_key = defaultdict(list)
        for its_key, places, has_update in root.saved_notes():
            taken = Taken([Place(*place) for place in places], has_update)
            if taken.places[0].step == root.step:  # a fork or a new input still has the notes of the step it left
                by_key[its_key].append(taken)
        root.notes["taken"] = root.step, by_key
    found: list[Taken] = root.notes["taken"][1].get(key, [])
    others = (it for it in found if it.places != places_of(levels))
    return next((it for it in others if not was_taken_out(key, flag, it.places, levels)), None)
