"""A call as a model is told of it."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

from ..._model.secrets import without_secrets
from ..._model.text import masked, storable

_LONGEST = 60  # characters of one argument


def spelt(tool: str, arguments: Mapping[str, Any]) -> str:
    """Such as `pay(to=Sam, cents=500)`. It may be stored, so it has no secret in it."""
    shown = without_secrets(dict(arguments), is_named=False)[0]
    return f"{tool}({', '.join(f'{name}={_brief(value)}' for name, value in shown.items())})"


def unknown(label: str) -> str:
    return (
        f"The outcome of {label} is unknown: it may or may not have happened. Do not retry it. "
        "Tell the user that a person has to check it."
    )


def _brief(value: Any) -> str:
    text = " ".join(storable(masked(str(value.value if isinstance(value, Enum) else value))).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."
