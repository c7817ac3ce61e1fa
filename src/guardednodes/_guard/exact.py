"""A result, stored so that a replay gives an equal value of the same type.

The serializer makes lists of tuples, and dicts of classes that it may not or can't load. A result that it would change
is stored twice: as the serializer has it, for people, and *spelt out* as nested `[tag, contents]` lists, for replays.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from enum import Enum
from itertools import chain
from typing import Any

from .._model.errors import LedgerError, full_name, is_a
from .._model.record import Record
from .._model.views import WITH_TEXT, Codec, with_text
from .classes import is_record

_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_SIMPLE = (type(None), bool, float, bytes)


class Exact:
    """A `Codec`. `declared` gives the classes that the effect's annotations name.

    An update goes on into a checkpoint. So with `is_update`, a value that can't be given back exactly is no error, and
    replays as it would come out of one.
    """

    def __init__(self, inner: Codec, declared: Callable[[], Iterable[type]], *, is_update: bool = False) -> None:
        self._inner, self._declared, self._is_update = inner, declared, is_update
        self._returned: dict[str, type] = {}  # classes that the function has returned in this process

    def encode(self, value: Any, what: str) -> bytes:
        return self._inner.encode(value, what)

    def decode(self, data: bytes | None, record: Record) -> Any:
        value, spelt = with_text(self._inner.decode(data, record))
        return value if spelt is value else self._rebuild(spelt, record)

    def to_store(self, result: Any, record: Record) -> Any:
        """Its errors go on from the effect's label."""
        if type(result) in _SIMPLE:
            return result
        if self._is_update:
            with contextlib.suppress(Exception):
                return self._stored(result, record)
            return result
        try:
            return self._stored(result, record)
        except LedgerError:
            raise
        except RecursionError:
            raise LedgerError(" ran, but its result contains itself, so it can't be stored.") from None
        except Exception as error:  # such as an ORM's object, whose fields are not plain attributes
            raise _cannot_give_back(f"is a {type(result).__name__}") from error

    def _stored(self, result: Any, record: Record) -> Any:
        shown = None
        with contextlib.suppress(LedgerError):
            back, shown = self._read_back(result, record), result
            if _is_same(result, back) and with_text(result)[0] is result:
                return result
        self._rebuild(spelt := self._spell(result, record), record)  # to fail now, and not in a replay
        return {WITH_TEXT: [shown, spelt]}

    def _read_back(self, value: Any, record: Record) -> Any:
        return self._inner.decode(self._inner.encode(value, " ran, but its result"), record)

    def _spell(self, value: Any, record: Record, *, is_extra: bool = False) -> list[Any]:
        """An extra is a dataclass's attribute that is no field. It may point back at its owner, so it must be plain."""
        kind, spell = type(value), functools.partial(self._spell, record=record, is_extra=is_extra)
        if is_extra and dataclasses.is_dataclass(value):
            raise _cannot_give_back(f"has a {kind.__name__}")
        if kind in _SIMPLE:
            return ["value", value]
        if kind is str:  # the serializer drops a lone surrogate
            return ["str", value.encode("utf-8", "surrogatepass")]
        if kind is int or kind is bytearray:
            return [kind.__name__, hex(value) if kind is int else value.hex()]
        if kind in _SEQUENCES.values():
            return [kind.__name__, list(map(spell, value))]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [list(map(spell, pair)) for pair in value.items()]]
        if (fields := _fields_of(value)) is not None:
            self._returned[name := full_name(kind)] = kind
            spelt = {field: spell(item) for field, item in fields.items()}
            for attribute in getattr(value, "__dict__", {}).keys() - fields if dataclasses.is_dataclass(value) else ():
                with contextlib.suppress(LedgerError, RecursionError):  # it is no field, so equality can do without it
                    spelt[attribute] = spell(getattr(value, attribute), is_extra=True)
            return ["object", [name, spelt, self._specimen(value, record)]]
        if not _is_same(value, self._read_back(value, record)) and not self._is_update:
            raise _cannot_give_back(f"has a {kind.__name__}")
        return ["value", value]

    def _specimen(self, value: Any, record: Record) -> Any:
        """Another process learns an undeclared class from this, if the serializer will load it. If not, an update
        makes do with what that gives.
        """
        with contextlib.suppress(LedgerError):
            if type(value) in self._declared():
                return None
            if type(self._read_back(value, record)) is type(value) or self._is_update:
                return value
        return None

    def _rebuild(self, spelt: list[Any], record: Record) -> Any:
        tag, contents = spelt
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self._rebuild(item, record) for item in contents)
        if tag in _MAPPINGS:
            return _MAPPINGS[tag]({self._rebuild(key, record): self._rebuild(item, record) for key, item in contents})
        if tag == "str":
            return contents.decode("utf-8", "surrogatepass")
        if tag != "object":
            return (
                int(contents, 16) if tag == "int" else bytearray.fromhex(contents) if tag == "bytearray" else contents
            )
        name, fields, specimen = contents
        known = (*self._declared(), self._returned.get(name), type(specimen))
        fields = {field: self._rebuild(item, record) for field, item in fields.items()}
        if (kind := next((it for it in known if it and full_name(it) == name), None)) is None:
            if self._is_update:
                return fields if specimen is None else specimen
            raise LedgerError(
                f"{record.label} was already done, and was not repeated, but its result has a {name}, which can't "
                "be loaded here. Name that class in the function's return annotation."
            )
        return _make(kind, fields)


def _cannot_give_back(what: str) -> LedgerError:
    return LedgerError(
        f" ran, but its result {what}, which a replay could not give back. "
        "Return plain data, a plain dataclass or a Pydantic model."
    )


def _fields_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Enum):
        return {"value": value.value}
    if is_a(type(value), "Send"):
        return {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}
    if not is_record(type(value)):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    fields = {name: item for name, item in vars(value).items() if name in type(value).model_fields}
    fields |= value.__pydantic_extra__ or {}
    return {**fields, **({"__private__": value.__pydantic_private__} if value.__pydantic_private__ else {})}


def _make(kind: Any, fields: dict[str, Any]) -> Any:
    """With no validator or `__post_init__`, which have had their say."""
    if issubclass(kind, Enum | tuple):
        return kind(**fields)
    if dataclasses.is_dataclass(kind) or is_a(kind, "Send"):
        made = object.__new__(kind)
    else:
        private = fields.pop("__private__", None)
        made, fields = kind.model_construct(**fields), {"__pydantic_private__": private} if private else {}
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def _is_same(one: Any, other: Any) -> bool:
    """Equal, and of the same types all the way down."""
    if type(one) is not type(other):
        return False
    if type(one) is str or type(one) is int:
        return bool(one == other)
    if type(one) is dict:
        return len(one) == len(other) and all(map(_is_same, chain(*one.items()), chain(*other.items())))
    if (fields := _fields_of(one)) is not None:
        return _is_same(fields, _fields_of(other))
    if type(one) in _MAPPINGS.values():
        return _is_same(list(one.items()), list(other.items()))
    if type(one) in (set, frozenset):
        return one == other and {*map(type, one)} == {*map(type, other)} <= {str, int, bytes}
    if type(one) in _SEQUENCES.values():
        return len(one) == len(other) and all(map(_is_same, one, other))
    with contextlib.suppress(ValueError):  # as from an array
        return bool(one == other or one != one)
    return True
