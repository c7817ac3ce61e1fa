"""What a node's own code shows, without running it. All of this can miss things, as code can hide them."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._guard.guard import made_from
from .._langgraph.function_guard import FunctionGuard
from .._langgraph.internals import function_of
from .._langgraph.walk import about, parts_of, tools_at

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_DEPTH = 3  # of helpers that call helpers


def functions_of(runnable: object) -> list[FunctionType]:
    """The user's functions that a node, a router or a tool node runs."""
    found: list[FunctionType] = []
    for part in (*parts_of(runnable), *tools_at(runnable)):
        described = getattr(about(part), "function", None)
        wrapped = [described.call] if described else [function_of(part), getattr(part, "coroutine", None)]
        found += filter(None, map(plain, wrapped))
    return list(dict.fromkeys(found))


def plain(function: Any) -> FunctionType | None:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(getattr(function, "__func__", function)) if callable(function) else None
    return function if isinstance(function, FunctionType) else None


def functions_guarded_in(runnable: object) -> Iterator[FunctionGuard]:
    """Those that its code names, or that of the helpers which it names."""
    functions = functions_of(runnable)
    seen = set(functions)
    for _ in range(_DEPTH):
        named = [value for function in functions for value in _named_by(function) if type(value) is FunctionType]
        yield from (guard for value in named if isinstance(guard := made_from(value), FunctionGuard))
        functions = [it for it in dict.fromkeys(map(plain, named)) if it and it not in seen]
        seen.update(functions)


def _named_by(function: FunctionType) -> Iterator[object]:
    """Only types are asked about, since a lazy proxy may do anything when it is touched."""
    steps = [step for code in _codes_in(function.__code__) for step in dis.get_instructions(code)]
    names = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    values = [function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it has no value yet
            values.append(cell.cell_contents)
    for value in values:
        yield from map(vars(value).get, names) if type(value) is ModuleType else [value]


def texts_in(runnable: object) -> set[object]:
    """Its constants, among which are the names of the nodes that a router spells out."""
    return {
        it
        for function in functions_of(runnable)
        for code in _codes_in(function.__code__)
        for it in code.co_consts
        if type(it) is str
    }


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _syntax_of(runnable: object) -> Iterator[Definition]:
    return filter(None, map(definition_of, functions_of(runnable)))


def definition_of(function: FunctionType) -> Definition | None:
    code = function.__code__
    ends = {(line, column) for _, line, _, column in code.co_positions()}
    for node in ast.walk(module_syntax(code.co_filename)):
        if isinstance(node, ast.Lambda):  # several can start on one line
            if node.lineno == code.co_firstlineno and (node.end_lineno, node.end_col_offset) in ends:
                return node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:  # noqa: SIM102
            if min(it.lineno for it in (node, *node.decorator_list)) == code.co_firstlineno:
                return node
    return None


def module_syntax(filename: str) -> ast.Module:
    return _parsed("".join(linecache.getlines(filename)))


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> ast.Module:
    with contextlib.suppress(SyntaxError, ValueError):
        return ast.parse(source)
    return ast.Module([], [])


def written_by(runnable: object) -> Iterator[tuple[str, ast.expr]]:
    """The fields in the updates that a node spells out as it returns them, each with its value."""
    for function in _syntax_of(runnable):
        for value in returned_by(function):
            yield from fields_in(value)


def returned_by(function: Definition) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [node.value for node in nodes_in(function) if isinstance(node, ast.Return) and node.value]


def nodes_in(block: ast.AST) -> Iterator[ast.AST]:
    """Its syntax, without the insides of the functions and classes that it defines."""
    for node in ast.iter_child_nodes(block):
        yield node
        if not isinstance(node, Definition | ast.ClassDef):
            yield from nodes_in(node)


def fields_in(update: ast.expr | None) -> Iterator[tuple[str, ast.expr]]:
    match update:
        case ast.Dict(keys, values):
            yield from (
                (str(key.value), it) for key, it in zip(keys, values, strict=True) if isinstance(key, ast.Constant)
            )
        case ast.IfExp(_, one, other):
            yield from (*fields_in(one), *fields_in(other))
        case ast.Call(ast.Name("dict"), _, keywords):
            yield from ((it.arg, it.value) for it in keywords if it.arg)
        case ast.Call(ast.Name("Command"), _, keywords):
            yield from (field for it in keywords if it.arg == "update" for field in fields_in(it.value))


def sent_by(runnable: object, node: str) -> Iterator[set[str]]:
    """The fields of each `Send` to this node whose argument is spelt out in full."""
    for function in _syntax_of(runnable):
        for call in ast.walk(function):
            match call:
                case ast.Call(ast.Name("Send"), [ast.Constant(target), ast.Dict(keys) as given]) if target == node:
                    if all(isinstance(key, ast.Constant) for key in keys):
                        yield {field for field, _ in fields_in(given)}


def is_unchanged(field: str, value: ast.expr) -> bool:
    """A constant, or the field's own value passed on."""
    match value:
        case ast.Subscript(ast.Name(), ast.Constant(name)) | ast.Attribute(ast.Name(), name):
            return name == field
    return isinstance(value, ast.Constant)
