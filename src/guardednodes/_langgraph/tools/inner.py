"""The tool that is being guarded: its arguments, and how to call its body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tools import tool as make_tool

from ..._guard.guard import made_from
from ..._guard.state import MISSING, read
from ..._model.errors import GuardConfigError
from ..functions import RECEIVERS, hints_of, is_generator, signature_of
from ..schemas import as_schema_so_far
from .injected import Injected
from .json_schema import JsonSchema, properties_of

_LANGCHAINS_OWN = (BaseTool, StructuredTool, Tool)


class Inner:
    checks_json = True  # so that a wrong type leaves no doubt. Where an error is an outcome, the tool itself can say.

    def __init__(self, given: object) -> None:
        self.tool = tool = _as_tool(given)
        _require_guardable(tool)
        self.function: Callable[..., Any] | None = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        self.has_sync = _overrides(tool, "_run") or getattr(tool, "func", None) is not None
        self.has_async = _overrides(tool, "_arun") or getattr(tool, "coroutine", None) is not None
        self.hints = hints_of(self.function, include_extras=True) if self.function else {}
        self.injected = Injected(tool, self.hints)
        schema = tool.tool_call_schema
        offered = dict.fromkeys(properties_of(schema) if isinstance(schema, dict) else tool.args)
        hidden = self.injected.among(offered)
        self._json_schema = JsonSchema(tool.name, schema, hidden) if isinstance(schema, dict) else None
        self.arguments = [name for name in offered if name not in hidden]
        self.declared: Mapping[str, Any] = getattr(tool.args_schema, "model_fields", {})

    def supplied(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The model's arguments, validated and with the schema's defaults, and then the injected ones."""
        injected = {name: kwargs[name] for name in self.injected.among(kwargs)}
        found = dict(zip(self.arguments, args, strict=False))
        found |= {name: value for name, value in kwargs.items() if name not in injected}
        if self._json_schema is None:
            return found, injected
        if self.checks_json and (problems := self._json_schema.problems(found)):
            raise BadArguments(f"{self.tool.name} can't take these arguments: {'; '.join(problems)}. Nothing was done.")
        return self._json_schema.defaults | found, injected

    def unfilled_defaults(self) -> list[str]:
        """LangChain fills none in for a class with no `args_schema`. To do so here would change stored requests."""
        if self.tool.args_schema is not None:
            return []
        return [name for name in self.arguments if "default" in self.tool.args[name]]

    def read_from(self, state: Any) -> dict[str, Any]:
        """Those of its arguments that a state has, as its schema would have made them, so that a key is the same."""
        found = {name: value for name in self.arguments if (value := read(state, name)) is not MISSING}
        if self._json_schema:
            return self._json_schema.defaults | found
        if not self.declared:
            return found
        model = as_schema_so_far(self.tool.args_schema, found)
        return {name: value for name in self.arguments if (value := read(model, name)) is not MISSING}

    def body(self, use_async: bool, args: tuple[Any, ...], kwargs: dict[str, Any], **offered: Any) -> Callable[[], Any]:
        """The call below the tool's validation and error handling. `offered` has `config` and `run_manager`."""
        name = "_arun" if use_async else "_run"
        method = getattr(self.tool, name)
        parameters = inspect.signature(method).parameters
        extra = {"run_manager": offered["run_manager"]} if "run_manager" in parameters else {}
        extra |= dict.fromkeys(_config_parameters(method), offered["config"])
        # A call that can't start must not leave a doubt, and a JSON schema does not check that.
        function = None if _overrides(self.tool, name) else getattr(self.tool, "coroutine" if use_async else "func")
        filled = dict.fromkeys(_config_parameters(function)) if function else extra
        signature = inspect.signature(function or method)
        if function and "callbacks" in signature.parameters:
            filled["callbacks"] = None
        given = {**kwargs, **filled}
        try:
            signature.bind(*args, **given)
        except TypeError as error:
            lacking = {k: None for k, it in signature.parameters.items() if k not in given and it.default is it.empty}
            if forgotten := self.injected.among(lacking):  # the program's fault, which no model can mend
                raise TypeError(
                    f"{self.tool.name} was not given its injected argument {min(forgotten)!r}. Nothing was done."
                ) from None
            raise BadArguments(f"{self.tool.name} can't take these arguments: {error}. Nothing was done.") from None
        return partial(method, *args, **{**kwargs, **extra})


class BadArguments(ToolException):
    pass


def _as_tool(given: Any) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if not callable(given) or isinstance(given, type):
        raise GuardConfigError(f"guarded_tool takes a LangChain tool or a function, not {given!r}.")
    try:
        made: BaseTool = make_tool(given)
    except ValueError as error:
        raise GuardConfigError(f"{getattr(given, '__name__', given)} can't be made a tool: {error}") from None
    return made


def _require_guardable(tool: BaseTool) -> None:
    bodies = [getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun")]
    if any(is_generator(inspect.unwrap(body)) for body in bodies if callable(body)):
        raise GuardConfigError(f"{tool.name} is a generator, so calling it does nothing. Use return, not yield.")
    if any(inspect.isfunction(it) and next(iter(signature_of(it).parameters), "") in RECEIVERS for it in bodies[:2]):
        raise GuardConfigError(
            f"{tool.name} is a method, and a tool has no instance to call it on. Guard the bound method, as in "
            f"guarded_tool(self.{tool.name}, ...), or use guarded_function."
        )
    skipped = [name for name in ("invoke", "ainvoke", "run", "arun") if _overrides(tool, name)]
    if skipped and made_from(tool) is None:
        raise GuardConfigError(
            f"{tool.name}: {type(tool).__name__} overrides {skipped[0]}, which the guard would go round. Move that "
            "code into _run, or into recovery=Irreversible(check=...), or guard a function that invokes the tool."
        )


def _overrides(tool: BaseTool, method: str) -> bool:
    return next(kind for kind in type(tool).__mro__ if method in vars(kind)) not in _LANGCHAINS_OWN


def _config_parameters(function: Callable[..., Any]) -> list[str]:
    return [name for name, hint in hints_of(function).items() if hint is RunnableConfig][:1]
