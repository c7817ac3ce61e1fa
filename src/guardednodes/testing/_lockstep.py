"""Two workers inside one node at once, so that a look-then-act race goes wrong every time and not by luck."""

from __future__ import annotations

import mmap
import sys
import time
from typing import Any

_TOUCHES = ("open", "socket.connect", "sqlite3.connect", "http.client.send", "subprocess.Popen")
_PATIENCE = 0.5  # seconds, for a worker that is held up by a lock
_GONE = 255


class Lockstep:
    """Neither worker touches the world for the nth time until the other is about to, or has gone its own way."""

    def __init__(self, side: int = 0, counts: mmap.mmap | None = None) -> None:
        self._side = side
        self._counts = counts or mmap.mmap(-1, 2)  # shared with forked children

    def other_side(self) -> Lockstep:
        return Lockstep(1, self._counts)

    def join(self) -> None:
        """Called by each worker as it enters the node."""
        self._in_step = True
        sys.addaudithook(self._audit)

    def leave(self) -> None:
        self._in_step, self._counts[self._side] = False, _GONE

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if self._in_step and event in _TOUCHES:
            self._in_step = self._meet()

    def _meet(self) -> bool:
        mine = self._counts[self._side] = min(_GONE, self._counts[self._side] + 1)
        deadline = time.monotonic() + _PATIENCE
        while self._counts[1 - self._side] < mine:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.0002)
        return True
