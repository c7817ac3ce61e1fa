"""What the running code is inside of: an effect, with its key and any transaction, or a pure node."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._model.errors import GuardConfigError, ImpureNode
from .._model.record import Record
from .._protocol.ops import Act, Call, Read, Seen, Write

running: ContextVar[Act | Call | None] = ContextVar("guardednodes_call", default=None)
pure: ContextVar[str | None] = ContextVar("guardednodes_pure", default=None)


class Part(NamedTuple):
    """What a guard has done inside a transaction."""

    record: Record | None  # the entry that it wrote
    deferred: Write  # its marks, conditions and stops, which go in just before the commit


@dataclass
class OpenTransaction:
    """What a guard inside a transactional effect must know, since other connections can't see any of it yet."""

    label: str
    ids: tuple[str, ...]  # of its entry, and of those that it is inside of
    where: str  # the ledger's
    source: object
    is_async: bool
    session: Any
    outer: OpenTransaction | None
    is_open: bool = True  # a task that the effect started may outlive it
    has_inner: bool = False
    is_overtaken: bool = False  # a part has lost a race, so it must start again
    parts: list[Part] = field(default_factory=list)

    def with_own_writes(self, op: Read, seen: Seen) -> Seen:
        seen = self.outer.with_own_writes(op, seen) if self.outer else seen
        records = {record.id: record for record, _ in self.parts if record and record.id in op.ids}
        marks = {mark.id: mark.value for _, write in self.parts for mark in write.marks if mark.id in op.marks}
        kept = {id: value for id, value in {**seen.marks, **marks}.items() if value is not None}
        return seen._replace(records={**seen.records, **records}, marks=kept)

    def defer(self, op: Write) -> list[Record]:
        if op.changes and op.step != "stop":
            raise GuardConfigError(
                f"{op.changes[0].old.label} can't be changed inside the transaction of {self.label}. Do it outside."
            )
        self.parts.append(Part(None, op))
        return [*(change.old for change in op.changes), *op.unchanged]


transaction: ContextVar[OpenTransaction | None] = ContextVar("guardednodes_transaction", default=None)


def open_transaction() -> OpenTransaction | None:
    return found if (found := transaction.get()) and found.is_open else None


def current_connection() -> Any:
    """Give the running transactional effect's connection: the driver's own, or SQLAlchemy's for an engine."""
    if (found := open_transaction()) is None:
        raise GuardConfigError(
            "current_connection() works only inside an effect or an undo that has transaction=, and not in a check, a "
            "snapshot or another thread."
        )
    return found.session.connection


def current_key() -> str:
    """Give the idempotency key of the effect or the undo that is running. Send it to the far end."""
    call = running.get()
    if not isinstance(call, Act):
        raise GuardConfigError(
            "current_key() works only inside a guarded effect. In reconcile, use entry.key; "
            "for a thread that the effect starts, read the key first and pass it in."
        )
    if call.key is None:
        raise GuardConfigError(f"{call.name} called current_key(), but has no key. Give it name= and key=.")
    if call.key_use:
        call.key_use.was_read = True
    return call.key


def require_impure(name: str, transaction: object | None = None) -> None:
    """Nor may an effect on the outside world be inside a transaction, which could roll back without it."""
    if transaction is None and (found := open_transaction()):
        raise GuardConfigError(
            f"The effect {name} was reached from inside the transaction of {found.label}, which could still be rolled "
            "back without it. Nothing was done. Call it after that effect has returned."
        )
    if (node := pure.get()) is not None:
        raise ImpureNode(
            f"The effect {name} was reached from inside the pure node {node}, which may run any number "
            "of times. Nothing was done. Give the effect a node of its own."
        )
