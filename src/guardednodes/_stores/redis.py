"""The ledger in Redis or Valkey. Each read, scan or batch of writes is one script."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
import struct
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

from redis import exceptions as errors
from redis.connection import Connection, parse_url

from .._ledger.store import LARGE, NO_ANSWER, Commit, Found, Head, Index, Opening, Outcome, Try, TryAgain, Unfit
from .._model.changes import StoredMark
from .._model.errors import LedgerError
from .._model.record import BORN
from .._model.search import Place
from . import redis_scripts as scripts
from .documents import ENTRY, MARK, Document, Edit, edits_of, found_in, names_of
from .rows import COLUMNS, PAYLOADS
from .schema import FORMAT
from .servers import ServerStore

_SYNCED = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
_DENIED = re.compile("ACL failure|user executing the script")  # as each version says it of a script's command
_SMALL = ("id", "value", *(it for it in COLUMNS if it not in ("id", *PAYLOADS)), "fields")
_OF_A_MARK = ("value", "of_thread", "updated_at")
_PARSERS: dict[str, Callable[[bytes], Any]] = {"version": int, "is_bare": b"True".__eq__}
_PARSERS |= dict.fromkeys(["created_at", "updated_at", "lease_until"], float) | dict.fromkeys(PAYLOADS, bytes)
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class _Link:
    """One connection. The driver's client would retry by itself, and has one timeout for every call."""

    identity = ""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def ask(self, attempt: Try, *command: Any) -> Any:
        self._connection.send_command(*command, check_health=False)
        if not self._connection.can_read(attempt.seconds):
            raise TimeoutError(NO_ANSWER)
        return self._connection.read_response()

    def info(self, attempt: Try) -> dict[str, str]:
        return dict(re.findall(r"^(\w+):(\S*)", self.ask(attempt, "INFO").decode(errors="replace"), re.MULTILINE))

    def close(self) -> None:
        self._connection.disconnect()


class RedisStore(ServerStore[_Link]):
    product, example = "Redis", "redis://user:password@host:6379/0"
    largest_payload = 16_000_000  # the server does nothing else while a script copies one

    def __init__(self, url: str, name: str, opening: Opening, *, assume_durable: bool) -> None:
        super().__init__(url, name, opening, assume_durable=assume_durable)
        self._prefix = f"guardednodes:{{{name}}}:"
        with contextlib.suppress(ValueError, TypeError, errors.RedisError):
            if re.fullmatch(r"\d*", self._path):  # the driver would take any other for database 0
                options = parse_url(self._url)  # type: ignore[no-untyped-call]
                options.pop("max_connections", None)  # which is for a pool
                self._new = partial(options.pop("connection_class", Connection), **options)
                self._name_database(self._new().db)
                return
        raise self._bad_url()

    def read(self, ids: Sequence[str], marks: Sequence[str], attempt: Try, *, payloads: bool) -> Found:
        names, largest = names_of(ids, marks), 2**31 if payloads else LARGE
        (seconds, micros), *rows = self._run(scripts.READ, attempt, [names, _SMALL, PAYLOADS], largest)
        documents = ((name, _document((*_SMALL, *PAYLOADS), row)) for name, row in zip(names, rows, strict=True) if row)
        return found_in(documents, int(seconds) + int(micros) / 1e6)

    def scan(self, index: Index, after: Place | None, limit: int, attempt: Try) -> list[Head]:
        by, value, _ = index
        place = after and ("" if by == "id" else _age(after.created_at)) + ENTRY + after.id
        listing = (_start(by), ENTRY + value, 0) if by == "id" else (_start(by, value), "", len(_age(0.0)))
        found = self._scan(*listing, place, index.is_reversed, limit, Head._fields, attempt)
        return [Head(**document) for _, document in found]

    def scan_marks(self, index: Index, after: str | None, limit: int, attempt: Try) -> list[StoredMark]:
        listing = (_start("id"), MARK + index.value) if index.by == "id" else (_start("of_thread", index.value), "")
        place = None if after is None else MARK + after
        found = self._scan(*listing, 0, place, index.is_reversed, limit, _OF_A_MARK, attempt)
        return [StoredMark(name.removeprefix(MARK), *document.values()) for name, document in found]

    def _scan(
        self,
        start: str,
        prefix: str,
        width: int,
        after: str | None,
        is_reversed: bool,
        limit: int,
        fields: Sequence[str],
        attempt: Try,
    ) -> list[tuple[str, Document]]:
        """`width` is that of a member's place, before its document's name."""
        low, high = prefix, prefix + "~"
        if after is not None:
            low, high = (low, min(high, after)) if is_reversed else (max(low, after + "\0"), high)
        ends = [f"[{start}{low}", f"({start}{high}"]
        arguments = [*([*ends[::-1], "REV"] if is_reversed else ends), "BYLEX", "LIMIT", "0", str(limit)]
        rows = self._run(scripts.SCAN, attempt, [arguments, len(start) + width, fields])
        return [(name.decode(), _document(fields, row)) for name, *row in rows]

    def commit(self, commits: Sequence[Commit], attempt: Try) -> list[Outcome]:
        payloads: list[bytes] = []
        writes = [[_for_lua(edit, payloads) for edit in edits_of(commit)] for commit in commits]
        return list(map(Outcome, self._run(scripts.COMMIT, attempt, writes, *payloads).decode()))

    def wipe(self, attempt: Try) -> None:
        """Its log has the old values until it is rewritten. A service that hides its settings is left to do that."""

        def wait(link: _Link) -> None:
            while _is_rewriting(link.info(attempt)):
                attempt.on_progress()
                time.sleep(0.05)

        def rewrite(link: _Link) -> bool:
            wait(link)  # one that is under way began too early
            link.ask(attempt, "BGREWRITEAOF")
            wait(link)
            return link.info(attempt)["aof_last_bgrewrite_status"] == "ok"

        if not (self._assume_durable or self._use(rewrite, attempt)):
            raise LedgerError(self._say("its log could not be rewritten", "That still holds the old data. Run again."))

    def _run(self, script: str, attempt: Try, plan: object, *more: object) -> Any:
        def run(link: _Link) -> Any:
            return self._evaluate(link, attempt, script, link.identity, self._prefix, _to_json(plan), *more)

        return self._use(run, attempt)

    def _evaluate(self, link: _Link, attempt: Try, script: str, *arguments: object) -> Any:
        rest = 2, f"{self._prefix}identity", f"{self._prefix}index", *arguments
        try:
            return link.ask(attempt, "EVALSHA", _sha(script), *rest)
        except errors.NoScriptError:
            return link.ask(attempt, "EVAL", script, *rest)

    def _connect(self, attempt: Try) -> _Link:
        timeouts = {"socket_connect_timeout": attempt.seconds, "socket_timeout": max(attempt.seconds, 1.0)}
        plain = {"protocol": 2, "decode_responses": False, "encoding": "utf-8", "encoding_errors": "strict"}
        return _Link(self._new(**timeouts, **plain, retry_on_timeout=False, retry_on_error=[], socket_keepalive=True))

    def _set_up(self, link: _Link, attempt: Try, born: float | None) -> str | None:
        self._require_safe(link, attempt)
        if (found := link.ask(attempt, "GET", f"{self._prefix}identity")) is None and born is not None:
            new = f"{FORMAT} {uuid.uuid4()}", self._prefix, MARK + BORN, repr(born), _start("id") + MARK + BORN
            found = self._evaluate(link, attempt, scripts.SET_UP, *new)
        return None if found is None else str(found.decode(errors="replace"))

    def _require_safe(self, link: _Link, attempt: Try) -> None:
        info, settings = {}, {}
        with contextlib.suppress(errors.ResponseError):  # it is denied, or has been renamed
            info = link.info(attempt)
            said = [it.decode() for it in link.ask(attempt, "CONFIG", "GET", *_SYNCED)]
            settings = dict(zip(said[::2], said[1::2], strict=True))
        if int(info.get("redis_version", "7").partition(".")[0]) < 7 or info.get("cluster_enabled") == "1":
            raise self._unsafe("it is a cluster, or is older than Redis 7", "Use one server, of version 7 or later.")
        if info.get("role", "master") != "master":
            raise TryAgain(self._say("it is a replica", "Give the primary's address."))
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            steps = _steps_to_set({"maxmemory-policy": "noeviction"}, info)
            raise self._unsafe(f"its maxmemory-policy is {policy}, so it may drop entries", steps)
        if self._assume_durable:
            return
        hosted = "If it is a hosted service that keeps every write, pass assume_durable=True, or --assume-durable."
        if settings.keys() != _SYNCED.keys():
            steps = f"Allow its user INFO and CONFIG GET. {hosted}"
            raise self._unsafe("it does not show its settings, so it may lose writes", steps)
        if self._identity and settings["appendonly"] != "yes":  # it may have come back from an older snapshot
            raise self._lost()
        if wrong := {name: value for name, value in _SYNCED.items() if settings[name] != value}:
            steps = f"{_steps_to_set(wrong, info)} {hosted}"
            raise self._unsafe("it does not sync each write, so a crash could repeat an effect", steps)
        if info["aof_base_size"] == "0" and (_is_rewriting(info) or info["aof_last_bgrewrite_status"] != "ok"):
            raise TryAgain(self._say("it has yet to write its first append-only file", "Run again once it has."))

    def _explain(self, error: Exception) -> LedgerError | None:
        text = str(error)
        if isinstance(error, UnicodeError):
            return Unfit(self._say(error.__class__.__name__, "It can't store something of this call's."))
        if isinstance(error, errors.AuthenticationError | errors.NoPermissionError) or _DENIED.search(text):
            return LedgerError(self._say(error, "Check the URL's user and password, and that user's rights."))
        if isinstance(error, errors.OutOfMemoryError):
            return LedgerError(self._say("it is full", "Raise its maxmemory, and then run `guardednodes prune`."))
        if isinstance(error, errors.ResponseError) and text.startswith(scripts.LOST):
            return self._lost()
        if not isinstance(error, errors.RedisError | OSError):
            return None
        message = self._say(error, "Check that the server is up, then run again.")
        if self._identity is None and isinstance(error.__context__, ConnectionRefusedError):
            return LedgerError(message)
        return TryAgain(message, may_land=True)


def _is_rewriting(info: dict[str, str]) -> bool:
    return "1" in (info["aof_rewrite_in_progress"], info["aof_rewrite_scheduled"])


def _steps_to_set(settings: dict[str, str], info: dict[str, str]) -> str:
    pairs = [f"{name} {value}" for name, value in settings.items()]
    options = f"add --{' --'.join(pairs)} to the command that starts it"
    return f"Run CONFIG SET {' '.join(pairs)}, and {'then CONFIG REWRITE' if info.get('config_file') else options}."


@cache
def _sha(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()


def _start(index: str, value: str = "") -> str:
    """How the members of this index start."""
    is_of_value = index in ("thread", "owner", "of_thread")
    return f"{index[:2]}{hashlib.sha256(value.encode()).hexdigest()[:32] if is_of_value else ''}\0"


def _age(created_at: float) -> str:
    return struct.pack(">d", created_at).hex()


def _members(name: str, fields: Document) -> list[str]:
    if name.startswith(MARK):
        of_thread = [] if fields["of_thread"] is None else [_start("of_thread", fields["of_thread"])]
        return [start + name for start in (_start("id"), *of_thread)]
    starts = [_start("age"), *[_start("open")] * fields["is_open"]]
    whose = {"thread": fields["thread_id"], "owner": fields["owner"]}
    starts += [_start(by, value) for by, value in whose.items() if value is not None]
    return [_start("id") + name, *(start + _age(fields["created_at"]) + name for start in starts)]


def _for_lua(edit: Edit, payloads: list[bytes]) -> dict[str, Any]:
    """Its payloads are added to the list, which follows the first three of ARGV."""
    name, expects, fields = edit
    found: dict[str, Any] = {"name": name}
    if expects:
        found |= {"field": expects[0], "value": expects[1] is not None and str(expects[1])}
    if fields is None:
        return found | {"listed": "[]"}
    if "updated_at" in fields:  # or it is only a check or a renewal
        found["listed"] = _to_json(_members(name, fields))
    found["set"], found["clear"] = [], [field for field, value in fields.items() if value is None]
    for field, value in fields.items():
        if isinstance(value, bytes):
            payloads.append(value)
            found["set"] += field, 3 + len(payloads)
        elif value is not None:
            found["set"] += field, str(value)
    return found


def _document(fields: Iterable[str], row: Sequence[bytes | None]) -> Document:
    pairs = zip(fields, row, strict=False)  # a mark has no payloads
    return {field: None if data is None else _PARSERS.get(field, bytes.decode)(data) for field, data in pairs}
