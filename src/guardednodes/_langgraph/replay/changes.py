"""Only what an effect changed is stored. A replay takes the rest from its own caller, as the effect would have."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

Update = dict[str, Any]
_ATOMS = (str, int, float, bool, bytes, type(None))
_DEEPEST = 50


def fields_of(state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return dict(state)
    if dataclasses.is_dataclass(state) and not isinstance(state, type):
        return {field.name: getattr(state, field.name, None) for field in dataclasses.fields(state)}
    return dict(state) if hasattr(type(state), "model_fields") else {}


class Before:
    """The state as the effect was given it. An effect may change that in place, so this holds no part of it."""

    def __init__(self, state: Any, untracked: Collection[str]) -> None:
        fields = fields_of(state)
        self._names = {name for name, value in fields.items() if value is not None}  # a model's update leaves None out
        self._alive: list[Any] = []  # what is known by its id
        self._fields = {name: self._copy(value, {}) for name, value in fields.items() if name not in untracked}

    def left_out_of(self, update: Update, *, with_messages: bool) -> tuple[Update, dict[str, Any]]:
        """The update without what is unchanged, and a note from which `put_back` makes it whole again."""
        is_whole = bool(self._names) and self._names <= update.keys()
        changed, conversations = {}, {}
        for name, value in update.items():
            is_conversation = type(value) is list and _is_conversation(name, value)
            if name not in self._fields or (is_conversation and not with_messages) or not (is_whole or is_conversation):
                changed[name] = value
            elif is_whole and _is_same(self._fields[name], self._copy(value, {})):
                continue
            elif is_conversation and (old := self._places_of_old(name, value)):
                conversations[name] = min(old)
                changed[name] = [message for place, message in enumerate(value) if place not in old]
            else:
                changed[name] = value
        note = {"whole": is_whole, "conversations": conversations}
        return changed, {name: value for name, value in note.items() if value}

    def _places_of_old(self, name: str, messages: list[Any]) -> set[int]:
        kind, copies = self._fields[name] if type(self._fields[name]) is tuple else (None, ())
        waiting: dict[Any, list[Any]] = {}
        for copy in copies if kind is list else ():
            waiting.setdefault(_id_in(copy), []).append(copy)
        old = set()
        for place, message in enumerate(messages):
            alike = waiting.get(_id_in(copy := self._copy(message, {})), [])
            if (found := next((n for n, it in enumerate(alike) if _is_same(it, copy)), None)) is not None:
                old.add(place)
                del alike[found]
        return old

    def _copy(self, value: Any, made: dict[int, Any], depth: int = 0) -> Any:
        """A pair of its type and its contents, which equals another only if the values are the same."""
        kind = type(value)
        if kind in _ATOMS:
            return kind, value
        if isinstance(value, BaseMessage):
            return kind, dict(vars(value))
        if id(value) in made or depth > _DEEPEST:
            return made.get(id(value), object())
        self._alive.append(value)
        made[id(value)] = kind, "itself"
        contents: Any
        if isinstance(value, list | tuple | deque):
            contents = [self._copy(item, made, depth + 1) for item in value]
        elif isinstance(value, set | frozenset):
            contents = set(value)
        elif (fields := fields_of(value)) or isinstance(value, Mapping):
            contents = {name: self._copy(item, made, depth + 1) for name, item in fields.items()}
        else:  # one that has no hash can change unseen, as an array does
            contents = object() if kind.__hash__ is None else id(value)
        made[id(value)] = kind, contents
        return kind, contents


def _is_conversation(name: str, items: list[Any]) -> bool:
    return name == "messages" or (bool(items) and isinstance(items[0], BaseMessage))


def _id_in(copy: Any) -> Any:
    is_message = type(copy) is tuple and issubclass(copy[0], BaseMessage)
    return copy[1].get("id") if is_message else None


def _is_same(one: Any, other: Any) -> bool:
    with contextlib.suppress(ValueError, TypeError):  # as from an array in a message
        return bool(one == other)
    return False


def put_back(changed: Update, note: Mapping[str, Any], state: Any) -> Update:
    given = fields_of(state)
    update = {name: value for name, value in given.items() if note.get("whole") and value is not None} | changed
    for name, place in note.get("conversations", {}).items():
        new, own = changed.get(name, []), list(given.get(name) or ())
        edited = {id: message for message in new if (id := getattr(message, "id", None))}
        own = [edited.pop(getattr(message, "id", None), message) for message in own]
        before, after = ([it for it in part if it not in own] for part in (new[:place], new[place:]))
        update[name] = [*before, *own, *after]
    return update
