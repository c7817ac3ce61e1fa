"""The tool that is being guarded: its arguments, and how to call its body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException
from langchain_core.tools import tool as make_tool

from ..._model.errors import GuardConfigError
from ..functions import hints_of
from ..schemas import fields


class Inner:
    def __init__(self, given: object) -> None:
        self.tool = tool = _as_tool(given)
        self.function: Callable[..., Any] | None = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        if isinstance(tool, StructuredTool | Tool):
            self.has_sync, self.has_async = tool.func is not None, tool.coroutine is not None
        else:
            self.has_sync, self.has_async = True, type(tool)._arun is not BaseTool._arun
        self.hints = hints_of(self.function, include_extras=True) if self.function else {}
        schema = tool.tool_call_schema
        self._json_schema: Mapping[str, Any] | None = schema if isinstance(schema, dict) else None
        self.arguments = list(schema.get("properties", {}) if isinstance(schema, dict) else tool.args)
        annotations = {**self.hints, **({} if self._json_schema else fields(tool.get_input_schema()))}
        self._injected = {name for name, hint in annotations.items() if _is_injected(hint)}
        self.declared: Mapping[str, Any] = getattr(tool.args_schema, "model_fields", {})
        self.takes_runtime = any(name == "runtime" or _is_runtime(hint) for name, hint in annotations.items())

    def supplied(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The model's arguments, validated, with the schema's defaults."""
        found = dict(zip(self.arguments, args, strict=False))
        found |= {name: value for name, value in kwargs.items() if name not in self._injected}
        if self._json_schema is None:
            return found
        if absent := [name for name in self._json_schema.get("required", ()) if name not in found]:
            raise BadArguments(f"{self.tool.name} needs the argument {', '.join(absent)}. Nothing was done.")
        described = self._json_schema.get("properties", {}).items()
        return {
            name: about["default"] for name, about in described if isinstance(about, dict) and "default" in about
        } | found

    def body(self, use_async: bool, args: tuple[Any, ...], kwargs: dict[str, Any], **offered: Any) -> Callable[[], Any]:
        """The call below the tool's validation and error handling. `offered` has `config` and `run_manager`."""
        method = self.tool._arun if use_async else self.tool._run
        parameters = inspect.signature(method).parameters
        extra = {"run_manager": offered["run_manager"]} if "run_manager" in parameters else {}
        extra |= dict.fromkeys(_config_parameters(method), offered["config"])
        # A call that can't start must not leave a doubt, and a JSON schema does not check that.
        function = getattr(self.tool, "coroutine" if use_async else "func", None)
        filled = dict.fromkeys(_config_parameters(function)) if function else extra
        signature = inspect.signature(function or method)
        if function and "callbacks" in signature.parameters:
            filled["callbacks"] = None
        try:
            signature.bind(*args, **{**kwargs, **filled})
        except TypeError as error:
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


def _config_parameters(function: Callable[..., Any]) -> list[str]:
    return [name for name, hint in hints_of(function).items() if hint is RunnableConfig][:1]


def _is_runtime(hint: Any) -> bool:
    from langgraph.prebuilt import ToolRuntime

    return (get_origin(hint) or hint) is ToolRuntime or any(map(_is_runtime, get_args(hint)))


def _is_injected(hint: Any) -> bool:
    marks = getattr(hint, "__metadata__", ())
    marked = any(
        isinstance(m, InjectedToolArg) or (isinstance(m, type) and issubclass(m, InjectedToolArg)) for m in marks
    )
    return marked or _is_runtime(hint)
