"""Where the guard's time goes: into each trip to the database, or into everything else."""

from __future__ import annotations

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import guardednodes
from guardednodes import Ledger, guarded_node, open_ledger

from .arms import BATCH, Setting, effect, orders
from .measures import RUNS, STEPS, Section, graph_arm, settings
from .timing import Effort, Verdict, interleave, table

TRIPS = ("synced write", "unsynced write", "read")


class Stopwatch:
    """Times the store's tries, with their checks of the file. The gateway's thread counts with the rest."""

    def __init__(self, ledger: Ledger) -> None:
        self._spent: Counter[str] = Counter()
        store: Any = ledger._backend.store
        store.read = self._timed(store.read, lambda ids: "read")
        store.commit = self._timed(store.commit, lambda commits: TRIPS[not commits[0].sync])

    def _timed(self, method: Callable[..., Any], trip_of: Callable[[Any], str]) -> Callable[..., Any]:
        def timed(first: Any, *args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter_ns()
            result = method(first, *args, **kwargs)
            self._spent[trip_of(first)] += time.perf_counter_ns() - began
            return result

        return timed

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


def _own_calls(folder: Path) -> list[int]:
    """For a sync call with a request on SQLite, on every thread. A generator counts each time that it is resumed."""
    package, calls, counts = str(Path(guardednodes.__file__).parent), [0], []

    def count(frame: Any, event: str, _: object) -> None:
        calls[0] += event == "call" and frame.f_code.co_filename.startswith(package)

    threading.setprofile(count)
    with open_ledger(folder / "calls.db") as ledger:
        node, states = guarded_node(effect, name="n", key="order_id", request="amount", ledger=ledger), orders()
        for _ in range(2):
            node(states[0])
            calls[0] = 0
            sys.setprofile(count)
            for state in states[1:]:
                node(state)
            sys.setprofile(None)
            counts.append(round(calls[0] / (BATCH - 1)))
    threading.setprofile(None)
    return counts


def profile(folder: Path, postgres: str, effort: Effort) -> Section:
    rows = []
    for url, is_async in [(None, False), (postgres, False)]:
        with settings(folder, url, is_async) as (label, setting):
            found = interleave(_arms(label, setting), effort._replace(warm_up=effort.warm_up / 5))
            rows += [[name, *(f"{part.median * 1e6:,.0f}" for part in parts)] for name, parts in found.items()]
    verdicts = [
        Verdict(f"the library's own Python calls: {what}", f"at most {limit}", str(count), count <= limit)
        for what, limit, count in zip(("first call", "replay"), (170, 80), _own_calls(folder), strict=True)
    ]
    return table(["µs", *TRIPS, "the rest"], sorted(rows)), verdicts
