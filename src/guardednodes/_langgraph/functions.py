"""What LangGraph reads off a node's function, and passing that on to a wrapper."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args, get_origin, get_type_hints

from langgraph.types import Command
from typing_extensions import Format, get_annotations

from .._model.errors import GuardConfigError
from .._protocol.ops import is_async

RECEIVERS = ("self", "cls")
# From Python 3.14, reading a signature evaluates its hints, and one may name what exists only for type checkers.
_LATE_HINTS: dict[str, Any] = {"annotation_format": Format.FORWARDREF} if sys.version_info >= (3, 14) else {}


@dataclass(frozen=True)
class Function:
    """A user's function."""

    call: Callable[..., Any]
    name: str
    is_async: bool
    signature: inspect.Signature
    hints: dict[str, Any]

    @property
    def is_method(self) -> bool:
        """It is being defined in a class, so the state is its second argument."""
        return len(self.signature.parameters) > 1 and next(iter(self.signature.parameters)) in RECEIVERS

    @property
    def state_parameter(self) -> str | None:
        return next(iter(list(self.signature.parameters)[self.is_method :]), None)

    @property
    def state_hint(self) -> Any:
        return self.hints.get(self.state_parameter or "")

    @property
    def returns_command(self) -> bool:
        return _mentions_command(self.hints.get("return", self.signature.return_annotation))

    def dress(self, wrapper: Callable[..., Any]) -> None:
        """Give `wrapper` this function's name, hints and parameters, so LangGraph injects the same."""
        functools.update_wrapper(wrapper, self.call, updated=())
        if not _is_routine(self.call):
            wrapper.__name__ = wrapper.__qualname__ = self.name
            wrapper.__annotations__ = self.hints


def describe(function: object, role: str, *, needs_state: bool = True) -> Function:
    found = describe_any(function, role, "a function of the state")
    try:
        if found.signature.parameters or needs_state:
            found.signature.bind_partial(None)
    except TypeError:
        raise GuardConfigError(f"{found.name} must take the state as its first argument.") from None
    return found


def describe_any(function: object, role: str = "What guarded_function wraps", what: str = "a function") -> Function:
    if not callable(function) or isinstance(function, type):
        advice = " Call it from a function." if hasattr(function, "invoke") else ""
        raise GuardConfigError(f"{role} must be {what}, not {function!r}.{advice}")
    inner = _innermost(function)[0]
    name = getattr(inner, "__name__", type(inner).__name__)
    if is_generator(function):
        raise GuardConfigError(f"{name} is a generator, so calling it does nothing. Use return, not yield.")
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):
        raise GuardConfigError(f"{name} does not say what arguments it takes. Call it from a function.") from None
    return Function(function, name, is_async(function) or gives_coroutine(inner), signature, hints_of(function))


def gives_coroutine(function: Any) -> bool:
    """Whether it is async, or a decorator's plain wrapper that hands back what an async function gives.

    Another wrapper may run that to its end instead, and only a call, which would be the effect, or its source can tell.
    """
    wrapped = getattr(function, "__wrapped__", None)
    if is_async(function) or not (inspect.isfunction(function) and wrapped and gives_coroutine(wrapped)):
        return is_async(function)
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function.__code__)))))
        names = {name for name, value in inspect.getclosurevars(function).nonlocals.items() if value is wrapped}
    except (OSError, SyntaxError, ValueError):
        return False

    def calls_it(node: ast.AST | None) -> bool:
        return isinstance(node, ast.Call) and ast.unparse(node.func) in names

    results = {ast.unparse(it.targets[0]) for it in nodes if isinstance(it, ast.Assign) and calls_it(it.value)}
    returned = [it.value for it in nodes if isinstance(it, ast.Return) and it.value]
    return bool(returned) and all(calls_it(it) or ast.unparse(it) in results for it in returned)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, **_LATE_HINTS)


def is_generator(function: Callable[..., Any]) -> bool:
    body = _innermost(function)[1]
    return inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)


def _is_routine(function: object) -> bool:
    """From Python 3.14, `inspect` takes a partial for one."""
    return inspect.isroutine(function) and not isinstance(function, functools.partial)


def _innermost(function: Any) -> tuple[Any, Callable[..., Any]]:
    """What is under any partials, and the routine that runs when that is called."""
    while isinstance(function, functools.partial):
        function = function.func
    return function, function if _is_routine(function) else function.__call__


def hints_of(given: Callable[..., Any], *, include_extras: bool = False) -> dict[str, Any]:
    """The hints that can be resolved: one name that exists only for type checkers does not hide the rest."""
    function = _innermost(given)[1]
    hints: dict[str, Any] = {}
    module = sys.modules.get(getattr(function, "__module__", ""))
    names = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
    for name, annotation in get_annotations(function, format=Format.FORWARDREF).items():
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        with contextlib.suppress(NameError, TypeError, AttributeError, SyntaxError):
            hints.update(get_type_hints(holder, names, {}, include_extras))
    return hints


def _mentions_command(hint: Any) -> bool:
    if isinstance(hint, str):
        return bool(re.search(r"\bCommand\b", hint))
    return (
        hint is Command
        or get_origin(hint) is Command
        or any(_mentions_command(part) for part in get_args(hint) if not isinstance(part, str))
    )
