"""What a node may return, and how a flag joins it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias, TypeGuard

from langgraph.types import Command, Send
from pydantic import BaseModel

from .._model.verdicts import Applied
from . import internals
from .schemas import has_reducer, takes_several


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Update: TypeAlias = (
    Mapping[str, Any] | Command[Any] | Send | list[Any] | tuple[Any, ...] | _Dataclass | BaseModel | None
)  # a verdict is a dataclass
OWN, PARENTS = "", "../"  # before a field's name: the running graph's, or that of the graph around it
Change: TypeAlias = Callable[[dict[str, Any], str | None], dict[str, Any]]  # is told whose it is; None for a Send's


def accept(result: Any) -> Any:
    """A node's result as None, a dict, a `Command` or a list of those, all of which survive serialising."""
    if result is None or type(result) is dict:
        return result
    if isinstance(result, Applied):
        return accept(result.update)
    if isinstance(result, Command):
        if not (_is_pairs(result.update) and len(dict(result.update)) < len(result.update)):
            return dataclasses.replace(result, update=_as_dict(result.update))
        *earlier, last = ({field: value} for field, value in result.update)  # it writes a field twice
        if result.graph is None:
            return [*(Command(update=update) for update in earlier), dataclasses.replace(result, update=last)]
    if isinstance(result, Send):
        return Command(goto=[result])
    if isinstance(result, list | tuple) and any(isinstance(item, Command) for item in result):
        return [part for item in map(accept, result) for part in (item if isinstance(item, list) else [item])]
    if isinstance(result, list | tuple | Command):
        raise _not_an_update(result)
    return _as_dict(result)


def _is_pairs(update: Any) -> TypeGuard[Sequence[tuple[str, Any]]]:
    return isinstance(update, list | tuple) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in update)


def _as_dict(update: Any) -> dict[str, Any] | None:
    if update is None:
        return None
    if isinstance(update, Mapping) or _is_pairs(update):
        return dict(update)
    if dataclasses.is_dataclass(update) and not isinstance(update, type):
        return {field.name: getattr(update, field.name) for field in dataclasses.fields(update)}
    if declared := getattr(type(update), "model_fields", None):
        # As LangGraph does, leave out a None that is only the field's default.
        unset = {name for name, field in declared.items() if field.default is None} - update.model_fields_set
        return {name: value for name, value in update if value is not None or name not in unset}
    raise _not_an_update(update)


def _not_an_update(result: object) -> TypeError:
    return TypeError(
        f"it returned a {type(result).__name__}, which is not a state update. "
        "Return a dict such as {'receipt': ...}, a Command, or None."
    )


def commands(result: Any) -> list[Command[Any]]:
    return [item for item in (result if isinstance(result, list) else [result]) if isinstance(item, Command)]


def with_fields(result: Any, extra: dict[str, Any]) -> Any:
    """An accepted result with these fields in the same update."""
    if result is None or isinstance(result, dict):
        return {**(result or {}), **extra}
    if not extra:
        return result
    if isinstance(result, list):
        return [*result[:-1], with_fields(result[-1], extra)]
    return dataclasses.replace(result, update={**(result.update or {}), **extra})


def each_update(result: Any, change: Change) -> Any:
    """A copy of an accepted result, with this change to each update in it, and to each state that it sends."""
    if type(result) is dict:
        return change(result, OWN)
    if type(result) is list:
        return [each_update(item, change) for item in result]
    return each_command(result, change)


def each_command(result: Any, change: Change) -> Any:
    """The same for any value, in which only a `Command` is an update."""

    def of_route(route: Any) -> Any:
        if isinstance(route, Send) and type(route.arg) is dict:
            route = copy.copy(route)
            route.arg = change(route.arg, None)
        return type(route)(map(of_route, route)) if type(route) in (list, tuple) else route

    if not isinstance(result, Command):
        return [each_command(item, change) for item in result] if type(result) is list and commands(result) else result
    whose = OWN if result.graph is None else PARENTS if result.graph == Command.PARENT else None
    update = change(result.update, whose) if type(result.update) is dict else result.update
    return dataclasses.replace(result, update=update, goto=of_route(result.goto))


def route_only(result: Any) -> Any:
    """What is left of a recorded result once the state has its update."""
    routes = [Command(graph=item.graph, goto=item.goto) for item in commands(result) if item.goto or item.graph]
    return (routes[0] if len(routes) == 1 else routes) or {}


def combined(updates: Iterable[Mapping[str, Any]], schema: Mapping[str, Any]) -> Any:
    """Several updates as one node's result. `schema` has the annotations of the fields that are known.

    A field that is written twice goes through its reducer twice, or else keeps the last value. Outside a graph, where
    the schema is unknown, lists are joined, as an appending reducer would want.
    """
    merged: dict[str, Any] = {}
    earlier: list[tuple[str, Any]] = []
    for update in updates:
        for field, value in update.items():
            if field in merged:
                channel = internals.channels().get(field)
                if has_reducer(schema.get(field)) if channel is None else takes_several(channel):
                    earlier.append((field, merged[field]))
                elif channel is None and field not in schema and type(value) is type(merged[field]) is list:
                    value = merged[field] + value
            merged[field] = value
    return Command(update=[*earlier, *merged.items()]) if earlier else merged
