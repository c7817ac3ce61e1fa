"""A row written by an upsert, which needs no flag, key or ledger.

Needs the path of a SQLite database, passed to `build`.

Use it when the write says what a row should be, so that a second run changes nothing. `Idempotent()` declares that:
the effect runs on every visit, and a plan accepts it as a step. The version keeps a late repeat from overwriting
newer data, so it must come from the job's input, not from the clock.

Limit: the guard takes your word for it. `stock = stock + 1`, a trigger that fires on every write, or a repeat that
arrives after the row was deleted are not idempotent. A rollback leaves the row as it is. Each change needs a higher
version: another price under the same one is dropped with no error.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Idempotent, guarded_node

SCHEMA = "CREATE TABLE prices (sku TEXT PRIMARY KEY, cents INTEGER NOT NULL, version INTEGER NOT NULL)"
UPSERT = """
    INSERT INTO prices (sku, cents, version) VALUES (:sku, :cents, :version)
    ON CONFLICT (sku) DO UPDATE SET cents = excluded.cents, version = excluded.version
    WHERE excluded.version > prices.version
"""


class Price(TypedDict):
    sku: str
    cents: int
    version: int


def build(database: Path, checkpointer: Checkpointer = None) -> CompiledStateGraph[Price]:
    @guarded_node(recovery=Idempotent())
    def save_price(state: Price) -> None:
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(UPSERT, state)

    builder = StateGraph(Price)
    builder.add_node(save_price)
    builder.add_edge(START, "save_price")
    return builder.compile(checkpointer)
