"""What a worker does: build the user's graph, and see its job through to an end."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from guardednodes import EffectInDoubt, EffectUndone, KeyConflict, RollbackStuck, RolledBack, StaleFlag, answer

from .._drivers import run as drivers
from .._model.text import summary
from ._faults import Injector, Level, Place
from ._lockstep import Lockstep
from ._worlds import Tally, tally

RESUMES = 2  # after an exception, as a queue would try again
MOST_PAUSES = 200
_STOPS = (EffectInDoubt, RollbackStuck, EffectUndone, KeyConflict, StaleFlag)  # the guard saying that it can't know


@dataclass
class Job:
    """What `crash_test` was given, and what its clean run has taught."""

    build: Callable[[Path, Any], Any]
    input: Any
    observe: Callable[[Path], Any]
    answers: Sequence[Any] | Callable[[Any], Any]
    raises: type[BaseException] | tuple[type[BaseException], ...]
    config: Mapping[str, Any]
    options: dict[str, Any]  # for invoke
    is_async: bool = False
    script: dict[str, list[Any]] | None = None  # node: the answers that it got in the clean run


@dataclass
class Ending:
    how: Literal["finished", "stopped", "rolled back", "raised", "killed", "timed out"]
    detail: str = ""
    places: list[Place] = field(default_factory=list)
    levels: dict[str, Level] = field(default_factory=dict)
    script: dict[str, list[Any]] = field(default_factory=dict)
    moments: list[tuple[str, Tally]] = field(default_factory=list)  # each with the node that it followed
    raised: set[str] = field(default_factory=set)  # places
    undid: bool = False


@dataclass
class Delivery:
    job: Job
    folder: Path  # the user's
    scratch: Path  # the kit's
    start: Literal["input", "resume"] | int  # a number is the step to travel back to
    fault: str | None = None
    at: str | None = None
    traced: bool = False
    lockstep: Lockstep | None = None

    def run(self) -> Ending:
        """In a process of its own."""
        ending = self._ending = Ending("finished")
        injector = drivers.hook = Injector(self.scratch, self.fault, self.at, self.lockstep)
        if self.traced:
            injector.on_after = lambda place: self._observe(place.node)
        given = self.job.config
        self._config = {
            **given,
            "configurable": {"thread_id": "crash-test", **given.get("configurable", {})},
            "callbacks": [*(given.get("callbacks") or ()), injector],
        }
        try:
            with self._graph():
                if self.traced:
                    self._observe("")
                self._see_through(RESUMES if self.job.script is not None else 0)
        except self.job.raises:
            pass
        except Exception as error:
            ending.detail = summary(error)
            ending.how = "stopped" if isinstance(error, _STOPS) else "raised"
            if isinstance(error, RolledBack):
                ending.how = "rolled back"
        else:
            if self.job.raises and ending.how == "finished" and self.job.script is None:
                ending.how, ending.detail = "raised", f"it finished, but raises={self.job.raises!r} was expected"
        if injector.met_async_tool and not self.job.is_async:  # error handling may have hidden it
            ending.how, ending.detail = "raised", "NotImplementedError: a tool is async only"
        if injector.doubts and ending.how == "finished":  # middleware turned it into text
            ending.how, ending.detail = "stopped", "EffectInDoubt: the run went on, with an effect in doubt"
        ending.places, ending.levels, ending.undid = injector.places, injector.levels, injector.undid
        ending.raised = injector.raised
        return ending

    def _observe(self, node: str) -> None:
        with contextlib.suppress(Exception):  # a world that is half made may not be readable
            self._ending.moments.append((node, tally(self.job.observe(self.folder))))

    @contextlib.contextmanager
    def _graph(self) -> Iterator[None]:
        path = str(self.scratch / "checkpoints.db")
        with contextlib.ExitStack() as stack:
            saver: Any
            if self.job.is_async:
                from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

                self._await = stack.enter_context(asyncio.Runner()).run
                inner = contextlib.AsyncExitStack()
                stack.callback(lambda: self._await(inner.aclose()))
                saver = self._await(inner.enter_async_context(AsyncSqliteSaver.from_conn_string(path)))
            else:
                saver = stack.enter_context(SqliteSaver.from_conn_string(path))
            self.graph = self.job.build(self.folder, saver)
            if getattr(self.graph, "checkpointer", None) is None:
                raise TypeError("build must return a graph that is compiled with the checkpointer it was given")
            yield

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.job.is_async:
            return self._await(getattr(self.graph, f"a{method}")(*args, **kwargs))
        return getattr(self.graph, method)(*args, **kwargs)

    def _see_through(self, resumes: int) -> None:
        input, config = None, self._config
        if isinstance(self.start, int):
            config = {**config, "configurable": {**config["configurable"], **self._checkpoint_before(self.start)}}
        elif self.start == "input" or self._call("get_state", config).created_at is None:
            input = self.job.input
            (self.scratch / "asked").unlink(missing_ok=True)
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
            log = self.scratch / "asked"
            asked = json.loads(log.read_text()) if log.exists() else []
            reply = script[node][min(asked.count(node), len(script[node]) - 1)]
            (draft := log.with_suffix(f".{os.getpid()}")).write_text(json.dumps([*asked, node]))
            draft.replace(log)
        elif script is None and (used := sum(map(len, self._ending.script.values()))) < len(answers):
            reply = answers[used]
            self._ending.script.setdefault(node, []).append(reply)
        else:
            raise LookupError(f"{node} interrupted with {question!r}, and answers= has nothing left for it")
        return answer(question, reply) if _kind(question) == "gate" and isinstance(reply, bool) else reply


def _kind(value: Any) -> str | None:
    """Which of the guard's questions this is, if it is one."""
    return value.get("kind") if isinstance(value, dict) and {"question", "parts"} <= value.keys() else None
