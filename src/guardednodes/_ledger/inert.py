"""Reading stored payloads as plain data.

LangGraph's serializer imports and calls the classes that stored data names. Whoever can write to a
ledger must not get that from someone who only looks at it.
"""

from __future__ import annotations

import functools
import json
from typing import TYPE_CHECKING, Any

import ormsgpack

from .payloads import Deciphering, with_cipher

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol


class _PlainData:
    def __init__(self, writer: SerializerProtocol | None) -> None:
        self._writer = writer

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

        return (self._writer or JsonPlusSerializer()).dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        tag, payload = data
        readers: dict[str, Any] = {"null": lambda _: None, "json": json.loads, "msgpack": _unpack}
        return readers[tag](payload)


class InertSerializer(Deciphering):
    """Writes as a ledger with the serializer `like` does, and has its cipher. What it can't read, it describes."""

    def __init__(self, like: SerializerProtocol | None = None) -> None:
        self._like = like

    @functools.cached_property
    def _serde(self) -> SerializerProtocol:
        from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

        if isinstance(like := self._like, EncryptedSerializer):
            return EncryptedSerializer(like.cipher, _PlainData(like.serde))
        return like if isinstance(like, InertSerializer) else with_cipher(_PlainData(like))

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        serde = self._serde  # a key that can't be used is no payload's fault
        try:
            return serde.loads_typed(data)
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
