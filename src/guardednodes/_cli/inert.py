"""Reading stored payloads as plain data.

LangGraph's serializer imports and calls the classes that stored data names. Whoever can write to a
ledger must not get that from someone who only looks at it.
"""

from __future__ import annotations

import json
from typing import Any

import ormsgpack  # comes with LangGraph, whose format this is
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from .._ledger.payloads import with_cipher


class _PlainData:
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return JsonPlusSerializer().dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        tag, payload = data
        readers: dict[str, Any] = {"null": lambda _: None, "json": json.loads, "msgpack": _unpack}
        return readers[tag](payload)


class InertSerializer(EncryptedSerializer):
    """Writes as the ledger does. What it can't read, it describes. Its class keeps a ledger from adding a cipher."""

    def __init__(self) -> None:
        self._serde = with_cipher(_PlainData())

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        try:
            return self._serde.loads_typed(data)
        except Exception:
            return f"<{len(data[1])} bytes of {data[0]}>"


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_describe, option=ormsgpack.OPT_NON_STR_KEYS)


def _describe(code: int, data: bytes) -> Any:
    """An object is stored as its module, its class and its contents."""
    stored = _unpack(data)
    if isinstance(stored, list) and len(stored) >= 3:
        return {"$class": f"{stored[0]}.{stored[1]}", "value": stored[2]}
    return stored
