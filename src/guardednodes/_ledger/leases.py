"""Keeping the leases of this process's attempts alive, on one thread for the whole ledger."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from .._model.errors import LedgerError
from . import holders
from .forks import ForkAware

logger = logging.getLogger("guardednodes")


class Leases(ForkAware):
    def __init__(self, seconds: float, renew: Callable[[dict[str, str]], None]) -> None:
        self.seconds = seconds
        self._renew = renew
        self._reset()
        super().__init__()

    def _reset(self) -> None:
        self._held: dict[str, str] = {}  # holder: entry id
        self._lock = threading.Lock()
        self._beating = False

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._reset()

    def take(self, id: str) -> str:
        with self._lock:
            if not self._beating:
                threading.Thread(target=self._beat, name="guardednodes-leases", daemon=True).start()
                self._beating = True
            holder = holders.begin()
            self._held[holder] = id
        return holder

    def release(self, holder: str) -> None:
        self._held.pop(holder, None)
        holders.end(holder)

    def _beat(self) -> None:
        """Ends at the first beat that finds nothing held."""
        while True:
            time.sleep(self.seconds / 4)
            with self._lock:
                held = self._held.copy()
                if not held:
                    self._beating = False
                    return
            try:
                self._renew(held)
            except LedgerError as error:
                logger.warning("%d leases were not renewed: %s", len(held), error)
