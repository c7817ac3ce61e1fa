"""What a run was given beside its input. A resume loses it, so `recover` must show that it has the same."""

from __future__ import annotations

import functools
import inspect
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from .._model.changes import to_json
from . import internals
from .digests import UNKNOWN, attributes, digest, short

ITSELF = ""  # among the digests of a context's fields: that of its class, or of its value if it has no fields


class RunFacts(NamedTuple):
    """The values of settings may be secrets, so only digests of them are here."""

    graph: str
    limit: int
    before: Sequence[str] = ()  # its breakpoints, or "*"
    after: Sequence[str] = ()
    concurrency: int | None = None
    configurable: Mapping[str, str] = {}
    context: Mapping[str, str] = {}
    errors: Sequence[str] = ()  # those that its first step had saved already

    @classmethod
    def from_text(cls, text: str) -> RunFacts:
        return cls(**json.loads(text))


class Run:
    """One run of the outermost graph, as its guards share it. `text` is its `RunFacts`."""

    def __init__(self, loop: internals.Loop) -> None:
        self.token, self._context = uuid.uuid4().hex, loop.context
        config = loop.config
        self._thread = thread = str(config["configurable"].get("thread_id"))
        errors = (task.error for task in internals.saved_tasks(loop.saved_writes).values())
        before, after = (it if isinstance(it, str) else list(it) for it in loop.breakpoints)
        facts = RunFacts(graph_digest(loop.nodes, config), int(config["recursion_limit"]), before, after)
        self._set(
            facts._replace(
                concurrency=config.get("max_concurrency"),
                configurable={name: digest(value, thread) for name, value in internals.settings_in(config).items()},
                context=context_digests(loop.context, thread),
                errors=sorted({digest(error, thread) for error in errors if error}),
            )
        )

    def _set(self, facts: RunFacts) -> None:
        self._facts, self.text = facts, to_json({name: value for name, value in facts._asdict().items() if value})

    def note_key_part(self, context: object, name: str, value: object) -> None:
        """`from_context` may read a property, which no digest of the context's fields would cover."""
        if context is self._context and name not in self._facts.context:
            self._set(self._facts._replace(context={**self._facts.context, name: digest(value, self._thread)}))


def run_of(loop: internals.Loop) -> Run:
    run: Run = loop.notes.get("run") or loop.notes.setdefault("run", Run(loop))
    return run


def context_digests(context: object, thread: str) -> dict[str, str]:
    """By field, so that one which differs can be named."""
    if context is None:
        return {}
    try:
        fields = attributes(context)
    except Exception:
        return {ITSELF: UNKNOWN}
    found = {ITSELF: type(context).__qualname__ if fields else context, **fields}
    return {name: digest(value, thread) for name, value in found.items()}


def graph_digest(nodes: Mapping[str, Any], config: RunnableConfig | None) -> str:
    """A checkpoint does not say whose it is, and any graph with a node of the right name would run on from it."""
    labels = [(config or {}).get("metadata", {}).get(label) for label in internals.GRAPH_LABELS]
    return short(ascii([list(map(str, labels)), _outline(nodes)]))


def _outline(nodes: Mapping[str, Any]) -> list[Any]:
    return [[name, _what_runs(internals.runnable_of(nodes[name]))] for name in sorted(nodes)]


def _what_runs(runnable: Any) -> Any:
    if isinstance(runnable, Pregel):
        return _outline(runnable.nodes)
    function = internals.function_of(runnable) or runnable
    while isinstance(function, functools.partial):
        function = function.func
    return function.__qualname__ if inspect.isroutine(function) else type(function).__qualname__
