"""A batch of writes on MongoDB. They share a transaction, and so a sync, but one that is stale aborts it for all.

So those are first sifted out by a read. If a rival spoils the transaction all the same, each half is tried by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import bson
from pymongo import DeleteMany, UpdateOne, errors

from .._ledger.store import Commit, Outcome
from .documents import Edit, edits_of

TOO_LARGE = (257, 334, 388, 10334, 17419, 17420)  # the codes for a transaction or a document
_DUPLICATE, _CONFLICT = 11000, 112
_LARGEST_DOCUMENT = 16_000_000


class _Write(NamedTuple):
    number: int
    edits: list[Edit]
    operations: list[Any]


class Batch:
    """`abandoned` is given the id of a session whose transaction may still be open."""

    def __init__(self, collection: Any, options: dict[str, Any], abandoned: list[Any]) -> None:
        self._collection, self._options, self._abandoned = collection, options, abandoned

    def make(self, commits: Sequence[Commit], outcomes: dict[int, Outcome]) -> None:
        """Fills in each one's outcome as that is known. One that is too large is refused before any is made."""
        left = [_Write(number, edits, _operations(edits)) for number, edits in enumerate(map(edits_of, commits))]
        while left:
            now, left = self._sift(left, outcomes) if len(left) > 1 else (left, [])
            self._in_halves(now, outcomes)

    def _sift(self, writes: list[_Write], outcomes: dict[int, Outcome]) -> tuple[list[_Write], list[_Write]]:
        """Those to make now, and those that depend on how an earlier one ends."""
        names = [edit.name for write in writes for edit in write.edits if edit.expects]
        rows = self._collection.find({"_id": {"$in": names}}, ["version", "value"], batch_size=100_000)
        stored, now, later = {row["_id"]: row for row in rows}, list[_Write](), list[_Write]()
        taken, put_off = set[str](), set[str]()
        for write in writes:
            own = {edit.name for edit in write.edits}
            conditions = [(edit.name, *edit.expects) for edit in write.edits if edit.expects]
            if own & put_off or any(name in taken for name, _, _ in conditions):
                later.append(write)
                put_off |= own
            elif all(stored.get(name, {}).get(field) == value for name, field, value in conditions):
                now.append(write)
                taken |= own
            else:
                outcomes[write.number] = Outcome.STALE
        return now, later

    def _in_halves(self, writes: list[_Write], outcomes: dict[int, Outcome]) -> None:
        outcome = Outcome.MADE
        try:
            self._together([operation for write in writes for operation in write.operations])
        except errors.OperationFailure as error:
            if (code := code_of(error)) not in (_DUPLICATE, _CONFLICT, *TOO_LARGE * (len(writes) > 1)):
                raise
            outcome = Outcome.STALE if code == _DUPLICATE else Outcome.LOCKED
        if outcome is Outcome.MADE or len(writes) == 1:
            return outcomes.update((write.number, outcome) for write in writes)
        self._in_halves(writes[: len(writes) // 2], outcomes)
        self._in_halves(writes[len(writes) // 2 :], outcomes)

    def _together(self, operations: list[Any]) -> None:
        def apply(session: Any = None) -> None:
            result = self._collection.bulk_write(operations, session=session)
            if result.matched_count + result.upserted_count < sum(type(it) is UpdateOne for it in operations):
                raise errors.OperationFailure("a condition has not held", _DUPLICATE)

        if len(operations) <= 1:  # with no transaction, a worker that freezes holds nothing
            return apply() if operations else None
        with self._collection.database.client.start_session(causal_consistency=False) as session:
            try:
                with session.start_transaction(**self._options):
                    apply(session)
            except errors.PyMongoError as error:
                if error.timeout or isinstance(error, errors.ConnectionFailure):
                    self._abandoned.append(session.session_id)
                raise


def _operations(edits: Sequence[Edit]) -> list[Any]:
    """Each edit is an update that must match or insert. Even a check changes its document, so as to hold it."""
    operations: list[Any] = []
    for name, expects, fields in edits:
        where: dict[str, Any] = {"_id": name}
        if expects:
            where[expects[0]] = {"$exists": False} if expects[1] is None else expects[1]
        values = {field: value for field, value in (fields or {}).items() if value is not None}
        if len(bson.encode(where | values)) > _LARGEST_DOCUMENT:
            raise errors.DocumentTooLarge(name)
        update = {"$inc": {"holds": 1}, "$set": values, "$unset": dict.fromkeys((fields or {}).keys() - values, "")}
        operations.append(UpdateOne(where, update, upsert=not expects or expects[1] is None))
    removed = [name for name, fields in {edit.name: edit.fields for edit in edits}.items() if fields is None]
    return [*operations, *[DeleteMany({"_id": {"$in": removed}})] * bool(removed)]


def code_of(error: Any) -> int | None:
    """A write that failed, and whose wait for a majority failed too, counts as the first."""
    failed = (error.details or {}).get("writeErrors")
    return int(failed[0]["code"]) if failed else error.code
