"""Choosing a ledger by its location."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import TYPE_CHECKING

from .._ledger.ledger import DEFAULT_LEASE, Ledger
from .._model.errors import GuardConfigError
from .._model.keys import FromContext
from .postgres import PostgresLedger
from .sqlite import SQLiteLedger
from .urls import is_postgres

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol


def open_ledger(
    path_or_url: str | os.PathLike[str],
    *,
    schema: str | None = None,
    lease: timedelta = DEFAULT_LEASE,
    serde: SerializerProtocol | None = None,
    create: bool = True,
    owner: FromContext | None = None,
) -> Ledger:
    """A `PostgresLedger` for a Postgres URL, and a `SQLiteLedger` for a path or a `sqlite:///` URL."""
    if isinstance(path_or_url, str):
        if is_postgres(path_or_url):
            return PostgresLedger(
                path_or_url, schema=schema or "public", lease=lease, serde=serde, create=create, owner=owner
            )
        path_or_url = path_or_url.removeprefix("sqlite:///")
        if "://" in path_or_url:
            raise GuardConfigError("A ledger's location is a path, sqlite:///path or a postgresql:// URL.")
    if schema is not None:
        raise GuardConfigError("schema is for a Postgres ledger, and this location is a SQLite file.")
    return SQLiteLedger(path_or_url, lease=lease, serde=serde, create=create, owner=owner)
