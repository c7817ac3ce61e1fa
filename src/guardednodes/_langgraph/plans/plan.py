"""`Plan`, as users hold it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self, overload

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from langgraph.typing import InputT, StateT

from .backward import Backward
from .describe import outline, table
from .forward import Forward
from .picture import draw, to_png, to_svg
from .steps import lay_out

AnyNode = Callable[..., Any]


class Plan:
    """Steps that end all done, or all undone.

    `Plan([a, b, c])` is a sequence. `Plan({c: [a, b], a: [], b: []})` maps each step to those it needs.
    """

    def __init__(self, steps: Sequence[AnyNode] | Mapping[Any, Collection[AnyNode]]) -> None:
        self._layout = lay_out(steps)
        self._mirrored = False

    @property
    def steps(self) -> tuple[AnyNode, ...]:
        """The nodes in running order: irreversible ones last. A mirror has them reversed, less the pure ones."""
        return tuple(self._layout.steps[row.name].node for row in outline(self._layout, self._mirrored))

    def mirror(self) -> Self:
        """Give the plan that undoes this one, committed or not, and keeps it from being done again."""
        mirror = copy.copy(self)
        mirror._mirrored = not self._mirrored
        return mirror

    @overload
    def compile(
        self,
        state_schema: type[StateT],
        checkpointer: Checkpointer = None,
        *,
        input_schema: type[InputT],
        **options: Any,
    ) -> CompiledStateGraph[StateT, Any, InputT, Any]: ...
    @overload
    def compile(
        self, state_schema: type[StateT], checkpointer: Checkpointer = None, **options: Any
    ) -> CompiledStateGraph[StateT, Any, StateT, StateT]: ...
    def compile(
        self, state_schema: type[Any], checkpointer: Checkpointer = None, **options: Any
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """Give an ordinary LangGraph graph. `retry_policy=` applies to each step, and other options go to LangGraph."""
        return (Backward if self._mirrored else Forward)(
            self._layout, state_schema, {**options, "checkpointer": checkpointer}
        ).compile()

    def _identity(self) -> object:
        steps = self._layout.steps
        arrows = frozenset((steps[name].node, frozenset(needs)) for name, needs in self._layout.needs.items())
        return self._mirrored, arrows

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return table(outline(self._layout, self._mirrored), self._mirrored)

    def _repr_svg_(self) -> str:
        return to_svg(draw(outline(self._layout, self._mirrored), self._mirrored))

    def _repr_png_(self) -> bytes | None:
        """For viewers that drop SVG. It needs Pillow."""
        return to_png(draw(outline(self._layout, self._mirrored), self._mirrored))
