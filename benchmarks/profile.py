"""Where the guard's time goes: into each trip to the database, or into everything else."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guardednodes import Ledger, guarded_node, open_ledger

from .arms import BATCH, Setting, orders
from .measures import RUNS, STEPS, Section, graph_arm, settings
from .timing import Effort, interleave, table

TRIPS = ("synced write", "unsynced write", "read")


class Stopwatch:
    """Times the ledger's database calls, from just above the driver. It sees none that go in a batch."""

    def __init__(self, ledger: Ledger) -> None:
        self._spent: Counter[str] = Counter()
        database: Any = ledger._backend.store.database
        database.query, database.apply = self._timed(database.query), self._timed(database.apply)

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter_ns()
            result = method(*args, **kwargs)
            self._spent[TRIPS[not kwargs["sync"]] if kwargs else "read"] += time.perf_counter_ns() - began
            return result

        return timed

    def split(self, run: Callable[[], float], calls: int) -> list[float]:
        self._spent.clear()
        whole = run()
        trips = [self._spent[trip] / calls / 1e9 for trip in TRIPS]
        return [*trips, whole - sum(trips)]


def _arms(label: str, setting: Setting) -> dict[str, Callable[[], list[float]]]:
    ledger = setting.stack.enter_context(open_ledger(setting.location("profile")))
    node = guarded_node(setting.effect, name="bench.profile", key="order_id", ledger=ledger)
    watch, done = Stopwatch(ledger), orders()
    setting.each(node, done)
    arms = {
        f"first call: {label}": lambda: watch.split(lambda: setting.each(node, orders()), BATCH),
        f"replay: {label}": lambda: watch.split(lambda: setting.each(node, done), BATCH),
    }
    if not setting.url:
        hand, guarded = (graph_arm(setting, guard, "sync") for guard in (None, {"key": "order_id", "ledger": ledger}))
        arms[f"added to a graph step: {label}"] = lambda: watch.split(lambda: guarded()[0] - hand()[0], RUNS * STEPS)
    return arms


def profile(folder: Path, postgres: str, effort: Effort) -> Section:
    rows = []
    for url, is_async in [(None, False), (postgres, False)]:
        with settings(folder, url, is_async) as (label, setting):
            found = interleave(_arms(label, setting), effort._replace(warm_up=effort.warm_up / 5))
            rows += [[name, *(f"{part.median * 1e6:,.0f}" for part in parts)] for name, parts in found.items()]
    return table(["µs", *TRIPS, "the rest"], sorted(rows)), []
