"""One tool call on its way through the middleware that is listed later, and what is made of how it ends."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from ..._guard.guard import made_from
from ..._model.errors import GuardConfigError, LedgerError
from ..._protocol.journal import Failure
from ..._protocol.unanswered import is_in_doubt
from .. import internals
from ..replay import trace
from ..tools import messages
from ..tools.caller import Running, enclosing
from ..tools.coverage import Coverage
from ..tools.labels import unknown
from . import telling
from .hooks import Handle, Hook, OnLedger
from .rounds import Round
from .turn import AgentTurn
from .watcher import Classes, Watcher, failure_in, failure_of, is_failure

_OUTCOMES = {"acted": "acted", "replayed": "replayed", "refused": "not_done"}


@dataclass
class _Covered(ToolCallRequest):
    """Later middleware may supply a tool, or change the state, and does so by making a copy of this."""

    prepare: Callable[[ToolCallRequest], BaseTool | None]

    def __post_init__(self) -> None:
        object.__setattr__(self, "tool", self.prepare(self))

    def __setattr__(self, name: str, value: Any) -> None:
        is_change = "prepare" in vars(self)
        super().__setattr__(name, value)
        if is_change:
            self.__post_init__()


class AgentCall:
    def __init__(
        self,
        turn: AgentTurn,
        request: ToolCallRequest,
        message: str,
        classes: Classes,
        coverage: Coverage | None,
        shares_its_id: bool,
    ) -> None:
        self._turn, self._request, self._classes, self._coverage = turn, request, classes, coverage
        self._message, self._id, self._name = message, request.tool_call["id"] or "", request.tool_call["name"]
        info, task = internals.execution_info(), trace.running_task() if shares_its_id else None
        self._running = Running(info.task_id if info else None, request.runtime)
        self._twin = str(task.frame.levels[0].numbers) if task else ""
        self._watcher = Watcher(self._id, self._running, self._require_listed)
        self._let_through = set(coverage.listing.names if coverage else ())

    def answer(self, round: Round) -> Hook[Any]:
        turn, message, id, classes = self._turn, self._message, self._id, self._classes
        if classes and (rollback := (yield from turn.decided(message))):
            round.has_failed = True
            if stored := rollback.failures.get(id):
                return telling.marked(telling.failed_reply(id, stored), id, stored)
        result, raised = yield from self._run()
        if self._running.uncounted:
            raise self._running.uncounted
        failure = failure_of(self._name, self._watcher.error, classes) or failure_of(self._name, raised, classes)
        if failure := failure or failure_in(self._name, messages.reply_in(result, id), classes):
            yield from turn.decide(message, id, failure)
            round.has_failed = True
            result = telling.marked(telling.failed_reply(id, failure) if raised else result, id, failure)
        elif raised and classes and (yield from turn.decided(message)):
            # The turn has failed already. Nobody meant the model to read this exception's text.
            result = telling.failed_reply(id, Failure(self._name, type(raised).__name__, ""))
        elif raised:
            result = yield from self._answer_doubt(raised)
        reply, running = messages.reply_in(result, id), self._running
        if running.visit:
            telling.stamp(reply, (yield from self._outcome()) or "in_doubt", running.visit.id)
        if running.how is None and (running.has_arrived or (self._watcher.error and turn.roster.has_guards)):
            telling.note_no_result(reply)
        return result

    def _run(self) -> Hook[tuple[Any, Exception | None]]:
        given = self._request
        if given.tool and self._classes and given.tool.handle_tool_error:
            given = given.override(tool=self._watcher.reporting(self._prepare(given) or given.tool))
        request = _Covered(given.tool_call, given.tool, given.state, given.runtime, self._prepare)
        token = enclosing.set(self._turn.around(self._message, given.tool_call, self._running, self._twin))
        try:
            with self._watcher.watching():
                return (yield Handle(request)), None
        except Exception as error:
            if not is_failure(error):
                raise
            return None, error
        finally:
            enclosing.reset(token)

    def _prepare(self, request: ToolCallRequest) -> BaseTool | None:
        self._running.runtime = request.runtime
        if self._coverage is None or request.tool is None:
            return request.tool
        if not made_from(tool := self._coverage.cover(request.tool)):
            self._let_through.add(tool.name)
        return tool

    def _require_listed(self, name: str) -> None:
        if self._coverage and name not in self._let_through:
            raise GuardConfigError(
                f"Middleware was about to run {name} in a way that GuardMiddleware can't guard, so nothing was done. "
                "Have it pass the tool on with handler(request.override(tool=...)). If the tool is safe to repeat, "
                f"list it in unguarded=[{name!r}]."
            )

    def _answer_doubt(self, raised: Exception) -> Hook[ToolMessage]:
        visit = self._running.visit
        if visit is None or visit.policy.on_doubt != "reply" or (yield from self._outcome()) != "in_doubt":
            raise raised
        text = f"It ended in {type(raised).__name__}. {unknown(visit.told_as)}"
        return ToolMessage(text, tool_call_id=self._id, name=self._name, status="error")

    def _outcome(self) -> Hook[str | None]:
        """The look at the entry also shows that the thread has gone on from it, if the call ends with a reply."""
        visit, how = self._running.visit, self._running.how
        assert visit is not None
        if how is not None:
            return _OUTCOMES[how]
        guard = self._turn.roster.guard(visit.policy.name)
        with contextlib.suppress(LedgerError):
            if guard and guard.backend:
                return "in_doubt" if (yield OnLedger(guard.backend, is_in_doubt(visit))) else "not_done"
        return None
