"""`crash_test`: clean runs, then every fault at every place, then some pairs of faults, each in a fresh world."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from guardednodes import GuardConfigError

from .._model.arguments import require_callable, seconds
from .._protocol.ops import is_async
from ._baseline import Baseline, NothingToCompare, learn
from ._cases import Bench, Script, Tried
from ._faults import NO_FAULT
from ._job import Job
from ._report import CLEAN_RUN, Case, CrashReport
from ._rerun import call_in
from ._throwaway import is_url, require_database
from ._workers import run_all

_MOST_AT_ONCE = 8


def crash_test(
    build: Pregel[Any, Any, Any, Any] | StateGraph[Any, Any, Any, Any] | Callable[[Path, Any], Any],
    input: Any,
    *,
    observe: Callable[[Path], Any],
    expect: Any = ...,
    reset: Callable[..., object] | None = None,
    earlier: Sequence[Any] = (),
    answers: Sequence[Any] | Callable[[Any], Any] = (),
    raises: type[BaseException] | tuple[type[BaseException], ...] = (),
    config: Mapping[str, Any] | None = None,
    context: Any = None,
    durability: Literal["sync", "async", "exit"] = "sync",
    database: str | Path | None = None,
    lands_after: timedelta = timedelta(seconds=5),
    second_faults: int = 12,
    seed: int = 0,
    only: str | None = None,
    parallel: int | None = None,
    timeout: timedelta = timedelta(seconds=30),
    progress: bool = True,
) -> CrashReport:
    """Inject each fault at each node and guard step, recover, and compare the world with a clean run's.

    Args:
        build: Your graph or its builder. Each case runs in a fresh folder, with a throwaway ledger and checkpointer.
            For a client that can't survive a fork, pass `build(folder, checkpointer)`, which compiles the graph in each
            worker. That runs in your own working directory, and a ledger that it makes in the folder is used as it is.
        input: What the graph is invoked with.
        observe: `observe(folder)` reads the world, during runs too. It must give the same for any two clean runs.
        expect: What `observe` should give after a run. Without it, a clean run that seems to do one thing twice fails.
        reset: Empties a world that lives outside the folder, before each case. It may take the folder, to fill it.
        earlier: Inputs to run first on the thread, with no fault.
        answers: For interrupts: a list in the order asked, or a function of the interrupt's value. True or False
            answers a gate. A doubt is never answered, and a breakpoint is just resumed.
        raises: The exception in which a clean run should end, such as `RolledBack`.
        config, context, durability: Passed to `invoke`, or to `ainvoke` if part of the graph is async only.
        database: As for `sandbox`. A file is named relative to the folder, and `reset` makes its tables.
        lands_after: The longest that a send can take to land. For a local file, pass `timedelta(0)`.
        second_faults, seed: How many cases have a second fault during their recovery, and which.
        only: A case's `id`, to run it alone.
        parallel: The most cases at once, if the world is in the folder. The default is one for each core, up to 8.
        timeout: For each worker process.
        progress: False stops the marks on standard error.
    """
    if not hasattr(os, "fork"):
        raise GuardConfigError("crash_test needs fork and SIGKILL. Run it on Linux, macOS or WSL.")
    stands = isinstance(build, Pregel | StateGraph)
    _check_functions(None if stands else build, observe, reset, answers, earlier)
    _check_counts(second_faults, seed, parallel)
    _check_database(database)
    takes_folder = reset is not None and _needs_argument(reset)
    job = Job(
        build=_building(build),
        input=input,
        earlier=earlier,
        observe=observe,
        reset=reset if takes_folder or reset is None else lambda folder: reset(),
        answers=answers,
        raises=raises,
        config=config or {},
        options={"durability": durability, "context": context},
        timeout=seconds(timeout, "timeout", positive=True),
        lands_after=seconds(lands_after, "lands_after"),
        database=database,
        runs_in_folder=stands,
    )
    call = call_in(sys._getframe(1))
    try:
        clean = learn(job, may_be_in_folder=reset is None or takes_folder)
    except NothingToCompare as problem:
        return CrashReport(problem=str(problem))
    bench, warnings = Bench(job, clean), _warnings(clean)
    if case := bench.against_itself() if expect is ... else bench.against(expect):
        return CrashReport((case,), _call=call)
    if only == f"{NO_FAULT} @ {CLEAN_RUN}":
        return CrashReport((Case(NO_FAULT, CLEAN_RUN, "safe", "", ""),), warnings=warnings)
    at_once = (parallel or min(os.cpu_count() or 1, _MOST_AT_ONCE)) if job.is_in_folder else 1

    def show(text: str) -> None:
        if progress:
            print(text, end="", file=sys.stderr, flush=True)

    def try_all(scripts: list[Script]) -> list[Tried]:
        return run_all(
            map(bench.try_case, scripts), at_once, lambda tried: show("-" if tried.is_void else tried.case.mark)
        )

    *scripts, last = bench.single_faults() if only is None else [bench.named(only)]
    budget = second_faults if only is None else 0
    show(f"crash_test: {len(scripts) + 1} cases{f', and up to {budget} with a second fault' if budget else ''} ")
    singles = try_all(scripts)
    *pairs, at_end = try_all([*bench.second_faults(singles, seed, budget), last])  # it leaves a whole world behind
    show("\n")
    tried = [it for it in (*singles, at_end, *pairs) if only or not it.is_void]
    return CrashReport(tuple(it.case for it in tried), warnings=warnings, _call=call)


def _warnings(clean: Baseline) -> tuple[str, ...]:
    if all(moment == clean.wanted for moment in clean.moments):
        return ("observe saw no change at any moment of a clean run. Check that it can see the graph's effects.",)
    return ()


def _building(given: Any) -> Callable[[Path, Any], Any]:
    def build(folder: Path, checkpointer: Any) -> Any:
        if isinstance(given, StateGraph):
            return given.compile(checkpointer)
        checkpointer.serde = getattr(given.checkpointer, "serde", checkpointer.serde)
        return given.copy({"checkpointer": checkpointer})

    return build if isinstance(given, Pregel | StateGraph) else given


def _check_functions(build: object, observe: object, reset: object, answers: object, earlier: object) -> None:
    if build is not None and not callable(build):
        raise GuardConfigError(
            f"crash_test's build must be a function, a compiled graph or a StateGraph, not a {type(build).__name__}."
        )
    for name, function, takes in (("build", build, 2), ("observe", observe, 1), ("reset", reset, None)):
        require_callable(function, f"crash_test's {name}", optional=name != "observe", takes=takes)
        if is_async(function):
            raise GuardConfigError(f"crash_test's {name} must be a plain function. The graph itself may be async.")
    if not (callable(answers) or isinstance(answers, list | tuple)):
        raise GuardConfigError(f"answers must be a list, or a function of the interrupt's value, not {answers!r}.")
    if not isinstance(earlier, list | tuple):
        raise GuardConfigError(f"earlier must be a list of inputs, not a {type(earlier).__name__}.")


def _check_counts(second_faults: object, seed: object, parallel: object) -> None:
    for name, value, least in (("second_faults", second_faults, 0), ("seed", seed, 0), ("parallel", parallel, 1)):
        if (name, value) != ("parallel", None) and not (type(value) is int and value >= least):
            raise GuardConfigError(f"{name} must be a whole number from {least} up, not {value!r}.")


def _check_database(database: str | Path | None) -> None:
    require_database(database)
    if database is not None and not is_url(database) and (os.path.isabs(database) or ".." in Path(database).parts):
        raise GuardConfigError("Each case needs a database of its own. Name a file in the folder, such as 'shop.db'.")


def _needs_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # a built-in with no signature, such as a list's clear
        pass
    return False
