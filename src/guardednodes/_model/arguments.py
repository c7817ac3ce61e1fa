"""Checks of the arguments that users give."""

import inspect
from datetime import timedelta

from .errors import GuardConfigError, InvalidKey
from .keys import Absent, as_text


def seconds(value: object, argument: str, *, positive: bool = False) -> float:
    if not isinstance(value, timedelta):
        raise GuardConfigError(f"{argument} must be a timedelta, such as timedelta(seconds=30), not {value!r}.")
    if value < timedelta(0) or (positive and not value):
        raise GuardConfigError(f"{argument} must be {'more than zero' if positive else 'zero or more'}.")
    return value.total_seconds()


def sought(value: object, argument: str) -> str | None:
    """A key part or an owner, spelt as it is stored."""
    try:
        return None if value is None else as_text(value, argument)
    except (Absent, InvalidKey):
        raise GuardConfigError(
            f"{argument} must be text that is not blank, a number or a UUID, not {value!r:.80}."
        ) from None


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
