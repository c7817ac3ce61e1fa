"""A stored result may have a second payload beside it, which only a replay reads: what else its effect did to the run.

Both are in the entry's one field: this prefix, the second's length in eight bytes, the second, and then the result.
"""

from __future__ import annotations

_PREFIX = b"beside\0"  # a payload starts with its serializer's tag and a NUL
_START = len(_PREFIX) + 8


def joined(result: bytes, beside: bytes | None) -> bytes:
    return result if beside is None else _PREFIX + len(beside).to_bytes(8) + beside + result


def parted(data: bytes) -> tuple[bytes, bytes | None]:
    if not data.startswith(_PREFIX):
        return data, None
    end = _START + int.from_bytes(data[len(_PREFIX) : _START])
    return data[end:], data[_START:end]
