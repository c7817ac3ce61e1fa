"""What the ledger needs of a database."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

from ..patience import Wait

T = TypeVar("T")
Row = tuple[Any, ...]


class Statement(NamedTuple):
    """SQL with `?` for each parameter. A `required` one that touches no row calls off its transaction."""

    sql: str
    params: Sequence[Any]
    required: bool = True


class Dialect(NamedTuple):
    """The words in which databases differ."""

    prefix: str  # of every table's name
    now: str  # epoch seconds, or NULL where the database runs on this process's clock
    serial: str
    id: str
    blob: str
    nul: str  # a blob of one zero byte
    clustered: str  # for a table that is only ever reached by its key
    pairs: str  # the rows (key, value) of a parameter that is a JSON object
    unlocked: str  # makes a SELECT lock its rows, and pass over those that are locked already
    joined: str  # the aggregate that joins texts with a separator
    concurrently: str  # builds an index while others write
    open_index: str  # a query that gives a row if the index of open entries can be used


class Link(Protocol):
    """One connection with a transaction open, whatever its driver. It raises that driver's errors."""

    connection: Any  # for the effect
    native: Any  # the driver's own, under any SQLAlchemy's

    async def run(self, sql: str, params: Sequence[Any] = ()) -> tuple[int, list[Row]]:
        """The count of rows touched, and any that it gives."""

    async def script(self, *statements: str) -> None: ...
    async def commit(self) -> None: ...
    def fenced(self) -> AbstractContextManager[None]:
        """While the effect runs. It raises `Misused` in the effect, if the driver can be made to."""


class Shared(Protocol):
    """A `Link`, with what its database needs if an effect is to share it. See `Session` for the errors."""

    link: Link

    async def apply(self, statements: Sequence[Statement], wait: float | None) -> bool:
        """False if a required one touched no row."""

    async def lend(self, effect: Callable[[], Awaitable[T]]) -> T: ...
    async def commit(self) -> None: ...


class Database(Protocol):
    """Connects and migrates on first use. Safe across threads.

    Each call is one try, which ends within its `wait`. Its only errors are `TryAgain` and `LedgerError`.
    """

    where: str  # with no password in it
    dialect: Dialect
    named_at: float | None  # when its program named it, until it has been opened
    threads: int  # how many can use it at once to any gain
    carry_alone: Callable[[Any], None] | None  # makes a batch of one `Ticket`, where that beats `query` and `apply`

    def query(self, sql: str, params: Sequence[Any], wait: Wait) -> list[Row]: ...

    def apply(self, statements: Sequence[Statement], wait: Wait, *, sync: bool) -> int | None:
        """One transaction. Gives the count of rows touched, or None if it was called off."""

    def send(self, ticket: Any, loop: asyncio.AbstractEventLoop | None) -> bool:
        """Put a `Ticket` in the next batch, without blocking. False if there can be none just now."""

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None: ...

    async def transact(self, source: object, work: Callable[[Shared], Awaitable[T]], *, is_async: bool) -> T:
        """One try at running work in a transaction that an effect will share."""

    def close(self) -> None:
        """Let go of connections. The next use opens new ones."""
