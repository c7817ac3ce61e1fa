"""What a model is told of effects that were to be taken back."""

from __future__ import annotations

from collections.abc import Iterable

from ..._protocol.take_back import Fate

_HEADINGS = {
    Fate.UNDONE: "Undone",
    Fate.REPEAT_UNDONE: "Done more than once, and only the last time is undone",
    Fate.UNDONE_BEFORE: "Already undone before this call",
    Fate.STAYS_CANCELLED: "Cancelled in that turn, and not brought back",
    Fate.BEING_UNDONE: "Still being undone",
    Fate.NO_UNDO: "Still stands, as it has no undo",
    Fate.COMMITTED: "Still stands, as it is final",
    Fate.ANOTHER_TURNS: "Still stands, as another turn made it or relies on it",
    Fate.WANTED_SINCE: "Still stands, as a later call asked for it",
    Fate.LEFT_TO_A_PERSON: "Still stands, and a person has to undo it",
    Fate.ANOTHER_OWNERS: "Belongs to another conversation, so nothing was undone",
    Fate.IN_DOUBT: "In doubt, so it may stand. Do not retry it; a person has to check",
    Fate.NOT_DONE: "Did not happen",
    Fate.NO_RECORD: "No record of it, so nothing was undone",
}


def account(fates: Iterable[tuple[str, Fate]]) -> list[str]:
    """A line for each fate, with the labels of the effects that met it."""
    labels: dict[Fate, list[str]] = {fate: [] for fate in _HEADINGS}
    for label, fate in fates:
        labels[fate].append(label)
    return [f"{_HEADINGS[fate]}: {', '.join(found)}." for fate, found in labels.items() if found]
