"""`commit_node` and `rollback_node`, for graphs that are built by hand."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from langchain_core.tools import BaseTool

from .._drivers.scope import require_impure
from .._guard.guard import Guard, made_from, one_ledger
from .._model.errors import GuardConfigError
from .._model.keys import Absent
from .._model.recovery import Idempotent
from .._protocol.commit import commit_found
from .._protocol.ops import Steps, is_async
from .._protocol.rollback import Reverted, decide_found, roll_back
from .._protocol.targets import Target
from . import context, updates
from .dual import DualNode
from .node_guard import NodeGuard
from .nodes import Pure
from .schemas import as_schema_so_far, fields, typed_dict
from .tools.call_guard import CallGuard


class Covers(NamedTuple):
    """What a node decides, and about which guards."""

    decision: Literal["commit", "rollback", "plan", "mirror"]
    guards: Sequence[Guard]


def commit_node(*guards: Callable[..., Any] | BaseTool) -> DualNode:
    """Make a node, named "commit", that makes these guards' work final and promotes their stages."""
    covered = _undoable("commit_node", guards)

    def protocol(state: Any) -> Steps[Any]:
        targets = _targets("commit", covered, state)
        return updates.combined((yield from commit_found(targets)) if targets else [], schema)

    schema = _schema(covered)
    return _node(Covers("commit", covered), protocol)


def rollback_node(*guards: Callable[..., Any] | BaseTool) -> DualNode:
    """Make a node, named "rollback", that undoes these guards' uncommitted work and clears their flags.

    Like a commit node, it can be called directly, and then returns its update. It returns an awaitable instead if it
    covers async code and an event loop is running.
    """
    covered = _undoable("rollback_node", guards)

    def protocol(state: Any) -> Steps[Any]:
        if not (targets := _targets("rollback", covered, state)):
            return {}
        reverted = yield from roll_back(*(yield from decide_found(targets)))
        return updates.combined(state_updates(reverted, covered), schema)

    schema = _schema(covered)
    return _node(Covers("rollback", covered), protocol)


def state_updates(reverted: Sequence[Reverted], guards: Sequence[Guard]) -> list[dict[str, Any]]:
    """What the undos returned, unless the state has had it, and then the cleared flags.

    A flag with no attempt behind it stays: it stands for something that this rollback did not undo.
    """
    flags = {guard.name: guard.flag for guard in guards}
    returned = [it.update for it in reverted if it.fresh or it.target.visit.flag_for(it.record.key) is not False]
    cleared: dict[str, Any] = {}
    for target, record, _, _ in reverted:
        if (flag := flags[record.name]) is None or not record.attempts:
            continue
        if target.visit.held is None:
            cleared[flag] = False
        else:  # False is for good, so a key that may be sent again is left alone
            keys = map(target.visit.key, range(record.generation))
            undone = [*filter(target.visit.held.get, keys), *[record.key] * (record.status == "undone")]
            cleared[flag] = cleared.get(flag, {}) | dict.fromkeys(undone, False)
    return [*filter(None, returned), cleared]


def _undoable(maker: str, nodes: Sequence[object]) -> list[Guard]:
    if not nodes:
        raise GuardConfigError(f"{maker} needs the guarded nodes, tools or functions that it covers.")
    covered: dict[str, Guard] = {}
    for node in nodes:
        guard = made_from(node)
        if not isinstance(guard, Guard | Pure):
            raise GuardConfigError(
                f"{maker} takes guarded nodes, tools and functions, one argument each, and {node!r} is not one."
            )
        if isinstance(guard, Pure) or isinstance(guard.recovery, Idempotent):
            continue
        if not guard.follow_ups and maker == "rollback_node":
            raise GuardConfigError(
                f"rollback_node: {guard.function.name if isinstance(guard, NodeGuard) else guard.name} is "
                "irreversible, so it has no undo. "
                "Give it recovery=Reversible(...) or Isolated(...), or leave it out and run it after the commit."
            )
        if guard.follow_ups and guard.key and (scope := guard.key.in_turn):
            raise GuardConfigError(
                f"{maker}: {guard.name} is keyed on {scope!r}, which a state does not hold. Give it a business key, "
                "or use GuardMiddleware(rollback_on=...)."
            )
        if guard.follow_ups and covered.setdefault(guard.name, guard) is not guard:
            raise GuardConfigError(f"{maker}: two guards are named {guard.name}. Give each its own name=.")
    if not one_ledger(covered.values()):
        raise GuardConfigError(f"{maker} decides in one transaction, so its guards must share one ledger.")
    return list(covered.values())


def _targets(name: str, guards: Sequence[Guard], state: Any) -> list[Target]:
    require_impure(name)
    where = context.where()
    targets = []
    for guard in guards:
        assert guard.key is not None
        if isinstance(guard, CallGuard):
            view = guard.arguments_in(state)
        else:
            view = as_schema_so_far(hint, state) if fields(hint := _hint(guard)) else state
        try:
            targets.append(guard.target(guard.key.parts_so_far(view, where), where, guard.flag_in(view)))
        except Absent as absent:
            if isinstance(guard, CallGuard):  # a node with no key has not run, but a call takes its key from its caller
                warnings.warn(f"The {name} passed over a {guard.noun}. {absent}", stacklevel=2)
    return targets


def _hint(guard: Guard) -> Any:
    return guard.function.state_hint if isinstance(guard, NodeGuard) else None


def _schema(guards: Sequence[Guard]) -> dict[str, Any]:
    return {name: hint for guard in guards for name, hint in fields(_hint(guard)).items()}


def _node(covers: Covers, protocol: Callable[[Any], Steps[Any]]) -> DualNode:
    guards = covers.guards
    awaits = any(
        (isinstance(guard, NodeGuard) and guard.function.is_async)
        or any(is_async(function) for _, function in guard.follow_ups.values())
        for guard in guards
    )
    # It must see what its guards see. One with no hint sees the graph's state, and then so does this node.
    hinted = guards and all(fields(_hint(guard)) for guard in guards)
    schema = typed_dict("Covered", _schema(guards)) if hinted else None
    beside = guards[0] if guards else None
    return DualNode(covers.decision, protocol, beside, about=covers, awaits=awaits, input_schema=schema)
