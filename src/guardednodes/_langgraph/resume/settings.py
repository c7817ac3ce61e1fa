"""Giving a resume the settings that the stopped run had. LangGraph forgets them, so each must match its digest."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from ..._guard.state import read
from ..._model.errors import GuardConfigError
from ..._model.record import Stop
from .. import internals
from ..digests import UNKNOWN, digest
from ..runs import ITSELF, RunFacts, context_digests
from .position import Position


class NotTheSame(Exception):
    """Its text says which setting can't be had."""


def checked_config(config: Any) -> RunnableConfig:
    known = RunnableConfig.__annotations__
    if not isinstance(config, dict | None) or not all(name in known for name in config or ()):
        raise GuardConfigError(
            'config must be a run\'s config, such as {"configurable": {"user_id": ...}}, or a function that gives one '
            "for a thread's id."
        )
    return cast(RunnableConfig, config or {})


def arguments_for(at: Position, stops: Sequence[Stop], context: object, given: RunnableConfig) -> dict[str, Any]:
    """The arguments of `stream`, beside its input. `given` is the caller's `config=`."""
    runs = [RunFacts.from_text(stop.run) for stop in stops]
    for run in runs:
        _require_context(at, run, context)
    run, *others = (run._replace(context={}, errors=()) for run in runs)
    if any(other != run for other in others):
        raise NotTheSame("it was stopped in runs with different settings")
    bound = internals.settings_in(at.graph.config or {})
    if extra := sorted(bound.keys() - run.configurable.keys()):
        raise NotTheSame(f"this graph has {extra[0]!r} in its configurable, which its run did not have")
    saved = dict(at.saved.metadata) if at.saved else {}
    sources = [internals.settings_in(given), saved, bound, *({"thread_id": it} for it in _spellings(at.thread))]
    config = {
        **{name: value for name, value in given.items() if name in ("callbacks", "tags", "run_name")},
        "configurable": {name: _find(at, name, wanted, sources) for name, wanted in run.configurable.items()},
        # It is for tracing, and differs from run to run by nature, so it need not match.
        "metadata": {**internals.own_metadata(saved, but=run.configurable), **(given.get("metadata") or {})},
        "recursion_limit": run.limit,
        "max_concurrency": run.concurrency,
    }
    return {"config": config, "context": context, "interrupt_before": run.before, "interrupt_after": run.after}


def _require_context(at: Position, run: RunFacts, context: object) -> None:
    if not run.context or context is None:
        if run.context or context is not None:
            advice = "Give the same in context=" if run.context else "It had none, so leave context= out"
            raise NotTheSame(f"a resume would not have the context that its run had. {advice}")
        return
    found = context_digests(context, at.thread)
    found |= {name: digest(read(context, name), at.thread) for name in run.context.keys() - found.keys()}
    for name in sorted(found, reverse=True):
        what = f"the field {name!r} of its run's context" if name != ITSELF else "its run's context"
        if run.context.get(name) == UNKNOWN:
            raise NotTheSame(f"{what} was too large to be compared with another")
        if run.context.get(name) != found[name]:
            raise NotTheSame(f"{what} was not as it is in context=")


def _spellings(thread: str) -> Iterator[object]:
    """A thread's id is stored as text, and may have been passed as something else."""
    for kind in (str, int, uuid.UUID):
        with contextlib.suppress(ValueError):
            yield kind(thread)


def _find(at: Position, name: str, wanted: str, sources: Sequence[Mapping[str, Any]]) -> Any:
    if wanted == UNKNOWN:
        raise NotTheSame(f"{name!r} in its run's configurable was too large to be compared with another")
    for value in (*(source[name] for source in sources if name in source), None):
        if digest(value, at.thread) == wanted:
            return value
    raise NotTheSame(
        f"its run had a value for {name!r} in its configurable that a resume would lack. Give that in config="
    )
