"""The stored format, which is 2. Once it is released it is never edited, and a change needs a migration."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._model.errors import GuardConfigError, LedgerError
from .._model.record import BORN
from .sql import INDEXED_LENGTH, Dialect, Row

Execute = Callable[[str], list[Row]]

FORMAT = 2
TABLES = (
    """CREATE TABLE {entries} (
        id {id} NOT NULL PRIMARY KEY,
        version BIGINT NOT NULL,
        name TEXT NOT NULL,
        status TEXT NOT NULL,
        thread_id TEXT,
        owner TEXT,
        is_open BOOLEAN NOT NULL,
        is_bare BOOLEAN NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        lease_until DOUBLE PRECISION NOT NULL,
        fields TEXT NOT NULL,
        history TEXT NOT NULL,
        request {blob},
        result {blob},
        snapshot {blob}
    )""",
    """CREATE TABLE {marks} (
        id {id} PRIMARY KEY,
        value TEXT NOT NULL,
        thread_id TEXT,
        updated_at DOUBLE PRECISION NOT NULL
    ) {clustered}""",
)
INDEXES = (
    "CREATE INDEX guardednodes_by_age ON {entries} (created_at, id)",
    "CREATE INDEX guardednodes_open_by_age ON {entries} (created_at, id) WHERE is_open",
    *(
        f"CREATE INDEX guardednodes_{name} ON {{{table}}} (substr({column}, 1, {INDEXED_LENGTH}), {order}) "
        f"WHERE {column} IS NOT NULL"
        for name, table, column, order in [
            ("by_thread", "entries", "thread_id", "created_at, id"),
            ("by_owner", "entries", "owner", "created_at, id"),
            ("marks_by_thread", "marks", "thread_id", "id"),
        ]
    ),
)


class OldFormat(LedgerError):
    """It must be migrated first."""


def stored_format(execute: Execute, dialect: Dialect, where: str, *, exists: bool, create: bool) -> int:
    """The ledger's format version, or 0 where there is none yet. It only reads."""
    if not exists:
        if not create:
            raise no_ledger(where)
        return 0
    rows = execute(f"SELECT version FROM {dialect.prefix}format")
    return checked_format(rows[0][0] if len(rows) == 1 else None, where)


def checked_format(version: object, where: str) -> int:
    if not isinstance(version, int) or version < 1:
        raise LedgerError(f"The ledger at {where} is corrupt: it has no format version. Restore a backup.")
    if version > FORMAT:
        raise LedgerError(
            f"The ledger at {where} has format {version}, from a newer release; this one reads up to "
            f"{FORMAT}. It was left untouched. Upgrade guardednodes."
        )
    return version


def checked_name(schema: str) -> str:
    if not isinstance(schema, str) or not re.fullmatch(r"[\w-]+", schema) or len(schema.encode()) > 63:
        raise GuardConfigError(f"schema must be up to 63 letters, digits, '_' or '-', not {schema!r}.")
    return schema


def no_ledger(where: str) -> LedgerError:
    return LedgerError(f"There is no ledger at {where}, and none was created. Check the location.")


def old_format(where: str, on_command_line: str) -> OldFormat:
    return OldFormat(
        f"The ledger at {where} has format 1, from an earlier release, so nothing was done. Stop every worker that "
        f"uses it, run `guardednodes migrate {on_command_line}`, and then start the new ones."
    )


def creation(dialect: Dialect, born: float) -> list[str]:
    """The statements that make a new ledger. The first table's name is the one that every release looks for."""
    first = [
        "CREATE TABLE {prefix}format (version INTEGER NOT NULL)",
        f"INSERT INTO {{prefix}}format VALUES ({FORMAT})",
    ]
    last = f"INSERT INTO {{marks}} VALUES ('{BORN}', '{born!r}', NULL, {born!r})"
    return list(map(dialect.fill, [*first, *TABLES, *INDEXES, last]))
