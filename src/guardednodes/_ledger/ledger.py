"""The ledger's public methods, the same for every database."""

from __future__ import annotations

import getpass
import math
import os
import pkgutil
import re
import socket
import weakref
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, Self, get_args

from .._drivers.run import drive
from .._model.arguments import seconds
from .._model.entry import Entry, EntryStatus
from .._model.errors import GuardConfigError, LedgerError
from .._model.keys import FromContext
from .._model.predicates import UNSETTLED, needs_attention
from .._model.record import Absence, Record, Status, awaited_follow_up
from .._model.stops import threads_on
from .._model.text import storable
from .._model.verdicts import Applied, NotApplied
from .._model.views import seen_token, shown_status, to_entry, without_payloads
from .._protocol import operator
from .._protocol.ops import Read, Steps
from . import scans
from .backend import Backend
from .payloads import Payloads
from .scans import Selection
from .store import Index, Opening, Store

if TYPE_CHECKING:
    from langgraph.checkpoint.serde.base import SerializerProtocol

DEFAULT_LEASE = timedelta(seconds=30)
_STORED_AS: dict[EntryStatus, tuple[Status, ...]] = {
    "in_doubt": ("in_doubt", "running"),
    "failed": ("failed", "none"),
}

stand_in: Callable[[Backend], Backend] | None = None  # while a sandbox is open, it gives the one to use instead
SANDBOX_VARIABLE = "GUARDEDNODES_SANDBOX"  # tells an interpreter that was started inside a sandbox where that is


class Ledger:
    """Where guards record intents and outcomes. Make one with `open_ledger`, `SQLiteLedger` or `PostgresLedger`."""

    _owner: FromContext | None = None
    _has_met_a_guard = False
    _options = ""

    def __init__(
        self,
        store: Store,
        lease: timedelta,
        serde: SerializerProtocol | None,
        owner: FromContext | None = None,
        opening: Opening | None = None,
    ) -> None:
        if owner is not None and not isinstance(owner, FromContext):
            raise GuardConfigError(f"owner must be read from each run, as in from_context('user_id'), not {owner!r}.")
        self._owner, self._opening = owner, opening or Opening()
        self._own = Backend(store, seconds(lease, "lease", positive=True), Payloads(serde))
        weakref.finalize(self._own, self._own.gateway.close)
        self._lists_payloads = True  # the command line shows none

    @property
    def _backend(self) -> Backend:
        """Ask for it at each use, since a sandbox may have opened or closed."""
        if stand_in is None and (home := os.environ.get(SANDBOX_VARIABLE)):
            joined: Backend = pkgutil.resolve_name("guardednodes.testing._sandbox:join")(home).standing_in_for(
                self._own
            )
            return joined
        return self._own if stand_in is None else stand_in(self._own)

    def _on_command_line(self) -> str:
        """The options with which a command finds it."""
        return self._options

    def _note_arrival(self, *, was_elsewhere: bool) -> None:
        """A new ledger is as old as this object, unless its first guard shows that this object was not in use then."""
        if was_elsewhere and not self._has_met_a_guard:
            self._opening.named_at = None
        self._has_met_a_guard = True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._own.where}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database. It never waits, so a signal handler may call it. The next use connects again."""
        self._own.close()

    def entries(
        self,
        *,
        name: str | None = None,
        status: EntryStatus | None = None,
        thread_id: object = None,
        older_than: timedelta | None = None,
    ) -> Iterator[Entry]:
        """The matching entries, oldest first. `older_than` counts from an entry's last change."""
        if status is not None and status not in get_args(EntryStatus):
            raise GuardConfigError(f"status must be one of {', '.join(get_args(EntryStatus))}, not {status!r}.")
        selection = Selection(
            name=None if name is None else storable(str(name)),
            thread_id=None if thread_id is None else storable(str(thread_id)),
            statuses=None if status is None else _STORED_AS.get(status, (status,)),
            unchanged_since=None if older_than is None else self._before(older_than),
            open_since=math.inf if status in UNSETTLED else None,
        )
        return self._scan(selection, lambda record, gone: status in (None, shown_status(record, gone)))

    def get(self, id: str) -> Entry | None:
        """The entry with this id, or this unique start of one."""
        if (found := self._find(id)) is None:
            return None
        seen = self._backend.read(Read([found]))
        if seen.gone:  # or it only finished just after that read
            seen = self._backend.read(Read([found]))
        return self._entry(seen.records[found], seen.gone.get(found)) if seen.records else None

    def resolve(
        self, id: str | Entry, verdict: Applied | NotApplied, *, reason: str | None = None, by: str | None = None
    ) -> Entry:
        """Settle a doubt. On an entry that is being undone or promoted, the verdict is about that.

        Given an `Entry`, it refuses if that has moved on since it was read. An effect that has been sent again needs
        one. A second `Applied` amends a person's first.
        """
        if not isinstance(verdict, Applied | NotApplied):
            raise GuardConfigError(f"The verdict must be Applied(update) or NotApplied(), not {verdict!r}.")
        found, token = self._for_verdict(id)
        return self._run(operator.resolve(found, verdict, self._backend.codec, signature(by, reason), token))

    def dismiss(
        self, id: str | Entry, *, thread_id: object = None, reason: str | None = None, by: str | None = None
    ) -> Entry:
        """Close what a person has dealt with: the entry's alert, or if it has none, the threads that stopped on it.

        With `thread_id` it closes that thread alone, even while the entry is in doubt. A thread is also closed on the
        other entries that stopped it in the same step, so `recover` then leaves it be.
        """
        found, token = self._as_seen(id)
        thread = None if thread_id is None else storable(str(thread_id))
        unfinished = scans.scan(self._backend, Selection(open_since=math.inf))
        threads = {record.id: threads_on(record, gone) for record, gone in unfinished}
        beside = [other for other in threads if other != found and threads[other] & threads.get(found, set())]
        return self._run(operator.dismiss(found, signature(by, reason), token, thread, beside))

    def redo(self, id: str, *, reason: str | None = None, by: str | None = None) -> Entry:
        """Permit one deliberate repeat, under a new key. The next visit makes it."""
        return self._run(operator.redo(self._require(id), signature(by, reason)))

    def check(self, older_than: timedelta = timedelta(0)) -> Iterator[Entry]:
        """The doubts, alerts, stuck rollbacks, unfinished commits and stopped threads that are this old."""
        return self._scan(Selection(open_since=self._before(older_than)), needs_attention)

    def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        progress: Callable[[int, float], object] | None = None,
    ) -> int:
        """Drop the payloads and history of settled entries, and give their count. Repeats are still stopped.

        `progress` is called with the count so far, and the share of the ledger covered.
        """
        total = 0
        for count, share in scans.prune(self._backend, self._before(older_than), dry_run=dry_run):
            total += count
            if progress:
                progress(total, share)
        return total

    def _before(self, older_than: timedelta) -> float:
        age = seconds(older_than, "older_than")
        return self._backend.now() - age

    def _scan(self, selection: Selection, is_wanted: Callable[[Record, Absence | None], bool]) -> Iterator[Entry]:
        found = scans.scan(self._backend, selection, is_wanted, payloads=self._lists_payloads)
        yield from starmap(partial(self._entry, in_full=self._lists_payloads), found)  # which keeps no large record

    def _entry(self, record: Record, gone: Absence | None = None, *, in_full: bool = True) -> Entry:
        records, absences = {record.id: record}, {record.id: gone}
        if awaited := awaited_follow_up(record):
            seen = self._backend.read(Read([awaited.id], payloads=False))
            records, absences = {**seen.records, **records}, {**seen.gone, **absences}
        token = seen_token(records, record.id, absences)
        shown = scans.with_history(self._backend, record) if in_full else without_payloads(record)
        return to_entry(shown, self._backend.codec, gone, token)

    def _as_seen(self, id: str | Entry) -> tuple[str, str | None]:
        return (self._require(id.id), str(id.seen)) if isinstance(id, Entry) else (self._require(id), None)

    def _for_verdict(self, id: str | Entry) -> tuple[str, str | None]:
        if not isinstance(id, Entry) and self._find(id) is None:
            id = self._waiting_on(id) or id
        return self._as_seen(id)

    def _waiting_on(self, id: str) -> Entry | None:
        """Errors name an undo or a promote by its own id, and one that has never been tried has no entry yet."""

        def is_waiting(record: Record, _: Absence | None) -> bool:
            return (awaited := awaited_follow_up(record)) is not None and awaited.id == str(id).strip().lower()

        return next(self._scan(Selection(open_since=self._backend.now()), is_waiting), None)

    def _find(self, id: str) -> str | None:
        if isinstance(id, Entry):
            raise GuardConfigError("Pass the entry's id, not the entry.")
        prefix = str(id).strip().lower()
        heads = self._backend.gateway.scan(Index("id", prefix), None, 4) if re.fullmatch(r"[0-9a-f-]+", prefix) else []
        ids = [head.id for head in heads]
        if len(ids) > 1:
            raise LedgerError(f"{prefix!r} starts several ids, such as {', '.join(ids)}. Give more of it.")
        return ids[0] if ids else None

    def _require(self, id: str) -> str:
        if (found := self._find(id)) is None:
            raise LedgerError(f"The ledger at {self._backend.where} has no entry {id!r}. Check the id.")
        return found

    def _run(self, steps: Steps[Record]) -> Entry:
        record = drive(steps, self._backend)
        return self._entry(record, self._backend.absence(record, self._backend.clock()))


def signature(by: str | None, reason: str | None) -> dict[str, Any]:
    if by is None:
        try:
            by = f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):
            by = socket.gethostname()
    return {"by": by, "reason": reason}
