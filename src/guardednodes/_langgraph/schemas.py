"""The schemas that describe a state."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langgraph.channels import BaseChannel, EphemeralValue, LastValue, UntrackedValue
from typing_extensions import TypedDict

from .._guard.state import MISSING, read

_NO_DEFAULT = (dataclasses.MISSING, dataclasses.MISSING)


def fields(schema: object) -> dict[str, Any]:
    """A schema's fields with their annotations. Empty for a hint that LangGraph would not take as one."""
    try:
        return get_type_hints(schema, include_extras=True) if isinstance(schema, type) else {}
    except (NameError, TypeError):
        return {}


def has_reducer(annotation: Any) -> bool:
    if get_origin(annotation) in (Required, NotRequired):
        annotation = get_args(annotation)[0]
    metadata: Any = annotation.__metadata__ if get_origin(annotation) is Annotated else ()
    channel = next((item for item in metadata if isinstance(item, BaseChannel)), None)
    return takes_several(channel) if channel is not None else bool(metadata) and callable(metadata[-1])


def takes_several(channel: BaseChannel[Any, Any, Any]) -> bool:
    """Whether it can be written twice in one step, and keeps something of both."""
    return not isinstance(channel, LastValue | EphemeralValue | UntrackedValue)


def annotated_with(annotation: Any, kind: type) -> bool:
    if get_origin(annotation) in (Required, NotRequired):
        annotation = get_args(annotation)[0]
    return any(item is kind or isinstance(item, kind) for item in getattr(annotation, "__metadata__", ()))


def mentions(annotation: Any, kind: type) -> bool:
    """At any depth, as a type or as what one is annotated with."""
    return annotation is kind or any(mentions(part, kind) for part in get_args(annotation))


def as_schema(schema: Any, state: Any) -> Any:
    """The state as LangGraph hands it to a node with this type hint."""
    picked = {name: value for name in _field_names(schema) if (value := read(state, name)) is not MISSING}
    return made_into(schema, picked)


def made_into(schema: Any, values: dict[str, Any]) -> Any:
    """LangGraph makes a dict into a schema that is a dataclass or a model, which adds its defaults."""
    return schema(**values) if dataclasses.is_dataclass(schema) or hasattr(schema, "model_fields") else values


def as_schema_so_far(schema: Any, state: Any) -> Any:
    """The same, for reading a key off a state that may still lack fields which the hint requires."""
    try:
        return as_schema(schema, state)
    except (TypeError, ValueError):
        present = {name: value for name in _field_names(schema) if (value := read(state, name)) is not MISSING}
    if dataclasses.is_dataclass(schema):
        required = [
            field.name for field in dataclasses.fields(schema) if (field.default, field.default_factory) == _NO_DEFAULT
        ]
        with contextlib.suppress(TypeError, ValueError):
            return as_schema(schema, dict.fromkeys(required) | present)
        return SimpleNamespace(**present)
    model = schema.model_construct(**present)  # with its defaults
    for name, value in present.items():  # a validator may normalise the key
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            schema.__pydantic_validator__.validate_assignment(model, name, value)
    return model


@functools.lru_cache(maxsize=256)
def _field_names(schema: Any) -> tuple[str, ...]:
    return tuple(fields(schema))


def typed_dict(name: str, annotations: dict[str, Any]) -> Any:
    make: Any = TypedDict
    return make(name, annotations)
