"""Uses of a guard that would give a wrong result, and that show only in a run."""

from __future__ import annotations

import contextlib
import inspect
from enum import Enum
from typing import Any

from .._model.errors import GateRefused, GuardConfigError
from .._protocol.attempt import proves_not_applied
from .._protocol.ops import Steps
from .._protocol.policy import Outcome, Policy
from .replay import trace


def identity_of(function: Any, name: str, *, is_node: bool = False) -> tuple[str, object]:
    """The same for every guard that is made of one function, as by a factory that runs for each job.

    A graph's nodes are made once, so two from `notifier("email")` and `notifier("sms")` are told apart.
    """
    given = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    function = inspect.unwrap(getattr(function, "func", function))
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # it has no value yet
            given.append(cell.cell_contents)
    settings = [value for value in given if isinstance(value, str | Enum)] if is_node else []
    return name, (getattr(function, "__code__", type(function)), settings)


def checked(policy: Policy, effect: tuple[str, object], id: object, steps: Steps[Outcome]) -> Steps[Outcome]:
    """A visit, unless it is under a cache, or another function has had its name and its key in this run.

    `id` stands for those two, if it has a key. One function may take over from another that did nothing.
    """
    if (own := trace.current()) is None:
        return (yield from steps)
    levels = own.task.frame.levels
    if cached := [level.name for level in levels if level.is_cached]:
        raise GuardConfigError(
            f"{policy.name} runs under the cache_policy of {cached[0]}, which would hand one run's result to another, "
            "so nothing was done. Drop that cache_policy. A ledger replays a result where that is right."
        )
    functions: dict[object, tuple[str, object]] = levels[-1].notes.setdefault("functions", {})
    if id is not None and (first := functions.setdefault(id, effect)) != effect:
        raise GuardConfigError(
            f"{effect[0]} has the name {policy.name!r} and the key of another function, {first[0]}, so it would be "
            "taken for that one, and never run. Nothing was done. Give it a name= of its own."
        )
    try:
        outcome = yield from steps
    except Exception as error:
        if isinstance(error, GateRefused) or proves_not_applied(policy, error):
            functions.pop(id, None)
        raise
    if outcome.how == "refused":
        functions.pop(id, None)
    return outcome
