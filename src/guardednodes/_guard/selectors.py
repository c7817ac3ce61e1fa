"""`key=` and `request=`: what a guard picks out of a state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._model.errors import GuardConfigError, InvalidKey
from .._model.fingerprint import fingerprint
from .._model.keys import PER_CALL, PER_THREAD, PER_TURN, Absent, FromContext, Scope, as_text
from .._protocol.ops import is_async
from .._protocol.policy import Resumed
from .state import MISSING, read


class Where(NamedTuple):
    """The run that a visit is part of."""

    thread_id: str | None
    origin: dict[str, Any] | None  # for the history. None of it survives a crash, so it makes no key.
    look_up: Callable[[str], Any] = lambda field: None  # for from_context
    resumed: Resumed | None = None


NOWHERE = Where(None, None)


class Selector:
    """Field names, or a function of the state."""

    def __init__(self, argument: str, effect: str, given: Any) -> None:
        self.effect = effect
        self.function: Callable[[Any], Any] | None = given if callable(given) else None
        self.items: tuple[Any, ...] = ()
        if self.function is None:
            self.items = tuple(given) if isinstance(given, tuple | list) else (given,)
            allowed = str | Scope | FromContext if argument == "key" else str
            is_empty = argument == "key" and not self.items
            if is_empty or not all(isinstance(item, allowed) and item != "" for item in self.items):
                raise GuardConfigError(
                    f"{argument} must be a field name, a tuple of them or a function of the state, not {given!r}."
                )
        elif is_async(given):
            raise GuardConfigError(f"{argument} must be a plain function of the state, not an async one.")
        self.fields: tuple[str, ...] = tuple(item for item in self.items if isinstance(item, str))


class KeySelector(Selector):
    def __init__(self, effect: str, given: Any) -> None:
        super().__init__("key", effect, given)
        if PER_TURN in self.items and PER_CALL in self.items:
            raise GuardConfigError("a key takes PER_TURN or PER_CALL, not both.")
        self.in_turn: Scope | None = next((it for it in (PER_TURN, PER_CALL) if it in self.items), None)
        self.reads_only_state = self.function is None and self.fields == self.items
        self._sources = [(item, f"{effect}: the key field {item!r}") for item in self.items if item is not self.in_turn]

    def parts(self, state: Any, where: Where) -> tuple[str, ...]:
        try:
            return self.parts_so_far(state, where)
        except Absent as absent:
            raise InvalidKey(f"{absent} Nothing was done.") from absent.__cause__

    def parts_so_far(self, state: Any, where: Where) -> tuple[str, ...]:
        """Raises `Absent` if the state has no key yet. What `in_turn` stands for is left for the tool to add."""
        if self.function is None:
            return tuple(
                [
                    self._text(read(state, item) if isinstance(item, str) else item, source, where)
                    for item, source in self._sources
                ]
            )
        parts = self._of_function(self.function, state, where)
        if self._of_function(self.function, state, where) != parts:
            raise InvalidKey(
                f"{self.effect}: the key function gave two keys for one state, so every retry would act again. Nothing "
                "was done. Take the key from the job's input, as in key='order_id', and not from a time or a uuid4()."
            )
        return parts

    def _of_function(self, function: Callable[[Any], Any], state: Any, where: Where) -> tuple[str, ...]:
        try:
            result = function(state)
        except (LookupError, AttributeError, TypeError) as error:
            if isinstance(error, TypeError) and "'NoneType'" not in str(error):  # None is how a state says "not yet"
                raise
            raise Absent(f"{self.effect}: the key function can't read the state ({error!r}).") from error
        values = enumerate(result if isinstance(result, tuple) and result else [result], 1)
        return tuple([self._text(value, f"{self.effect}: the key function's part {n}", where) for n, value in values])

    def _text(self, value: Any, source: str, where: Where) -> str:
        if value is MISSING:
            raise Absent(f"{source} is not in the state. Check its spelling, and that the input sets it.")
        if value is PER_THREAD:
            if where.thread_id is None:
                raise InvalidKey(f"{self.effect}: PER_THREAD needs a thread_id in the run's config.")
            return as_text(where.thread_id, f"{self.effect}: the thread_id")
        return of_context(self.effect, value, where) if type(value) is FromContext else as_text(value, source)

    def reads_context(self, state: Any) -> bool:
        parts = self.function(state) if self.function else self.items
        return any(type(part) is FromContext for part in (parts if isinstance(parts, tuple) else [parts]))


def of_context(effect: str, part: FromContext, where: Where) -> str:
    """Never `Absent`: a rollback would take the effect for one that had not run."""
    try:
        return as_text(where.look_up(part.field), f"{effect}: {part!r}")
    except Absent:
        error = InvalidKey(
            f"{effect}: {part!r} found no value, so nothing was done. Pass {part.field} in the run's "
            "context= or in its configurable, and again on every resume, since LangGraph forgets both."
        )
    error._of_context = True
    raise error


class RequestSelector(Selector):
    def __init__(self, effect: str, given: Any) -> None:
        super().__init__("request", effect, given)

    def pick(self, state: Any, tidy: Callable[[Any], Any] | None = None) -> tuple[Any, str]:
        """The request, and its fingerprint."""
        if self.function:
            request = self.function(state)
        else:
            request = {field: read(state, field) for field in self.fields}
            if absent := [field for field in self.fields if request[field] is MISSING]:
                raise InvalidKey(
                    f"{self.effect}: the request field {absent[0]!r} is not in the state. "
                    "Check its spelling, and that it is set before this node. Nothing was done."
                )
        request = tidy(request) if tidy else request
        try:
            return request, fingerprint(request)
        except InvalidKey as error:
            advice = "Nothing was done. To leave that value out, pass request= with the names of the others."
            raise InvalidKey(f"{self.effect}: its request can't be recorded. {error} {advice}") from None
