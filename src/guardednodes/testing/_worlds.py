"""Comparing what `observe` returned: is something there too often, or not at all?"""

from __future__ import annotations

import dataclasses
import numbers
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from guardednodes import GuardConfigError

_PUNCTUATION = re.compile(r"b?'(\\[nrt]|[ \[\]{}(),;=#*-])*'")  # the repr of such a line
_brief = reprlib.Repr()
_brief.maxlist = _brief.maxdict = 12
_brief.maxstring = _brief.maxother = 200


class Tally(NamedTuple):
    """A world as amounts, and as counts of items. The order of a list, or of a text's lines, does not count."""

    amounts: dict[str, Any]
    items: Counter[tuple[str, str]]


Part: TypeAlias = str | tuple[str, str]  # an amount's path, or an item
EMPTY = Tally({}, Counter())


def tally(world: Any) -> Tally:
    result = Tally({}, Counter())
    _add(result, "", world)
    return result


def _add(into: Tally, path: str, value: Any) -> None:
    if (fields := _fields(value)) is not None:
        for name, item in fields:
            _add(into, f"{path}/{name!r}", item)
    elif isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        into.amounts[path] = value
    elif isinstance(value, str | bytes):
        into.items.update((path, repr(line)) for line in value.splitlines(keepends=True))
    elif isinstance(value, Iterable):
        if hasattr(value, "columns"):  # a data frame gives its columns' names
            raise GuardConfigError(f"observe gave a {type(value).__name__}. Have it give a list of its rows instead.")
        into.items.update((path, spelt(item)) for item in value)
    else:
        into.items[path, repr(value)] += 1


def _fields(value: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple):
        return enumerate(value)
    kind: Any = type(value)
    is_plain_object = kind.__repr__ is object.__repr__ and hasattr(value, "__dict__")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return vars(value).items() if is_plain_object or hasattr(value, "model_fields_set") else None


def spelt(value: Any) -> str:
    """Text that is the same for two values that hold the same, with no addresses in it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    if (fields := _fields(value)) is None:
        return repr(value)
    return "{" + ", ".join(sorted(f"{name!r}: {spelt(item)}" for name, item in fields)) + "}"


def settled(world: Any) -> Any:
    """`observe` may return a generator, which can be read only once."""
    return list(world) if isinstance(world, Iterator) else world


def excess(world: Tally, moments: Sequence[Tally]) -> set[Part]:
    """What the world holds more of than any of these moments did. An amount may also have fallen too far."""
    parts: set[Part] = {item for item, count in world.items.items() if all(count > it.items[item] for it in moments)}
    for path, amount in world.amounts.items():
        seen = [moment.amounts.get(path, 0) for moment in moments]
        if not min(seen) <= amount <= max(seen):
            parts.add(path)
    return parts


def differences(one: Tally, other: Tally) -> set[Part]:
    paths = {path for path in (*one.amounts, *other.amounts) if one.amounts.get(path, 0) != other.amounts.get(path, 0)}
    return {*paths, *(one.items - other.items), *(other.items - one.items)}


def doubled(world: Tally, start: Tally, copies: Counter[tuple[str, str]]) -> list[tuple[tuple[str, str], int]]:
    """The items that were added more than once, `copies` aside, and how often. Blank lines and brackets say nothing."""
    added = (world.items - start.items - copies).items()
    return [(item, count) for item, count in added if count > 1 and not _PUNCTUATION.fullmatch(item[1])]


def brief(world: Any) -> str:
    return _brief.repr(world)
