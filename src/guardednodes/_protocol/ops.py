"""What a protocol can ask its driver to do.

A protocol is a generator. It yields one of these, and is sent the result or thrown the exception.
A process can die at any yield, and the ledger must make sense afterwards.
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from .._model.record import Change, Record


@dataclass(slots=True)
class Read:
    """Read entries, and a mark, at one moment. Gives a `Seen`.

    A `hopeful` read may be answered "nothing there" unchecked, since the next op is a write that fails if there is.
    """

    ids: Sequence[str]
    mark: str | None = None
    hopeful: bool = False


@dataclass(slots=True)
class Seen:
    records: dict[str, Record]
    gone: Sequence[str]  # running entries that have lost their holder
    mark: str | None
    now: float


@dataclass(slots=True)
class Write:
    """Make all the changes, or none if any record here is out of date. Gives the new records, or `None`.

    A change to "running" makes the driver that entry's holder, until the protocol ends or takes another.
    """

    step: str
    changes: Sequence[Change] = ()
    unchanged: Sequence[Record] = ()
    marks: Sequence[tuple[str, str]] = ()
    sync: bool = True


@dataclass(slots=True)
class Call:
    """Run the user's code. `effect` names it if it touches the world, and `key` is its `current_key()`."""

    function: Callable[[], Any]
    is_async: bool
    effect: str | None = None
    key: str | None = None
    started: bool = False  # set by the driver: a call that was cancelled before this did nothing


@dataclass(slots=True)
class Sleep:
    """Wait: for a live holder, or else for a send that may still land."""

    seconds: float
    for_holder: bool = False


@dataclass(slots=True)
class Ask:
    """Put a question to a person. Gives what `read` makes of the answer, or `None` with no graph to pause."""

    question: dict[str, Any]
    read: Callable[[dict[str, Any]], Any]


@dataclass(slots=True)
class Report:
    """Tell the log and the tracer of a decision. It never holds a payload, or a key's parts."""

    decision: str
    name: str
    key: str | None = None
    id: str | None = None
    level: int = logging.INFO
    detail: str = ""


T = TypeVar("T")
Op: TypeAlias = Read | Write | Call | Sleep | Ask | Report
Steps: TypeAlias = Generator[Op, Any, T]


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def call(function: Callable[..., Any], *args: Any) -> Call:
    return Call(partial(function, *args), is_async(function))


def report(decision: str, record: Record, level: int = logging.INFO, detail: str = "") -> Report:
    return Report(decision, record.name, record.key, record.id, level, detail)
