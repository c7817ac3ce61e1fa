"""Carrying out an effect that commits with its entry. One inside another is a part of that one's transaction."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import time
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from .._drivers import scope
from .._drivers.scope import OpenTransaction, Part
from .._model.errors import EffectRunning, GuardConfigError, LedgerError
from .._protocol.ops import LOOK_AGAIN, Act, Transacted, Unanswered, Write
from . import gateway
from .store import Commit, Locked, Misused, Overtaken, Session, SharesTransactions, Store, Swap, TryAgain

T = TypeVar("T")
Prepare = Callable[[Write], Commit]
_LEAST_TRIES = 3  # of a transaction that others overtake, however short its wait
_LEAST_WAIT = 0.25  # seconds. On SQLite, any write at all is in the way for a moment.


def run_now(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a sync transaction has awaited something")


async def done(value: Any) -> Any:
    """What a sync driver has returned, or an async one will."""
    return await value if inspect.isawaitable(value) else value


async def transact(store: Store, prepare: Prepare, op: Act) -> Any:
    assert op.transaction is not None
    source, label, _, wait, *_ = op.transaction
    outer = scope.open_transaction()
    if problem := store.transaction_problem(source, is_async=op.is_async) or _cannot_join(outer, store, op):
        raise GuardConfigError(f"{label}: {problem} Nothing was done.")
    try:
        if outer is None:
            with _explaining_misuse(label):
                return await _until_through(store, prepare, op)
        with _as_part_of(outer, label):
            return await _Work(store.where, prepare, op, wait, outer).in_savepoint()
    except Locked:
        raise EffectRunning(
            f"{label} is being done by another worker, or waits for another transaction's lock or connection, and "
            f"{wait:g} s have passed. Nothing was done here. Run again later to get its result, or raise wait=."
        ) from None


async def _until_through(store: Store, prepare: Prepare, op: Act) -> Any:
    """These tries are on the caller's own thread or loop, and not the gateway's, since the effect is in them."""
    assert op.transaction is not None
    source, wait = op.transaction.source, op.transaction.wait
    began, pause, overtaken = time.monotonic(), 0.001, 0
    while True:
        work = _Work(store.where, prepare, op, max(0.0, began + wait - time.monotonic()), None)
        try:
            return await cast(SharesTransactions, store).transact(source, work, is_async=op.is_async)
        except Overtaken:
            if (overtaken := overtaken + 1) >= _LEAST_TRIES and time.monotonic() - began >= wait:
                raise Locked("") from None
        except TryAgain as error:
            if work.has_run:
                raise Unanswered(str(error)) from None
            is_locked = isinstance(error, Locked)
            if time.monotonic() - began >= (max(wait, _LEAST_WAIT) if is_locked else gateway.DEADLINE * 0.75):
                raise error if is_locked else LedgerError(str(error)) from None
        await done((asyncio.sleep if op.is_async else time.sleep)(pause))
        pause = min(2 * pause, 0.05)


async def catch_up(store: Store, *, may_await: bool) -> None:
    """Before a guard looks at what the transaction that it is inside of has done so far."""
    outer = scope.open_transaction()
    if outer is None or outer.where != store.where:
        return
    if outer.is_async and not may_await:
        raise GuardConfigError(f"A guard inside {outer.label} must be async, as that is. Nothing was done.")
    with _as_part_of(outer, outer.label):
        await _forget_rolled_back(outer)


async def _forget_rolled_back(transaction: OpenTransaction) -> None:
    """The effect's own savepoints can take its parts back, and always the newest first."""
    parts = transaction.parts
    for index in reversed(range(len(parts))):
        if record := parts[index].record:
            if await transaction.session.save(Commit([Swap(record, record)])):
                return
            del parts[index:]


@contextlib.contextmanager
def _as_part_of(outer: OpenTransaction, label: str) -> Iterator[None]:
    """A part that loses a race can't just try again: the rival may be waiting for a lock that the whole still has."""
    if outer.has_inner:
        raise GuardConfigError(f"Only one guard at a time can run inside the transaction of {outer.label}.")
    outer.has_inner = True
    try:
        with _explaining_misuse(label):
            yield
    except Overtaken:
        outer.is_overtaken = True
        raise EffectRunning(f"{label} met another worker, so the transaction of {outer.label} starts again.") from None
    finally:
        outer.has_inner = False


@contextlib.contextmanager
def _explaining_misuse(label: str) -> Iterator[None]:
    try:
        yield
    except Misused as misuse:
        raise GuardConfigError(
            f"{label} {misuse}, so all of its transaction was rolled back. Only the guard may end it: take out any "
            "commit(), rollback() or executescript(), and use a savepoint to go on after an error."
        ) from misuse.__cause__


def _cannot_join(outer: OpenTransaction | None, store: Store, op: Act) -> str | None:
    assert op.transaction is not None
    if outer is None:
        return None
    if (outer.where, outer.source, outer.is_async) != (store.where, op.transaction.source, op.is_async):
        return f"inside {outer.label}, it needs the same ledger and transaction=, and to be sync or async as that is."
    return "it was called inside itself, with the same key." if op.transaction.intent.old.id in outer.ids else None


@dataclass
class _Work:
    """One try: the intent, the effect and the outcome."""

    where: str
    prepare: Prepare
    op: Act
    wait: float
    outer: OpenTransaction | None
    has_run: bool = False
    is_kept: bool = False

    async def in_savepoint(self) -> Any:
        assert self.outer is not None
        await (session := self.outer.session).savepoint("")
        try:
            return await self(session)
        finally:
            if not self.is_kept:
                with contextlib.suppress(LedgerError, Misused):  # the whole transaction is over, and will find that
                    await session.savepoint("ROLLBACK TO")
                    await session.savepoint("RELEASE")

    async def __call__(self, session: Session) -> Any:
        op, outer = self.op, self.outer
        assert op.transaction is not None
        source, label, intent, _, conclude, _ = op.transaction
        if not await session.save(begun := self.prepare(Write("intent", [intent])), self.wait):
            return self._lost_race()
        ids, self.has_run = (*(outer.ids if outer else ()), intent.old.id), True
        inside = OpenTransaction(label, ids, self.where, source, op.is_async, session, outer)
        result = await (_run_effect(op, inside) if outer else session.lend(partial(_run_effect, op, inside)))
        assert begun.swaps[0].new is not None
        if (outcome := conclude(begun.swaps[0].new, result)) is None:
            return Transacted(result)
        await _forget_rolled_back(inside)
        if not await session.save(ended := self.prepare(Write("outcome", outcome.changes))):
            return self._lost_race()
        parts = [*inside.parts, Part(ended.swaps[0].new, outcome._replace(changes=()))]
        if outer:
            await session.savepoint("RELEASE")
            outer.parts += parts
        else:
            # A stop changes its entry's version, so those come last. A stale one is left to the thread's next visit.
            for write in sorted((part.deferred for part in parts), key=lambda write: write.step == "stop"):
                if not await session.save(self.prepare(write)) and write.step != "stop":
                    return LOOK_AGAIN
            await session.commit()
        self.is_kept = True
        return Transacted(result)

    def _lost_race(self) -> Any:
        if self.outer:
            raise Overtaken
        return LOOK_AGAIN


async def _run_effect(op: Act, inside: OpenTransaction) -> Any:
    assert op.transaction is not None
    token = scope.transaction.set(inside)
    try:
        result = op.function()
        if inspect.isawaitable(result) and not op.is_async:
            getattr(result, "close", lambda: None)()
            raise GuardConfigError(f"{inside.label} returned an awaitable, so nothing was done. Make it async def.")
        result = await result if op.is_async else result
    except Exception as error:
        if (result := op.transaction.result_in(error)) is None and not inside.is_overtaken:
            raise
    finally:
        inside.is_open = False
        scope.transaction.reset(token)
    if inside.is_overtaken:  # whatever the effect made of the error
        raise Overtaken
    if inside.has_inner:
        raise GuardConfigError(
            f"{inside.label} returned while a guard inside it was still running, so all of its transaction was rolled "
            "back. Await everything that it starts."
        )
    return result
