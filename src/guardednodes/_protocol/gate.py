"""The gate before an irreversible effect, or before an undo that a model asks for."""

from __future__ import annotations

from typing import Any

from .._model.errors import GateRefused
from .ops import Ask, Report, Steps, call
from .policy import Policy, Visit


def check(policy: Policy, state: Any, label: str) -> Steps[None]:
    if reason := (yield from refusal(policy, state)):
        yield from _stop(policy, label, reason)


def refusal(policy: Policy, state: Any) -> Steps[str | None]:
    """Why the check does not let this state through, if it does not."""
    if policy.check is None or (verdict := (yield call(policy.check, state))) is True:
        return None
    is_reason = isinstance(verdict, str) and verdict.rstrip(".")
    return verdict.rstrip(".") if is_reason else f"its check returned {verdict!r}, not True"


def confirm(visit: Visit, question: Ask) -> Steps[None]:
    if approved := (yield question):
        return
    unasked = "it needs a person's approval, and only a graph with a checkpointer can ask for that"
    yield from _stop(visit.policy, visit.told_as, unasked if approved is None else "a person said no")


def _stop(policy: Policy, label: str, reason: str) -> Steps[None]:
    yield Report("refused", policy.name)
    raise GateRefused(
        f"{label} was stopped at its gate: {reason}. Nothing was done. Correct the request before you try again."
    )
