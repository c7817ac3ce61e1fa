"""A plan's steps, checked and put in order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MethodType
from typing import Any, TypeAlias, cast

from ..._guard.guard import made_from, one_ledger
from ..._model.errors import PlanError
from ..node_guard import NodeGuard
from ..nodes import Pure
from .ordering import Needs, StepClass, order_graph, order_sequence

Step: TypeAlias = NodeGuard | Pure
RESERVED_PREFIX = "plan."


@dataclass(frozen=True)
class Layout:
    """The steps by node name, and what each needs, both in running order."""

    steps: dict[str, Step]
    needs: Needs

    @cached_property
    def recorded(self) -> dict[str, NodeGuard]:
        """The steps that have entries."""
        return {name: step for name, step in self.steps.items() if isinstance(step, NodeGuard) and step.ledger}

    @cached_property
    def first_irreversible(self) -> str | None:
        return next((name for name, step in self.steps.items() if step.step_class == "irreversible"), None)


def lay_out(given: object) -> Layout:
    if not isinstance(given, Mapping | Sequence) or isinstance(given, str):
        raise PlanError(f"A plan is a list of steps, or a dict of each step to those it needs, not {given!r}.")
    if not given:
        raise PlanError("The plan is empty. Give it at least one step.")
    steps = _by_name(given)
    _check_guards([step for step in steps.values() if isinstance(step, NodeGuard)])
    classes = {name: cast(StepClass, step.step_class) for name, step in steps.items()}
    if isinstance(given, Mapping):
        stated = {name: _needs_of(name, given[step.node], steps) for name, step in steps.items()}
        needs = order_graph(classes, stated)
    else:
        needs = order_sequence(classes)
    return Layout({name: steps[name] for name in needs}, needs)


def _name(node: object) -> str:
    return getattr(node, "__name__", None) or repr(node)


def _by_name(nodes: Iterable[Any]) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for node in nodes:
        step, name = made_from(node), _name(node)
        if not isinstance(step, NodeGuard | Pure):
            fix = "Unpack it with *" if isinstance(node, tuple) else "Wrap it in pure_node or guarded_node"
            raise PlanError(f"The step {name} is not a pure or guarded node. {fix}.")
        if isinstance(node, MethodType) and node.__func__ is step.node:
            step = step.bound(node, node.__self__)
        if step.node is not node:
            raise PlanError(f"A plan would bypass the decorator around the step {name}. Put it under the guard.")
        if name in steps:
            if steps[name].node == node:
                raise PlanError(f"The step {name} is listed twice. List it once.")
            raise PlanError(f"Two steps are named {name}. Rename one of their functions.")
        if name.startswith(RESERVED_PREFIX):
            raise PlanError(f"The step {name} starts with {RESERVED_PREFIX!r}, as the plan's own nodes do. Rename it.")
        steps[name] = step
    return steps


def _check_guards(guards: list[NodeGuard]) -> None:
    taken: dict[tuple[str, str], str] = {}
    for guard in guards:
        step = _name(guard.node)
        if guard.recovery is None:
            raise PlanError(
                f"The step {step} does not say how it is recovered. Give it recovery=Reversible(undo=...), "
                "Isolated(promote=..., discard=...), Idempotent() or Irreversible()."
            )
        if guard.step_class == "idempotent":
            continue
        if guard.policy.expires_after is not None:
            raise PlanError(f"The step {step} has expires_after=, so a late delivery would redo part of the plan.")
        if guard.ledger is None:
            raise PlanError(f"The step {step} has no ledger. Give it the plan's ledger=, with name= and key=.")
        first = next(other for other in guards if other.ledger)
        if not one_ledger([first, guard]):
            raise PlanError(f"The steps {_name(first.node)} and {step} have different ledgers. Give them the same.")
        for argument, value in (("name", guard.name), ("flag", guard.flag)):
            if value and (other := taken.setdefault((argument, value), step)) != step:
                raise PlanError(f"The steps {other} and {step} share {argument}={value!r}. Give each its own.")


def _needs_of(name: str, needs: Any, steps: Mapping[str, Step]) -> tuple[str, ...]:
    if not isinstance(needs, list | tuple | set | frozenset):
        raise PlanError(f"The needs of the step {name} must be a list of steps, or [] for none.")
    names = [_name(need) for need in needs]
    for need, need_name in zip(needs, names, strict=True):
        if need_name not in steps or steps[need_name].node != need:
            raise PlanError(
                f"The step {name} needs {need_name}, which is not a step of this plan. "
                "Add that node as a key of the dict, and refer to it by the node itself."
            )
        if names.count(need_name) > 1:
            raise PlanError(f"The step {name} needs {need_name} twice. List it once.")
    return tuple(sorted(names))
