"""The faults, the places in a run where they can strike, and what acts there."""

from __future__ import annotations

from typing import Literal, NamedTuple

KILL_BEFORE, KILL_AFTER, LOST_REPLY, LATE_LANDING = "kill before", "kill after", "lost reply", "late landing"
REDELIVERY, TWO_WORKERS, TIME_TRAVEL = "redelivery", "two workers", "time travel"
FAULTS = (KILL_BEFORE, KILL_AFTER, LOST_REPLY, LATE_LANDING, REDELIVERY, TWO_WORKERS, TIME_TRAVEL)
SIDE_BY_SIDE = "side by side"  # the second way in which two workers meet
NO_FAULT = "no fault"

Level = Literal["none", "idempotent", "flag", "key", "ledger", "transaction"]


class Actor(NamedTuple):
    """What can change the world: a node's own code, or with a `name`, a tool or a guarded effect in that node."""

    node: str
    name: str = ""
    level: Level = "none"

    def __str__(self) -> str:
        if self.name in ("", self.node) or not self.node:
            return self.node or self.name
        return f"{self.node} ({'its tool ' * (self.level == 'none')}{self.name})"


class Place(NamedTuple):
    """A visit to a node, such as "charge #2", a call of a tool, or one step of a guard: "shop.charge intent #1"."""

    name: str
    kind: Literal["node", "tool", "write", "effect", "commit", "end"]
    actor: Actor
    step: int | None = None  # set for a node of the top graph, which time travel can go back to

    @property
    def site(self) -> str:
        """What all the visits to it have in common."""
        return self.name.rpartition(" #")[0]

    def faults(self) -> tuple[str, ...]:
        """Those that mean something here."""
        if self.kind in _ONLY:
            return (_ONLY[self.kind],)
        suits = {
            LATE_LANDING: self.kind == "effect" and self.actor.level == "ledger",
            TIME_TRAVEL: self.step is not None,
        }
        return tuple(fault for fault in FAULTS if suits.get(fault, True))


_ONLY = {"tool": LOST_REPLY, "commit": KILL_BEFORE, "end": REDELIVERY}  # the places around them have the others
END = Place("end of the run", "end", Actor(""))


class Strike(NamedTuple):
    """After one has struck, places are numbered afresh."""

    fault: str
    at: str

    def __str__(self) -> str:
        return f"{self.fault} @ {self.at}"
