"""An insert that commits with its entry, beside the bare insert and DBOS's transaction."""

from __future__ import annotations

import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy
from dbos import DBOS, SQLAlchemyDatasource

from guardednodes import current_connection, guarded_node, open_ledger

from .arms import BATCH, Setting, launching_dbos, orders
from .measures import Section, settings
from .timing import Effort, at_most, interleave, table


def _arms(setting: Setting) -> dict[str, Callable[[], list[float]]]:
    location, spent = setting.location("dbos"), [0.0]
    insert = f"INSERT INTO paid VALUES ({'%s' if setting.url else '?'})"
    db: Any = psycopg.connect(location) if setting.url else sqlite3.connect(location)
    setting.stack.enter_context(contextlib.closing(db))
    for sql in [*["PRAGMA journal_mode = WAL"] * (not setting.url), "CREATE TABLE paid (id TEXT PRIMARY KEY)"]:
        db.execute(sql)
    db.commit()

    def bare(state: Any) -> None:
        db.execute(insert, [state["order_id"]])
        db.commit()

    @guarded_node(
        name="bench.pay", key="order_id", request=(), ledger=setting.enter(open_ledger(location)), transaction=True
    )
    def guarded(state: Any) -> None:
        current_connection().execute(insert, [state["order_id"]])

    with launching_dbos(setting) as url:
        source = SQLAlchemyDatasource.create(url.replace("postgresql:", "postgresql+psycopg:"))

        @source.transaction()
        def step(state: Any) -> None:
            source.sql_session().execute(sqlalchemy.text("INSERT INTO paid VALUES (:order_id)"), state)

        @DBOS.workflow()
        def flow() -> None:
            states, began = orders(), time.perf_counter()
            for state in states:
                step(state)
            spent[0] = (time.perf_counter() - began) / BATCH

    def counted(run: Callable[[], float]) -> Callable[[], list[float]]:
        def rows() -> int:
            count: int = db.execute("SELECT count(*) FROM paid").fetchone()[0]
            db.commit()
            return count

        def arm() -> list[float]:
            before, took = rows(), run()
            if rows() - before != BATCH:
                raise RuntimeError("an arm repeated or skipped an insert")
            return [took]

        return arm

    return {
        "bare insert": counted(lambda: setting.each(bare, orders())),
        "guardednodes": counted(lambda: setting.each(guarded, orders())),
        "DBOS": counted(lambda: flow() or spent[0]),
    }


def transactions(folder: Path, postgres: str, effort: Effort) -> Section:
    found, verdicts = {}, []
    for url in (None, postgres):
        with settings(folder, url, False) as (label, setting):
            label = label.partition(",")[0]
            figures = interleave(_arms(setting), effort._replace(warm_up=effort.warm_up / 10))
            arms = found[label] = {name: it[0] for name, it in figures.items()}
        for peer, limit in (("DBOS", 1), ("bare insert", 2)):
            verdicts.append(at_most(f"transaction against {peer}: {label}", limit, arms["guardednodes"], arms[peer]))
    rows = [[name, *(arms[name].micros() for arms in found.values())] for name in found["SQLite"]]
    return table(["one insert and its commit, µs", *found], rows), verdicts
