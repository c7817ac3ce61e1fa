"""One effect that does nothing, made durable by each library in turn.

An arm makes a batch of first calls, replays them, and gives the time for one of each.
"""

from __future__ import annotations

import asyncio
import contextlib
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite
import psycopg
from dbos import DBOS, SetWorkflowID
from exactly_once import Store, once
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.types import Command, interrupt

from guardednodes import guarded_node, open_ledger

BATCH = 50
Arm = Callable[[], tuple[float, float]]
RESULT = {"receipt": "rcpt-001"}
effects = [0]


def effect(state: Any) -> dict[str, str]:
    effects[0] += 1
    return dict(RESULT)


async def async_effect(state: Any) -> dict[str, str]:
    return effect(state)


@dataclass
class Setting:
    folder: Path
    url: str | None  # of a server; None for SQLite
    is_async: bool
    runner: asyncio.Runner
    stack: contextlib.ExitStack

    @property
    def effect(self) -> Callable[[Any], Any]:
        return async_effect if self.is_async else effect

    def location(self, name: str) -> str:
        return self.url or str(self.folder / f"{name}-{self.is_async}.db")

    def enter(self, manager: Any) -> Any:
        if not self.is_async:
            return self.stack.enter_context(manager)
        inner = contextlib.AsyncExitStack()
        self.stack.callback(lambda: self.runner.run(inner.aclose()))
        return self.runner.run(inner.enter_async_context(manager))

    def wait(self, result: Any) -> Any:
        return self.runner.run(result) if self.is_async else result

    def each(self, call: Callable[[Any], Any], states: list[Any]) -> float:
        async def in_turn() -> None:
            for state in states:
                await call(state)

        began = time.perf_counter()
        if self.is_async:
            self.runner.run(in_turn())
        else:
            for state in states:
                call(state)
        return (time.perf_counter() - began) / len(states)

    def twice(self, first: Callable[[Any], Any], replay: Callable[[Any], Any]) -> Arm:
        def arm() -> tuple[float, float]:
            states = orders()
            return self.each(first, states), self.each(replay, states)

        return arm


def orders() -> list[dict[str, Any]]:
    return [{"order_id": str(uuid.uuid4()), "amount": 4900} for _ in range(BATCH)]


def floor(setting: Setting) -> Arm:
    """The bare driver: one synced insert and one unsynced update. A replay is one select."""
    location = setting.location("floor")
    insert = "INSERT INTO floor VALUES (?, NULL)"
    update, select = "UPDATE floor SET result = 'rcpt-001' WHERE id = ?", "SELECT result FROM floor WHERE id = ?"
    create = ["CREATE TABLE IF NOT EXISTS floor (id TEXT PRIMARY KEY, result TEXT)"]
    db: Any
    if setting.url:
        insert, update, select = (sql.replace("?", "%s") for sql in (insert, update, select))
        before, between = [], [f"{update} AND set_config('synchronous_commit', 'off', true) IS NOT NULL"]
        kind: Any = psycopg.AsyncConnection if setting.is_async else psycopg.Connection
        db = setting.enter(setting.wait(kind.connect(location, autocommit=True)))
    else:
        create.append("PRAGMA journal_mode = WAL")
        before, between = ["PRAGMA synchronous = FULL"], ["PRAGMA synchronous = NORMAL", update]
        opened = (aiosqlite if setting.is_async else sqlite3).connect(location, isolation_level=None)
        db = setting.enter(opened if setting.is_async else contextlib.closing(opened))  # type: ignore[type-var]
    writes = [(sql, "PRAGMA" not in sql) for sql in (*before, insert, *between)]

    def first(state: Any) -> None:
        for sql, keyed in writes:
            db.execute(sql, (state["order_id"],) if keyed else ())
        effect(state)

    async def async_first(state: Any) -> None:
        for sql, keyed in writes:
            await db.execute(sql, (state["order_id"],) if keyed else ())
        effect(state)

    async def async_replay(state: Any) -> None:
        if setting.url:
            await (await db.execute(select, (state["order_id"],))).fetchall()
        else:
            await db.execute_fetchall(select, (state["order_id"],))

    async def async_create() -> None:
        for sql in create:
            await (await db.execute(sql)).close()

    if setting.is_async:
        setting.runner.run(async_create())
        return setting.twice(async_first, async_replay)
    for sql in create:
        db.execute(sql)
    return setting.twice(first, lambda state: db.execute(select, (state["order_id"],)).fetchall())


def guard(setting: Setting, **more: Any) -> Arm:
    ledger = setting.stack.enter_context(open_ledger(setting.location(f"guard-{len(more)}")))
    node = guarded_node(setting.effect, name="bench.charge", key="order_id", ledger=ledger, **{"request": ()} | more)
    return setting.twice(node, node)


def once_store(setting: Setting) -> Any:
    store: Any = Store.postgres(setting.url) if setting.url else Store.sqlite(setting.location("once"))
    setting.stack.callback(store.close)
    if not setting.url:
        store._conn.execute("PRAGMA synchronous = FULL")  # as shipped it does not sync, and has no option to
    return store


def exactly_once(setting: Setting) -> Arm:
    """With no lease, since that starts a thread for each call."""
    call = once(once_store(setting), key=lambda state: state["order_id"])(setting.effect)
    return setting.twice(call, call)


def langgraph_task(setting: Setting) -> Arm:
    """It writes in the background and reads up front, so its times are whole runs: to an interrupt, then a resume."""
    savers: Any = (PostgresSaver, AsyncPostgresSaver) if setting.url else (SqliteSaver, AsyncSqliteSaver)
    saver = setting.enter(savers[setting.is_async].from_conn_string(setting.location("task")))
    setting.wait(saver.setup())
    step: Any = task(setting.effect)

    def flow(states: list[Any]) -> None:
        for state in states:
            step(state).result()
        interrupt("pause")

    async def async_flow(states: list[Any]) -> None:
        for state in states:
            await step(state)
        interrupt("pause")

    workflow: Any = entrypoint(saver)(async_flow if setting.is_async else flow)
    invoke = workflow.ainvoke if setting.is_async else workflow.invoke

    def arm() -> tuple[float, float]:
        config, states = {"configurable": {"thread_id": str(uuid.uuid4())}}, orders()
        run = partial(invoke, config=config, durability="sync")
        return setting.each(run, [states]) / BATCH, setting.each(run, [Command(resume=True)]) / BATCH

    return arm


@contextlib.contextmanager
def launching_dbos(setting: Setting) -> Iterator[str]:
    """Around the definitions of its workflows. Gives its database's URL."""
    location = setting.location("dbos")
    if not setting.url:
        with contextlib.closing(sqlite3.connect(location)) as db:
            db.execute("PRAGMA journal_mode = WAL")  # faster than its default, and still synced
    url = setting.url or f"sqlite:///{location}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    setting.stack.callback(DBOS.destroy, destroy_registry=True)
    yield url
    DBOS.launch()


def dbos_step(setting: Setting) -> Arm:
    """The replay is a fork of the workflow after its last step. Both times leave out starting the workflow."""
    spent = [0.0]

    def flow() -> None:
        states, began = orders(), time.perf_counter()
        for state in states:
            step(state)
        spent[0] = (time.perf_counter() - began) / BATCH

    async def async_flow() -> None:
        states, began = orders(), time.perf_counter()
        for state in states:
            await step(state)
        spent[0] = (time.perf_counter() - began) / BATCH

    with launching_dbos(setting):
        step = DBOS.step()(setting.effect)
        workflow: Any = DBOS.workflow()(async_flow if setting.is_async else flow)

    def arm() -> tuple[float, float]:
        with SetWorkflowID(id := str(uuid.uuid4())):
            if setting.is_async:
                asyncio.run(workflow())
            else:
                workflow()
        first = spent[0]
        DBOS.fork_workflow(id, BATCH + 1).get_result(polling_interval_sec=0.02)
        return first, spent[0]

    return arm


def counted(name: str, arm: Arm) -> Arm:
    """An arm that repeats or skips effects is not measuring what it says."""

    def checked() -> tuple[float, float]:
        before, times = effects[0], arm()
        if effects[0] - before != BATCH:
            raise RuntimeError(f"{name} made {effects[0] - before} effects for {BATCH} keys")
        return times

    return checked


ARMS: dict[str, Callable[[Setting], Arm]] = {
    "floor": floor,
    "guardednodes": guard,
    "guardednodes with request": lambda setting: guard(setting, request="amount"),
    "exactly-once": exactly_once,
    "@task": langgraph_task,
    "DBOS": dbos_step,
}
