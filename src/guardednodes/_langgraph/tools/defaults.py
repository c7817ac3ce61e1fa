"""Defaults that a tool's schema makes with a factory. Its request is stored without them.

A time or a fresh id would make each call a new request, while a constant must be the same request whether the
model spells it out or not. So the request leaves out such a field if it was omitted, or equals a fresh default.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..._guard.made_up import is_default


def _has_factory(field: Any) -> bool:
    return getattr(field, "default_factory", None) not in (None, list, dict, set, frozenset, tuple)


def _is_default(field: Any, value: Any) -> bool:
    return is_default(field.default_factory, value)


def omitted(declared: Mapping[str, Any], given: Collection[str]) -> set[str]:
    """The factory fields that a raw input surely lacks. An unknown name could be any field's alias."""
    may_alias = any(name not in declared for name in given)
    lacking = {name: field for name, field in declared.items() if _has_factory(field) and name not in given}
    return {name for name, field in lacking.items() if not (may_alias and (field.alias or field.validation_alias))}


def for_key(arguments: Mapping[str, Any], declared: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    """Without made-up values, so that a key on one is refused instead of being new every time."""
    return {k: v for k, v in arguments.items() if k not in left_out or _is_default(declared[k], v)}


def for_request(value: Any, declared: Mapping[str, Any] | None = None, left_out: Collection[str] = ()) -> Any:
    if nested := getattr(type(value), "model_fields", None):
        value, declared, left_out = dict(value), nested, omitted(nested, value.model_fields_set)
    if not isinstance(value, dict):
        return [for_request(item) for item in value] if type(value) in (list, tuple) else value
    factories = {name: field for name, field in (declared or {}).items() if _has_factory(field)}
    dropped = {k for k in factories.keys() & value.keys() if k in left_out or _is_default(factories[k], value[k])}
    return {name: for_request(item) for name, item in value.items() if name not in dropped}
