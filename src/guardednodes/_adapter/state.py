"""Reading a state, whatever its class, and the schemas that describe one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

MISSING: Any = object()


def read(state: Any, field: str) -> Any:
    if isinstance(state, dict | Mapping):
        return state.get(field, MISSING)
    return getattr(state, field, MISSING)


def fields(schema: object) -> dict[str, Any]:
    """A schema's fields with their annotations. Empty for a hint that LangGraph would not take as one."""
    try:
        return get_type_hints(schema, include_extras=True) if isinstance(schema, type) else {}
    except (NameError, TypeError):
        return {}


def has_reducer(annotation: Any) -> bool:
    if get_origin(annotation) in (Required, NotRequired):
        annotation = get_args(annotation)[0]
    return get_origin(annotation) is Annotated and callable(annotation.__metadata__[-1])
