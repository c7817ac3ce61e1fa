"""The `Flag` annotation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeAlias

from langgraph.channels import BaseChannel
from langgraph.types import Overwrite

from .._model.errors import GuardConfigError


class FlagChannel(BaseChannel[bool, Any, bool]):
    """A reducer can't tell one step's writes from the next step's, so this is a channel."""

    __slots__ = ("value",)

    def __init__(self, typ: Any = bool, key: str = "") -> None:
        super().__init__(typ, key)
        self.value = False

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
        plain = [value.value if isinstance(value, Overwrite) else value for value in values]
        self.value = any(is_set(value, f"The flag {self.key!r}") for value in plain)
        return True


def is_set(value: object, what: str) -> bool:
    """Text such as "false" is truthy, and would skip an effect that never happened."""
    if value not in (True, False, None):
        raise GuardConfigError(f"{what} must be True or False, not a {type(value).__name__}.")
    return bool(value)


Flag: TypeAlias = Annotated[bool, FlagChannel]
"""A state field that starts as False and takes parallel writes: within a step, True wins."""
