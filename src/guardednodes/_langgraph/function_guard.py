"""`guarded_function`: the guard around any function or method."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar, Unpack, overload

from .._drivers.scope import require_impure
from .._guard.classes import classes_in
from .._guard.exact import Exact
from .._guard.guard import ATTRIBUTE, naming
from .._guard.options import Results, given
from .._guard.signatures import FunctionOptions, Identity, Key, spelled_out
from .._guard.state import MISSING, read
from .._ledger.backend import Backend
from .._ledger.ledger import Ledger
from .._model.errors import GuardConfigError, NoVerdict
from .._model.verdicts import Applied
from .._protocol.ops import Steps
from .._protocol.policy import Visit
from . import context
from .functions import RECEIVERS, Function, describe_any, hints_of
from .replay.faithful import Faithful
from .tools.call_guard import CallGuard
from .tools.caller import ToolCall

F = TypeVar("F", bound=Callable[..., Any])


class FunctionGuard(CallGuard):
    noun, _its_arguments = "function", "one of its parameters"

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        if options.get("on_doubt") == "reply":
            raise GuardConfigError("on_doubt='reply' is for tools, since a function has no model to tell.")
        self.function, names = function, list(function.signature.parameters)
        asked = names[1:] if names and names[0] in RECEIVERS else names
        results = Results(_unwrapped, lambda error: None, _to_store)
        super().__init__(
            function.name, function.call, results, names, options, lambda given: {name: given[name] for name in asked}
        )
        if self.per_call:
            raise GuardConfigError(
                "PER_CALL counts a model's calls, so it is for tools. Key a function on an argument."
            )
        self.require_fit_for_transaction(function.is_async)

    def label(self, arguments: Mapping[str, Any], call_id: str | None = None) -> str:
        """With no arguments, since the model did not supply them."""
        return self.function.name

    def arguments_in(self, state: Any) -> dict[str, Any]:
        parameters = self.function.signature.parameters
        defaults = {name: it.default for name, it in parameters.items() if it.default is not it.empty}
        return defaults | {name: value for name in parameters if (value := read(state, name)) is not MISSING}

    def hints_of_payloads(self) -> Iterable[Any]:
        return [*self._hints.values(), *context.state_types()]

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        """Read at first use, by when a method's own class exists."""
        return hints_of(self.function.call)

    def codec_on(self, backend: Backend) -> Exact:
        returned = functools.cache(lambda: classes_in([self._hints.get("return")], as_checkpoint=False))
        return Exact(super().codec_on(backend), returned)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Any]:
        assert self.request is not None
        bound = self.function.signature.bind(*args, **kwargs)  # a call that can't start must not leave a doubt
        bound.apply_defaults()
        require_impure(self.name, self.policy.transaction)
        arguments = dict(bound.arguments)

        def act() -> Any:
            result = self.function.call(*args, **kwargs)
            return self._judge_later(result) if inspect.isawaitable(result) else self.judge(result)

        def fill_in(visit: Visit) -> Faithful:
            visit.act, visit.act_is_async, visit.state = act, self.function.is_async, arguments
            visit.is_private = True
            return Faithful(visit, self.exact)

        try:
            outcome = yield from self.arrive(ToolCall(None, (), None), arguments, self.request.pick(arguments), fill_in)
        except NoVerdict as unsure:
            return unsure.outcome()
        return outcome.result

    async def _judge_later(self, pending: Awaitable[Any]) -> Any:
        return self.judge(await pending)


def _unwrapped(result: Any) -> Any:
    return result.update if isinstance(result, Applied) else result


def _to_store(result: Any, visit: Visit) -> Any:
    assert isinstance(visit.codec, Exact)
    return visit.codec.to_store(result, visit.blank())


@overload
def guarded_function(function: F, *, name: str, key: Key, ledger: Ledger, **guard: Unpack[FunctionOptions]) -> F: ...
@overload
def guarded_function(*, name: str, key: Key, ledger: Ledger, **guard: Unpack[FunctionOptions]) -> Callable[[F], F]: ...
@spelled_out(Identity, FunctionOptions)
def guarded_function(function: Any = ..., **guard: Any) -> Any:
    """Make a function or a method act once for each key. A repeat gives the recorded result.

    `key`, `request`, `check` and `snapshot` see a dict of the call's arguments, with their defaults. With no
    `request`, all of them count but `self` or `cls`.

    Example:
        from guardednodes import guarded_function, open_ledger

        @guarded_function(name="shop.ship", key="order_id", ledger=open_ledger("shop.db"))
        def ship(order_id: str, address: str) -> str:
            return f"parcel-{order_id}"
    """
    if function is ...:
        return lambda function: guarded_function(function, **guard)
    if isinstance(function, classmethod | staticmethod):
        return type(function)(guarded_function(function.__func__, **guard))
    described = describe_any(function)
    with naming(described.name):
        made = FunctionGuard(described, given(guard, [*Identity.__annotations__, *FunctionOptions.__annotations__]))

    def call(*args: Any, **kwargs: Any) -> Any:
        return context.run(made.run(args, kwargs), made.backend)

    async def async_call(*args: Any, **kwargs: Any) -> Any:
        return await context.arun(made.run(args, kwargs), made.backend)

    wrapper = async_call if described.is_async else call
    described.dress(wrapper)
    setattr(wrapper, ATTRIBUTE, made)
    return wrapper
