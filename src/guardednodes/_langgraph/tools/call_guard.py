"""What the guards of tools and of functions share: a call with named arguments, which may be part of a turn."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ..._guard.guard import Guard
from ..._guard.judging import Judge
from ..._guard.made_up import MadeUp, raw_inputs, records_in
from ..._guard.options import Results
from ..._guard.selectors import Where, of_context
from ..._model.errors import GuardConfigError, InvalidKey, LedgerError
from ..._model.keys import PER_CALL, PER_TURN, Absent, as_text
from ..._model.record import Kind
from ..._model.recovery import Irreversible, Reversible
from ..._model.secrets import without_secrets
from ..._protocol.counting import note_result, place_call
from ..._protocol.custody import CallWitness
from ..._protocol.ops import Steps
from ..._protocol.policy import Outcome, Visit
from ..._protocol.turns import Turn, hold_for_doubts, note_success, or_reported, origin_of
from ..._protocol.unanswered import Trail
from .. import context, internals, misuse
from ..replay import trace
from ..replay.faithful import Faithful
from . import messages
from .caller import TURN, Running, ToolCall

_NAME_THE_REQUEST = (
    "A dataclass does not say whether a default_factory made that value up, so this may be the same call or a new one. "
    "Say which with request=, as a function that gives a dict of the values that count."
)


class _Slot(NamedTuple):
    """The entry that a call's turn has given it."""

    turn: Turn
    origin: str
    told: str  # see `hold_for_doubts`
    tag: str  # for its reply
    note_result: Callable[[str], Steps[None]]


class CallGuard(Guard):
    noun: ClassVar[str]
    _its_arguments: ClassVar[str]

    def __init__(
        self,
        name: str,
        function: object,
        results: Results,
        arguments: Collection[str],
        options: Mapping[str, Any],
        whole_request: Callable[[Any], Any],
    ) -> None:
        """`whole_request` picks the request where the guard does not name one."""
        self._names_request, self._identity = "request" in options, misuse.identity_of(function, name)
        self._is_shared: bool = options.get("shared", False)
        options = {"request": whole_request, **options}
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
        self.per_turn, self.per_call = self.key.in_turn is PER_TURN, self.key.in_turn is PER_CALL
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
        (running := call.running or Running()).has_arrived = True
        self.note_arrival(where := context.where(), starts_its_task=call.runtime is not None)
        parts = self.key.parts(keyed, where)
        request, whole = picked
        made_up = MadeUp(request, raw_inputs(keyed, call.given) if isinstance(call.given, Mapping) else {})
        # A model in the state keeps its values from run to run, and after a checkpoint it says that they were given.
        lasting = _records_in_state() if made_up.surely else ()
        label, slot = self.label(keyed), None
        if self.key.in_turn:
            fingerprint = made_up.fingerprint(lasting=lasting, perhaps=True) or whole
            find = self._slot_in_turn if self.per_turn else self._slot_of_call
            slot = yield from find(call, parts, where, fingerprint)
            parts = slot.turn.parts(slot.origin)
            if not self._names_request and (message := call.message):
                around, told_late = (call.outer.calls, call.outer.told_late) if call.outer else ((), ())
                path = [*around, (message, call.id or "")]
                yield from hold_for_doubts(slot.turn, slot.origin, slot.told, path, label, told_late)
        visit = self.visit(parts, where)
        self.note_caller(visit, call, keyed, where, self._identity[0])
        visit.call_label = label if visit.is_for_model else None
        visit.request, visit.secrets = without_secrets(request, is_named=self._names_request)
        if self._names_request:  # an error may quote any argument
            visit.secrets = [*visit.secrets, *without_secrets(dict(keyed), is_named=False)[1]]
        visit.fingerprint = made_up.fingerprint() or whole
        visit.shown_as = made_up.fingerprint(lasting=lasting) or whole
        if slot and made_up.perhaps:
            visit.advice = _NAME_THE_REQUEST
        if self.follow_ups or call.outer:  # a rollback says what stands, too
            visit.witness = self._witness(call, visit, keyed, where)
        running.visit, running.how = visit, None
        outcome = yield from misuse.checked(
            self.policy, self._identity, (self.policy.ledger(), visit.id), fill_in(visit).run()
        )
        running.how = outcome.how
        if slot and outcome.how != "refused":
            yield from slot.note_result(outcome.key or "")
            call.tag = slot.tag
        return outcome

    def _witness(self, call: ToolCall, visit: Visit, keyed: Mapping[str, Any], where: Where) -> CallWitness:
        caller, outer = call.caller(where.thread_id), call.outer
        if self.per_call and not (self.follow_ups or (outer and outer.roster.rolls_back)):
            caller = caller._replace(turn=None)  # nothing would read the turn's journal, which grows with each call
        labels = dict.fromkeys(outer.calls, self.label(keyed)) if outer and outer.has_thread else {}
        if labels and outer and call.running:
            labels[outer.calls[-1]] = ""
        trail = Trail(caller.thread, call.turn, labels, visit)
        return CallWitness(caller, visit.id, self.label(keyed, call.id), trail, is_reversible=bool(self.follow_ups))

    def _slot_in_turn(self, call: ToolCall, parts: tuple[str, ...], where: Where, fingerprint: str) -> Steps[_Slot]:
        turn = self._turn(call, parts, where, fingerprint)
        origin = yield from origin_of(turn, partial(call.find_reply, turn.latest), _may_be_one_turn(call, turn))

        def note(key: str) -> Steps[None]:
            return or_reported(self.name, note_success(turn, origin, key, call.id or "", call.delivery()))

        return _Slot(turn, origin, turn.told, turn.latest, note)

    def _slot_of_call(self, call: ToolCall, parts: tuple[str, ...], where: Where, fingerprint: str) -> Steps[_Slot]:
        if not (call.outer and (running := call.running) and (delivery := call.delivery())):
            raise InvalidKey(
                f"{self.name}: PER_CALL counts the calls of an agent's model, so nothing was done. List "
                "GuardMiddleware() first in the middleware of the agent whose tool this is. Anywhere else, key it on "
                "an argument, or on PER_TURN."
            )
        count = call.outer.counted
        turn = Turn(self.name, (*parts, count.thread), count.turn, fingerprint)
        at = yield from place_call(turn, count, delivery, call.was_heard)

        def note(key: str) -> Steps[None]:
            running.uncounted = None
            try:
                yield from note_result(at, count, key)
            except LedgerError as error:
                running.uncounted = error

        return _Slot(at.turn, at.origin, at.told, at.turn.entry(at.origin), note)

    def note_caller(self, visit: Visit, call: ToolCall, keyed: Mapping[str, Any], where: Where, tool: str) -> None:
        """A model sees only what its own conversation has made, unless the key or the guard says otherwise."""
        assert self.key is not None and self.ledger is not None
        threads = {where.thread_id, call.outer.thread if call.outer and call.outer.has_thread else None} - {None}
        visit.owner = visit.owner or next(iter(threads - {where.thread_id}), None)  # a sub-agent's is its caller's
        visit.is_for_model = call.id is not None or (self.noun == "tool" and _model_is_calling(tool))
        if visit.is_for_model and not (self._is_shared or self.key.reads_context(keyed)):
            visit.own_threads = [thread for thread in threads if thread is not None]
            if self.ledger._owner:
                visit.owner = of_context(self.name, self.ledger._owner, where)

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


def _may_be_one_turn(call: ToolCall, turn: Turn) -> bool:
    """With no name or pin, a summary or a nudge makes the turn that last made this request look like a new one."""
    if call.turn:
        return False
    asked_in = own.task.frame.levels[-1].notes.setdefault("turns", {}) if (own := trace.current()) else {}
    is_first_of_run = asked_in.setdefault(turn.latest, turn.id) == turn.id
    return call.follows_summary() or not (is_first_of_run or call.follows_an_answer())


def _model_is_calling(tool: str) -> bool:
    """A hand-written tool node passes on only a call's arguments."""
    return any(messages.ends_in_call_of(value, tool) for value in _values_in_state())


def _records_in_state() -> set[int]:
    return {id(record) for _, record in records_in(_values_in_state())}


def _values_in_state() -> list[Any]:
    return [channel.get() for channel in internals.channels().values() if channel.is_available()]
