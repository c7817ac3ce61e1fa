"""Every error that the library raises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .entry import Entry

# Attributes are optional keywords, so the default pickling (message, then __dict__) rebuilds each error.


class GuardError(RuntimeError):
    """The base of all errors here. LangGraph's default `RetryPolicy` does not retry it."""


class GuardConfigError(GuardError):
    """An argument, or an effect's result, can't work as given."""


class InvalidKey(GuardError):
    """A key or a request is missing, or can't be told apart reliably."""


class KeyConflict(GuardError):
    """A key that is already in use came with another request."""


class StaleFlag(GuardError):
    """The flag is set, but the ledger knows of nothing that set it."""


class ImpureNode(GuardError):
    """A guarded effect was reached from inside a pure node."""


class GateRefused(GuardError):
    """The check, or the person who was asked, did not let an irreversible effect through."""


class LedgerError(GuardError):
    """The ledger can't be opened, read or written, or doesn't hold what was asked for."""


class EffectRunning(GuardError):
    """Another worker holds this key, and did not finish in time."""


class EffectInDoubt(GuardError):
    """The effect may or may not have happened. `entry` is its entry."""

    entry: Entry

    def __init__(self, message: str, *, entry: Entry | None = None) -> None:
        super().__init__(message)
        if entry is not None:
            self.entry = entry


class EffectUndone(GuardError):
    """The effect is being undone, or has been. `by_mirror` says that it stays so until a `redo`."""

    def __init__(self, message: str, *, by_mirror: bool = False) -> None:
        super().__init__(message)
        self.by_mirror = by_mirror


class PlanError(GuardError):
    """The steps don't make a plan that can be run safely."""


class CannotUndo(GuardError):
    """A mirror met work that has no way back. It undid nothing."""


class RolledBack(GuardError):
    """A plan failed and undid its work. `undone` names the effects, in the order of their undos."""

    def __init__(self, message: str, *, undone: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.undone = tuple(undone)


class RollbackStuck(GuardError):
    """A rollback can't go on. `undone` and `remaining` name the effects on each side."""

    def __init__(self, message: str, *, undone: Sequence[str] = (), remaining: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.undone = tuple(undone)
        self.remaining = tuple(remaining)


def label(name: str, parts: Sequence[str]) -> str:
    """How messages name one effect: `shop.charge['A-1']`."""
    return f"{name}{list(parts)}" if parts else name


def summary(error: BaseException) -> str:
    """An exception as bounded text that every database can store."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return storable(f"{type(error).__name__}: {text}"[:2000] if text else type(error).__name__)


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which databases refuse."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")
