"""Which effects are paused. One mark has them all, so one read answers for every effect."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import NamedTuple

PAUSES = "pauses"  # the mark: a JSON object, by name. There is none while nothing is paused.
EVERYTHING = ""  # in place of a name
NOTICE = 1.0  # seconds. No effect starts on a look at the mark that is older than this.


class Pause(NamedTuple):
    """`name` is None for a pause of every effect."""

    name: str | None
    since: datetime
    by: str
    reason: str | None


def pauses_in(text: str) -> list[Pause]:
    stored = json.loads(text or "{}").items()
    return [Pause(name or None, datetime.fromtimestamp(at, UTC), by, reason) for name, (at, by, reason) in stored]


def pause_of(name: str, text: str) -> Pause | None:
    """The one that stops this effect. An undo stops only under its own name, but a promote is part of its effect."""
    names = None, name, name.removesuffix(":promote")
    return next((pause for pause in pauses_in(text) if pause.name in names), None) if text else None
