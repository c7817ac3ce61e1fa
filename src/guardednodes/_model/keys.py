"""Idempotency keys. The recipe is stored data: it never changes."""

from __future__ import annotations

import hashlib
import numbers
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import Enum
from json.encoder import encode_basestring
from typing import Final
from uuid import UUID

from .errors import GuardConfigError, InvalidKey

LONGEST_PART = 4096
_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))  # a hex digit, with its top bits set to 10


class Scope(Enum):
    """Key parts that come from the run, not from the state."""

    PER_THREAD = "PER_THREAD"
    PER_TURN = "PER_TURN"
    PER_CALL = "PER_CALL"

    def __repr__(self) -> str:
        return self.name


PER_THREAD: Final = Scope.PER_THREAD
"""A part of a key that stands for the thread's id."""
PER_TURN: Final = Scope.PER_TURN
"""A tool's key: the same request in one turn of a chat is one effect."""
PER_CALL: Final = Scope.PER_CALL
"""A tool's key under `GuardMiddleware`: each call that the model makes is one effect."""


@dataclass(frozen=True)
class FromContext:
    field: str

    def __repr__(self) -> str:
        return f"from_context({self.field!r})"


def from_context(field: str) -> FromContext:
    """Make a part of a key that is read from the run's context, or else from its `configurable`."""
    if not isinstance(field, str) or not field.strip():
        raise GuardConfigError(f"from_context takes the name of a field, such as 'tenant', not {field!r}.")
    return FromContext(field)


class Absent(Exception):
    """A key part has no value yet. Callers turn this into `InvalidKey`, or pass the guard over."""


def idempotency_key(name: str, *parts: object, generation: int = 0) -> str:
    """Give the 36-character key of the effect `name` for these parts, as `current_key()` does."""
    if problem := name_problem(name):
        raise InvalidKey(problem)
    if type(generation) is not int or generation < 0:
        raise InvalidKey(f"{name}: generation must be a whole number from 0 up, not {generation!r}.")
    try:
        texts = [as_text(part, f"{name}: key part {number}") for number, part in enumerate(parts, 1)]
    except Absent as absent:
        raise InvalidKey(str(absent)) from None
    return derive(name, texts, generation)


def derive(name: str, parts: Iterable[str], generation: int = 0) -> str:
    """The recipe itself, for parts that are text already."""
    array = ",".join(map(encode_basestring, ("guardednodes/1", name, str(generation), *parts)))
    digits = hashlib.sha256(f"[{array}]".encode()).hexdigest()
    variant = _VARIANT[digits[16]]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def name_problem(name: object) -> str | None:
    """Why `name` can't name an effect, if it can't."""
    if isinstance(name, str) and name.strip() and name.isprintable():
        return None
    return f"An effect's name must be printable text such as 'shop.charge', not {name!r}."


def as_text(part: object, where: str) -> str:
    """One part in its single spelling. `where` names it in errors."""
    text = part if type(part) is str else _spell(part, where)
    if not text.strip():
        raise Absent(f"{where} is blank, so every job would share one key. Give it a value first.")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InvalidKey(f"{where} holds a lone surrogate. Decode it properly first.") from None
    if len(text) > LONGEST_PART:
        raise _too_long(where)
    return text


def _spell(part: object, where: str) -> str:
    if part is None:
        raise Absent(f"{where} is None, so every job would share one key. Give it a value first.")
    if isinstance(part, Scope | FromContext):
        raise InvalidKey(f"{where} is {part!r}, which has no value here. Pass the id that it stands for.")
    if isinstance(part, Enum):
        return _spell(part.value, where)
    if isinstance(part, str):
        return str.__str__(part)
    if isinstance(part, int | numbers.Integral) and not isinstance(part, bool):
        if int(part).bit_length() > LONGEST_PART * 3.33:
            raise _too_long(where)
        return str(int(part))
    if isinstance(part, UUID):
        return str(part)
    if isinstance(part, date):
        return part.isoformat()
    raise InvalidKey(
        f"{where} is a {type(part).__name__}, which makes no reliable key. "
        "Use text, an integer, a UUID, an enum or a date, or key on fingerprint(value)."
    )


def _too_long(where: str) -> InvalidKey:
    return InvalidKey(f"{where} is over {LONGEST_PART:,} characters. Key on an id, or on fingerprint(value).")
