"""A ledger whose location is not known when its guards are made."""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, cast

from .._drivers.forks import ForkAware
from .._ledger.backend import Backend
from .._ledger.ledger import Ledger
from .._ledger.store import Opening, Store
from .._model.keys import FromContext
from .._model.sizes import LARGEST

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol


class Unbound:
    """What a guard can ask of a store while it is being made. Nothing is ever read from this one."""

    concurrency, largest_payload = 1, LARGEST

    def __init__(self, where: str) -> None:
        self.where = where

    def close(self) -> None:
        """It has no connection."""

    def transaction_problem(self, source: object, *, is_async: bool) -> str | None:
        """The real store is asked before each transaction."""
        return None


class LateLedger(Ledger, ForkAware):
    """`find` gives the real ledger, at first use. Under a sandbox it is never called."""

    def __init__(
        self,
        find: Callable[[], Ledger],
        source: str,
        lease: timedelta,
        serde: SerializerProtocol | None,
        owner: FromContext | None,
    ) -> None:
        Ledger.__init__(self, cast(Store, Unbound(source)), lease, serde, owner, Opening())
        ForkAware.__init__(self)
        self._find_real, self._lock = find, threading.RLock()
        self._real: Ledger | None = None

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()

    @property
    def _backend(self) -> Backend:
        stand_in = super()._backend
        return self._bound()._backend if stand_in is self._own else stand_in

    def _bound(self) -> Ledger:
        with self._lock:
            if (real := self._real) is None:
                real = self._find_real()
                real._opening.named_at = self._opening.named_at
                real._opening.may_migrate |= self._opening.may_migrate
                self._opening, self._real = real._opening, real
            return real

    def _on_command_line(self) -> str:
        return real._on_command_line() if (real := self._real) else self._own.where

    def __repr__(self) -> str:
        return repr(self._real) if self._real else f"<Ledger from {self._own.where}, not yet bound>"

    def close(self) -> None:
        """The next use looks for its location again."""
        real, self._real = self._real, None
        if real:
            real.close()
