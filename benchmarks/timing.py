"""Interleaved rounds, and their medians."""

from __future__ import annotations

import gc
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Effort(NamedTuple):
    warm_up: float  # seconds
    rounds: int
    entries: int  # in the largest ledger


class Figure(NamedTuple):
    """In seconds."""

    low: float
    median: float
    high: float

    def micros(self) -> str:
        return f"{self.median * 1e6:,.0f} ({self.low * 1e6:,.0f}-{self.high * 1e6:,.0f})"


class Verdict(NamedTuple):
    measure: str
    target: str
    result: str
    met: bool


def interleave(arms: Mapping[str, Callable[[], Sequence[float]]], effort: Effort) -> dict[str, list[Figure]]:
    """Each arm gives its times for one round. Every round runs every arm, in a new order."""
    rng, samples = random.Random(0), {name: list[Sequence[float]]() for name in arms}
    warm_until = time.monotonic() + effort.warm_up
    while time.monotonic() < warm_until:
        for arm in arms.values():
            arm()
    gc.collect()
    for _ in range(effort.rounds):
        for name in rng.sample(list(arms), len(arms)):
            samples[name].append(arms[name]())
    columns = {name: zip(*rounds, strict=True) for name, rounds in samples.items()}
    return {name: [Figure(*statistics.quantiles(times)) for times in found] for name, found in columns.items()}


def at_most(measure: str, limit: float, ours: Figure, theirs: Figure) -> Verdict:
    ratio = ours.median / theirs.median
    return Verdict(measure, "faster" if limit == 1 else f"at most {limit:g}x", f"{ratio:.2f}x", ratio <= limit)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
