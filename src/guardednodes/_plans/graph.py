"""What a plan's graph and its mirror's have in common: the state, the wiring, and retries.

A step that fails does not raise, since LangGraph would cancel its siblings. It notes the failure in a
private channel, and the run turns aside once the whole round has finished.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

from langgraph.channels import UntrackedValue
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import RetryPolicy
from typing_extensions import TypedDict

from .._adapter import context
from .._adapter.dual import DualNode
from .._adapter.state import fields
from .._core.errors import PlanError, summary
from .._core.ops import Steps
from .._core.targets import Target
from .._drivers.scope import require_impure
from .._guard.node import NodeGuard
from .steps import RESERVED_PREFIX, Layout, Step

BEGIN = f"{RESERVED_PREFIX}begin"
KEYS, BUILT, FAILED, CAUSE = (f"guardednodes_{name}" for name in ("keys", "built", "failed", "cause"))
Values = dict[str, Any]
_make_typed_dict: Any = TypedDict


def _merge(old: Mapping[str, Any], new: Mapping[str, Any] | None) -> dict[str, Any]:
    return {} if new is None else {**old, **new}


_PRIVATE: dict[str, Any] = {
    KEYS: dict,  # step: its key's parts, taken from the input
    BUILT: Annotated[dict, _merge],  # entry id: the key that this run saw it done under, or its rollback's token
    FAILED: Annotated[dict, _merge],  # step: how it failed
}
_Failures = _make_typed_dict("Failures", {FAILED: _PRIVATE[FAILED]})


class PlanGraph:
    def __init__(self, layout: Layout, schema: type[Any], options: Mapping[str, Any]) -> None:
        if not fields(schema):
            raise PlanError(f"A plan compiles for a TypedDict, dataclass or Pydantic state, not {schema!r}.")
        self.layout = layout
        self._schema = schema
        self._options = dict(options)
        retry = self._options.pop("retry_policy", None)
        self._retry: Sequence[RetryPolicy] = (retry,) if isinstance(retry, RetryPolicy) else retry or ()
        hints = dict.fromkeys([*(step.function.state_hint for step in layout.steps.values()), schema])
        self._views = {hint: found for hint in hints if (found := fields(hint))}
        self.fields = {name: hint for view in self._views.values() for name, hint in view.items()} | fields(schema)
        # An exception can't be checkpointed, so the cause lasts only as long as the process.
        cause = Annotated[Any, UntrackedValue(Any, guard=False)]
        self._everything = _make_typed_dict("PlanState", {**self.fields, **_PRIVATE, CAUSE: cause})
        for_builder = self._options.keys() & {"context_schema", "input_schema", "output_schema"}
        self.builder: Any = StateGraph(schema, **{name: self._options.pop(name) for name in for_builder})

    def add(self, name: str, protocol: Callable[[Values], Steps[Any]], about: object = None) -> None:
        node = DualNode(name, protocol, self.layout.store, about=about)
        retry = self._retry if name in self.layout.steps else None
        self.builder.add_node(name, node, input_schema=self._everything, retry_policy=retry or None)

    def wire(self, rounds: Sequence[Sequence[str]], last: str, on_failure: str) -> None:
        self.builder.add_edge(START, BEGIN)
        source = BEGIN
        for number, names in enumerate(rounds, 1):
            self.branch(source, names, on_failure)
            source = names[0]
            if len(names) > 1:
                source = f"{RESERVED_PREFIX}join_{number}"
                self.builder.add_node(source, lambda values: None, input_schema=_Failures)
                for name in names:
                    self.builder.add_edge(name, source)
        self.branch(source, [last], on_failure)

    def branch(self, source: str, onward: Sequence[str], on_failure: str) -> None:
        def route(values: Any) -> list[str]:
            return [on_failure] if values[FAILED] else list(onward)

        route.__annotations__ = {"values": _Failures}
        self.builder.add_conditional_edges(source, route, [*onward, on_failure])

    def finished(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        graph: CompiledStateGraph[Any, Any, Any, Any] = self.builder.compile(**self._options)
        graph.stream_channels = [name for name in graph.stream_channels or () if name not in (*_PRIVATE, CAUSE)]
        return graph

    def view(self, step: Step, values: Values) -> Any:
        """The state as LangGraph would hand it to this step."""
        return self._as(step.function.state_hint, values)

    def _as(self, hint: Any, values: Values) -> Any:
        schema = hint if hint in self._views else self._schema
        picked = {name: values[name] for name in self._views[schema] if name in values}
        return schema(**picked) if dataclasses.is_dataclass(schema) or hasattr(schema, "model_fields") else picked

    def take_keys(self, values: Values) -> dict[str, list[str]]:
        require_impure("of a plan")
        thread_id = context.where().thread_id
        views: dict[Any, Any] = {}
        keys = {}
        for name, step in self.layout.steps.items():
            if isinstance(step, NodeGuard) and step.key:
                if (hint := step.function.state_hint) not in views:
                    try:
                        views[hint] = self._as(hint, values)
                    except (TypeError, ValueError):  # it needs fields that later steps will set
                        views[hint] = self._as(self._schema, values)
                keys[name] = list(step.key.parts(views[hint], thread_id))
        return keys

    def targets(self, values: Values, names: Iterable[str]) -> list[Target]:
        where = context.where()
        guards = ((name, self.layout.recorded[name]) for name in names)
        return [guard.target(tuple(values[KEYS][name]), where, guard.flag_in(values)) for name, guard in guards]

    def will_retry(self, error: Exception) -> bool:
        """Whether LangGraph would run the step again, if this were raised."""
        info = context.execution_info()
        for policy in self._retry:
            rule: Any = policy.retry_on
            if isinstance(rule, Sequence):
                rule = tuple(rule)
            if isinstance(error, rule) if isinstance(rule, type | tuple) else rule(error):
                return info is not None and info.node_attempt < policy.max_attempts
        return False


def failure(step: str, error: Exception) -> Values:
    return {FAILED: {step: summary(error)}, CAUSE: error}
