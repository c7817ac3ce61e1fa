"""Giving a resume the settings that the stopped run had. LangGraph forgets them, so each must match its digest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from ..._model.errors import GuardConfigError
from ..._model.record import Stop
from .. import internals
from ..runs import RunFacts, digest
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
    run, *others = (RunFacts.from_text(stop.run)._replace(began_at="", errors=()) for stop in stops)
    if any(other != run for other in others):
        raise NotTheSame("it was stopped in runs with different settings")
    if run.context != (None if context is None else digest(context, at.thread)):
        advice = "Give the same in context=" if run.context else "It had none, so leave context= out"
        raise NotTheSame(f"a resume would not have the context that its run had. {advice}")
    saved = dict(at.saved.metadata) if at.saved else {}
    config: dict[str, Any] = {name: value for name, value in given.items() if name in ("callbacks", "tags", "run_name")}
    sources = zip(internals.settings_in(given), internals.settings_in(at.graph.config or {}), strict=True)
    for part, (offered, bound) in zip(("configurable", "metadata"), sources, strict=True):
        wanted: Mapping[str, str] = getattr(run, part)
        if extra := sorted(bound.keys() - wanted.keys()):
            raise NotTheSame(f"this graph has {extra[0]!r} in its {part}, which its run did not have")
        config[part] = {name: _find(at, part, name, wanted[name], [offered, saved, bound]) for name in wanted}
    config["configurable"]["thread_id"] = at.thread
    config |= {"recursion_limit": run.limit, "max_concurrency": run.concurrency}
    return {"config": config, "context": context, "interrupt_before": run.before, "interrupt_after": run.after}


def _find(at: Position, part: str, name: str, wanted: str, sources: Sequence[Mapping[str, Any]]) -> Any:
    for value in (*(source[name] for source in sources if name in source), None):
        if digest(value, at.thread) == wanted:
            return value
    raise NotTheSame(f"its run had a value for {name!r} in its {part} that a resume would lack. Give that in config=")
