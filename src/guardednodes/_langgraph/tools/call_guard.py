"""What the guards of tools and of functions share: a call with named arguments, which may be part of a turn."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar

from ..._guard.guard import Guard
from ..._guard.judging import Judge
from ..._guard.made_up import MadeUp, raw_inputs, records_in
from ..._guard.options import Results
from ..._guard.selectors import Where
from ..._model.errors import GuardConfigError, InvalidKey
from ..._model.keys import Absent, as_text
from ..._model.record import Kind
from ..._model.recovery import Irreversible, Reversible
from ..._protocol.custody import CallWitness
from ..._protocol.ops import Steps
from ..._protocol.policy import Outcome, Visit
from ..._protocol.turns import Turn, note_success, origin_of
from .. import context, internals
from ..replay.faithful import Faithful
from .caller import TURN, ToolCall

_NAME_THE_REQUEST = (
    "A dataclass does not say whether a default_factory made that value up, so this may be the same call or a new one. "
    "Say which with request=, as a function that gives a dict of the values that count."
)


class CallGuard(Guard):
    noun: ClassVar[str]
    _its_arguments: ClassVar[str]

    def __init__(self, name: str, results: Results, arguments: Collection[str], options: Mapping[str, Any]) -> None:
        if absent := [name for name in ("name", "key", "ledger") if name not in options]:
            raise GuardConfigError(f"a guarded {self.noun} needs {'=, '.join(absent)}=, to know a repeat.")
        recovery = options.get("recovery", Irreversible())
        if not isinstance(recovery, Irreversible | Reversible):
            raise GuardConfigError(
                f"of the recovery classes, a {self.noun} takes Reversible(...) or Irreversible(...)."
            )
        kind: Kind = "reversible_tool" if isinstance(recovery, Reversible) else "tool"
        super().__init__(name, kind, results, options)
        assert self.key is not None and self.request is not None
        self.per_turn = self.key.per_turn
        self.judge = Judge(self.name, options.get("judge"))
        for argument, selector in (("key", self.key), ("request", self.request)):
            if unknown := [field for field in selector.fields if field not in arguments]:
                raise GuardConfigError(
                    f"{argument} names {unknown[0]!r}, which is not {self._its_arguments}. "
                    f"Those are: {', '.join(arguments) or 'none'}."
                )

    def label(self, arguments: Mapping[str, Any], call_id: str | None = None) -> str:
        """How a model is told of one effect."""
        raise NotImplementedError

    def arguments_in(self, state: Any) -> dict[str, Any]:
        """Those that a state has, for a commit or a rollback to read the key from."""
        raise NotImplementedError

    def arrive(
        self, call: ToolCall, keyed: Mapping[str, Any], picked: tuple[Any, str], fill_in: Callable[[Visit], Faithful]
    ) -> Steps[Outcome]:
        """`picked` is the request and its fingerprint. `fill_in` gives the visit its effect."""
        assert self.key is not None
        if call.outer:
            call.outer.roster.meet(self)
        where = context.where()
        parts = self.key.parts(keyed, where)
        request, whole = picked
        made_up = MadeUp(request, raw_inputs(keyed, call.given) if isinstance(call.given, Mapping) else {})
        # A model in the state keeps its values from run to run, and after a checkpoint it says that they were given.
        lasting = _records_in_state() if made_up.surely else ()
        if self.per_turn:
            turn = self._turn(call, parts, where, made_up.fingerprint(lasting=lasting, perhaps=True) or whole)
            origin = yield from origin_of(turn, partial(call.find_reply, turn.latest))
            parts = turn.parts(origin)
        visit = self.visit(parts, where)
        visit.request, visit.fingerprint = request, made_up.fingerprint() or whole
        visit.shown_as = made_up.fingerprint(lasting=lasting) or whole
        if self.per_turn and made_up.perhaps:
            visit.advice = _NAME_THE_REQUEST
        if self.follow_ups or call.outer:  # a rollback says what stands, too
            label, is_reversible = self.label(keyed, call.id), bool(self.follow_ups)
            visit.witness = CallWitness(call.caller(where.thread_id), visit.id, label, is_reversible=is_reversible)
        outcome = yield from fill_in(visit).run()
        if self.per_turn and outcome.how != "refused":
            yield from note_success(turn, origin, outcome.key or "", call.id or "", call.delivery())
            call.tag = turn.latest
        return outcome

    def _turn(self, call: ToolCall, parts: tuple[str, ...], where: Where, fingerprint: str) -> Turn:
        try:
            thread = as_text(where.thread_id, "The thread_id")
            id = as_text(call.turn or call.last_human_message(), "The message's id")
            return Turn(self.name, (*parts, thread), id, fingerprint, call.is_echo)
        except Absent:
            missing = "a thread_id in the run's config" if where.thread_id is None else "to know the turn"
            raise InvalidKey(
                f"{self.name}: PER_TURN needs {missing}, so nothing was done. On a thread, an agent or a ToolNode "
                "shows a tool the last human message, if that has an id. Anywhere else, such as in a loop of your own, "
                f'name the turn: configurable={{"thread_id": ..., "{TURN}": ...}}. Or key it on an argument.'
            ) from None


def _records_in_state() -> set[int]:
    values = [channel.get() for channel in internals.channels().values() if channel.is_available()]
    return {id(record) for _, record in records_in(values)}
