"""The `Flag` and `Flags` annotations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeAlias

from langgraph.channels import BaseChannel

from .._model.errors import GuardConfigError
from .internals import overwritten_with

WAS_A_FLAG = "set as a Flag"  # stands in a `Flags` for a True that was stored while the field was a `Flag`


class FlagChannel(BaseChannel[bool, Any, bool]):
    """A reducer can't tell one step's writes from the next step's, so this is a channel."""

    __slots__ = ("is_renewed", "value")

    def __init__(self, typ: Any = bool, key: str = "") -> None:
        super().__init__(typ, key)
        self.value = False
        self.is_renewed = False  # a guard has just acted, as in a subgraph that had cleared its copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlagChannel)

    @property
    def ValueType(self) -> type[bool]:
        return bool

    @property
    def UpdateType(self) -> type[bool]:
        return bool

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = type(self)(self.typ, self.key)
        channel.value = isinstance(checkpoint, int) and bool(checkpoint)
        return channel

    def get(self) -> bool:
        return self.value

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        was_set, self.is_renewed = self.value and not self.is_renewed, False
        self.value = any(is_set(overwritten_with(value), f"The flag {self.key!r}") for value in values)
        return not (was_set and self.value)  # so its version says when it was turned on


class FlagsChannel(BaseChannel[dict[str, bool], Any, dict[str, bool]]):
    """Writes merge, and False wins: a subgraph's stale copy must not bring back a key that was undone."""

    __slots__ = ("value",)

    def __init__(self, typ: Any = dict, key: str = "") -> None:
        super().__init__(typ, key)
        self.value: dict[str, bool] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FlagsChannel)

    @property
    def ValueType(self) -> Any:
        return dict[str, bool]

    @property
    def UpdateType(self) -> Any:
        return dict[str, bool]

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = type(self)(self.typ, self.key)
        channel.value = checkpoint if isinstance(checkpoint, dict) else {WAS_A_FLAG: True} if checkpoint is True else {}
        return channel

    def get(self) -> dict[str, bool]:
        return self.value

    def update(self, values: Sequence[Any]) -> bool:
        if not values:
            return False
        overwrites = [found for value in values if (found := overwritten_with(value)) is not value]
        merged = {} if overwrites else dict(self.value)
        # An effect's key that comes in the same step as an Overwrite is kept, or its update would be applied again.
        for value in (*overwrites, *(value for value in values if overwritten_with(value) is value)):
            for key, is_held in self._checked(value).items():
                merged[key] = is_held and merged.get(key, True)
        self.value = merged
        return True

    def with_copy(self, copy: Mapping[str, bool]) -> dict[str, bool]:
        """Its value, merged with a copy that a `Send` carries, which lacks what the sender's siblings wrote."""
        return self.value | {key: is_held and self.value.get(key, True) for key, is_held in copy.items()}

    def _checked(self, value: Any) -> Mapping[str, bool]:
        if value is None:
            return {}
        if not isinstance(value, Mapping) or not all(type(it) is bool for it in value.values()):
            raise GuardConfigError(
                f"{self.key!r} is a Flags, which holds a dict of keys, so it can't be given {value!r:.60}. Leave it "
                "out of the input, since a new key needs no reset. To empty it, write Overwrite({})."
            )
        return value


def is_set(value: object, what: str) -> bool:
    """Text such as "false" is truthy, and would skip an effect that never happened."""
    if value not in (True, False, None):
        raise GuardConfigError(f"{what} must be True or False, not a {type(value).__name__}.")
    return bool(value)


Flag: TypeAlias = Annotated[bool, FlagChannel]
"""The annotation of a bool field that starts as False. Among parallel writes True wins, and a later step overwrites."""

Flags: TypeAlias = Annotated[dict[str, bool], FlagsChannel]
"""The annotation of a dict field with a flag for each key: True if the state has its update, False once undone."""
