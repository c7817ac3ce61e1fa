"""The latest look at the pauses, which all the calls of one ledger object share."""

from __future__ import annotations

import math
import time

from .._drivers.future import Future
from .._model.pauses import NOTICE, PAUSES
from .gateway import Gateway
from .store import Found


class PauseWatch:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._latest = -math.inf, ""  # when its read began, and what that found

    def shows(self, text: str) -> bool:
        """Whether a read that began under `NOTICE` ago found this, and no later one has found otherwise."""
        began, found = self._latest
        return found == text and time.monotonic() - began < NOTICE

    def look(self) -> Future[str]:
        """While anything is paused it always reads, so that an `unpause` counts at once."""
        if self.shows(""):
            return Future[str]().finish("")
        return self._gateway.read((), [PAUSES], self._note, payloads=False)

    def _note(self, found: Found) -> str:
        text = found.marks.get(PAUSES, "")
        self._latest = max(self._latest, (found.asked_at, text))
        return text
