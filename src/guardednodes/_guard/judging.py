"""`judge=`: the verdict on a result that may report a failure."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable
from typing import Any

from .._model.arguments import require_callable
from .._model.errors import GuardConfigError, NoVerdict
from .._model.text import summary
from .._model.verdicts import Applied, NotApplied
from .._protocol.ops import is_async

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200


class Judge:
    def __init__(self, effect: str, function: Callable[[Any], Any] | None) -> None:
        require_callable(function, "judge", optional=True)
        if function is not None and is_async(function):
            raise GuardConfigError("judge must be a plain function of the result, not an async one.")
        self._effect, self.function = effect, function

    def __call__(self, result: Any, shown: Any = None) -> Any:
        """The result as the protocol takes it: bare if it happened, and in `NotApplied` if not. Or `NoVerdict`.

        `shown` is what the judge is given, if that is not the result.
        """
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise self._misuse("it returned a generator, whose body has not run", "Return a value instead.")
        if self.function is None or isinstance(result, Applied | NotApplied):
            return result
        try:
            verdict = self.function(result if shown is None else shown)
        except Exception as error:
            raise NoVerdict(f"its judge raised {summary(error)}", error=error) from None
        if verdict is None:
            raise NoVerdict(f"its judge could not tell from {_brief.repr(result)}", result)
        if not isinstance(verdict, Applied | NotApplied):
            fix = "A judge returns Applied(), NotApplied() for a definite refusal, or None if it can't tell."
            raise self._misuse(f"its judge returned {_brief.repr(verdict)}", fix)
        return result if isinstance(verdict, Applied) else NotApplied(result)

    def _misuse(self, why: str, fix: str) -> NoVerdict:
        return NoVerdict(why, error=GuardConfigError(f"{self._effect} was called, but {why}, so it is in doubt. {fix}"))
