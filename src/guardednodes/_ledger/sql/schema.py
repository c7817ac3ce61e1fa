"""The stored format, and the migrations that lead to it.

A migration that has been released is never edited. A released worker refuses a format above its own, so what a mixed
fleet must share is stored without one: see `annex.py`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..._model.errors import LedgerError
from ..._model.record import BORN
from . import open_entries
from .database import Dialect, Row

Execute = Callable[[str], list[Row]]

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE {prefix}format (version INTEGER NOT NULL)",
        "INSERT INTO {prefix}format VALUES (0)",
        """CREATE TABLE {prefix}entries (
            seq {serial} PRIMARY KEY,
            id {id} NOT NULL UNIQUE,
            name TEXT NOT NULL,
            parts TEXT NOT NULL,
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            parent {id},
            status TEXT NOT NULL DEFAULT 'none',
            generation INTEGER NOT NULL DEFAULT 0,
            attempts INTEGER NOT NULL DEFAULT 0,
            sent INTEGER NOT NULL DEFAULT 0,
            spent INTEGER NOT NULL DEFAULT 0,
            unconfirmed INTEGER NOT NULL DEFAULT 0,
            redo INTEGER NOT NULL DEFAULT 0,
            repeats INTEGER NOT NULL DEFAULT 0,
            pruned INTEGER NOT NULL DEFAULT 0,
            decision TEXT NOT NULL DEFAULT '',
            "rollback" TEXT NOT NULL DEFAULT '',
            holder TEXT,
            thread_id TEXT,
            fingerprint TEXT,
            error TEXT,
            created_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            updated_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            started_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            first_sent_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            ended_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            lease_until DOUBLE PRECISION NOT NULL DEFAULT 0,
            not_before DOUBLE PRECISION NOT NULL DEFAULT 0,
            version BIGINT NOT NULL,
            history TEXT NOT NULL DEFAULT '',
            request {blob},
            result {blob},
            snapshot {blob}
        )""",
        "CREATE TABLE {prefix}marks (id {id} PRIMARY KEY, value TEXT NOT NULL) {clustered}",
    ),
)
FORMAT = len(MIGRATIONS)


def stored_format(execute: Execute, dialect: Dialect, where: str, *, exists: bool, create: bool) -> int:
    """The ledger's format version, or 0 where there is none yet. It only reads."""
    if not exists:
        if not create:
            raise no_ledger(where)
        return 0
    rows = execute(f"SELECT version FROM {dialect.prefix}format")
    if len(rows) != 1 or not isinstance(version := rows[0][0], int) or version < 1:
        raise LedgerError(f"The ledger at {where} is corrupt: it has no format version. Restore a backup.")
    if version > FORMAT:
        raise LedgerError(
            f"The ledger at {where} has format {version}, from a newer release; this one reads up to "
            f"{FORMAT}. It was left untouched. Upgrade guardednodes."
        )
    return version


def no_ledger(where: str) -> LedgerError:
    return LedgerError(f"There is no ledger at {where}, and none was created. Check the location.")


def migrate(execute: Execute, dialect: Dialect, version: int, born: float) -> None:
    """Bring the tables from `version` up to date. The caller holds a transaction that excludes others.

    A new ledger counts as `born` when its program first named it, since it is made only when it is first used.
    """
    for migration in MIGRATIONS[version:]:
        for statement in migration:
            execute(statement.format(**dialect._asdict()))
    if not version:  # on a ledger that is in use, building it would hold the workers up
        execute(open_entries.index(dialect))
        execute(f"INSERT INTO {dialect.prefix}marks VALUES ('{BORN}', '{born!r}')")
    execute(f"UPDATE {dialect.prefix}format SET version = {FORMAT}")
