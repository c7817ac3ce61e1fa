"""What the MongoDB and Redis stores share: a URL whose secrets are never shown, clients, and the first use."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, Protocol, TypeVar
from urllib.parse import unquote

from .._drivers.forks import ForkAware
from .._ledger.gateway import DEADLINE
from .._ledger.store import Opening, Try
from .._model.errors import GuardConfigError, LedgerError
from . import schema
from .idle import Closable, Idle


class Client(Closable, Protocol):
    identity: str  # of the ledger that it found when it connected


T = TypeVar("T")
C = TypeVar("C", bound=Client)
_URL = re.compile(r"([\w+]+)://(?:([^/?#@\s]*)@)?([^/?#@\s]+)(?:/([^/?#@\s]*))?(?:\?([^#@\s]*))?")


class ServerStore(ForkAware, ABC, Generic[C]):
    concurrency = 4
    product: ClassVar[str]
    example: ClassVar[str]  # of a URL

    def __init__(self, url: str, name: str, opening: Opening, *, assume_durable: bool) -> None:
        """`name` is its `schema`, which keeps it apart from other ledgers on the server."""
        if not (found := _URL.fullmatch(url.strip())):
            raise self._bad_url()
        scheme, credentials, hosts, path, query = found.groups("")
        self._url = scheme.lower() + found[0].removeprefix(scheme)
        hidden = [*credentials.split(":", 1), *re.findall(r"(?i)(?:password|username|properties)=([^&]*)", query)]
        self._secrets = sorted({*hidden, *map(unquote, hidden)} - {""}, key=len, reverse=True)
        self._name, self.opening, self._assume_durable = schema.checked_name(name), opening, assume_durable
        self._server, self._path = f"{scheme.lower()}://{hosts}", path
        self.on_command_line = f'--ledger "${{GUARDEDNODES_LEDGER:?set it to the {self.product} URL}}" --schema {name}'
        self.on_command_line += " --assume-durable" * assume_durable
        self._idle = Idle[C]()
        self._identity: str | None = None  # of the ledger that it found at first use
        self._is_lost = False
        super().__init__()

    def _name_database(self, database: object) -> None:
        """As the driver has read it from the URL, so that two spellings of one place are one."""
        self.where = f"{self._server}/{database} (schema {self._name})"

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._idle = Idle[C]()

    def close(self) -> None:
        self._idle.close()

    def transaction_problem(self, source: object, *, is_async: bool) -> str:
        return (
            f"transaction= needs the ledger in the SQL database that the effect writes to, and this one is on "
            f"{self.product}. Give this guard a ledger there, or drop transaction=."
        )

    def migrate(self, progress: object, *, dry_run: bool) -> None:
        """There has been only one format."""
        self._use(lambda client: None, Try(DEADLINE))

    @abstractmethod
    def _connect(self, attempt: Try) -> C: ...

    @abstractmethod
    def _set_up(self, client: C, attempt: Try, born: float | None) -> str | None:
        """Gives the ledger's identity: its format, a space and a token. With `born`, it makes a missing one."""

    @abstractmethod
    def _explain(self, error: Exception) -> LedgerError | None:
        """For an error of the driver's."""

    def _use(self, work: Callable[[C], T], attempt: Try) -> T:
        """A client that has failed is dropped, so the next try checks the server's settings again."""
        if self._is_lost:
            raise self._lost()
        idle, client = self._idle, None
        try:
            closings, client = idle.closings, idle.take()
            if client is None:
                self._identify(client := self._connect(attempt), attempt)
            result = work(client)
        except Exception as error:
            if client is not None:
                client.close()
            if (failure := self._explain(error)) is None:
                raise
        else:
            idle.give_back(client, closings)
            return result
        raise failure  # out here, so that the driver's error, which may quote the URL, does not go with it

    def _identify(self, client: C, attempt: Try) -> None:
        known = self._identity
        may_create = self.opening.create and known is None
        found = self._set_up(client, attempt, (self.opening.named_at or time.time()) if may_create else None)
        if known not in (None, found):
            raise self._lost()
        if found is None:
            raise schema.no_ledger(self.where)
        version = found.partition(" ")[0]
        schema.checked_format(int(version) if version.isdecimal() else None, self.where)
        self._identity = client.identity = found
        self.opening.named_at = None

    def _lost(self) -> LedgerError:
        self._is_lost = True
        return LedgerError(
            f"The ledger at {self.where} has been emptied, replaced or left with no log since its first use here, so "
            "it may have forgotten effects. Nothing more is sent through it. Stop every worker, and restore it from a "
            "backup."
        )

    def _unsafe(self, problem: str, steps: str) -> LedgerError:
        return LedgerError(f"The ledger at {self.where} can't be used: {problem}. Nothing was done. {steps}")

    def _say(self, problem: object, advice: str) -> str:
        text = str(problem)
        for secret in self._secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return f"The ledger at {self.where} can't be used: {text[:300].rstrip('. ')}. {advice}"

    def _bad_url(self) -> GuardConfigError:
        return GuardConfigError(
            f"That is not a {self.product} URL, or its driver refuses one of its options. Write {self.example}, with "
            "any '@', '/', '?', '#', ':', '%' or space in the user name, the password or an option percent-encoded."
        )
