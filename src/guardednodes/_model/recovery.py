"""What may be done about an effect when its work is rejected later."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, TypeAlias

from .arguments import require_bool, require_callable
from .entry import Entry
from .verdicts import Applied, NotApplied

IN_FLIGHT_FOR = timedelta(seconds=30)


class Engine(Protocol):
    """SQLAlchemy's `Engine` or `AsyncEngine`."""

    @property
    def dialect(self) -> Any: ...
    def dispose(self) -> Any: ...


TransactionOn: TypeAlias = bool | Engine
Reconcile: TypeAlias = Callable[[Entry], Applied | NotApplied | Awaitable[Applied | NotApplied | None] | None]
NotAppliedWhen: TypeAlias = (
    type[BaseException] | tuple[type[BaseException], ...] | list[type[BaseException]] | Callable[[Any], bool]
)


@dataclass(frozen=True)
class Idempotent:
    """An effect that changes nothing more when it runs again. It runs on every visit, and a rollback leaves it."""


@dataclass(frozen=True, kw_only=True)
class Undoable:
    """An undo, promote or discard is a guarded effect itself. These arguments are about it."""

    dedupes_for: timedelta | None = None
    own_key: bool = False
    reconcile: Reconcile | None = None
    in_flight_for: timedelta = IN_FLIGHT_FOR
    not_applied: NotAppliedWhen | None = None
    repeatable: bool = False
    transaction: TransactionOn = False


@dataclass(frozen=True)
class Isolated(Undoable):
    """An effect that works on a stage, out of sight. A commit calls `promote(entry)`, and a rollback `discard(entry)`.

    The keyword arguments guard those two, as `Reversible`'s guard an undo.
    """

    promote: Callable[[Entry], Any]
    discard: Callable[[Entry], Any]

    def __post_init__(self) -> None:
        require_callable(self.promote, "Isolated's promote")
        require_callable(self.discard, "Isolated's discard")


@dataclass(frozen=True)
class Reversible(Undoable):
    """An effect that can be taken back. A rollback calls `undo(entry)`, which is a guarded effect itself.

    `snapshot(state)` saves what the undo needs, before the effect. `repeatable` says that the undo is harmless to run
    twice, and also when the effect never happened. The other arguments are a guard's, and are about the undo.
    """

    undo: Callable[[Entry], Any]
    snapshot: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        require_callable(self.undo, "Reversible's undo")
        require_callable(self.snapshot, "Reversible's snapshot", optional=True)


@dataclass(frozen=True)
class Irreversible:
    """An effect with no way back. `check(state)` must return True first, and with `confirm` a person must approve."""

    check: Callable[[Any], Any] | None = None
    confirm: bool = False

    def __post_init__(self) -> None:
        require_callable(self.check, "Irreversible's check", optional=True)
        require_bool(self.confirm, "Irreversible's confirm")


Recovery: TypeAlias = Idempotent | Isolated | Reversible | Irreversible
