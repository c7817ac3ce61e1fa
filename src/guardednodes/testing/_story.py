"""What workers tell of a run as it goes, and what is kept of that."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from ._faults import Actor, Place, Strike
from ._worlds import EMPTY, Part, Tally, differences

# "refused" is a refusal of a send that did land. "denied" and "confirmed" are verdicts of `reconcile`. "requested"
# has the fingerprint of what was sent, or None for an empty request. "keyless" is an effect that ended without reading
# its key.
Fact = (
    Literal["sent", "resent", "refused", "skipped", "replayed", "undone", "doubted", "settled", "conflict"]
    | Literal["denied", "denied early", "confirmed", "no verdict", "requested", "keyless"]
)


class Entered(NamedTuple):
    place: Place
    within: Actor | None


class Raised(NamedTuple):
    place: Place
    error: str  # empty where it is not known, or is only a pause


class Noted(NamedTuple):
    guard: str
    node: str
    fact: Fact
    id: str | None  # the entry's, or for "no verdict" and "conflict", what the guard said


class Moment(NamedTuple):
    """The world, and who may have changed it since the last one. With none `seen`, the worker waits to be looked at."""

    suspects: frozenset[Actor]
    calls: int  # how many were running, since one actor can be in several
    seen: Tally | None


class Stalled(NamedTuple):
    """The worker waits to be let go."""


class Waiting(NamedTuple):
    """The worker waits for another, which holds an entry."""


@dataclass
class Ending:
    """One that "went on" finished with an effect in doubt, as when a model is told of that."""

    how: Literal[
        "finished", "went on", "stopped", "conflict", "rolled back", "raised", "killed", "timed out", "missed", "async"
    ]
    detail: str = ""
    node: str = ""  # where its error was raised
    script: dict[str, list[Any]] = field(default_factory=dict)  # node: the answers that it got
    unstable_key: str = ""  # what a clean run found in the graph's source


News: TypeAlias = Entered | Raised | Noted | Moment | Stalled | Waiting | Strike | Ending


class Story:
    """Of all the workers in one world."""

    def __init__(self, start: Tally | None = None) -> None:
        self.start = start  # None if it is not known, or could not be read
        self.places: list[Place] = []
        self.recovery: list[Place] = []  # those after the first strike
        self.raised: set[Place] = set()
        self.first_error = ""
        self.doubts: dict[str | None, str] = {}  # the guard of each entry that is still in doubt
        self.struck: list[Strike] = []
        self.moments: list[Tally] = []
        self.runs: Counter[Actor] = Counter()
        self.facts: dict[tuple[str, Fact], set[str | None]] = defaultdict(set)  # by guard, the entries' ids
        self.node_of: dict[str, str] = {}  # by guard
        self.copies: Counter[tuple[str, str]] = Counter()  # of an item, beyond the first that one call added
        self.is_ambiguous = False  # the world changed while several things were running
        self._unseen_calls = 0  # those that have run since the world could last be read
        self._changes: list[tuple[frozenset[Actor], set[Part]]] = []
        self._steps: Counter[tuple[Actor, str, Any]] = Counter()  # who moved which amount, and by how much
        self._doubted_at: dict[str, int] = {}  # by guard, how many of those changes came first
        self.in_tools: set[Actor | None] = set()  # the tools, and whatever ran inside one
        self._around_guards: set[Actor | None] = set()
        self._landed: set[str] = set()  # the guards whose latest send did

    def hear(self, news: News) -> None:
        match news:
            case Entered(place, within):
                (self.recovery if self.struck else self.places).append(place)
                self.runs[place.actor] += place.kind not in ("write", "commit")
                if place.kind == "tool" or within in self.in_tools:
                    self.in_tools.add(place.actor)
                if place.kind in ("write", "effect"):
                    self._around_guards.add(within)
                if place.kind == "effect":
                    self._landed.discard(place.actor.name)
            case Raised(place, error):
                self.raised.add(place)
                self.first_error = self.first_error or (error and f"{place.actor} raised {error}")
            case Strike():
                self.struck.append(news)
                self._landed.add(news.at.rpartition(" effect #")[0])
            case Noted(guard, node, fact, id) if fact != "refused" or guard in self._landed:
                self.facts[guard, fact].add(id)
                self.node_of.setdefault(guard, node)
                if fact == "doubted":
                    self.doubts[id] = guard
                    self._doubted_at.setdefault(guard, len(self._changes))
                elif fact in ("settled", "replayed", "skipped", "undone"):
                    self.doubts.pop(id, None)
            case Moment(_, calls, None):
                self._unseen_calls += calls
            case Moment(suspects, calls, Tally() as seen):
                self._see(suspects, calls, seen)

    def _see(self, suspects: frozenset[Actor], calls: int, seen: Tally) -> None:
        last = self.moments[-1] if self.moments else self.start or EMPTY
        if not suspects:
            self.start = seen
            self._steps.clear()
            self.copies.clear()
        elif parts := differences(last, seen):
            self._changes.append((suspects, parts))
            self.is_ambiguous |= calls > 1
            if calls + self._unseen_calls == 1:
                self.copies.update({item: count - 1 for item, count in (seen.items - last.items).items()})
            self._landed.update(actor.name for actor in suspects)
            for path in (part for part in parts if isinstance(part, str) and len(suspects) == 1):
                self._steps[min(suspects), path, seen.amounts.get(path, 0) - last.amounts.get(path, 0)] += 1
        self.moments.append(seen)
        self._unseen_calls = 0

    @property
    def undid(self) -> bool:
        return any(fact == "undone" and ids for (_, fact), ids in self.facts.items())

    def repeated_steps(self) -> list[tuple[Actor, str, int]]:
        """Who moved which amount by one step several times, and how often, unless each had a request of its own."""
        return [
            (actor, path, count)
            for (actor, path, _), count in self._steps.items()
            if count > max(1, len(self.facts[actor.name, "requested"]))
        ]

    def acted_past_doubt(self, guard: str, beside: Collection[str]) -> bool:
        """For a guard in doubt, whether something else has changed the world since, outside the nodes `beside`."""
        later = self._changes[self._doubted_at[guard] :]
        return any(all(it.name != guard and it.node not in beside for it in suspects) for suspects, _ in later)

    def nodes_beside(self, node: str) -> set[str]:
        """Those that ran in one step with it. A node of a subgraph is taken to have none."""
        steps = {place.step for place in self.places if place.actor.node == node} - {None}
        return {place.actor.node for place in self.places if place.step in steps} - {node}

    def first(self, fact: Fact) -> tuple[Actor, set[str | None]] | None:
        """The first guard of which this is known, and the ids."""
        found = ((guard, ids) for (guard, it), ids in self.facts.items() if it == fact and ids)
        return next(((Actor(self.node_of[guard], guard, "ledger"), ids) for guard, ids in found), None)

    def changers(self, parts: Collection[Part] | None = None) -> Counter[Actor]:
        """How often each actor changed these parts of the world, or any."""
        counts: Counter[Actor] = Counter()
        for suspects, changed in self._changes:
            if parts is None or not changed.isdisjoint(parts):
                counts.update(sorted(suspects - self._around_guards or suspects))
        return counts
