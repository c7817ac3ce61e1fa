"""What the far end, or a person, can say about an effect."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Applied:
    """The effect happened. `update` is what it would have returned."""

    update: Any = None


@dataclass(frozen=True)
class NotApplied:
    """The effect did not happen. An effect that returns this may pass an `update` on."""

    update: Any = None
