"""Every error that the library raises."""

from __future__ import annotations

from collections.abc import Sequence

from .entry import Entry

# Attributes are optional keywords, so the default pickling (message, then __dict__) rebuilds each error.


class GuardError(RuntimeError):
    """The base of all errors here. LangGraph's default `RetryPolicy` does not retry it."""

    _stopped_by: str | None = None  # an entry that is settled, but holds its job up: it is paused, or lacks a result


class GuardConfigError(GuardError):
    """An argument, or an effect's result, can't work as given."""


class InvalidKey(GuardError):
    """A key or a request is missing, or can't be told apart reliably."""

    _of_context = False  # the fault is the caller's, and says nothing about the job


class KeyConflict(GuardError):
    """A key that is already in use came with another request."""


class StaleFlag(GuardError):
    """The flag is set, but may stand for another effect than this one."""


class ImpureNode(GuardError):
    """A guarded effect was reached from inside a pure node."""


class GateRefused(GuardError):
    """The check, or the person who was asked, did not let an irreversible effect through."""


class LedgerError(GuardError):
    """The ledger can't be opened, read or written, or doesn't hold what was asked for."""


class EffectRunning(GuardError):
    """Another worker holds this key, and did not finish in time."""


class EffectPaused(GuardError):
    """Somebody has paused this effect, so nothing was sent. It is no failure, and nothing is rolled back."""


class EffectInDoubt(GuardError):
    """The effect may or may not have happened. `entry` is its entry."""

    entry: Entry
    _raised: Sequence[str] = ()  # see `Record.raised`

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


class Returned(Exception):
    """An effect has returned, in a way that the protocol takes as an exception. Its caller gets the result."""


class NoVerdict(Returned):
    """An effect has returned, but its result does not show whether it happened. No `not_applied` matches this."""

    def __init__(self, why: str, result: object = None, error: Exception | None = None) -> None:
        super().__init__(why)
        self.result, self.error = result, error

    def outcome(self) -> object:
        """What the caller gets, once the doubt is recorded."""
        if self.error is not None:
            raise self.error
        return self.result


def is_a(kind: type, name: str) -> bool:
    """Whether an exception class is, or derives from, the one with this name. So LangGraph's need no import."""
    return any(base.__name__ == name for base in kind.__mro__)


def full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in an exception group, at any depth, or else the error itself."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for part in error.exceptions for leaf in leaves(part)]
    return [error]


def class_names(error: BaseException) -> tuple[str, ...]:
    """Its own class, then every other that it or an error in it is an instance of. Short names may clash."""
    kinds = {kind for it in (error, *leaves(error)) for kind in type(it).__mro__ if issubclass(kind, Exception)}
    return (full_name(type(error)), *sorted(map(full_name, kinds - {type(error)})))


_CANCELLATIONS = ("CancelledError", "KeyboardInterrupt")  # how a run ends when somebody means it to


def is_cancellation(error: BaseException | None) -> bool:
    return not isinstance(error, Exception | None) and any(is_a(type(error), name) for name in _CANCELLATIONS)


def is_control_flow(error: BaseException) -> bool:
    """Whether this is how LangGraph pauses or routes a run, as with an interrupt. Nothing may swallow it."""
    return is_a(type(error), "GraphBubbleUp")
