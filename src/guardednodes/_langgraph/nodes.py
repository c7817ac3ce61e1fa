"""The node factory."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any, Concatenate, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar, Unpack, overload

from .._drivers import scope
from .._guard.guard import ATTRIBUTE, naming
from .._guard.options import given
from .._guard.signatures import NodeOptions, spelled_out
from .._model.errors import GuardConfigError
from .._model.recovery import Idempotent
from . import context
from .functions import Function, describe
from .node_guard import NodeGuard
from .updates import Update

S = TypeVar("S")
S_contra = TypeVar("S_contra", contravariant=True)
Returned: TypeAlias = Update | Awaitable[Update]


class Node(Protocol[S_contra]):
    """A plain function of the state, with the name and the parameters of the one that it wraps."""

    __name__: str

    def __call__(self, state: S_contra, *args: Any, **kwargs: Any) -> Any: ...


class NodeOrMethod(Node[S_contra], Protocol[S_contra]):
    """In a class, its first parameter is the instance, so nothing is known of the state."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> Node[Any]: ...


class SplitNode(NamedTuple, Generic[S]):
    pure: Node[S]
    guarded: Node[S]


class PureDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[S, ...], Any], /) -> NodeOrMethod[S]: ...


class Decorator(Protocol):
    def __call__(self, function: Callable[Concatenate[S, ...], Returned], /) -> NodeOrMethod[S]: ...


@dataclass(frozen=True)
class Pure:
    function: Function
    node: Callable[..., Any]
    step_class = "pure"

    def bound(self, method: Callable[..., Any], instance: object) -> Pure:
        return Pure(describe(MethodType(self.function.call, instance), "A pure node"), method)


@spelled_out(NodeOptions)
def split_node(
    compute: Callable[Concatenate[S, ...], Any],
    effect: Callable[Concatenate[S, ...], Returned],
    **guard: Unpack[NodeOptions],
) -> SplitNode[S]:
    """Make two nodes: `pure_node(compute)`, which may run freely, and `guarded_node(effect, ...)`, which acts once.

    It gives the named pair `(pure, guarded)`, for `StateGraph.add_sequence`.

    Example:
        from guardednodes import split_node

        def price(state):
            return {"cents": 4900}

        def charge(state):
            print("charging", state["cents"])

        pure, guarded = split_node(price, charge, flag="charged")
    """
    return SplitNode(pure_node(compute), _guard(effect, guard))


@overload
def pure_node(compute: Callable[Concatenate[S, ...], Any]) -> NodeOrMethod[S]: ...
@overload
def pure_node(compute: Callable[[], Any]) -> Callable[[], Any]: ...
@overload
def pure_node() -> PureDecorator: ...
def pure_node(compute: Any = ...) -> Any:
    """Make a node that may run any number of times. It is also a decorator.

    A guarded effect that is reached from inside it raises `ImpureNode`.

    Example:
        from guardednodes import pure_node

        @pure_node
        def price(state):
            return {"cents": 250 * state["items"]}
    """
    if compute is ...:
        return pure_node
    function = describe(compute, "A pure node", needs_state=False)

    def node(*args: Any, **kwargs: Any) -> Any:
        token = scope.pure.set(function.name)
        try:
            return function.call(*args, **kwargs)
        finally:
            scope.pure.reset(token)

    async def async_node(*args: Any, **kwargs: Any) -> Any:
        token = scope.pure.set(function.name)
        try:
            return await function.call(*args, **kwargs)
        finally:
            scope.pure.reset(token)

    chosen = async_node if function.is_async else node
    function.dress(chosen)
    setattr(chosen, ATTRIBUTE, Pure(function, chosen))
    return chosen


@overload
def guarded_node(effect: Callable[Concatenate[S, ...], Returned], **guard: Unpack[NodeOptions]) -> NodeOrMethod[S]: ...
@overload
def guarded_node(**guard: Unpack[NodeOptions]) -> Decorator: ...
@spelled_out(NodeOptions)
def guarded_node(effect: Any = ..., **guard: Unpack[NodeOptions]) -> Any:
    """Make a node whose effect happens once. It is also a decorator.

    The node returns the effect's update, with the flag set. It needs `flag`, or else `ledger` with `name`, `key` and
    `request`. With no ledger, it takes only `flag`, `name`, `key`, `not_applied`, `on_skip` and `recovery`.
    An effect that catches a refusal must return `NotApplied(update)`, since any other result is recorded as done.

    Example:
        from guardednodes import guarded_node, open_ledger

        @guarded_node(name="shop.charge", key="order_id", request="cents", ledger=open_ledger("shop.db"))
        def charge(state):
            return {"receipt": f"rcpt-{state['order_id']}"}
    """
    if effect is ...:
        return lambda function: _guard(function, guard)
    return _guard(effect, guard)


def _guard(effect: Any, options: NodeOptions) -> Any:
    function = describe(effect, "An effect", needs_state=not isinstance(options.get("recovery"), Idempotent))
    with naming(function.name):
        guard = NodeGuard(function, given(options, NodeOptions.__annotations__))
    place, parameter = int(function.is_method), function.state_parameter

    def protocol(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs or len(args) != 1 or not only_state:
            function.signature.bind(*args, **kwargs)  # a call that can't start must not leave a doubt
            if not place and len(args) > 1 and getattr(type(args[0]), function.name, None) is guard.node:
                raise GuardConfigError(f"{function.name} is a method. Name its first parameter self. Nothing was done.")
        state = args[place] if len(args) > place else kwargs.get(parameter or "")
        return guard.run(state, partial(function.call, *args, **kwargs))

    def node(*args: Any, **kwargs: Any) -> Any:
        return context.run(protocol(args, kwargs), guard.backend)

    async def async_node(*args: Any, **kwargs: Any) -> Any:
        return await context.arun(protocol(args, kwargs), guard.backend)

    only_state = len(function.signature.parameters) == 1
    guard.node = async_node if function.is_async else node
    function.dress(guard.node)
    setattr(guard.node, ATTRIBUTE, guard)
    return guard.node
