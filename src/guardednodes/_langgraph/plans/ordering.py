"""The order of a plan's steps, which are known here only by name."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from ..._model.errors import PlanError
from ..._model.predicates import UNDOABLE

StepClass = Literal["pure", "idempotent", "isolated", "reversible", "irreversible"]
Needs = dict[str, tuple[str, ...]]


def order_sequence(classes: Mapping[str, StepClass]) -> Needs:
    """Each step needs the one before, once irreversible steps have moved behind all that can be undone."""
    names = list(classes)
    end = max((index + 1 for index, name in enumerate(names) if classes[name] in UNDOABLE), default=0)
    moved: list[str] = []
    for name in names[:end]:
        if classes[name] == "irreversible":
            moved.append(name)
        elif classes[name] == "pure" and moved:
            raise PlanError(
                f"{moved[0]} is irreversible, so it must run after {names[end - 1]}, which can be undone. "
                f"That would move it past the pure step {name}, which may read its result. "
                f"List {moved[0]} after {names[end - 1]}, or state each step's needs in a dict."
            )
    order = [name for name in names[:end] if name not in moved] + moved + names[end:]
    return {name: tuple(order[max(index - 1, 0) : index]) for index, name in enumerate(order)}


def order_graph(classes: Mapping[str, StepClass], stated: Needs) -> Needs:
    """The stated needs, and those that put irreversible steps last. The steps come in running order."""
    behind: dict[str, str] = {}  # a step that can only run after the commit: the irreversible one that says so
    for name in _in_order(stated):
        blocker = next((behind[need] for need in stated[name] if need in behind), None)
        if blocker and classes[name] in UNDOABLE:
            raise PlanError(
                f"{name} can be undone but needs {blocker}, which can't, and irreversible steps run last. "
                f"Drop that need, give {blocker} an undo, or declare {name} Irreversible()."
            )
        if blocker or classes[name] == "irreversible":
            behind[name] = blocker or name
    needs = dict(stated)
    if behind:
        first = next(iter(behind))
        ahead = [name for name in stated if name not in behind]
        needed = {need for name in ahead for need in stated[name]}
        needs[first] = tuple(dict.fromkeys([*stated[first], *(name for name in ahead if name not in needed)]))
        for name in list(behind)[1:]:
            if not any(need in behind for need in stated[name]):
                needs[name] = (*stated[name], first)
    return {name: needs[name] for name in _in_order(needs)}


def layers(needs: Needs) -> list[list[str]]:
    """The steps in rounds. A round needs only earlier ones, so its steps run in parallel."""
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise PlanError(f"The needs form a cycle: {' -> '.join(error.args[1])}. Drop one of them.") from None
    position = {name: index for index, name in enumerate(needs)}
    rounds = []
    while ready := sorter.get_ready():
        rounds.append(sorted(ready, key=position.__getitem__))
        sorter.done(*ready)
    return rounds


def _in_order(needs: Needs) -> list[str]:
    return [name for layer in layers(needs) for name in layer]


def nearest(needs: Needs, among: Collection[str]) -> Needs:
    """For each step, the closest steps of `among` that it builds on. `needs` is in running order."""
    found: Needs = {}
    for name, direct in needs.items():
        reached = (step for need in direct for step in ((need,) if need in among else found[need]))
        found[name] = tuple(dict.fromkeys(reached))
    return found


def flipped(needs: Needs, keep: Sequence[str]) -> Needs:
    """The steps of `keep` in reverse, each needing those that built on it."""
    dependents: dict[str, list[str]] = {name: [] for name in reversed(keep)}
    closest = nearest(needs, dependents)
    for name in keep:
        for need in closest[name]:
            dependents[need].append(name)
    return {name: tuple(steps) for name, steps in dependents.items()}
