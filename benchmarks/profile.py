"""Where the guard's time goes: into each trip to the database, or into everything else."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guardednodes import Ledger, guarded_node, open_ledger
from guardednodes._ledger.sql.batches import Contents

from .arms import BATCH, Setting, orders
from .measures import RUNS, STEPS, Section, graph_arm, settings
from .timing import Effort, interleave, table

TRIPS = ("synced write", "unsynced write", "read")


class Stopwatch:
    """Times a sync guard's trips to the store, with their turn at a connection and their checks of the file."""

    def __init__(self, ledger: Ledger) -> None:
        self._spent: Counter[str] = Counter()
        store: Any = ledger._backend.store
        trip = store._from_a_thread

        def timed(contents: Contents, *args: Any) -> Any:
            began, sync = time.perf_counter_ns(), contents[1]
            result = trip(contents, *args)
            self._spent["read" if sync is None else TRIPS[not sync]] += time.perf_counter_ns() - began
            return result

        store._from_a_thread = timed

    def split(self, run: Callable[[], float], calls: int) -> list[float]:
        self._spent.clear()
        whole = run()
        trips = [self._spent[trip] / calls / 1e9 for trip in TRIPS]
        return [*trips, whole - sum(trips)]


def _arms(label: str, setting: Setting) -> dict[str, Callable[[], list[float]]]:
    ledger = setting.stack.enter_context(open_ledger(setting.location("profile")))
    node = guarded_node(setting.effect, name="bench.profile", key="order_id", request=(), ledger=ledger)
    watch, done = Stopwatch(ledger), orders()
    setting.each(node, done)
    arms = {
        f"first call: {label}": lambda: watch.split(lambda: setting.each(node, orders()), BATCH),
        f"replay: {label}": lambda: watch.split(lambda: setting.each(node, done), BATCH),
    }
    if not setting.url:
        recorded = {"key": "order_id", "request": (), "ledger": ledger}
        hand, guarded = (graph_arm(setting, guard, "sync") for guard in (None, recorded))
        arms[f"added to a graph step: {label}"] = lambda: watch.split(lambda: guarded()[0] - hand()[0], RUNS * STEPS)
    return arms


def profile(folder: Path, postgres: str, effort: Effort) -> Section:
    rows = []
    for url, is_async in [(None, False), (postgres, False)]:
        with settings(folder, url, is_async) as (label, setting):
            found = interleave(_arms(label, setting), effort._replace(warm_up=effort.warm_up / 5))
            rows += [[name, *(f"{part.median * 1e6:,.0f}" for part in parts)] for name, parts in found.items()]
    return table(["µs", *TRIPS, "the rest"], sorted(rows)), []
