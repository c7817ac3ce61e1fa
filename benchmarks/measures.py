"""Calls, graph steps, concurrency, plans and the import. Each gives a table, and verdicts on its targets."""

from __future__ import annotations

import asyncio
import compileall
import contextlib
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

import guardednodes
from guardednodes import Plan, Reversible, RolledBack, guarded_node, open_ledger

from .arms import ARMS, RESULT, Setting, counted, effect
from .timing import Effort, Figure, Verdict, at_most, interleave, table

Section = tuple[str, list[Verdict]]
Calls = dict[str, dict[str, list[Figure]]]
STEPS, RUNS = 10, 3  # of a graph, in one round
_typed_dict: Any = TypedDict
State = _typed_dict("State", {"order_id": str, "receipt": str, **{f"flag{n}": bool for n in range(STEPS)}})


@contextlib.contextmanager
def settings(folder: Path, url: str | None, is_async: bool) -> Iterator[tuple[str, Setting]]:
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        label = f"{'Postgres' if url else 'SQLite'}, {'async' if is_async else 'sync'}"
        yield label, Setting(folder, url, is_async, runner, stack)


def time_calls(folder: Path, postgres: str, effort: Effort) -> Calls:
    found = {}
    for url, is_async in [(None, False), (None, True), (postgres, False), (postgres, True)]:
        with settings(folder, url, is_async) as (label, setting):
            found[label] = interleave({name: counted(name, make(setting)) for name, make in ARMS.items()}, effort)
    return found


def calls(found: Calls) -> Section:
    verdicts = []
    for label, arms in found.items():
        first, replay = arms["guardednodes"]
        share = 0.5 if label.startswith("SQLite") else 0.75
        for peer, limit in (("floor", 2), ("@task", share), ("DBOS", share), ("exactly-once", 1)):
            verdicts.append(at_most(f"first call against {peer}: {label}", limit, first, arms[peer][0]))
        peer = min(("@task", "DBOS", "exactly-once"), key=lambda name: arms[name][1].median)
        verdicts.append(at_most(f"replay against the fastest peer, {peer}: {label}", 1, replay, arms[peer][1]))
    tables = [
        table([title, *found], [[name, *(arms[name][column].micros() for arms in found.values())] for name in ARMS])
        for column, title in enumerate(["first call, µs", "replay, µs"])
    ]
    return "\n\n".join(tables), verdicts


def graph_arm(setting: Setting, guard: dict[str, Any] | None, durability: str | None) -> Callable[[], list[float]]:
    """A sequence of nodes that all act. With no `guard`, each checks and sets its flag by hand."""

    def by_hand(flag: str) -> Any:
        def node(state: Any) -> Any:
            return {} if state[flag] else {**effect(state), flag: True}

        async def async_node(state: Any) -> Any:
            return node(state)

        return async_node if setting.is_async else node

    def guarded(flag: str) -> Any:
        return guarded_node(setting.effect, flag=flag, **(guard or {}), name=flag)

    flags = [f"flag{n}" for n in range(STEPS)]
    nodes = [(f"set_{flag}", (by_hand if guard is None else guarded)(flag)) for flag in flags]
    saver = None
    if durability:
        kind: Any = AsyncSqliteSaver if setting.is_async else SqliteSaver
        saver = setting.enter(kind.from_conn_string(setting.location(uuid.uuid4().hex)))
    graph: Any = StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0][0]).compile(saver)
    invoke = graph.ainvoke if setting.is_async else graph.invoke

    def run(id: str) -> Any:
        job = {"order_id": id, **dict.fromkeys(flags, False)}
        return invoke(job, {"configurable": {"thread_id": id}}, durability=durability)

    return lambda: [setting.each(run, [str(uuid.uuid4()) for _ in range(RUNS)]) / STEPS]


def graph_steps(folder: Path, effort: Effort) -> Section:
    rows, verdicts = [], []
    for is_async in (False, True):
        with settings(folder, None, is_async) as (_, setting):
            recorded = {"key": "order_id", "ledger": open_ledger(setting.location("steps"))}
            for durability in (None, "sync", "async"):
                arms = {"hand": None, "guard": recorded if durability else {}}
                made = {name: graph_arm(setting, guard, durability) for name, guard in arms.items()}
                found = interleave(made, Effort(effort.warm_up / 4, effort.rounds * 3, 0))
                what = f'ledger and `SqliteSaver`, `durability="{durability}"`' if durability else "flag only"
                label = f"{what}, `{'ainvoke' if is_async else 'invoke'}`"
                rows.append([label, found["hand"][0].micros(), found["guard"][0].micros()])
                limit = 1.3 if durability else 1.05
                verdicts.append(at_most(f"graph step: {label}", limit, found["guard"][0], found["hand"][0]))
    return table(["one graph step, µs", "hand-written flag", "guard"], rows), verdicts


def _at_once(setting: Setting, label: str, effort: Effort) -> tuple[list[str], Verdict]:
    ledger = setting.stack.enter_context(open_ledger(setting.location("many"), lease=timedelta(seconds=1)))
    name, threads, before = uuid.uuid4().hex, [0], threading.active_count()

    @guarded_node(name=name, key="order_id", ledger=ledger)
    async def sleeper(state: dict[str, Any]) -> Any:
        if state["sleep"]:
            await asyncio.sleep(state["sleep"])
            threads[0] = max(threads[0], threading.active_count() - before)
        return RESULT

    def states(sleep: float) -> list[Any]:
        return [{"order_id": uuid.uuid4(), "sleep": sleep} for _ in range(1000)]

    async def together(batch: list[Any]) -> None:
        await asyncio.gather(*map(sleeper, batch))

    arms = {
        "together": lambda: [setting.each(together, [states(0.1)])],
        "in turn": lambda: [setting.each(sleeper, states(0)) * 1000],
    }
    found = interleave(arms, Effort(effort.warm_up / 10, max(2, effort.rounds // 6), 0))
    lost = 0
    for entry in ledger.entries(name=name):  # each outcome must have been written within its lease
        began, ended = (event["at"] for event in entry.history)
        lost += entry.status != "done" or ended - began > timedelta(seconds=1)
    took, allowed = found["together"][0].median, 0.1 + 2 * found["in turn"][0].median
    row = [label, f"{took * 1e3:,.0f}", f"{found['in turn'][0].median * 1e3:,.0f}", str(threads[0]), str(lost)]
    target = f"at most {allowed * 1e3:,.0f} ms, no lease lost"
    return row, Verdict(f"1,000 async effects at once: {label}", target, f"{row[1]} ms", took <= allowed and not lost)


def concurrency(folder: Path, postgres: str, effort: Effort) -> Section:
    results = []
    for url in (None, postgres):
        with settings(folder, url, True) as (label, setting):
            results.append(_at_once(setting, label.partition(",")[0], effort))
    header = ["1,000 async effects", "at once, 100 ms each: ms", "in turn, no sleep: ms", "threads", "leases lost"]
    return table(header, [row for row, _ in results]), [verdict for _, verdict in results]


def plans(folder: Path, effort: Effort) -> Section:
    """The last step fails, so every other is done and then undone."""
    ledger = open_ledger(folder / "plans.db")

    def arm(length: int) -> Callable[[], list[float]]:
        def step(number: int) -> Any:
            def do(state: Any) -> Any:
                return {"receipt": str(1 // (length - 1 - number))}

            do.__name__ = name = f"step{number}"
            guard: Any = {"not_applied": ZeroDivisionError, "recovery": Reversible(lambda entry: None)}
            return guarded_node(do, name=name, key="order_id", ledger=ledger, **guard)

        graph = Plan([step(number) for number in range(length)]).compile(State)

        def run() -> list[float]:
            began = time.perf_counter()
            with contextlib.suppress(RolledBack):
                graph.invoke({"order_id": uuid.uuid4().hex})
            return [(time.perf_counter() - began) / length]

        return run

    found = interleave({str(n): arm(n) for n in (25, 50, 100, 200)}, Effort(0.1, max(2, effort.rounds // 4), 0))
    row = ["µs a step, done and undone", *(figures[0].micros() for figures in found.values())]
    return table(["steps in the plan", *found], [row]), []


def imports(effort: Effort) -> Section:
    compileall.compile_dir(Path(guardednodes.__file__).parent, quiet=1)  # as pip has done for langgraph

    def arm(module: str) -> list[float]:
        code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        return [float(subprocess.check_output([sys.executable, "-c", code]))]

    arms = {module: partial(arm, module) for module in ("guardednodes", "langgraph.graph")}
    found = interleave(arms, Effort(0.1, max(2, effort.rounds // 2), 0))
    rows = [[f"`{name}`", "{1:.0f} ({0:.0f}-{2:.0f})".format(*(t * 1e3 for t in it[0]))] for name, it in found.items()]
    verdict = at_most("import, against `langgraph.graph`", 1.1, found["guardednodes"][0], found["langgraph.graph"][0])
    return table(["import", "ms"], rows), [verdict]
