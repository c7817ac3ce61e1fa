"""`crash_test`: a clean run, then every fault at every place, each from a fresh world."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from guardednodes import GuardConfigError

from .._model.arguments import require_callable, seconds
from .._protocol.ops import is_async
from ._bench import Bench, NothingToCompare
from ._delivery import Job
from ._faults import Place
from ._report import CrashReport


def crash_test(
    build: Callable[[Path, Any], Any],
    input: Any,
    *,
    observe: Callable[[Path], Any],
    reset: Callable[..., object] | None = None,
    answers: Sequence[Any] | Callable[[Any], Any] = (),
    raises: type[BaseException] | tuple[type[BaseException], ...] = (),
    config: Mapping[str, Any] | None = None,
    context: Any = None,
    durability: Literal["sync", "async", "exit"] = "sync",
    only: str | None = None,
    timeout: timedelta = timedelta(seconds=30),
    progress: bool = True,
) -> CrashReport:
    """Inject each fault at each node and guard step, recover, and compare the world with a clean run's.

    build(folder, checkpointer): your compiled graph. It is called anew in each worker process.
    observe(folder): what your world holds. It must only read, and give the same for any two clean runs.
    reset(): empties a world that does not live in the folder, before each case. It may take the folder.
    answers: for interrupts: a list in the order asked, or a function of the interrupt's value.
    raises: the exception in which a clean run is meant to end, such as `RolledBack`.
    only: the id of one case, to run it alone.
    timeout: for each worker.
    """
    if not hasattr(os, "fork"):
        raise GuardConfigError("crash_test needs fork and SIGKILL. Run it on Linux, macOS or WSL.")
    for name, function, takes in (("build", build, 2), ("observe", observe, 1), ("reset", reset, None)):
        require_callable(function, f"crash_test's {name}", optional=name == "reset", takes=takes)
        if is_async(function):
            raise GuardConfigError(f"crash_test's {name} must be a plain function. The graph itself may be async.")
    if not (callable(answers) or isinstance(answers, list | tuple)):
        raise GuardConfigError(f"answers must be a list, or a function of the interrupt's value, not {answers!r}.")
    options = {"durability": durability, "context": context}
    job = Job(build, input, observe, answers, raises, config or {}, options)
    bench = Bench(job, reset, seconds(timeout, "timeout", positive=True))
    try:
        bench.learn()
    except NothingToCompare as problem:
        return CrashReport(problem=str(problem))

    def show(text: str) -> None:
        if progress:
            print(text, end="", file=sys.stderr, flush=True)

    wanted = _select(bench.cases(), only)
    show(f"crash_test: {len(wanted)} cases ")
    cases = []
    for fault, place in wanted:
        cases.append(case := bench.try_case(fault, place))
        show({"safe": ".", "stopped in doubt": "d"}.get(case.outcome, case.outcome[0].upper()))
    show("\n")
    return CrashReport(tuple(cases))


def _select(cases: list[tuple[str, Place]], only: str | None) -> list[tuple[str, Place]]:
    by_id = {f"{fault} @ {place.name}": (fault, place) for fault, place in cases}
    if only is not None and only not in by_id:
        close = difflib.get_close_matches(str(only), by_id, 3, 0)
        raise GuardConfigError(f"This graph has no case {only!r}. The closest are {', '.join(map(repr, close))}.")
    return cases if only is None else [by_id[only]]
