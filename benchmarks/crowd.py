"""Many calls at once, where a sync or a round trip is slow enough to be worth sharing.

SQLite's slow disk is a library that is preloaded into a process of its own, and sleeps after each sync. So every
peer gets the same disk.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dbos import DBOS
from exactly_once import once
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from guardednodes import guarded_node, open_ledger
from tests.support.proxy import Proxy

from .arms import RESULT, Setting, launching_dbos, once_store
from .measures import Section, settings
from .timing import Effort, Figure, Verdict, interleave, table

_SLOW_DISK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
#define SLOW(name) int name(int fd) { int r = ((int (*)(int))dlsym(RTLD_NEXT, #name))(fd); usleep(2000); return r; }
SLOW(fsync) SLOW(fdatasync)
"""
EACH = 8  # calls that one thread or task makes in turn, in a round
PEERS = ("exactly-once", "@task", "DBOS")
Job = Callable[[list[str]], Any]  # makes an effect for each of these keys, in turn
made: list[str] = []


def effect(state: Any) -> Any:
    made.append(state["order_id"])
    return RESULT


async def async_effect(state: Any) -> Any:
    return effect(state)


def in_turn(setting: Setting, call: Callable[[Any], Any], wait: Callable[[Any], Any] = lambda result: result) -> Job:
    def job(keys: list[str]) -> None:
        for key in keys:
            wait(call({"order_id": key}))

    async def async_job(keys: list[str]) -> None:
        for key in keys:
            await call({"order_id": key})

    return async_job if setting.is_async else job


def _jobs(setting: Setting) -> dict[str, Job]:
    act: Any = async_effect if setting.is_async else effect
    ledger = setting.stack.enter_context(open_ledger(setting.location("crowd")))
    flow: Any = entrypoint(_saver(setting))(in_turn(setting, task(act), lambda future: future.result()))
    invoke = flow.ainvoke if setting.is_async else flow.invoke
    with launching_dbos(setting):
        workflow = DBOS.workflow()(in_turn(setting, DBOS.step()(act)))
    return {
        "guardednodes": in_turn(
            setting, guarded_node(act, name="bench.crowd", key="order_id", request=(), ledger=ledger)
        ),
        "exactly-once": in_turn(setting, once(once_store(setting), key=lambda state: state["order_id"])(act)),
        "@task": lambda keys: invoke(keys, {"configurable": {"thread_id": keys[0]}}, durability="sync"),
        "DBOS": workflow,
    }


def _saver(setting: Setting) -> Any:
    saver: Any
    if setting.url:
        pool: Any = AsyncConnectionPool if setting.is_async else ConnectionPool
        opened = setting.enter(pool(setting.url, min_size=8, open=False, kwargs={"autocommit": True}))

        async def on_the_loop() -> Any:
            return AsyncPostgresSaver(opened)

        saver = setting.runner.run(on_the_loop()) if setting.is_async else PostgresSaver(opened)
    else:
        kind: Any = AsyncSqliteSaver if setting.is_async else SqliteSaver
        saver = setting.enter(kind.from_conn_string(setting.location("crowd-task")))
    setting.wait(saver.setup())
    return saver


def arm_of(setting: Setting, job: Job, width: int, each: int = EACH) -> Callable[[], list[float]]:
    """Gives the seconds for each call."""
    threads = setting.stack.enter_context(ThreadPoolExecutor(width))

    async def together(batches: list[list[str]]) -> None:
        await asyncio.gather(*map(job, batches))

    def arm() -> list[float]:
        batches = [[uuid.uuid4().hex for _ in range(each)] for _ in range(width)]
        made.clear()
        began = time.perf_counter()
        setting.runner.run(together(batches)) if setting.is_async else list(threads.map(job, batches))
        took = time.perf_counter() - began
        if sorted(made) != sorted(key for batch in batches for key in batch):
            raise RuntimeError("an arm repeated or skipped an effect")
        return [took / len(made)]

    return arm


def _measure(folder: Path, url: str | None, effort: Effort) -> dict[str, dict[str, Figure]]:
    found = {}
    for is_async in (False, True):
        with settings(folder, url, is_async) as (_, setting):
            jobs = _jobs(setting)
            for job in jobs.values():  # exactly-once's first async call must be alone
                arm_of(setting, job, 1, each=2)()
            arms = {f"guardednodes, {width}": arm_of(setting, jobs["guardednodes"], width) for width in (64, 512)}
            arms = {"guardednodes, 1": arm_of(setting, jobs["guardednodes"], 1, each=50), **arms}
            arms |= {f"{peer}, 64": arm_of(setting, jobs[peer], 64 if effort.rounds > 2 else 4) for peer in PEERS}
            figures = interleave(arms, Effort(0.01, max(2, effort.rounds // 13), 0))
            found["tasks" if is_async else "threads"] = {name: it[0] for name, it in figures.items()}
    return found


def crowd(folder: Path, postgres: str, effort: Effort) -> Section:
    library = folder / "slow-disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"], input=_SLOW_DISK.encode(), check=True)
    command = [sys.executable, "-m", "benchmarks.crowd", str(folder), json.dumps(effort)]
    on_disk = json.loads(subprocess.check_output(command, env={**os.environ, "LD_PRELOAD": str(library)}))
    found = {f"SQLite, {how}": {name: Figure(*it) for name, it in arms.items()} for how, arms in on_disk.items()}
    with Proxy(postgres) as proxy:
        proxy.set_delay(0.001)
        url = re.sub(r":\d+/", f":{conninfo_to_dict(proxy.url)['port']}/", postgres)
        found |= {f"Postgres, {how}": arms for how, arms in _measure(folder, url, effort).items()}
    verdicts = []
    for label, arms in found.items():
        ours, peer = arms["guardednodes, 64"], min(PEERS, key=lambda name: arms[f"{name}, 64"].median)
        if label.startswith("SQLite"):
            verdicts.append(at_least(f"64 at once against one at a time: {label}", 4, ours, arms["guardednodes, 1"]))
        verdicts.append(at_least(f"64 at once against {peer}: {label}", 2, ours, arms[f"{peer}, 64"]))
        verdicts.append(at_least(f"512 at once against 64: {label}", 0.8, arms["guardednodes, 512"], ours))
    names = next(iter(found.values()))
    rows = [
        [
            f"{name} at once".replace("1 at once", "one at a time"),
            *(f"{1 / arms[name].median:,.0f}" for arms in found.values()),
        ]
        for name in names
    ]
    return table(["first calls a second", *found], rows), verdicts


def at_least(measure: str, limit: float, ours: Figure, theirs: Figure) -> Verdict:
    ratio = theirs.median / ours.median
    return Verdict(measure, f"at least {limit:g}x", f"{ratio:.2f}x", ratio >= limit)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = _measure(Path(sys.argv[1]), None, Effort(*json.loads(sys.argv[2])))
    print(json.dumps(result))
