"""What a plan's graph and its mirror's have in common: the state, the wiring, and retries.

A step that fails does not raise, since LangGraph would cancel its siblings. It notes the failure in a
private channel, and the run turns aside once the whole round has finished.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from langgraph.channels import LastValue, UntrackedValue
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import RetryPolicy

from ..._drivers.scope import require_impure
from ..._model.errors import PlanError
from ..._model.text import summary
from ..._protocol.ops import Steps
from ..._protocol.targets import Target
from .. import context, internals
from ..dual import DualNode
from ..node_guard import NodeGuard
from ..schemas import as_schema, as_schema_so_far, fields, typed_dict
from .steps import RESERVED_PREFIX, Layout, Step

BEGIN = f"{RESERVED_PREFIX}begin"
KEYS, BUILT, WROTE, FAILED, CAUSE = (f"guardednodes_{name}" for name in ("keys", "built", "wrote", "failed", "cause"))
Values = dict[str, Any]


def _merge(old: Mapping[str, Any], new: Mapping[str, Any] | None) -> dict[str, Any]:
    return {} if new is None else {**old, **new}


_PRIVATE: dict[str, Any] = {
    KEYS: dict,  # step: its key's parts, taken from the input
    BUILT: Annotated[dict, _merge],  # entry id: the key that this run saw it done under, or its rollback's token
    WROTE: Annotated[dict, _merge],  # a step that runs beside others: the fields with no reducer that it wrote
    FAILED: Annotated[dict, _merge],  # step: how it failed
}
_Failures = typed_dict("Failures", {FAILED: _PRIVATE[FAILED]})


class _AnyWriter(LastValue[Any]):
    """LangGraph would end the run at two writes in one round, with the work half done. The join looks instead."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])


def _has_failed_by_now(update: Any) -> bool:
    """An earlier failure counts too, since `update_state` asks a step's router again."""
    earlier = internals.channels().get(FAILED)
    return bool((isinstance(update, dict) and update.get(FAILED)) or (earlier and earlier.get()))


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
        self._everything = typed_dict("PlanState", {**self.fields, **_PRIVATE, CAUSE: cause})
        for_builder = self._options.keys() & {"context_schema", "input_schema", "output_schema"}
        self.builder: Any = StateGraph(schema, **{name: self._options.pop(name) for name in for_builder})

    def add(self, name: str, protocol: Callable[[Values], Steps[Any]], about: object = None) -> None:
        node = DualNode(name, protocol, next(iter(self.layout.recorded.values()), None), about=about)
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
                self.add(source, partial(self.join, source, names))
                for name in names:
                    self.builder.add_edge(name, source)
        self.branch(source, [last], on_failure)

    def join(self, name: str, steps: Sequence[str], values: Values) -> Steps[Any]:
        """After a round of several steps."""
        yield from ()

    def start(self, values: Values) -> Values:
        """The private channels at the start of a run, on a thread that may have had others."""
        return {KEYS: self.take_keys(values), BUILT: None, WROTE: None, FAILED: None, CAUSE: None}

    def branch(self, source: str, onward: Sequence[str], on_failure: str) -> None:
        def route(values: Any) -> list[str]:
            has_failed = _has_failed_by_now(values) if source in self.layout.steps else values[FAILED]
            return [on_failure] if has_failed else list(onward)

        route.__annotations__ = {"values": _Failures}
        self.builder.add_conditional_edges(source, route, [*onward, on_failure])

    def finished(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        self.plain_fields = {name for name in self.fields if type(self.builder.channels.get(name)) is LastValue}
        for name in self.plain_fields:
            self.builder.channels[name] = _AnyWriter(self.builder.channels[name].typ, name)
        graph: CompiledStateGraph[Any, Any, Any, Any] = self.builder.compile(**self._options)
        graph.stream_channels = [name for name in graph.stream_channels or () if name not in (*_PRIVATE, CAUSE)]
        for step in self.layout.steps.keys() & self.builder.branches.keys():
            internals.route_on_its_update(graph, step)
        return graph

    def view(self, step: Step, values: Values) -> Any:
        """The state as LangGraph would hand it to this step."""
        return as_schema(self._schema_of(step), values)

    def _schema_of(self, step: Step) -> Any:
        return step.function.state_hint if step.function.state_hint in self._views else self._schema

    def take_keys(self, values: Values) -> dict[str, list[str]]:
        require_impure("of a plan")
        where = context.where()
        views: dict[Any, Any] = {}
        keys = {}
        for name, step in self.layout.steps.items():
            if isinstance(step, NodeGuard) and step.key:
                if (hint := self._schema_of(step)) not in views:
                    views[hint] = as_schema_so_far(hint, values)
                keys[name] = list(step.key.parts(views[hint], where))
        return keys

    def targets(self, values: Values, names: Iterable[str]) -> list[Target]:
        where = context.where()
        guards = ((name, self.layout.recorded[name]) for name in names)
        return [guard.target(tuple(values[KEYS][name]), where, guard.flag_in(values)) for name, guard in guards]

    def will_retry(self, error: Exception) -> bool:
        """Whether LangGraph would run the step again, if this were raised."""
        info = internals.execution_info()
        for policy in self._retry:
            rule: Any = policy.retry_on
            if isinstance(rule, Sequence):
                rule = tuple(rule)
            if isinstance(error, rule) if isinstance(rule, type | tuple) else rule(error):
                return info is not None and info.node_attempt < policy.max_attempts
        return False


def failure(step: str, error: Exception) -> Values:
    return {FAILED: {step: summary(error)}, CAUSE: error}
