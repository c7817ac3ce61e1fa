"""Keys that one process makes the same every time, and another makes differently.

A key's expression is followed back through names, helpers and conversions, in the source. Whatever else it passes
through might have made it stable, as `.date()` does a time, so the search ends there.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.util
import os
import random
import re
import secrets
import sys
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, get_args

from .._guard.guard import Guard
from ._source import Definition, definition_of, fields_in, functions_of, module_syntax, nodes_in, plain, returned_by

_DEPTH = 12  # of names and helpers that are followed
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter, datetime.now, datetime.utcnow)
_RANDOM = (
    *(uuid.uuid1, uuid.uuid4, os.urandom, secrets.token_bytes, secrets.token_hex, secrets.token_urlsafe),
    *(random.random, random.randint, random.randrange, random.getrandbits),
)
_CONVERSION = re.compile(
    r"str|repr|int|float|abs|hex|tuple|join|encode|decode|lower|upper|isoformat|timestamp|dumps"
    r"|md5|sha\d+|blake2.|crc32|(hex)?digest|uuid[35]|fingerprint|idempotency_key"
)
_IN_ORDER = ("str", "repr", "tuple", "join")
_NUMBERS = (int, float, uuid.UUID)


class _Cause(NamedTuple):
    text: str
    is_clock: bool = False  # so a part of it, such as the date, may be stable
    is_set: bool = False  # and still one, which does no harm until it is put in order


class _Scope(NamedTuple):
    """Where an expression stands: in the last of `blocks`, the first of which is its module."""

    blocks: tuple[ast.AST, ...]
    values: Mapping[str, Any]  # its globals and its closure
    numbers: Collection[str]  # the state's fields that hold numbers or UUIDs, whose hash is the same everywhere
    runs_once: bool = False  # at import, or as the graph is built
    depth: int = 0

    def outer(self, level: int) -> _Scope:
        is_outside = level < len(self.blocks) - 1
        return self._replace(
            blocks=self.blocks[: level + 1], runs_once=self.runs_once or is_outside, depth=self.depth + 1
        )

    def in_module(self, module: ModuleType) -> _Scope:
        syntax = module_syntax(vars(module).get("__file__") or "")
        return _Scope((syntax,), vars(module), self.numbers, True, self.depth + 1)


def key_problems(guard: Guard, builder: Any) -> Iterator[tuple[str, str]]:
    if guard.key and (cause := next((it for it in _causes_in_key(guard, builder) if not it.is_set), None)):
        yield (
            "unstable-key",
            f"Its key is made with {cause.text}, which differs in another process, so a restart acts again. Build it "
            "from the job's input, as in key='order_id'. For a digest, use fingerprint(value).",
        )


def _causes_in_key(guard: Guard, builder: Any) -> Iterator[_Cause]:
    """In its key function, or in what a node writes to one of its key's fields."""
    assert guard.key is not None
    numbers = [name for name, channel in builder.channels.items() if _holds_numbers(channel.ValueType)]
    for value, scope in _results(plain(guard.key.function), _Scope((), {}, numbers)):
        yield from _causes(value, scope)
    for spec in builder.nodes.values() if guard.key.fields else ():
        for function in functions_of(spec.runnable):
            for update, scope in _results(function, _Scope((), {}, numbers)):
                yield from _in_any((value for field, value in fields_in(update) if field in guard.key.fields), scope)


def _holds_numbers(kind: Any) -> bool:
    return all(it in (*_NUMBERS, ...) for it in get_args(kind) or [kind])


def _results(function: FunctionType | None, caller: _Scope) -> Iterator[tuple[ast.expr, _Scope]]:
    if function is None or (definition := definition_of(function)) is None:
        return
    values = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    module = module_syntax(function.__code__.co_filename)
    around = [it for it in ast.walk(module) if isinstance(it, Definition) and definition in ast.walk(it)]
    scope = caller._replace(blocks=(module, *around), values=values, depth=caller.depth + 1)
    yield from ((value, scope) for value in returned_by(definition))


def _in_any(values: Iterable[ast.expr], scope: _Scope) -> Iterator[_Cause]:
    for value in values:
        yield from _causes(value, scope)


def _causes(value: ast.expr, scope: _Scope) -> Iterator[_Cause]:
    match value:
        case _ if scope.depth > _DEPTH:
            return
        case _ if _is_unordered(value, scope):
            yield _Cause("the order of a set", is_set=True)
        case ast.Name(name):
            yield from _of_name(name, scope)
        case ast.Call():
            yield from _of_call(value, scope)
        case ast.Attribute(owner, name) if type(module := _value_of(owner, scope)) is ModuleType:
            yield from _of_name(name, scope.in_module(module))
        case ast.Attribute(inner, "hex" | "int") | ast.FormattedValue(inner, _, None):
            yield from _causes(inner, scope)
        case ast.FormattedValue(inner) | ast.Subscript(inner, ast.Slice()):
            yield from (cause for cause in _causes(inner, scope) if not cause.is_clock)
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.Mod() | ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
            yield from _in_any([left, right], scope)
        case ast.Tuple(parts) | ast.List(parts):
            yield from _in_any(parts, scope)
        case ast.JoinedStr(parts):
            yield from (cause._replace(is_set=False) for cause in _in_any(parts, scope))


def _of_call(call: ast.Call, scope: _Scope) -> Iterator[_Cause]:
    called, owner = _value_of(call.func, scope), getattr(call.func, "value", None)
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
    if called is hash and call.args and _is_number(call.args[0], scope):
        yield from _in_any(call.args, scope)
    elif called is hash or called is id or called is os.getpid:
        yield _Cause(f"{called.__name__}()")
    elif type(called) in (FunctionType, BuiltinFunctionType, MethodType) and called in (*_CLOCKS, *_RANDOM):
        if scope.runs_once:  # one that is called for each visit shows itself in any run
            yield _Cause(f"a {called.__name__}() that is called once, at start-up", called in _CLOCKS)
    elif _CONVERSION.fullmatch(name):
        causes = _in_any([*([owner] if owner else []), *call.args], scope)
        yield from (it._replace(is_set=False) for it in causes if name in _IN_ORDER or not it.is_set)
        if name in _IN_ORDER:
            yield from (it._replace(is_set=False) for it in _in_any(_sources(call.args), scope) if it.is_set)
    elif type(called) is FunctionType:
        for value, inside in _results(called, scope):
            yield from _causes(value, inside)


def _sources(values: Iterable[ast.expr]) -> Iterator[ast.expr]:
    """What each list is made from, there and then. One that has a name may have been sorted since."""
    for value in values:
        match value:
            case ast.Call(ast.Name("list"), [source]) | ast.Call(ast.Name("map"), [_, source]):
                yield source
            case ast.ListComp(_, loops) | ast.GeneratorExp(_, loops):
                yield from (loop.iter for loop in loops)


def _is_number(value: ast.expr, scope: _Scope) -> bool:
    match value:
        case ast.Subscript(ast.Name(), ast.Constant(field)) | ast.Attribute(ast.Name(), field):
            return field in scope.numbers
        case ast.Tuple(parts):
            return all(_is_number(part, scope) for part in parts)
        case ast.BinOp(left, _, right):
            return _is_number(left, scope) and _is_number(right, scope)
        case ast.Call(function):
            return any(_value_of(function, scope) is it for it in (*_NUMBERS, len, ord, round, sum))
        case ast.Name(name) if scope.depth <= _DEPTH and (bindings := set(_bindings(name, scope.blocks[-1]))):
            given = [it for it in nodes_in(scope.blocks[-1]) if isinstance(it, ast.Assign) and bindings & {*it.targets}]
            deeper = scope._replace(depth=scope.depth + 1)
            return len(given) == len(bindings) and all(_is_number(it.value, deeper) for it in given)
    return isinstance(value, ast.Constant) and isinstance(value.value, int)


def _is_unordered(value: ast.expr, scope: _Scope) -> bool:
    """A set, unless it plainly has one member or only numbers."""
    match value:
        case ast.Set([only]) if not isinstance(only, ast.Starred):
            return False
        case ast.Set(members):
            return not all(_is_number(it, scope) for it in members)
        case ast.SetComp(member):
            return not _is_number(member, scope)
        case ast.Call(function, given) if any(_value_of(function, scope) is it for it in (set, frozenset)):
            return not (given and _is_number(given[0], scope))
    return False


def _value_of(value: ast.expr, scope: _Scope) -> Any:
    """The object that a dotted name stands for, or None. Only types are asked about, as a proxy may do anything."""
    match value:
        case ast.Name(name) if name in scope.values or not any(any(_bindings(name, it)) for it in scope.blocks):
            is_local = len(scope.blocks) > 1 and not scope.runs_once and any(_bindings(name, scope.blocks[-1]))
            return None if is_local else scope.values.get(name, vars(builtins).get(name))
        case ast.Attribute(owner, name):
            found = _value_of(owner, scope)
            if type(found) is ModuleType:
                return vars(found).get(name)
            return getattr(datetime, name, None) if found is datetime else None
    return None


def _of_name(name: str, scope: _Scope) -> Iterator[_Cause]:
    """A name counts only if every value that it is given does."""
    if any(isinstance(it, ast.Global | ast.Nonlocal) and name in it.names for it in ast.walk(scope.blocks[0])):
        return
    for level, block in reversed(list(enumerate(scope.blocks))):
        if bindings := list(_bindings(name, block)):
            causes = [dict.fromkeys(_of_binding(it, block, scope.outer(level))) for it in bindings]
            yield from (cause for found in causes if all(causes) for cause in found)
            return


def _of_binding(binding: ast.AST, block: ast.AST, scope: _Scope) -> Iterator[_Cause]:
    for node in nodes_in(block):
        match node:
            case ast.Assign(targets, value) if binding in targets:
                yield from _causes(value, scope)
            case ast.AnnAssign(target, _, ast.expr() as value) if binding is target:
                yield from _causes(value, scope)
            case ast.arguments():
                positional = zip([*node.posonlyargs, *node.args][::-1], node.defaults[::-1], strict=False)
                for parameter, default in (*positional, *zip(node.kwonlyargs, node.kw_defaults, strict=True)):
                    if parameter is binding and default and not scope.runs_once and scope.depth <= 2:  # none is passed
                        yield from _causes(default, scope.outer(len(scope.blocks) - 2))
            case ast.ImportFrom(source, names, level) if isinstance(binding, ast.alias) and binding in names:
                with contextlib.suppress(ImportError, KeyError):
                    full = importlib.util.resolve_name("." * level + (source or ""), scope.values.get("__package__"))
                    yield from _of_name(binding.name, scope.in_module(sys.modules[full]))


def _bindings(name: str, block: ast.AST) -> Iterator[ast.AST]:
    for node in nodes_in(block):
        match node:
            case ast.Name(found, ast.Store()) | ast.arg(found) | ast.FunctionDef(found) | ast.ClassDef(found):
                yield from [node] if found == name else ()
            case ast.alias(found, alias) if (alias or found) == name:
                yield node
