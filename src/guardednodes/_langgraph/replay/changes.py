"""Only what an effect changed is stored. A replay takes the rest from its own caller, as the effect would have."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from ..internals import Channels
from ..schemas import takes_several
from .once import changes_nothing

Update = dict[str, Any]
Note = dict[str, Any]  # "fields": those that were passed on; "lists": for each list of messages, its `Layout`
Layout = tuple[str, list[Any]]  # the conversation that it draws on, and for each item `_NEW`, `_ALL` or a place there

_NEW, _ALL = "new", "all"  # a place counts from the end, since callers' conversations differ in length
_ATOMS = (str, int, float, bool, bytes, type(None))
_DEEPEST = 50


def fields_of(state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return dict(state)
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        return {field.name: getattr(state, field.name, None) for field in dataclasses.fields(state)}
    return dict(state) if hasattr(type(state), "model_fields") else {}


class Before:
    """The state as the effect was given it. An effect may change that in place, so this has a copy."""

    def __init__(self, state: Any, channels: Channels, is_skipped: Callable[[str, Any], bool]) -> None:
        self._given, self._channels = fields_of(state), channels
        is_model = hasattr(type(state), "model_fields")  # whose update leaves a None out
        self._names = {name for name, value in self._given.items() if value is not None or not is_model}
        self._copies = {name: _copy(value, {}) for name, value in self._given.items() if not is_skipped(name, value)}
        self._conversations = {
            name: list(value)
            for name, value in self._given.items()
            if name in self._copies and is_conversation(name, value)
        }

    def left_out_of(self, update: Update, *, keeps_fields: bool) -> tuple[Update, Note]:
        """The update to store, and a note from which `put_back` makes it whole for another caller."""
        is_whole = self._names <= update.keys()
        stored: Update = {}
        fields, lists = [], {}
        for name, value in update.items():
            is_unchanged = is_whole and name in self._copies and _is_same(self._copies[name], _copy(value, {}))
            if is_unchanged and self._is_passed_on(name, value):
                fields.append(name)
                stored |= {name: value} if keeps_fields and name not in self._conversations else {}
            elif type(value) is list and (layout := self._layout_of(value)):
                lists[name], stored[name] = layout
            elif not (is_unchanged and changes_nothing(self._channels[name], [value])):
                stored[name] = value
        return stored, {part: it for part, it in {"fields": fields, "lists": lists}.items() if it}

    def _is_passed_on(self, name: str, value: Any) -> bool:
        """What a reducer is given may only happen to equal what it has, as when 10 is added to 10."""
        has_reducer = name in self._channels and takes_several(self._channels[name])
        return not has_reducer or (value is self._given[name] and type(value) not in _ATOMS)

    def _layout_of(self, items: list[Any]) -> tuple[Layout, list[Any]] | None:
        """With the items that are new, if the others are messages that the effect was given."""
        for source, old in self._conversations.items():
            places = self._places_in(source, items)
            if all(place is None for place in places):
                continue
            layout: list[Any] = [_NEW if place is None else place - len(old) for place in places]
            start = layout.index(-len(old)) if -len(old) in layout else 0
            if layout[start : start + len(old)] == list(range(-len(old), 0)):
                layout[start : start + len(old)] = [_ALL]
            return (source, layout), [item for item, place in zip(items, places, strict=True) if place is None]
        return None

    def _places_in(self, source: str, items: list[Any]) -> list[int | None]:
        """A message with no id may be a new one that reads the same, unless it is in a whole conversation."""
        old, copies = self._conversations[source], self._copies[source]
        if len(items) > len(old) and _is_same(copies, [_copy(item, {}) for item in items[: len(old)]]):
            return [*range(len(old)), *[None] * (len(items) - len(old))]
        known = {_name_of(message): place for place, message in enumerate(old)}
        found = (known.get(name) if (name := _name_of(item)) else None for item in items)
        pairs = zip(found, items, strict=True)
        return [at if at is not None and _is_same(copies[at], _copy(item, {})) else None for at, item in pairs]


def is_conversation(name: str, value: Any) -> bool:
    return type(value) is list and bool(value) and (name == "messages" or isinstance(value[0], BaseMessage))


def _name_of(message: Any) -> object:
    if isinstance(message, BaseMessage):
        return message.id or id(message)
    return message.get("id") if isinstance(message, dict) and isinstance(message.get("id"), str) else None


def _copy(value: Any, made: dict[int, Any], depth: int = 0) -> Any:
    """Equal to another only if the values are the same. A record counts as its fields, as `model_dump` gives them."""
    kind = type(value)
    if kind in _ATOMS:
        return value if kind is str or value is None else (kind, value)
    if id(value) in made or depth > _DEEPEST:
        return made[id(value)][1] if id(value) in made else object()
    made[id(value)] = value, "itself"
    copy: Any
    if isinstance(value, list | tuple | deque):
        copy = [item if type(item) is str else _copy(item, made, depth + 1) for item in value]
    elif isinstance(value, set | frozenset):
        copy = set(value)
    elif (fields := vars(value) if isinstance(value, BaseMessage) else fields_of(value)) or isinstance(value, Mapping):
        copy = {k: it if it is None or type(it) is str else _copy(it, made, depth + 1) for k, it in fields.items()}
    else:  # one that has no hash can change unseen, as an array does
        copy = object() if kind.__hash__ is None else (kind, value)
    made[id(value)] = value, copy
    return copy


def _is_same(one: Any, other: Any) -> bool:
    with contextlib.suppress(ValueError, TypeError, RuntimeError):  # as from comparing tensors
        return bool(one == other)
    return False


def without_fields(stored: Update, note: Note) -> Update:
    """What the effect changed, though more may have been stored."""
    passed_on: Collection[str] = note.get("fields", ())
    return {name: value for name, value in stored.items() if name not in passed_on}


def put_back(stored: Update, note: Note, state: Any) -> Update:
    given = fields_of(state)
    update = {name: given[name] for name in note.get("fields", ()) if name in given} | without_fields(stored, note)
    for name, (source, layout) in note.get("lists", {}).items():
        own, new = list(given.get(source) or ()), list(stored[name])
        update[name] = []
        for part in layout:
            if part in (_NEW, _ALL):
                update[name] += own if part == _ALL else [new.pop(0)]
            elif -part <= len(own):
                update[name].append(own[part])
    return update
