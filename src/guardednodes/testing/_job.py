"""What `crash_test` was given, and what its clean runs have taught."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._faults import Actor


@dataclass(kw_only=True)
class Job:
    build: Callable[[Path, Any], Any]
    input: Any
    earlier: Sequence[Any]
    observe: Callable[[Path], Any]
    reset: Callable[[Path], object] | None
    answers: Sequence[Any] | Callable[[Any], Any]
    raises: type[BaseException] | tuple[type[BaseException], ...]
    config: Mapping[str, Any]
    options: dict[str, Any]  # for invoke
    timeout: float
    lands_after: float
    database: str | Path | None
    runs_in_folder: bool

    is_async: bool = False
    salted: Sequence[str] = ()  # in these modules, each worker has its own hash() and id()
    script: dict[str, list[Any]] | None = None  # node: the answers that it got in the clean run
    idle: frozenset[Actor] = frozenset()  # those that ran in it, and changed nothing
    keyless: frozenset[str] = frozenset()  # the effects that did not read their key in it
    flag_only: frozenset[str] = frozenset()  # the nodes whose guard has no ledger
    is_in_folder: bool = False  # the world is, so cases can't disturb each other
