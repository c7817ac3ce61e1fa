"""Reading a state, whatever its class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MISSING: Any = object()


def read(state: Any, field: str) -> Any:
    if type(state) is dict or isinstance(state, Mapping):
        return state.get(field, MISSING)
    return getattr(state, field, MISSING)
