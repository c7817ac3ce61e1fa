"""Calls, graph steps, plans and the import. Each gives a table, and verdicts on its targets."""

from __future__ import annotations

import asyncio
import compileall
import contextlib
import subprocess
import sys
import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

import guardednodes
from guardednodes import Flags, Plan, Reversible, RolledBack, guarded_node, open_ledger

from .arms import ARMS, RESULT, Setting, counted, effect
from .timing import Effort, Figure, Verdict, at_most, interleave, table

Section = tuple[str, list[Verdict]]
Calls = dict[str, dict[str, list[Figure]]]
STEPS, RUNS = 10, 3  # of a graph, in one round
_typed_dict: Any = TypedDict
KeyedState = _typed_dict("KeyedState", {"order_id": str, "receipt": str, **{f"flag{n}": Flags for n in range(STEPS)}})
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
        is_sqlite = label.startswith("SQLite")
        for peer, limit in (("floor", 2.75 if is_sqlite else 2), ("@task", 1), ("DBOS", 1)):
            verdicts.append(at_most(f"first call against {peer}: {label}", limit, first, arms[peer][0]))
        for what, ours, theirs in zip(("first call", "replay"), (first, replay), arms["exactly-once"], strict=True):
            verdicts += [at_most(f"{what} against exactly-once: {label}", 1.5, ours, theirs)] * is_sqlite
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

    flags, is_keyed = [f"flag{n}" for n in range(STEPS)], guard is not None and guard.keys() == {"key"}
    nodes = [(f"set_{flag}", (by_hand if guard is None else guarded)(flag)) for flag in flags]
    saver = None
    if durability:
        kind: Any = AsyncSqliteSaver if setting.is_async else SqliteSaver
        saver = setting.enter(kind.from_conn_string(setting.location(uuid.uuid4().hex)))
    graph: Any = (
        StateGraph(KeyedState if is_keyed else State).add_sequence(nodes).add_edge(START, nodes[0][0]).compile(saver)
    )
    invoke = graph.ainvoke if setting.is_async else graph.invoke

    def run(id: str) -> Any:
        job = {"order_id": id, **({} if is_keyed else dict.fromkeys(flags, False))}
        return invoke(job, {"configurable": {"thread_id": id}}, durability=durability)

    return lambda: [setting.each(run, [str(uuid.uuid4()) for _ in range(RUNS)]) / STEPS]


def graph_steps(folder: Path, effort: Effort) -> Section:
    rows, verdicts = [], []
    for is_async in (False, True):
        with settings(folder, None, is_async) as (_, setting):
            recorded = {"key": "order_id", "request": (), "ledger": open_ledger(setting.location("steps"))}
            guards = {"`Flag`": {}, "`Flags`": {"key": "order_id"}, "a ledger, and `SqliteSaver`": recorded}
            for what, guard in guards.items():
                durability = "sync" if guard is recorded else None
                made = {"hand": graph_arm(setting, None, durability), "guard": graph_arm(setting, guard, durability)}
                found = interleave(made, Effort(effort.warm_up / 4, effort.rounds * 3, 0))
                label = f"{what}, `{'ainvoke' if is_async else 'invoke'}`"
                rows.append([label, found["hand"][0].micros(), found["guard"][0].micros()])
                if not durability:
                    verdicts.append(at_most(f"graph step: {label}", 1.05, found["guard"][0], found["hand"][0]))
    return table(["one graph step, µs", "hand-written flag", "guard"], rows), verdicts


def plans(folder: Path, effort: Effort) -> Section:
    """The last step fails, so every other is done and then undone."""
    ledger = open_ledger(folder / "plans.db")

    def arm(length: int) -> Callable[[], list[float]]:
        def step(number: int) -> Any:
            def do(state: Any) -> Any:
                return {"receipt": str(1 // (length - 1 - number))}

            do.__name__ = name = f"step{number}"
            guard: Any = {"not_applied": ZeroDivisionError, "recovery": Reversible(lambda entry: None)}
            return guarded_node(do, name=name, key="order_id", request=(), ledger=ledger, **guard)

        graph = Plan([step(number) for number in range(length)]).compile(State)

        def run() -> list[float]:
            began = time.perf_counter()
            with contextlib.suppress(RolledBack):
                graph.invoke({"order_id": uuid.uuid4().hex})
            return [(time.perf_counter() - began) / length]

        return run

    def bare(length: int) -> Callable[[], list[float]]:
        nodes = [(f"step{number}", lambda state: RESULT) for number in range(length)]
        graph: Any = StateGraph(State).add_sequence(nodes).add_edge(START, "step0").compile()
        return lambda: [timeit.timeit(lambda: graph.invoke({"order_id": "A"}), number=1) / length]

    lengths = (200, 2000) if effort.rounds > 2 else (10, 20)
    kinds = {"a plan's step, done and undone": arm, "a bare node that does nothing": bare}
    arms = {f"{kind} {n}": make(n) for kind, make in kinds.items() for n in lengths}
    found = interleave(arms, Effort(0.01, max(2, effort.rounds // 10), 0))
    rows = {kind: [found[f"{kind} {n}"][0] for n in lengths] for kind in kinds}
    short, long = next(iter(rows.values()))
    header = ["µs for each", *(f"in a sequence of {n:,}" for n in lengths)]
    cells = [[kind, *(figure.micros() for figure in figures)] for kind, figures in rows.items()]
    return table(header, cells), [at_most(f"a plan's step at {lengths[1]:,}, against {lengths[0]}", 1.25, long, short)]


def imports(folder: Path, effort: Effort) -> Section:
    compileall.compile_dir(Path(guardednodes.__file__).parent, quiet=1)  # as pip has done for langgraph
    with open_ledger(folder / "check.db") as ledger:
        ledger.get("0")

    def arm(*arguments: str) -> list[float]:
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        return [time.perf_counter() - began]

    check, langgraph = "guardednodes check", "import langgraph.graph"
    arms = {code: partial(arm, "-c", code) for code in (langgraph, "from guardednodes import guarded_node")}
    arms[check] = partial(arm, "-m", "guardednodes", "check", "--ledger", str(folder / "check.db"))
    found = interleave(arms, Effort(0.1, max(2, effort.rounds // 5), 0))
    rows = [[f"`{name}`", "{1:.0f} ({0:.0f}-{2:.0f})".format(*(t * 1e3 for t in it[0]))] for name, it in found.items()]
    verdict = at_most(f"{check} against {langgraph}", 0.25, found[check][0], found[langgraph][0])
    return table(["a new process", "ms"], rows), [verdict]
