"""Keeping the leases of this process's attempts alive, four times in each."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from .._drivers.forks import ForkAware
from .._drivers.future import Future
from .._drivers.run import Owner
from .._drivers.timers import aside, timers
from .._model.changes import carry_out, renewal
from .._model.errors import LedgerError
from .._model.record import Record
from . import holders
from .gateway import Gateway
from .store import Commit, Found, Swap, new_version

logger = logging.getLogger("guardednodes")


class Lease:
    """`intent` is its entry as its intent left it, and `record` as it was last seen."""

    intent: Record | None = None
    record: Record | None = None

    def __init__(self, leases: Leases, owner: Owner) -> None:
        self._leases, self.serial = leases, holders.begin(owner)

    @property
    def holder(self) -> str:
        return holders.name(self.serial)

    def has_lapsed(self) -> bool:
        record = self.record
        return record is None or record.status != "running" or record.lease_until < self._leases.clock()

    def hand_over(self, owner: Owner) -> None:
        holders.hand_over(self.serial, owner)

    def end(self) -> None:
        self._leases.held.discard(self)
        holders.end(self.serial)


class Leases(ForkAware):
    """A rival counts on a live holder to renew within a quarter of a lease of the ledger's being in reach again."""

    def __init__(self, gateway: Gateway, seconds: float, clock: Callable[[], float]) -> None:
        self._gateway, self.seconds, self.clock = gateway, seconds, clock
        self.held: set[Lease] = set()
        gateway.leases_held = self.held
        self._is_failing = False
        super().__init__()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self.held.clear()

    def take(self, owner: Owner) -> Lease:
        self.held.add(lease := Lease(self, owner))
        timers.set(self, self.seconds / 4, self._beat)
        return lease

    def _beat(self) -> None:
        if self.held:
            timers.set(self, self.seconds / 4, self._beat)
        for lease in sorted(self.held.copy(), key=lambda it: it.record.lease_until if it.record else 0.0):
            if not holders.can_finish(lease.serial):
                lease.end()
            elif lease.record:
                self.renew(lease, lease.record)

    def renew(self, lease: Lease, record: Record) -> None:
        """The write is conditional like any other. If the entry has changed, it is read, and then renewed again."""

        def prepare() -> Commit:
            change = renewal(record, lease.holder, self.clock())
            return Commit([Swap(record, carry_out(change, self.clock(), new_version()))] if change else [], sync=False)

        def note(commit: Commit | None) -> None:
            if commit is None and lease in self.held:
                self._watch(self._gateway.read([record.id], (), look_again, payloads=False, is_renewal=True))
            elif commit and commit.swaps:
                lease.record, self._is_failing = commit.swaps[0].new, False

        def look_again(found: Found) -> None:
            if (stored := found.records.get(record.id)) and stored.holder == lease.holder:
                lease.record = stored
                self.renew(lease, stored)

        self._watch(self._gateway.write(prepare, note, is_renewal=True))

    def _watch(self, request: Future[Any]) -> None:
        request.then(partial(self._warn_if_failed, request))

    def _warn_if_failed(self, request: Future[Any]) -> None:
        try:
            request.result()
        except LedgerError as error:
            if not self._is_failing:
                aside(partial(logger.warning, "Leases are not being renewed, and renewal keeps trying: %s", error))
            self._is_failing = True
