"""Keeping a request's secrets out of the ledger.

Each is stored as a digest, which is text, so that a record around it keeps its class. A request's fingerprint is
made before that, from the secrets themselves.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from .errors import GuardConfigError
from .fingerprint import fingerprint

_DIGEST = "guardednodes digest "
_USUAL_NAME = re.compile(
    r"token|auth|pin|pwd|cv[cv]2?|cookies?|.*(password|passwd|passphrase|secret|credentials?|authorization"
    r"|(api|access|secret|private|signing|encryption|ssh|aws|stripe|openai|anthropic)key|(db|smtp|user)pass"
    r"|(access|api|auth|bearer|bot|github|hf|id|jwt|oauth|refresh|secret|session|slack|user)token)"
)

# It is given a value, and whether a field around that has a secret's name. It gives the value to put in its place.
_Change = Callable[[Any, bool], Any]


def without_secrets(request: Any, *, is_named: bool) -> tuple[Any, list[str]]:
    """The request to store, and the texts that were taken out of it. A field that `request=` names is kept."""
    texts: list[str] = []

    def digest(value: Any, has_usual_name: bool) -> Any:
        if hasattr(value, "get_secret_value"):
            value = value.get_secret_value()
        elif is_named or not (has_usual_name and isinstance(value, str | bytes | int) and type(value) is not bool):
            return value
        texts.extend([value] if isinstance(value, str) else [])
        return _DIGEST + fingerprint(value)

    if is_named and type(request) is dict:
        named = {name: it if hasattr(it, "get_secret_value") else _changed(it, digest) for name, it in request.items()}
        return named, texts
    return _changed(request, digest), texts


def as_read(request: Any) -> Any:
    """A stored request for an undo or a `reconcile`, which must not take a digest for the secret."""

    def withhold(value: Any, _: bool) -> Any:
        text = value.get_secret_value() if hasattr(value, "get_secret_value") else value
        return Withheld(text) if isinstance(text, str) and text.startswith(_DIGEST) else value

    read = _changed(request, withhold)
    return _Request(read) if read is not request and type(read) is dict else read


class Withheld:
    """Stands in for a secret. It can be shown, and not used."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return f"<secret, digest {self._text.removeprefix(_DIGEST)[:12]}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Withheld) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def get_secret_value(self, *_: object) -> NoReturn:
        raise _not_stored("A secret in this request")

    __str__ = encode = get_secret_value


class _Request(dict[Any, Any]):
    def __getitem__(self, field: Any) -> Any:
        if isinstance(value := super().__getitem__(field), Withheld):
            raise _not_stored(repr(field))
        return value

    def get(self, field: Any, default: Any = None) -> Any:
        try:
            return self[field]
        except KeyError:
            return default

    def __iter__(self) -> Iterator[Any]:  # without this, ** reads a dict's values directly
        return super().__iter__()


def _not_stored(what: str) -> GuardConfigError:
    return GuardConfigError(
        f"{what} is stored only as a digest, so it can't be read back. Take it from your settings instead. "
        "To store it with later calls, name it in the guard's request=."
    )


@functools.lru_cache(maxsize=1024)
def _is_usual(name: object) -> bool:
    return isinstance(name, str) and bool(_USUAL_NAME.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def _changed(value: Any, change: _Change, has_usual_name: bool = False) -> Any:
    """A copy with each of its leaves changed, or the value itself if none is."""
    parts = parts_of(value)
    if parts is None:
        return change(value, has_usual_name)
    new = {name: _changed(part, change, has_usual_name or _is_usual(name)) for name, part in parts.items()}
    if all(new[name] is part for name, part in parts.items()):
        return value
    if isinstance(value, Mapping):
        return new
    if isinstance(value, list | tuple | set | frozenset):
        return type(value)(*new.values()) if hasattr(value, "_fields") else type(value)(new.values())
    record = copy.copy(value)
    for name in (name for name in new if new[name] is not parts[name]):
        if name in (getattr(record, "model_extra", None) or ()):
            record.model_extra[name] = new[name]
        else:
            object.__setattr__(record, name, new[name])
    return record


def parts_of(value: Any) -> Mapping[Any, Any] | None:
    """What a container or a record holds, by key, place or field."""
    if isinstance(value, str | int | float | None):
        return None
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if not hasattr(type(value), "model_fields"):
        return None
    return {name: it for name, it in vars(value).items() if name in type(value).model_fields} | (
        value.model_extra or {}
    )
