"""One `recover` at a time resumes a thread. Its claim is a mark with a lease, so one that dies holds nobody up."""

from __future__ import annotations

import contextlib
import hashlib
import json
import threading
from collections.abc import Iterator

from .._model.changes import Mark
from .._model.errors import LedgerError
from .._protocol.ops import Read, Write
from . import holders
from .backend import Backend

CLAIMS = "recovering/"


@contextlib.contextmanager
def claiming(backend: Backend, thread: str) -> Iterator[bool]:
    """Gives whether the claim was had."""
    claim = _Claim(backend, thread)
    try:
        if not claim.take():
            yield False
            return
        renewer = threading.Thread(target=claim.keep, name="guardednodes-claim", daemon=True)
        renewer.start()
        try:
            yield True
        finally:
            claim.ended.set()
            renewer.join()
            with contextlib.suppress(LedgerError):  # it lapses by itself
                claim.write(is_kept=False)
    finally:
        holders.end(claim.serial)


class _Claim:
    def __init__(self, backend: Backend, thread: str) -> None:
        self._backend, self._thread, self._lease = backend, thread, backend.leases.seconds
        self._id = CLAIMS + hashlib.sha256(thread.encode()).hexdigest()[:32]
        self.serial = holders.begin(self)
        self.holder = holders.name(self.serial)
        self.ended = threading.Event()

    def is_abandoned(self) -> bool:
        return False

    def take(self) -> bool:
        return self.write(is_kept=True, may_take=True)

    def keep(self) -> None:
        while not self.ended.wait(self._lease / 4):
            with contextlib.suppress(LedgerError):
                self.write(is_kept=True)

    def write(self, *, is_kept: bool, may_take: bool = False) -> bool:
        found = self._backend.read(Read(marks=[self._id]))
        old = found.marks.get(self._id)
        holder, until = json.loads(old) if old else ("", 0.0)
        is_free = not holders.is_at_work(holder) and (until < found.now or holders.is_dead(holder))
        if holder != self.holder and not (may_take and is_free):
            return False
        new = json.dumps([self.holder, found.now + self._lease]) if is_kept else None
        mark = Mark(self._id, new, self._thread, is_conditional=True, old=old)
        return self._backend.start(Write("mark", marks=[mark], sync=False)).result() is not None
