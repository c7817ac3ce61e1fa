"""Choosing a ledger by its location."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

from .._ledger.ledger import DEFAULT_LEASE, Ledger
from .._ledger.store import Opening
from .._model.arguments import require_bool
from .._model.errors import GuardConfigError, GuardError, LedgerError
from .._model.keys import FromContext
from .._protocol.ops import is_async
from .late import LateLedger
from .postgres import PostgresLedger
from .sqlite import SQLiteLedger
from .urls import Setting, is_postgres, unwrapped

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol

    from .mongodb import MongoStore
    from .redis import RedisStore

Location: TypeAlias = str | os.PathLike[str] | Setting
LOCATION_VARIABLE = "GUARDEDNODES_LEDGER"
_SERVERS = {"mongodb": "mongodb", "mongodb+srv": "mongodb", "redis": "redis", "rediss": "redis"}  # each one's extra


def open_ledger(
    path_or_url: Location | Callable[[], Location | Ledger | None] | EllipsisType = ...,
    *,
    schema: str | None = None,
    lease: timedelta = DEFAULT_LEASE,
    serde: SerializerProtocol | None = None,
    create: bool = True,
    owner: FromContext | None = None,
    assume_durable: bool = False,
) -> Ledger:
    """Give the ledger at a path, or at a `sqlite:///`, `postgresql://`, `mongodb://` or `redis://` URL.

    It connects at first use. With no location it reads `GUARDEDNODES_LEDGER` and `GUARDEDNODES_SCHEMA` at that moment,
    so guards can be made at import. A function is called at that moment too, and gives a location or a ledger.

    Args:
        path_or_url: It may be a `SecretStr` or a Pydantic URL. In a path, `~` is expanded, missing folders are made,
            and a relative one is fixed at once.
        schema: Keeps ledgers apart on one server. The default is "public".
        lease: How long a silent worker counts as alive.
        serde: The serializer for payloads. The default is LangGraph's.
        create: False raises `LedgerError` where there is no ledger yet.
        owner: `from_context(name)`, to say whose each entry is. By default an entry is its thread's.
        assume_durable: Vouches for a MongoDB or a Redis that hides its settings. It overrides Redis's check of syncing.
    """
    require_bool(assume_durable, "assume_durable")
    at = partial(
        open_ledger, schema=schema, lease=lease, serde=serde, create=create, owner=owner, assume_durable=assume_durable
    )
    if path_or_url is ...:
        return LateLedger(partial(_from_environment, at, schema), LOCATION_VARIABLE, lease, serde, owner)
    if callable(path_or_url):
        if is_async(path_or_url):
            raise GuardConfigError("open_ledger takes a plain function, not an async one. It only gives the location.")
        source = f"{_name_of(path_or_url)} at {id(path_or_url):#x}"
        return LateLedger(partial(_from_function, at, path_or_url, serde), source, lease, serde, owner)
    location = unwrapped(path_or_url)
    if isinstance(location, str):
        if extra := _server_in(location):
            store = _store_for(extra)(location, schema or "public", Opening(create), assume_durable=assume_durable)
            ledger = Ledger(store, lease, serde, owner, store.opening)
            ledger._options = store.on_command_line
            return ledger
        if is_postgres(location):
            return PostgresLedger(
                location, schema=schema or "public", lease=lease, serde=serde, create=create, owner=owner
            )
        location = location.removeprefix("sqlite:///")
        if "://" in location:
            raise GuardConfigError(
                "A ledger's location is a path, sqlite:///path, or a postgresql://, mongodb:// or redis:// URL."
            )
    if schema is not None:
        raise GuardConfigError("schema is for a ledger on a server, and this location is a SQLite file.")
    return SQLiteLedger(location, lease=lease, serde=serde, create=create, owner=owner)


def _server_in(location: str) -> str | None:
    return _SERVERS.get(location.partition(":")[0].strip().lower()) if ":" in location else None


def _store_for(extra: str) -> type[MongoStore | RedisStore]:
    try:
        if extra == "mongodb":
            from .mongodb import MongoStore

            return MongoStore
        from .redis import RedisStore
    except ImportError as error:
        raise LedgerError(
            f'That ledger needs the {extra} extra. Run pip install ".[{extra}]" in a clone of guardednodes. ({error})'
        ) from None
    return RedisStore


def schema_for(location: str, given: str | None) -> str | None:
    """The one that is given, or else the environment's."""
    has_schemas = is_postgres(location) or _server_in(location)
    return (os.environ.get("GUARDEDNODES_SCHEMA") or None) if given is None and has_schemas else given


def _from_environment(at: Callable[..., Ledger], schema: str | None) -> Ledger:
    if not (location := os.environ.get(LOCATION_VARIABLE, "").strip()):
        raise LedgerError(
            f"open_ledger() has no location, since {LOCATION_VARIABLE} is not set. Nothing was done. Set it to the "
            "path of a SQLite file or to a server's URL, the same in every worker, and run again."
        )
    return _opened(partial(at, location, schema=schema_for(location, schema)), LOCATION_VARIABLE)


def _from_function(at: Callable[..., Ledger], function: Callable[[], Any], serde: object) -> Ledger:
    source = f"open_ledger's function {_name_of(function)}"
    try:
        found = function()
    except Exception as error:  # its text may quote a setting
        raise LedgerError(f"{source} raised {type(error).__name__}, so nothing was done.") from error
    if isinstance(found, Ledger):
        if found._owner or found._own.codec.is_custom or serde:
            raise GuardConfigError(
                f"{source} gave a ledger, but the guards were made without its owner and its serde. Nothing was done. "
                "Have it give the location, and pass those to open_ledger."
            )
        return found
    if not unwrapped(found):
        raise LedgerError(f"{source} gave no location, so nothing was done. Set that up before the ledger is used.")
    return _opened(partial(at, found), source)


def _opened(open: Callable[[], Ledger], source: str) -> Ledger:
    """By now a job is running, and to that a wrong location is a ledger that can't be reached."""
    try:
        return open()
    except GuardError as error:
        raise LedgerError(f"The location from {source} can't be used, so nothing was done. {error}") from None


def _name_of(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__name__)
