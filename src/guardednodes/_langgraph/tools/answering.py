"""What a guarded tool and an undo tool have in common: the errors that a model is told of instead."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

from langchain_core.messages import ToolMessage

from ..._drivers.scope import require_impure
from ..._guard.guard import Guard
from ..._guard.selectors import Where
from ..._ledger.backend import Backend
from ..._model.errors import GateRefused, GuardError, InvalidKey, KeyConflict
from ..._protocol.custody import CalledOff
from ..._protocol.ops import Steps
from ..replay import trace
from ..replay.alone import ALONE, MustAskAlone
from .caller import ToolCall
from .inner import BadArguments, Inner
from .results import Shape


class Answerer:
    """Stands in for a tool's body."""

    name: str
    inner: Inner
    shape: Shape
    transaction: object | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def backend(self) -> Backend | None:
        raise NotImplementedError

    def answer(self, call: ToolCall, supplied: dict[str, Any], body: Any, is_async: bool) -> Steps[Any]:
        raise NotImplementedError

    def run(
        self, call: ToolCall, use_async: bool, args: tuple[Any, ...], kwargs: dict[str, Any], **offered: Any
    ) -> Steps[Any]:
        """The tool's protocol. It gives what the tool's own body would have."""
        require_impure(self.name, self.transaction)
        if own := trace.current():
            own.tool_call, own.configs = call, [offered["config"], *([call.runtime.config] if call.runtime else [])]
        try:
            supplied, call.injected = self.inner.supplied(args, kwargs)
            body = self.inner.body(use_async, args, kwargs, **offered)
            return (yield from self.answer(call, supplied, body, use_async))
        except (BadArguments, GateRefused, KeyConflict, CalledOff, MustAskAlone) as error:
            if call.id is None:
                raise
            return self.error_reply(call, error, ALONE if isinstance(error, MustAskAlone) else str(error))

    def error_reply(self, call: ToolCall, error: Exception, text: str) -> Any:
        call.note_answered(error)
        return self.shape.join(ToolMessage(text, tool_call_id=call.id, name=self.inner.tool.name, status="error"))


@contextlib.contextmanager
def hiding_context(keyed: Sequence[tuple[Guard, Any]], where: Where) -> Iterator[None]:
    """Take what `from_context` has put in these guards' keys out of an error's text, which a model may be shown."""
    try:
        yield
    except GuardError as error:
        masked = where._replace(look_up=lambda field: f"<{field}>")
        for guard, state in keyed:
            assert guard.key is not None
            with contextlib.suppress(InvalidKey):
                # Without the closing bracket, since `PER_TURN` adds more parts.
                real, shown = (f"{list(guard.key.parts(state, it))}"[:-1] for it in (where, masked))
                error.args = (str(error).replace(real, shown),)
        raise
