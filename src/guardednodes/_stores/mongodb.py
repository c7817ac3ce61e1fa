"""The ledger in MongoDB: one collection, so that one snapshot read has entries, marks and the time."""

from __future__ import annotations

import contextlib
import math
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC
from typing import Any, TypeVar

import pymongo
from pymongo import errors
from pymongo.read_concern import ReadConcern

from .._drivers.timers import aside
from .._ledger.store import LARGE, NO_ANSWER, Commit, Found, Head, Index, Opening, Outcome, Try, TryAgain, Unfit
from .._model.changes import StoredMark
from .._model.errors import LedgerError
from .._model.record import BORN
from .._model.search import Place
from .._protocol.ops import UNREAD
from .documents import ENTRY, MARK, found_in, names_of
from .mongodb_writes import TOO_LARGE, Batch, code_of
from .rows import PAYLOADS
from .schema import FORMAT
from .servers import ServerStore

T = TypeVar("T")

_IDENTITY, _FENCE = "identity", "fence"  # documents of the store's own. No transaction touches them.
_BY_AGE = ("created_at", "_id")
_INDEXES: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {  # their fields, and which documents they have
    "age": (_BY_AGE, {"created_at": {"$exists": True}}),
    "open": (("is_open", *_BY_AGE), {"is_open": True}),
    "thread": (("thread_id", *_BY_AGE), {"thread_id": {"$exists": True}}),
    "owner": (("owner", *_BY_AGE), {"owner": {"$exists": True}}),
    "marks": (("of_thread", "_id"), {"of_thread": {"$exists": True}}),
}
_AT_A_GLANCE = {it: {"$cond": [{"$gt": [{"$binarySize": f"${it}"}, LARGE]}, UNREAD, f"${it}"]} for it in PAYLOADS}
_DENIED = (13, 18)
_MAKE_A_SET = "Restart mongod with --replSet rs, and run rs.initiate() once in mongosh. That keeps its data."


class _Client:
    identity = ""

    def __init__(self, client: Any, name: str) -> None:
        self.client = client
        self.safely = {  # whatever the URL says
            "write_concern": pymongo.WriteConcern("majority", j=True),
            "read_concern": ReadConcern("snapshot"),
            "read_preference": pymongo.ReadPreference.PRIMARY,
        }
        self.database = client.get_default_database(
            "guardednodes", **self.safely | {"read_concern": ReadConcern("local")}
        )
        self.collection = self.database.get_collection(f"guardednodes_{name}")
        self.snapshot = self.collection.with_options(read_concern=ReadConcern("snapshot"))

    def close(self) -> None:
        aside(self.client.close)  # which talks to the server


class MongoStore(ServerStore[_Client]):
    product, example = "MongoDB", "mongodb://user:password@host:27017/database"
    largest_payload = 3_500_000  # an entry holds three, and what its effect wrote beside its result

    def __init__(self, url: str, name: str, opening: Opening, *, assume_durable: bool) -> None:
        super().__init__(url, name, opening, assume_durable=assume_durable)
        self._abandoned: list[Any] = []  # sessions whose transactions may still be open, and hold their documents
        with contextlib.suppress(ValueError, TypeError, OSError, errors.PyMongoError):
            with contextlib.closing(self._connect(Try(0)).client) as client:  # which has not connected yet
                self._name_database(client.get_default_database("guardednodes").name)
            return
        raise self._bad_url()

    def after_fork(self, *, in_child: bool) -> None:
        super().after_fork(in_child=in_child)
        self._abandoned = [] if in_child else self._abandoned

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        match = {"_id": {"$in": [_IDENTITY, *names_of(ids, marks)]}}
        pipeline = [{"$match": match}, {"$set": {"now": "$$NOW", **({} if payloads else _AT_A_GLANCE)}}]

        def work(client: _Client) -> Found:
            documents = {row["_id"]: row for row in client.snapshot.aggregate(pipeline, batchSize=100_000)}
            if (own := documents.pop(_IDENTITY, {})).get("value") != client.identity:
                raise self._lost()
            return found_in(documents.items(), own["now"].replace(tzinfo=UTC).timestamp())

        return self._within(attempt, work)

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        by, value, is_reversed = index
        if by == "id":
            place = after and ENTRY + after.id
            rows = self._by_name({}, ENTRY + value, place, is_reversed, limit, Head._fields, attempt)
        else:
            fields, where = _INDEXES[by]
            where = {fields[0]: value} if by in ("thread", "owner") else where
            beyond, order = ("$lt", -1) if is_reversed else ("$gt", 1)
            where = where | {"created_at": {f"{beyond}e": after.created_at} if after else {"$gte": -math.inf}}
            if after:
                where["$nor"] = [{"created_at": after.created_at, "_id": {"$not": {beyond: ENTRY + after.id}}}]
            rows = self._find(where, by, [(it, order) for it in _BY_AGE], limit, Head._fields, attempt)
        return [Head._make(map(row.get, Head._fields)) for row in rows]

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        where, start = ({}, MARK + index.value) if index.by == "id" else ({"of_thread": index.value}, MARK)
        fields, place = ("value", "of_thread", "updated_at"), None if after is None else MARK + after
        rows = self._by_name(where, start, place, index.is_reversed, limit, fields, attempt)
        return [StoredMark(row["_id"].removeprefix(MARK), *map(row.get, fields)) for row in rows]

    def _by_name(
        self,
        where: dict[str, Any],
        start: str,
        after: str | None,
        is_reversed: bool,
        limit: int,
        fields: Sequence[str],
        attempt: Try,
    ) -> list[Any]:
        names = {"$gte": start, "$lt": f"{start}~"}
        if after is not None:
            names |= {"$lt": min(after, names["$lt"])} if is_reversed else {"$gt": after}
        order = [("_id", -1 if is_reversed else 1)]
        return self._find(where | {"_id": names}, "marks" if where else "_id_", order, limit, fields, attempt)

    def _find(self, where: Any, index: str, order: Any, limit: int, fields: Sequence[str], attempt: Try) -> list[Any]:
        options = {"sort": order, "limit": limit, "batch_size": limit, "hint": index}
        return self._within(attempt, lambda it: list(it.snapshot.find(where, list(fields), **options)))

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}

        def work(client: _Client) -> None:
            for session in self._abandoned.copy():
                with contextlib.suppress(errors.OperationFailure):
                    client.client.admin.command("killSessions", [session])
                with contextlib.suppress(ValueError):
                    self._abandoned.remove(session)
            Batch(client.collection, client.safely, self._abandoned).make(commits, outcomes)
            if Outcome.STALE in outcomes.values():  # a read can't see what has made it so until a majority has that
                client.collection.update_one({"_id": _FENCE}, {"$inc": {"holds": 1}})
            # A write would make a dropped collection anew. The identity can't be in it, or all would conflict there.
            if any(it.sync for it in commits) and _identity_in(client.collection) != client.identity:
                raise self._lost()

        try:
            self._within(attempt, work)
        except LedgerError as error:
            if Outcome.MADE in outcomes.values():
                raise TryAgain(str(error), may_land=True) from None
            raise
        return [outcomes[number] for number in range(len(commits))]

    def wipe(self, attempt: Try) -> None:
        """The oplog and free space are the server's to reuse. No query or dump of the database shows them."""

    def _within(self, attempt: Try, work: Callable[[_Client], T]) -> T:
        with pymongo.timeout(attempt.seconds):
            return self._use(work, attempt)

    def _connect(self, attempt: Try) -> _Client:
        client: Any = pymongo.MongoClient(self._url, connect=False, tz_aware=False, datetime_conversion="DATETIME")
        return _Client(client, self._name)

    def _set_up(self, client: _Client, attempt: Try, born: float | None) -> str | None:
        collection = client.collection
        hello = client.client.admin.command("hello")
        if "setName" not in hello and hello.get("msg") != "isdbgrid":
            raise self._unsafe("it is not a replica set, so it has no transactions", _MAKE_A_SET)
        if not hello.get("isWritablePrimary"):
            raise TryAgain(self._say("it is not the primary", "Give the URL of its replica set."))
        indexes = set(_INDEXES)
        try:
            indexes = self._require_plain(collection)
        except errors.OperationFailure as error:
            if not (self._assume_durable and error.code in _DENIED):
                raise
        is_new = (found := _identity_in(collection)) is None and born is not None
        if is_new or (found and not indexes.issuperset(_INDEXES)):
            models = [
                (list(keys), {"name": it, "partialFilterExpression": only}) for it, (keys, only) in _INDEXES.items()
            ]
            collection.create_indexes([pymongo.IndexModel(keys, **options) for keys, options in models])
        if is_new:
            for name, value in {MARK + BORN: repr(born), _FENCE: "", _IDENTITY: f"{FORMAT} {uuid.uuid4()}"}.items():
                collection.update_one({"_id": name}, {"$setOnInsert": {"value": value, "updated_at": born}}, True)
            found = _identity_in(collection)
        if found and not _identity_in(client.snapshot):
            raise TryAgain(self._say("another worker is still making it", "Run again."))
        return found

    def _require_plain(self, collection: Any) -> set[str]:
        """Gives the names of its indexes."""
        options = collection.options()
        for odd in filter(options.get, ("capped", "collation", "timeseries", "expireAfterSeconds", "viewOn")):
            steps = "Copy its documents to a plain collection of that name, or if it is empty, drop it."
            raise self._unsafe(f"the collection {collection.name} has {odd} set, so it may drop or mix entries", steps)
        for index in (indexes := list(collection.list_indexes())):
            if "expireAfterSeconds" in index:
                steps = f"Run db.getCollection({collection.name!r}).dropIndex({index['name']!r})."
                raise self._unsafe("it has a TTL index, so it may drop entries", steps)
        return {index["name"] for index in indexes}

    def _explain(self, error: Any) -> LedgerError | None:
        code = code_of(error) if isinstance(error, errors.OperationFailure) else None
        if isinstance(error, UnicodeError | errors.DocumentTooLarge) or code in TOO_LARGE:
            advice = "A record can have 16 MB, and a write what fits the cache. Keep less, or split the plan."
            return Unfit(self._say("it can't store something of this call's, which is too large or is no text", advice))
        if not isinstance(error, errors.PyMongoError):
            return None
        if code in _DENIED:
            advice = "Check the URL's user, password and authSource, and that the user has readWrite on the database."
            return LedgerError(self._say("its user was refused", advice))
        if isinstance(error, errors.ServerSelectionTimeoutError):
            advice = "Check that the server is up, and that its replica set has been initiated and has a primary."
            return TryAgain(self._say("no primary has answered", advice), may_land=True)
        name = code and (getattr(error, "details", None) or {}).get("codeName", "")  # the rest may quote a payload
        problem = NO_ANSWER if error.timeout else f"it gave error {code} {name}" if code else error
        return TryAgain(self._say(problem, "Check that the database is up, then run again."), may_land=True)


def _identity_in(collection: Any) -> str | None:
    found = collection.find_one(_IDENTITY)
    return str(found["value"]) if found else None
