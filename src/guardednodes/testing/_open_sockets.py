"""Stopping what a watched node sends on a socket that was already open, unless it is plainly a read."""

from __future__ import annotations

import contextlib
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from ._watch import forbidding

_SENDS = {socket.socket: ("send", "sendall", "sendmsg", "sendfile"), ssl.SSLSocket: ("send", "sendall", "write")}
_READ = re.compile(
    rb"(GET|HEAD|OPTIONS) \S+ HTTP/1\.\d\r\n"
    rb"|\*\d+\r\n\$\d+\r\n(M?GET|HM?GET|HGETALL|H?EXISTS|LRANGE|LLEN|SMEMBERS|SISMEMBER|ZRANGE|ZSCORE|P?TTL|PING)\r\n"
)


@contextlib.contextmanager
def sockets_watched() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for kind, names in _SENDS.items():
            for name in (name for name in names if hasattr(kind, name)):
                stack.enter_context(mock.patch.object(kind, name, _watched(getattr(kind, name))))
        yield


def _watched(send: Callable[..., Any]) -> Callable[..., Any]:
    def watched(self: socket.socket, data: Any, *args: Any, **kwargs: Any) -> Any:
        if (watch := forbidding("network")) and (peer := _peer(self)) and not _is_read(data):
            raise watch.stop("network", f"sends on an open connection to {peer!r}")
        return send(self, data, *args, **kwargs)

    return watched


def _peer(connection: socket.socket) -> Any:
    """Empty for one of a pair, by which an event loop wakes itself."""
    with contextlib.suppress(OSError):
        return connection.getpeername()
    return None


def _is_read(data: Any) -> bool:
    """An HTTP or a Redis request that only asks."""
    return isinstance(data, bytes | bytearray | memoryview) and (not data or bool(_READ.match(data)))
