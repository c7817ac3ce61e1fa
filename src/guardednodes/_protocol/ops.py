"""What a protocol can ask its driver to do.

A protocol is a generator. It yields one of these, and is sent the result or thrown the exception. That is all that it
learns of the world, the time included. A process can die at any yield, and the ledger must make sense afterwards.
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any, Final, Literal, NamedTuple, TypeAlias, TypeVar

from .._model.changes import Change, Mark
from .._model.errors import LedgerError
from .._model.record import Absence, Record

Step = (
    Literal["intent", "outcome", "probe", "doubt", "verdict", "redo", "dismiss", "mark", "stop"]
    | Literal["decision", "undoing", "undone", "close", "prune", "erase", "pause", "sync"]
)


UNREAD = b"\0"  # stands in for a payload that was left in the store. It is no payload, since it has no type tag.


def is_whole(record: Record) -> bool:
    return UNREAD not in (record.request, record.result, record.snapshot)


class Read(NamedTuple):
    """Read entries and marks at one moment. Gives a `Seen`.

    A `hopeful` read may be answered "nothing there" unchecked, since the next op is a write that fails if there is.
    With no `payloads`, a record's large ones are `UNREAD`, which must not be decoded or copied.
    """

    ids: Sequence[str] = ()
    marks: Sequence[str] = ()
    hopeful: bool = False
    payloads: bool = True


class Seen(NamedTuple):
    records: Mapping[str, Record]
    gone: Mapping[str, Absence]  # running entries whose holder is dead, or whose lease has run out
    marks: Mapping[str, str]
    now: float
    written_at: Sequence[float] = ()  # if there are any: times at which this process's writes have lately got through


class Write(NamedTuple):
    """Make all the changes, or none if any record or mark here is out of date. Gives the new records, or `None`.

    An "intent" makes the driver that entry's holder, until its "outcome" is through or the protocol ends. A write with
    no `sync` can be lost in a power cut, until any later write is synced.

    A "probe" changes nothing, and shows that its `unchanged` entries can be written. A "sync" has nothing in it, and
    makes all that has been committed durable.

    A write that raises may have been made all the same. If an intent may have been, the driver
    runs `withdraw` on the new record, as a protocol of its own.
    """

    step: Step
    changes: Sequence[Change] = ()
    unchanged: Sequence[Record] = ()
    marks: Sequence[Mark] = ()
    sync: bool = True
    withdraw: Callable[[Record], Steps[Any]] | None = None


class LookForPause:
    """Gives the text of the mark that has the pauses, or "". An "" may come from another call's recent read."""


class Call(NamedTuple):
    """Run user code that is no effect, such as a check or a look-up."""

    function: Callable[[], Any]
    is_async: bool


class Transaction(NamedTuple):
    """Makes an `Act` atomic: the `intent`, the effect's own SQL, and the write that `conclude` makes of its result.

    The intent comes first, and keeps rivals waiting for up to `wait`. If `conclude` gives None, or anything raises,
    none of it is committed. The `Act` gives a `Transacted`, or `LOOK_AGAIN` if a record or a mark was out of date.
    """

    source: object  # see `Policy.transaction`
    label: str
    intent: Change
    wait: float
    conclude: Callable[[Record, Any], Write | None]
    result_in: Callable[[BaseException], Any]


class Transacted(NamedTuple):
    result: Any


class Unanswered(LedgerError):
    """The connection was lost after a transaction's effect had run, so it may have been committed, or yet be."""


class KeyUse:
    """Whether an effect has read its key, without which the far end can't have been sent it."""

    was_read = False


class Act(NamedTuple):
    """Run an effect, with `key` as its `current_key()`. If it never starts, the protocol is thrown `NotStarted`."""

    function: Callable[[], Any]
    is_async: bool
    name: str
    key: str | None
    start_by: float | None = None  # on the ledger's clock
    transaction: Transaction | None = None
    # What has been declared about it, so that the drivers' hook can put that to the test.
    not_applied: Callable[[BaseException], bool] | None = None  # None where there is no ledger, or no far end
    is_idempotent: bool = False
    key_use: KeyUse | None = None
    pauses: str | None = None  # it starts only while a recent look shows these, or else is `Outdated`


class NotStarted(Exception):
    """An `Act`'s function was never called. `reason` is what stopped it, or None if `start_by` had passed."""

    def __init__(self, reason: BaseException | None) -> None:
        self.reason = reason


class Outdated(NotStarted):
    """The look for a pause on which an `Act` was to start is too old, or a later one has seen a change."""


class Sleep(NamedTuple):
    """Wait: for a live holder, or else for time to pass, as for a send that may still land."""

    seconds: float
    for_holder: bool = False


class Ask(NamedTuple):
    """Put a question to a person. Gives what `read` makes of the answer, or `None` with no graph to pause."""

    question: dict[str, Any]
    read: Callable[[dict[str, Any]], Any]
    schema: dict[str, Any]  # the JSON Schema of an answer, from which a client can draw a form


class NewToken:
    """Gives a string that has never been given before."""


class Report(NamedTuple):
    """Tell the log and the tracer of a decision. It never holds a payload, or a key's parts."""

    decision: str
    name: str
    key: str | None = None
    id: str | None = None
    level: int = logging.INFO
    detail: str = ""


class Next(Enum):
    """What part of a protocol tells its caller: whether the record that it was given may now be out of date."""

    LOOK_AGAIN = auto()
    GO_ON = auto()


LOOK_AGAIN: Final = Next.LOOK_AGAIN
GO_ON: Final = Next.GO_ON

T = TypeVar("T")
Op: TypeAlias = Read | Write | LookForPause | Call | Act | Sleep | Ask | NewToken | Report
Steps: TypeAlias = Generator[Op, Any, T]


def relayed(steps: Steps[T], carry_out: Callable[[Op], Steps[Any]]) -> Steps[T]:
    """The same protocol, with each of its ops passed through `carry_out`."""
    resume: Callable[[Any], Op] = steps.send
    value: Any = None
    while True:
        try:
            op = resume(value)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume, value = steps.send, (yield from carry_out(op))
        except GeneratorExit:
            steps.close()
            raise
        except BaseException as error:
            resume, value = steps.throw, unwrapped(error)


def unwrapped(error: BaseException) -> BaseException:
    """A generator turns the user's `StopIteration` into a `RuntimeError`."""
    cause = error.__cause__
    return cause if type(error) is RuntimeError and isinstance(cause, StopIteration) else error


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def call(function: Callable[..., Any], *args: Any) -> Call:
    return Call(partial(function, *args), is_async(function))


def report(decision: str, record: Record, level: int = logging.INFO, detail: str = "") -> Report:
    return Report(decision, record.name, record.key, record.id, level, detail)
