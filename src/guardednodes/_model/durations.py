"""Durations as users give them."""

from datetime import timedelta

from .errors import GuardConfigError


def seconds(value: object, argument: str, *, positive: bool = False) -> float:
    if not isinstance(value, timedelta):
        raise GuardConfigError(f"{argument} must be a timedelta, such as timedelta(seconds=30), not {value!r}.")
    if value < timedelta(0) or (positive and not value):
        raise GuardConfigError(f"{argument} must be {'more than zero' if positive else 'zero or more'}.")
    return value.total_seconds()
