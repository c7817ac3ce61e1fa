"""The page's screens, the searches and an erasure, on a small ledger and a large one."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.testclient import TestClient

from guardednodes import idempotency_key, ui

from .measures import Section, settings
from .scale import EACH_OWNER, OPEN, Filled
from .timing import Effort, at_most, interleave, table

# Each takes the number of an entry. Beside it is what a screen must show, or how many entries a search must find.
SCREENS: dict[str, tuple[Callable[[int], str], str]] = {
    f"attention, with {OPEN} open": (lambda n: "/", f"{OPEN} effects are in doubt"),
    "the newest entries": (lambda n: "/search", "The newest 50"),
    "a customer's entries": (lambda n: f"/search?q=owner {n // EACH_OWNER}", f"{EACH_OWNER} entries"),
    "one entry": (lambda n: f"/entries/{idempotency_key('bench.charge', n)}", "It happened."),
    "what an erasure would take": (lambda n: f"/erase?owner=owner {n // EACH_OWNER}", f"{EACH_OWNER} entries"),
}
SEARCHES: dict[str, tuple[Callable[[int], object], int]] = {
    "owner": (lambda n: f"owner {n // EACH_OWNER}", EACH_OWNER),
    "thread_id": (lambda n: f"thread {n}", 1),
    "key": (lambda n: n, 1),
}


def _times(filled: Filled, page: TestClient) -> list[float]:
    def look(path: Callable[[int], str], words: str, number: int) -> bool:
        return words in page.get(path(number)).text

    def find(field: str, value: Callable[[int], object], count: int, number: int) -> bool:
        return len(list(filled.ledger.entries(**{field: value(number)}))) == count  # type: ignore[arg-type]

    times = []
    for ask in [*(partial(look, *it) for it in SCREENS.values()), *(partial(find, k, *v) for k, v in SEARCHES.items())]:
        number, began = random.randrange(OPEN, filled.size), time.perf_counter()
        if not ask(number):
            raise RuntimeError(f"{ask} did not find entry {number}")
        times.append(time.perf_counter() - began)
    return times


def on_call(folder: Path, postgres: str, effort: Effort) -> Section:
    rows, erasures, verdicts = [], [], []
    logging.getLogger("guardednodes").setLevel(logging.ERROR)
    names = [*(f"screen: {name}" for name in SCREENS), *(f"`entries({field}=)`" for field in SEARCHES)]
    for url in (None, postgres):
        with settings(folder, url, False) as (label, setting):
            label = label.partition(",")[0]
            small, middle, large = (Filled(setting, n, "found") for n in (1000, effort.entries // 10, effort.entries))
            arms = {}
            for name, filled in (("small", small), ("large", large)):
                filled.leave_doubts()
                page = TestClient(ui.app(filled.ledger, authorize=lambda request: ("bench", {"settle", "erase"})))
                arms[name] = partial(_times, filled, setting.stack.enter_context(page))
            found = interleave(arms, effort)
            for name, few, many in zip(names, found["small"], found["large"], strict=True):
                rows.append([f"{name}, {label}", few.micros(), many.micros()])
                verdicts.append(at_most(f"{name} at {large.size:,} entries, against 1,000: {label}", 2, many, few))
            erase = ["erase", "--owner", "owner 1", "--reason", "a benchmark"]
            took = [filled.command(erase) for filled in (middle, large)]
            erasures.append([label, *(f"{seconds:.1f}, {slowest:.2f}" for _, seconds, slowest in took)])
    sizes = [f"at {filled.size:,}" for filled in (middle, large)]
    tables = [
        table(["µs", "at 1,000 entries", sizes[1]], rows),
        table(["`erase`: its seconds, and those of the slowest guarded call meanwhile", *sizes], erasures),
    ]
    return "\n\n".join(tables), verdicts
