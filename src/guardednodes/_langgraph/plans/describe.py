"""A plan in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._model.text import align
from ..node_guard import NodeGuard
from .ordering import flipped
from .steps import Layout, Step

NO_RETURN = "point of no return"


class Row(NamedTuple):
    name: str
    step_class: str
    undo: str
    needs: tuple[str, ...]


def outline(layout: Layout, mirrored: bool) -> list[Row]:
    needs = layout.needs
    if mirrored:
        needs = flipped(needs, [name for name, step in layout.steps.items() if step.step_class != "pure"])
    return [Row(name, layout.steps[name].step_class, _undo(layout.steps[name]), needs[name]) for name in needs]


def _undo(step: Step) -> str:
    if isinstance(step, NodeGuard) and (undo := step.follow_ups.get("undo") or step.follow_ups.get("discard")):
        function = getattr(undo.function, "func", undo.function)
        return getattr(function, "__name__", type(function).__name__)
    return {"pure": "nothing to undo", "idempotent": "it stays"}.get(step.step_class, "no undo")


def steps_before_commit(rows: Sequence[Row]) -> int:
    return next((index for index, row in enumerate(rows) if row.step_class == "irreversible"), len(rows))


def table(rows: Sequence[Row], mirrored: bool) -> str:
    cells = [(str(n), row.name, row.step_class, row.undo, ", ".join(row.needs)) for n, row in enumerate(rows, 1)]
    lines = align([("", "step", "class", "undo", "after"), *cells])
    if mirrored:
        return "\n".join(["Mirror plan: it runs each undo, in this order", *lines])
    lines.insert(1 + steps_before_commit(rows), f"---- commit: the {NO_RETURN} ----")
    return "\n".join(["Plan", *lines])
