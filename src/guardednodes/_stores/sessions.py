"""What a transaction that is shared with an effect is, on either database."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from .._ledger.store import Commit, Misused
from .sql import STATEMENTS, Dialect, Row, steps_of

ENDED = "rolled its transaction back, or went on after an error had ended it"
COMMITS = "tried to commit its transaction, or to start another"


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


async def write(link: Link, dialect: Dialect, commit: Commit) -> bool:
    """Gives False if it is stale, perhaps with some of it written."""
    for name, *params in steps_of(commit):
        sql, _, is_required = STATEMENTS[name]
        if not (await link.run(dialect.fill(sql), params))[0] and is_required:
            return False
    return True


def causes_of(error: BaseException) -> list[BaseException]:
    """Itself first. A driver's error may be wrapped by SQLAlchemy, and then by the effect."""
    causes = [error]
    while len(causes) < 10 and (cause := causes[-1].__cause__ or causes[-1].__context__):
        causes.append(cause)
    return causes


def misuse_in(error: BaseException, is_misuse: Callable[[BaseException], str | None]) -> Misused | None:
    whats = (str(cause) if isinstance(cause, Misused) else is_misuse(cause) for cause in causes_of(error))
    return next(map(Misused, filter(None, whats)), None)
