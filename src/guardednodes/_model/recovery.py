"""What may be done about an effect when its work is rejected later."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeAlias

from .entry import Entry
from .errors import GuardConfigError

NotAppliedWhen: TypeAlias = (
    type[BaseException] | tuple[type[BaseException], ...] | list[type[BaseException]] | Callable[[Any], bool]
)


def require_callable(value: object, argument: str, *, optional: bool = False, takes: int | None = 1) -> None:
    """A callback that can't start would be found only when it is needed, and would look like a doubt."""
    if optional and value is None:
        return
    if not callable(value):
        raise GuardConfigError(f"{argument} must be a function, not {value!r}.")
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise GuardConfigError(f"{argument} is a generator, so calling it does nothing. Use return, not yield.")
    try:
        signature = inspect.signature(value, follow_wrapped=False)
    except ValueError:  # a built-in that does not say
        return
    try:
        if takes is not None:
            signature.bind(*[None] * takes)
    except TypeError:
        raise GuardConfigError(
            f"{argument} is called with {takes} positional argument(s), but takes {signature}."
        ) from None


def require_bool(value: object, argument: str) -> None:
    if not isinstance(value, bool):
        raise GuardConfigError(f"{argument} must be True or False, not {value!r}.")


@dataclass(frozen=True)
class Idempotent:
    """Running it again changes nothing more, so it runs on every visit. A rollback leaves it."""


@dataclass(frozen=True, kw_only=True)
class Undoable:
    """An undo, promote or discard is a guarded effect itself. These arguments are about it."""

    dedupes_for: timedelta | None = None
    reconcile: Callable[[Entry], Any] | None = None
    in_flight_for: timedelta = timedelta(seconds=30)
    not_applied: NotAppliedWhen | None = None
    repeatable: bool = False


@dataclass(frozen=True)
class Isolated(Undoable):
    """It acts on a stage that nobody else sees. A commit promotes the stage, and a rollback discards it."""

    promote: Callable[[Entry], Any]
    discard: Callable[[Entry], Any]

    def __post_init__(self) -> None:
        require_callable(self.promote, "Isolated's promote")
        require_callable(self.discard, "Isolated's discard")


@dataclass(frozen=True)
class Reversible(Undoable):
    """A rollback calls `undo(entry)`. `snapshot(state)` saves what that needs, before the effect."""

    undo: Callable[[Entry], Any]
    snapshot: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        require_callable(self.undo, "Reversible's undo")
        require_callable(self.snapshot, "Reversible's snapshot", optional=True)


@dataclass(frozen=True)
class Irreversible:
    """There is no way back. `check(state)` must return True first, and with `confirm` a person must approve."""

    check: Callable[[Any], Any] | None = None
    confirm: bool = False

    def __post_init__(self) -> None:
        require_callable(self.check, "Irreversible's check", optional=True)
        require_bool(self.confirm, "Irreversible's confirm")


Recovery: TypeAlias = Idempotent | Isolated | Reversible | Irreversible
