"""What a worker does: build the user's graph, and see its job through to an end."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from guardednodes import EffectInDoubt, EffectUndone, KeyConflict, RollbackStuck, RolledBack, StaleFlag, answer

from .._model.text import summary
from ._faults import Actor, Strike
from ._injector import Injector, needs_a_loop, report_returns
from ._lint import unstable_keys
from ._lockstep import Lockstep
from ._salt import salt_in, users_modules
from ._sandbox import Hurry
from ._sends import LateSend
from ._site import Site
from ._story import Ending, Moment
from ._workers import Line
from ._worlds import tally

RESUMES = 2  # after an exception, as a queue would try again
MOST_PAUSES = 200
WENT_ON = "EffectInDoubt: the run went on, with an effect in doubt"
_UNSYNCED = "PRAGMA synchronous = OFF"  # a kill loses nothing that has reached the kernel
_STOPS = (EffectInDoubt, RollbackStuck, EffectUndone)  # the guard saying that it can't know

Start: TypeAlias = Literal["input", "resume"] | int  # a number is the step to travel back to


@dataclass
class Delivery:
    site: Site
    start: Start
    strikes: Sequence[Strike] = ()
    lockstep: Lockstep | None = None
    is_watched: bool = True
    in_turn: bool = False  # its tasks run one at a time

    def run(self, line: Line) -> Ending:
        """In a process of its own."""
        job = self.job = self.site.job
        self._line, self._ending = line, Ending("finished")
        clock, given = self.site.throwaway.clock, job.config
        self._late_send = LateSend(clock, job.lands_after)
        self._injector = Injector(
            line, self.strikes, Hurry(clock), self._late_send, self._look, self.lockstep, job.keyless
        )
        self._config = {
            **given,
            **({"max_concurrency": 1} if self.in_turn else {}),
            "configurable": {"thread_id": "crash-test", **given.get("configurable", {})},
            "callbacks": [*(given.get("callbacks") or ()), self._injector],
        }
        sys.path[:] = map(os.path.abspath, sys.path)  # the working directory may change
        salt_in(job.salted)
        with self.site.entered(self._injector):
            self._deliver()
        if self._injector.needs_a_loop and not job.is_async:  # error handling may have hidden it
            return Ending("async", "part of the graph is async only")
        if self._injector.doubts and self._ending.how == "finished":  # middleware turned it into text
            return Ending("went on", WENT_ON)
        return self._ending

    def _deliver(self) -> None:
        job, ending = self.job, self._ending
        try:
            with self._graph():
                self._see_through()
        except job.raises:
            pass
        except Exception as error:
            ending.detail, ending.node = _without_commands(error), self._injector.node_that_raised(error)
            self._injector.needs_a_loop |= needs_a_loop(error)
            is_stop = isinstance(error, _STOPS) or (isinstance(error, StaleFlag) and ending.node in job.flag_only)
            ending.how = "stopped" if is_stop else "raised"
            if isinstance(error, RolledBack | KeyConflict):
                ending.how = "rolled back" if isinstance(error, RolledBack) else "conflict"
        else:
            if job.raises and ending.how == "finished" and job.script is None:
                ending.how, ending.detail = "raised", f"it finished, but raises={job.raises!r} was expected"

    def _look(self, actors: list[Actor]) -> None:
        """A world in the folder is read here, since a SQLite file that is open in the parent is not safe in a fork.

        One that is elsewhere may be in the parent's memory, of which this process has only an old copy.
        """
        suspects = frozenset(actors) - self.job.idle
        if not self.is_watched or (actors and not suspects):
            return
        if not self.job.is_in_folder:
            self._line.ask(Moment(suspects, len(actors), None))
            return
        with contextlib.suppress(Exception):  # a world that is half made may not be readable
            self._line.tell(Moment(suspects, len(actors), tally(self.job.observe(self.site.folder))))

    @contextlib.contextmanager
    def _graph(self) -> Iterator[None]:
        path = str(self.site.scratch / "checkpoints.db")
        with contextlib.ExitStack() as stack:
            saver: Any
            if self.job.is_async:
                from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

                self._await = stack.enter_context(asyncio.Runner()).run
                inner = contextlib.AsyncExitStack()
                stack.callback(lambda: self._await(inner.aclose()))
                saver = self._await(inner.enter_async_context(AsyncSqliteSaver.from_conn_string(path)))
                self._await(_awaiting(saver.conn.execute(_UNSYNCED)))
                stack.callback(lambda: self._await(asyncio.to_thread(self._late_send.land)))
            else:
                saver = stack.enter_context(SqliteSaver.from_conn_string(path))
                saver.conn.execute(_UNSYNCED)
                stack.callback(self._late_send.land)
            imported = len(sys.modules)
            self.graph = self.job.build(self.site.folder, saver)
            if self.job.salted:
                salt_in(users_modules(after=imported))
            if getattr(self.graph, "checkpointer", None) is None:
                raise TypeError("build must return a graph that is compiled with the checkpointer it was given")
            if self.job.script is None:
                self._ending.unstable_key = next(unstable_keys(self.graph), "")
            report_returns(self.graph, self._injector)
            yield

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.job.is_async:
            return self._await(getattr(self.graph, f"a{method}")(*args, **kwargs))
        return getattr(self.graph, method)(*args, **kwargs)

    def _see_through(self) -> None:
        before, asked = self._after_earlier_inputs()
        self._injector.is_following = True
        resumes = 0 if self.job.script is None else RESUMES
        if isinstance(self.start, int):
            configurable = {**self._config["configurable"], **self._checkpoint_before(self.start)}
            self._run_to_end(None, {**self._config, "configurable": configurable}, resumes)
        elif self.start == "input" or self._checkpoint() == before:
            _write(self.site.scratch / "asked", asked)
            self._run_to_end(self.job.input, self._config, resumes)
        else:
            self._run_to_end(None, self._config, resumes)

    def _after_earlier_inputs(self) -> tuple[str | None, list[str]]:
        """The thread's checkpoint then, and the nodes that had asked something. The world's first worker runs them."""
        if not (file := self.site.scratch / "start").exists():
            if self.job.earlier and self.job.script is None:
                self._look([])
            for input in self.job.earlier:
                self._run_to_end(input, self._config, 0)
            _write(file, [self._checkpoint() if self.job.earlier else None, _read(self.site.scratch / "asked")])
            if self.job.script is None:
                self._look([])
        checkpoint, asked = _read(file)
        return checkpoint, asked

    def _checkpoint(self) -> str | None:
        id: str | None = self._call("get_state", self._config).config["configurable"].get("checkpoint_id")
        return id

    def _run_to_end(self, input: Any, config: dict[str, Any], resumes: int) -> None:
        for _ in range(MOST_PAUSES):
            try:
                self._call("invoke", input, config, **self.job.options)
            except (EffectInDoubt, RolledBack):
                raise
            except Exception as error:
                if isinstance(error, self.job.raises) or not resumes:
                    raise
                resumes -= 1
                input = None
            else:
                state = self._call("get_state", self._config)
                if any(_kind(question.value) == "doubt" for question in state.interrupts):
                    self._ending.how, self._ending.detail = "stopped", "EffectInDoubt: a person is being asked"
                    return
                if not state.next and not state.interrupts:
                    return
                asked = [(task.name, question) for task in state.tasks for question in task.interrupts]
                pending = [pair for pair in asked if pair[1] in state.interrupts]
                input = Command(resume={q.id: self._answer(node, q.value) for node, q in pending}) if pending else None
            config = self._config
        raise TimeoutError(f"the graph paused {MOST_PAUSES} times without ending")

    def _checkpoint_before(self, step: int) -> dict[str, Any]:
        query = {"filter": {"step": step - 1}, "limit": 1}

        async def first() -> Any:
            return await anext(self.graph.aget_state_history(self._config, **query))

        past = self._await(first()) if self.job.is_async else next(self.graph.get_state_history(self._config, **query))
        return dict(past.config["configurable"])

    def _answer(self, node: str, question: Any) -> Any:
        """A list is used up in order by the clean run. Later runs give each node the answers that it got then."""
        answers, script = self.job.answers, self.job.script
        if callable(answers):
            reply = answers(question)
        elif script is not None and node in script:
            asked = _read(log := self.site.scratch / "asked")
            reply = script[node][min(asked.count(node), len(script[node]) - 1)]
            _write(log, [*asked, node])
        elif script is None and (used := sum(map(len, self._ending.script.values()))) < len(answers):
            reply = answers[used]
            self._ending.script.setdefault(node, []).append(reply)
        else:
            raise LookupError(f"{node} interrupted with {question!r}, and answers= has nothing left for it")
        return answer(question, reply) if _kind(question) == "gate" and isinstance(reply, bool) else reply


def _without_commands(error: Exception) -> str:
    """A doubt's message goes on to give commands for the real ledger, which never had this entry."""
    return summary(error).partition(" Do not retry it.")[0]


async def _awaiting(pending: Any) -> None:
    await pending


def _read(file: Path) -> Any:
    return json.loads(file.read_text()) if file.exists() else []


def _write(file: Path, value: object) -> None:
    (draft := file.with_suffix(f".{os.getpid()}")).write_text(json.dumps(value))
    draft.replace(file)


def _kind(value: Any) -> str | None:
    """Which of the guard's questions this is, if it is one."""
    return value.get("kind") if isinstance(value, dict) and {"question", "parts"} <= value.keys() else None
