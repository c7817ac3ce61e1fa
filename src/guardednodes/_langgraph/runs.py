"""What a run was given beside its input. A resume loses it, so `recover` must show that it has the same."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from .._model.changes import to_json
from .._model.errors import InvalidKey
from .._model.fingerprint import fingerprint
from . import internals

_DEEPEST = 6  # how far into a setting that holds a client its other values are looked for


class RunFacts(NamedTuple):
    """The values of settings may be secrets, so only digests of them are here."""

    graph: str
    limit: int
    began_at: str = ""  # the checkpoint that the run loaded
    before: Sequence[str] = ()  # its breakpoints, or "*"
    after: Sequence[str] = ()
    concurrency: int | None = None
    configurable: Mapping[str, str] = {}
    metadata: Mapping[str, str] = {}
    context: str | None = None
    errors: Sequence[str] = ()  # those that its first step had saved already

    @classmethod
    def from_text(cls, text: str) -> RunFacts:
        return cls(**json.loads(text))


class Run:
    """One run of the outermost graph, as its guards share it."""

    def __init__(self, loop: internals.Loop) -> None:
        self.token = uuid.uuid4().hex
        self.facts = to_json({name: value for name, value in _facts_of(loop)._asdict().items() if value})


def run_of(loop: internals.Loop) -> Run:
    run: Run = loop.notes.get("run") or loop.notes.setdefault("run", Run(loop))
    return run


def _facts_of(loop: internals.Loop) -> RunFacts:
    config, thread = loop.config, str(loop.config["configurable"].get("thread_id"))
    configurable, metadata = ({k: digest(v, thread) for k, v in it.items()} for it in internals.settings_in(config))
    errors = (task.error for task in internals.saved_tasks(loop.saved_writes).values())
    before, after = (it if isinstance(it, str) else list(it) for it in loop.breakpoints)
    return RunFacts(
        graph_digest(loop.nodes, config),
        int(config["recursion_limit"]),
        loop.began_at,
        before,
        after,
        concurrency=config.get("max_concurrency"),
        configurable=configurable,
        metadata=metadata,
        context=None if loop.context is None else digest(loop.context, thread),
        errors=sorted({digest(error, thread) for error in errors if error}),
    )


def graph_digest(nodes: Mapping[str, Any], config: RunnableConfig | None) -> str:
    """A checkpoint does not say whose it is, and any graph with a node of the right name would run on from it."""
    labels = [(config or {}).get("metadata", {}).get(label) for label in internals.GRAPH_LABELS]
    return _short(ascii([list(map(str, labels)), _outline(nodes)]))


def _outline(nodes: Mapping[str, Any]) -> list[Any]:
    return [[name, _what_runs(internals.runnable_of(nodes[name]))] for name in sorted(nodes)]


def _what_runs(runnable: Any) -> Any:
    if isinstance(runnable, Pregel):
        return _outline(runnable.nodes)
    function = internals.function_of(runnable) or runnable
    while isinstance(function, functools.partial):
        function = function.func
    return function.__qualname__ if inspect.isroutine(function) else type(function).__qualname__


def digest(value: object, thread: str) -> str:
    """Salted with the thread, so that one guess can't be tried on a whole ledger at once."""
    return _short(ascii([thread, value if type(value) is str else _contents(value, _DEEPEST)]))


def _contents(value: Any, depth: int) -> Any:
    """An object with no fingerprint, such as a client, counts as its class and the plain values that it holds."""
    try:
        return [fingerprint(value)]
    except (InvalidKey, TypeError, ValueError):
        kind = getattr(value, "__qualname__", None) or type(value).__qualname__
    if isinstance(value, Mapping):
        parts = dict(value)
    elif isinstance(value, list | tuple):
        parts = dict(enumerate(value))
    elif dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    else:
        parts = dict(getattr(value, "__dict__", {}))
        if not hasattr(type(value), "model_fields"):
            parts = {name: part for name, part in parts.items() if _could_name_something(name, part)}
    return [str(kind), sorted([str(name), _contents(part, depth - 1)] for name, part in parts.items() if depth)]


def _could_name_something(name: str, value: object) -> bool:
    """A client's private numbers count what it has done, and would differ in another process."""
    return isinstance(value, str | uuid.UUID) or (type(value) is int and not name.startswith("_"))


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
