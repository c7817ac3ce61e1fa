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
from datetime import datetime, timedelta
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, Self, get_args

from .._drivers.run import drive
from .._model.arguments import require_bool, seconds, sought
from .._model.entry import Entry, EntryStatus, Erasure
from .._model.errors import GuardConfigError, LedgerError
from .._model.keys import FromContext, name_problem
from .._model.pauses import PAUSES, Pause, pauses_in
from .._model.predicates import UNSETTLED, needs_attention
from .._model.record import Absence, Record, Status, awaited_follow_up
from .._model.stops import threads_on
from .._model.text import storable
from .._model.verdicts import Applied, NotApplied
from .._model.views import seen_token, shown_status, to_entry, without_payloads
from .._protocol import operator, pausing
from .._protocol.ops import Read, Steps
from . import erasure, scans, upkeep
from .backend import Backend
from .erasure import Subject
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
    """Where guards record their effects. Make one with `open_ledger`, `SQLiteLedger` or `PostgresLedger`.

    Any unique prefix will do for an id. `resolve`, `dismiss` and `redo` also take an `Entry`, and then raise
    `LedgerError` if it has changed since it was read. A verdict needs one if the effect has been sent again.
    """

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
        codec = Payloads(serde, store.largest_payload)
        self._own = Backend(store, seconds(lease, "lease", positive=True), codec, owner)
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
        """Let go of the database, as a `with` block does. It never waits. The next use connects again."""
        self._own.close()

    def entries(
        self,
        *,
        name: str | None = None,
        status: EntryStatus | None = None,
        thread_id: object = None,
        owner: object = None,
        key: object = None,
        since: datetime | timedelta | None = None,
        older_than: timedelta | None = None,
    ) -> Iterator[Entry]:
        """Iterate over the matching entries, oldest first. `since` and `older_than` go by an entry's last change.

        `key` is any part of a key, such as an order's id, or any key that was sent. `thread_id` also finds what that
        thread has replayed or stopped on. Those two and `owner` use an index, and so does a `status` that is open.
        """
        selection = self._selection(name, status, thread_id, owner, key, since, older_than)
        return self._scan(selection, partial(has_status, status))

    def _selection(
        self,
        name: str | None,
        status: EntryStatus | None,
        thread_id: object,
        owner: object,
        key: object,
        since: datetime | timedelta | None,
        older_than: timedelta | None,
    ) -> Selection:
        if status is not None and status not in get_args(EntryStatus):
            raise GuardConfigError(f"status must be one of {', '.join(get_args(EntryStatus))}, not {status!r}.")
        return Selection(
            name=_stored(name),
            thread_id=_stored(thread_id),
            owner=_stored(sought(owner, "owner")),
            key=sought(key, "key"),
            statuses=None if status is None else _STORED_AS.get(status, (status,)),
            unchanged_since=None if older_than is None else self._before(older_than),
            changed_since=None if since is None else self._moment(since),
            open_since=math.inf if status in UNSETTLED else None,
        )

    def get(self, id: str) -> Entry | None:
        """Give the entry with this id, or None."""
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

        `Applied(update)` also supplies a missing result, or amends one that a person gave.
        """
        if not isinstance(verdict, Applied | NotApplied):
            raise GuardConfigError(f"The verdict must be Applied(update) or NotApplied(), not {verdict!r}.")
        found, token = self._for_verdict(id)
        return self._run(operator.resolve(found, verdict, self._codec, signature(by, reason), token))

    def dismiss(
        self, id: str | Entry, *, thread_id: object = None, reason: str | None = None, by: str | None = None
    ) -> Entry:
        """Close what a person has dealt with: the entry's alert, or if it has none, the threads that stopped on it.

        With `thread_id` it closes that thread alone, even while the entry is in doubt. A thread is also closed on the
        other entries that stopped it in the same step, so `recover` then leaves it be.
        """
        found, token = self._as_seen(id)
        thread = _stored(thread_id)
        unfinished = scans.scan(self._backend, Selection(open_since=math.inf))
        threads = {record.id: threads_on(record, gone) for record, gone in unfinished}
        beside = [other for other in threads if other != found and threads[other] & threads.get(found, set())]
        return self._run(operator.dismiss(found, signature(by, reason), token, thread, beside))

    def redo(self, id: str | Entry, *, reason: str | None = None, by: str | None = None) -> Entry:
        """Permit one deliberate repeat of an entry that is done, failed or mirrored. It gets a new key."""
        found, token = self._as_seen(id)
        return self._run(operator.redo(found, signature(by, reason), token))

    def check(self, older_than: timedelta = timedelta(0)) -> Iterator[Entry]:
        """Iterate over the doubts, alerts, stuck rollbacks, unfinished commits and stopped threads, if this old."""
        return self._scan(Selection(open_since=self._before(older_than)), needs_attention)

    def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        progress: Callable[[int, float], object] | None = None,
    ) -> int:
        """Drop the payloads and history of settled entries, and what old turns have left. Repeats are still stopped.

        Gives the count of entries. `progress` is called with the count so far, and the share of the ledger covered.
        """
        total = 0
        for count, share in upkeep.prune(self._backend, self._before(older_than), dry_run=dry_run):
            total += count
            if progress:
                progress(total, share)
        return total

    def pause(self, name: str | None = None, *, reason: str | None = None, by: str | None = None) -> list[Entry]:
        """Stop every worker from calling this effect, or any if there is no name. It takes a second.

        Gives the entries that are still running, which it can't call back. An undo has a name of its own, such as
        "shop.charge:undo".
        """
        drive(pausing.pause(_effect_name(name), signature(by, reason)), self._backend)
        running = Selection(name=name, statuses=["running"], open_since=math.inf)
        return list(self._scan(running, lambda record, gone: gone != "dead"))

    def unpause(self, name: str | None = None, *, reason: str | None = None, by: str | None = None) -> None:
        """Lift the pause that was given this name, or no name. `recover` then resumes the threads that it stopped."""
        drive(pausing.unpause(_effect_name(name), signature(by, reason)), self._backend)

    def pauses(self) -> list[Pause]:
        """Give the pauses that are in force, oldest first, each with its `name`, `since`, `by` and `reason`."""
        found = pauses_in(self._backend.read(Read(marks=[PAUSES])).marks.get(PAUSES, ""))
        return sorted(found, key=lambda pause: pause.since)

    def erase(
        self,
        *,
        owner: object = None,
        thread_id: object = None,
        id: str | None = None,
        reason: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
    ) -> Erasure:
        """Remove all that the entries of one owner or thread, or one entry, say of anyone. Repeats are still stopped.

        It can't be taken back, and those effects can no longer be replayed or undone. Gives the ids that were
        `erased`, and the entries that were `left` because they are open.
        """
        require_bool(dry_run, "dry_run")
        if [owner, thread_id, id].count(None) != 2:
            raise GuardConfigError("erase takes exactly one of owner=, thread_id= and id=. Nothing was erased.")
        sought(None if thread_id is None else str(thread_id), "thread_id")
        subject = Subject(
            _stored(sought(owner, "owner")), _stored(thread_id), None if id is None else self._require(id)
        )
        erased, left = erasure.erase(self._backend, subject, signature(by, reason), dry_run=dry_run)
        return Erasure(erased, list(filter(None, map(self.get, left))))

    def _before(self, older_than: timedelta) -> float:
        age = seconds(older_than, "older_than")
        return self._backend.now() - age

    def _moment(self, since: object) -> float:
        if isinstance(since, timedelta):
            return self._backend.now() - seconds(since, "since")
        if not isinstance(since, datetime) or since.utcoffset() is None:
            raise GuardConfigError(f"since must be a timedelta, or a datetime with a time zone, not {since!r}.")
        return since.timestamp()

    @property
    def _codec(self) -> Payloads:
        return self._backend.codec

    def _scan(self, selection: Selection, is_wanted: Callable[[Record, Absence | None], bool]) -> Iterator[Entry]:
        found = scans.scan(self._backend, selection, is_wanted, payloads=self._lists_payloads)
        yield from starmap(partial(self._entry, in_full=self._lists_payloads), found)  # which keeps no large record

    def _entry(self, record: Record, gone: Absence | None = None, *, in_full: bool = True) -> Entry:
        records, absences = {record.id: record}, {record.id: gone}
        if awaited := awaited_follow_up(record):
            seen = self._backend.read(Read([awaited.id], payloads=False))
            records, absences = {**seen.records, **records}, {**seen.gone, **absences}
        token = seen_token(records, record.id, absences)
        shown = scans.with_history(self._backend, record) if in_full else self._in_brief(record)
        return to_entry(shown, self._codec, gone, token)

    def _in_brief(self, record: Record) -> Record:
        """What a list shows of a record whose large payloads it has not read."""
        return without_payloads(record)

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


def has_status(status: EntryStatus | None, record: Record, gone: Absence | None) -> bool:
    return status in (None, shown_status(record, gone))


def _stored(value: object) -> str | None:
    """A name or an id, as the ledger has it."""
    return None if value is None else storable(str(value))


def _effect_name(name: str | None) -> str | None:
    if name is not None and (problem := name_problem(name)):
        raise GuardConfigError(f"{problem} Leave it out to mean every effect.")
    return name


def signature(by: str | None, reason: str | None) -> dict[str, Any]:
    if by is None:
        try:
            by = f"{getpass.getuser()}@{socket.gethostname()}"
        except (KeyError, OSError):
            by = socket.gethostname()
    return {"by": by, "reason": reason}
