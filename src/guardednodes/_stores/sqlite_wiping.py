"""Getting what has been removed out of a SQLite file's bytes. A VACUUM can renumber the rows of a program's tables."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable

from .sqlite_sessions import DIALECT


def rewrite_tables(connection: sqlite3.Connection, on_progress: Callable[[], None]) -> None:
    """A VACUUM of the ledger's tables alone, in one transaction. The copy has their indexes, so nothing is sorted."""
    connection.execute("ATTACH '' AS spare")
    connection.set_progress_handler(on_progress, 10_000)
    try:
        connection.execute("BEGIN IMMEDIATE")
        for table in map(DIALECT.fill, ("{entries}", "{marks}")):
            own = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND name GLOB 'guardednodes_*' ORDER BY type DESC"
            for (creation,) in connection.execute(own, [table]).fetchall():
                connection.execute(creation.replace("guardednodes_", "spare.guardednodes_", 1))
            connection.execute(f"INSERT INTO spare.{table} SELECT * FROM main.{table}")
            connection.execute(f"DELETE FROM main.{table}")
            connection.execute(f"INSERT INTO main.{table} SELECT * FROM spare.{table}")
        connection.execute("COMMIT")
    finally:
        connection.set_progress_handler(None, 0)
        connection.rollback()
        connection.execute("DETACH spare")


def wipe_free_pages(connection: sqlite3.Connection) -> None:
    """Format 1 left what it pruned in them. A file with other tables is left as it is."""
    with contextlib.suppress(sqlite3.OperationalError):  # it is busy, or the disk is full. The ledger is whole.
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE tbl_name NOT GLOB 'guardednodes_*'").fetchall():
            connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
