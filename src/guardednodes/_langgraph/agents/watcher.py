"""Whether a call has failed in a way that `rollback_on` names, though its exception may have become a message."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import is_invalid_resume

from ..._model.errors import EffectInDoubt, full_name, leaves
from ..._model.text import masked
from ..._protocol import rollback
from ..._protocol.custody import CalledOff
from ..._protocol.journal import Failure
from ..._protocol.reports import PROVES_NOTHING
from .. import internals
from ..tools.caller import Running
from ..tools.failures import handled
from ..tools.inner import BadArguments
from ..tools.messages import RAISED

Classes = tuple[type[Exception], ...]
_EARLIER = "(That was an earlier try, which is in doubt. Do not retry it; a person has to check.)"
_NAMESPACE = "langgraph_checkpoint_ns"  # a sub-agent's calls may reuse an id, but they have their own of these

_watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("guardednodes_watcher", default=None)
register_configure_hook(_watcher, inheritable=False)


class Watcher(BaseCallbackHandler):
    """Follows the tries of one call. `error` is what the last one raised.

    `on_unguarded` is given the name of a tool that is about to run with no guard, and may raise.
    """

    run_inline = ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_custom_event = True
    raise_error = True

    def __init__(self, call_id: str, running: Running, on_unguarded: Callable[[str], None]) -> None:
        self.error: BaseException | None = None
        self._call_id, self._running, self._on_unguarded = call_id, running, on_unguarded
        self._namespace = internals.config().get("metadata", {}).get(_NAMESPACE)
        self._tries: set[UUID] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)

    def reporting(self, tool: BaseTool) -> BaseTool:
        """A copy of a tool with `handle_tool_error`, which tells of what it handles, since no callback sees that."""
        given = tool.handle_tool_error

        def handle(error: ToolException) -> Any:
            self._running.answered = error
            return handled(given, error)

        return tool.model_copy(update={"handle_tool_error": handle})

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **about: Any) -> None:
        namespace, running = (about.get("metadata") or {}).get(_NAMESPACE), self._running
        if about.get("tool_call_id") != self._call_id or namespace != self._namespace:
            return
        has_guard, running.has_guard = running.has_guard, False
        if not self._tries:  # or else one tool has passed its call on to another
            if not has_guard:
                self._on_unguarded(serialized["name"])
            running.retries, running.notes = running.retries + 1, {}
        self._tries.add(run_id)
        self.error = running.answered = None

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if run_id in self._tries:
            self._tries.remove(run_id)
            self.error = self._running.answered

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if run_id in self._tries:
            self._tries.remove(run_id)
            self.error = error


def is_failure(error: Exception) -> bool:
    """An answer that does not fit its question is asked for again."""
    return rollback.is_failure(error) and not is_invalid_resume(error)


def failure_of(tool: str, error: BaseException | None, classes: Classes) -> Failure | None:
    """An exception group is one if any error in it is."""
    candidates = [*leaves(error), error] if error else []
    return next(filter(None, (_failure_of(tool, it, classes) for it in candidates)), None)


def failure_in(tool: str, reply: ToolMessage | None, classes: Classes) -> Failure | None:
    """A handled error that was recorded as a result is not raised again by its replay."""
    raised: list[str] = reply.response_metadata.get(RAISED, []) if reply else []
    if reply is None or not any(full_name(kind) in raised for kind in classes):
        return None
    return Failure(tool, raised[0].rpartition(".")[2], masked(reply.text))


def _failure_of(tool: str, error: BaseException, classes: Classes) -> Failure | None:
    if not isinstance(error, Exception) or not is_failure(error) or _never_began(error):
        return None
    if isinstance(error, classes):
        return Failure(tool, type(error).__name__, masked(str(error)))
    # A retry or a resume raises the doubt that a try has left, and not that try's own exception.
    if isinstance(error, EffectInDoubt) and any(full_name(kind) in error._raised for kind in classes):
        name, _, text = (error.entry.error or "").split(PROVES_NOTHING, 1)[-1].partition(": ")
        return Failure(tool, name, f"{text} {_EARLIER}".lstrip())  # the try may have been another turn's
    return None


def _never_began(error: Exception) -> bool:
    """The model can correct its arguments, and a call that is out of date says nothing about its turn."""
    return internals.came_from_parsing(error) or isinstance(error, BadArguments | CalledOff)
