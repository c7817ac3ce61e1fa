"""Requests, results and snapshots as bytes: the serializer's type tag, a NUL, then its data.

LangGraph is slow to import, and most commands read no payload. So it is imported only once one is.
"""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._model.beside import parted
from .._model.errors import GuardConfigError, LedgerError
from .._model.record import Record
from .._model.sizes import LARGEST, too_large

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol


class Payloads:
    def __init__(self, serde: SerializerProtocol | None, largest: int = LARGEST) -> None:
        if serde is not None and not (hasattr(serde, "dumps_typed") and hasattr(serde, "loads_typed")):
            raise GuardConfigError("serde must be a LangGraph serializer, with dumps_typed and loads_typed.")
        if any(getattr(layer, "pickle_fallback", False) for layer in (serde, getattr(serde, "serde", None))):
            raise GuardConfigError("A ledger never uses pickle. Pass a serde without pickle_fallback.")
        self.given, self.is_custom, self.largest = serde, serde is not None, largest
        self._classes: Callable[[], frozenset[type]] | None = None

    @functools.cached_property
    def _serde(self) -> SerializerProtocol:
        """Read at first use, since a program may load its settings after it has made its ledger."""
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

        return with_cipher(self.given or JsonPlusSerializer())

    def knowing(self, classes: Callable[[], frozenset[type]]) -> Payloads:
        """In LangGraph's strict mode a checkpoint loads the classes of its state's schema. So does this, of those."""
        _ = self._serde  # a key that can't be used must stop a guard before its effect
        if not _is_strict():
            return self
        wider = copy.copy(self)
        wider._classes = classes
        return wider

    def encode(self, value: Any, what: str) -> bytes:
        try:
            tag, data = self._serde.dumps_typed(value)
            _refuse_pickle(tag)
        except Exception as error:
            raise LedgerError(f"{what} can't be serialised ({error}). Use plain data.") from error
        if len(data) > self.largest:
            raise too_large(what, len(data), self.largest)
        return tag.encode() + b"\0" + data

    def decode(self, data: bytes | None, record: Record) -> Any:
        if data is None:
            return None
        try:
            tag, _, rest = parted(data)[0].partition(b"\0")
            serde = _allowing(self._serde, self._classes()) if self._classes else self._serde
            return serde.loads_typed((_refuse_pickle(tag.decode()), rest))
        except Exception as error:
            raise LedgerError(
                f"What is stored for {record.label} can't be read ({type(error).__name__}: {error}). "
                "Open the ledger with the serde, and any LANGGRAPH_AES_KEY, that wrote it."
            ) from error


class Deciphering:
    """A serializer that adds the cipher by itself."""


def with_cipher(serde: SerializerProtocol) -> SerializerProtocol:
    """Adds LangGraph's encryption, if its key is in the environment."""
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    if not os.environ.get("LANGGRAPH_AES_KEY") or isinstance(serde, EncryptedSerializer | Deciphering):
        return serde
    try:
        return EncryptedSerializer.from_pycryptodome_aes(serde)
    except (ImportError, ValueError) as error:
        raise GuardConfigError(f"LANGGRAPH_AES_KEY is set, but can't be used, so nothing was done: {error}") from None


@functools.cache
def _is_strict() -> bool:
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    default = JsonPlusSerializer()
    return default.with_msgpack_allowlist([Payloads]) is not default


def _allowing(serde: SerializerProtocol, classes: frozenset[type]) -> SerializerProtocol:
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    if isinstance(serde, EncryptedSerializer):
        return EncryptedSerializer(serde.cipher, _allowing(serde.serde, classes))
    return serde.with_msgpack_allowlist(classes) if isinstance(serde, JsonPlusSerializer) else serde


def _refuse_pickle(tag: str) -> str:
    if tag.startswith("pickle"):
        raise ValueError("a ledger never uses pickle")
    return tag
