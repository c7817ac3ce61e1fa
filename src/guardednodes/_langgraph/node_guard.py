"""The guard of a node: a state in, and an update with its flag out."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any

from langgraph.channels import UntrackedValue
from langgraph.types import Command

from .._drivers.scope import require_impure
from .._guard.exact import Exact
from .._guard.guard import Guard
from .._guard.made_up import MadeUp
from .._guard.options import Results
from .._guard.selectors import NOWHERE
from .._guard.state import MISSING, read
from .._ledger.backend import Backend
from .._model.arguments import require_callable
from .._model.errors import GuardConfigError, StaleFlag
from .._model.keys import PER_THREAD, derive
from .._model.record import Kind
from .._model.recovery import Idempotent, Isolated, Reversible
from .._model.secrets import without_secrets
from .._model.verdicts import Applied
from .._protocol.ops import Act, Steps, call
from .._protocol.outcome import accepted
from .._protocol.policy import FlagValue, Outcome, Visit
from .._protocol.visit import skip_unrecorded, visit_unrecorded
from . import context, flag_owner, handoffs, internals, misuse, updates
from .flag import WAS_A_FLAG, FlagChannel, FlagsChannel, is_set
from .functions import Function, describe
from .plans.ordering import StepClass
from .replay import restore, trace
from .replay.faithful import Faithful
from .schemas import annotated_with, fields, mentions
from .tries import visit_remembered

_NEVER_AN_UPDATE = (str, bytes, int, float, bool)


def _unwrapped(result: Any) -> Any:
    return result.update if isinstance(result, Applied) else result


def _to_store(result: Any, visit: Visit) -> Any:
    assert isinstance(visit.codec, Exact)
    return visit.codec.to_store(result, visit.blank())


class NodeGuard(Guard):
    node: Callable[..., Any]  # the function that was handed out for this guard

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        recovery = options.get("recovery")
        kind: Kind = "irreversible"
        self.step_class: StepClass = "idempotent" if isinstance(recovery, Idempotent) else "irreversible"
        if isinstance(recovery, Isolated | Reversible):
            self.step_class = kind = "isolated" if isinstance(recovery, Isolated) else "reversible"
        is_bare = self.step_class == "idempotent" and "flag" not in options  # so any result can pass on as it is
        results = Results(_unwrapped if is_bare else updates.accept, handoffs.command_in, _to_store)
        self._is_per_thread = options.get("key") in (PER_THREAD, (PER_THREAD,), [PER_THREAD])
        if self._is_per_thread and not options.keys() & {"name", "ledger"}:  # it only says what the flag covers
            options = {name: value for name, value in options.items() if name != "key"}
        super().__init__(function.name, kind, results, options)
        if self.step_class == "idempotent":
            self.ledger = None  # it runs on every visit, so there is nothing to record
        self.function, self._identity = function, misuse.identity_of(function.call, function.name, is_node=True)
        self.flag = options.get("flag")
        self.on_skip: Callable[[Any], Any] | None = options.get("on_skip")
        self._flag_label = f"{self.name}: the flag {self.flag!r}"
        self._declared = fields(function.state_hint)
        self._untracked = [name for name, hint in self._declared.items() if annotated_with(hint, UntrackedValue)]
        self._check_arguments()
        self._check_hints()
        self.require_fit_for_transaction(function.is_async)

    def bound(self, method: Callable[..., Any], instance: object) -> NodeGuard:
        """This guard of a method, for one instance."""
        twin = copy.copy(self)
        twin.node, twin.function = method, describe(MethodType(self.function.call, instance), "An effect")
        return twin

    def _check_arguments(self) -> None:
        require_callable(self.on_skip, "on_skip", optional=True)
        if self.flag is None:
            if self.on_skip or self.policy.trust_flag:
                raise GuardConfigError(f"{'on_skip' if self.on_skip else 'trust_flag'}= needs flag=.")
        elif not isinstance(self.flag, str) or not self.flag.strip():
            raise GuardConfigError(f"flag must be the name of a state field, not {self.flag!r}.")
        if self.key and self.key.in_turn:
            raise GuardConfigError(f"{self.key.in_turn!r} is for tools. Key a node on its state, or on PER_THREAD.")
        if self.flag in [
            *(self.key.fields if self.key else ()),
            *(self.request.fields if self.request else ()),
        ]:
            raise GuardConfigError(f"the flag {self.flag!r} changes, so it can't be in the key or the request.")

    def _check_hints(self) -> None:
        hint, returns = self.function.state_hint, self.function.hints.get("return")
        wanted = dict.fromkeys(self.request.fields if self.request else (), "request")
        wanted |= dict.fromkeys(self.key.fields if self.key else (), "key")
        wanted |= {self.flag: "flag"} if self.flag else {}
        declared = self._declared
        for field, role in wanted.items():
            computed = role != "flag" and isinstance(getattr(hint, field, None), property)
            if declared and field not in declared and not computed:
                raise GuardConfigError(
                    f"the {role} field {field!r} is not in {hint.__name__}, and LangGraph shows a node only the "
                    f"fields of its type hint. Fix the spelling, or add the field to {hint.__name__}."
                )
        if self.key is None and annotated_with(declared.get(self.flag or ""), FlagsChannel):
            raise GuardConfigError(f"the flag {self.flag!r} is a Flags, which holds keys, so it needs name= and key=.")
        if returns in _NEVER_AN_UPDATE and (self.flag or self.step_class != "idempotent"):
            raise GuardConfigError(f"it is typed as returning {returns.__name__}, but must return a state update.")
        if self._skip_loses_route and self.function.returns_command:
            raise GuardConfigError(
                "it returns a Command, and a skip with no entry behind it has no route to replay. "
                "Pass on_skip=lambda state: Command(goto=...)."
            )

    @property
    def _skip_loses_route(self) -> bool:
        unrecorded = self.ledger is None or self.policy.trust_flag
        return unrecorded and self.on_skip is None and self.step_class != "idempotent"

    def hints_of_payloads(self) -> Iterable[Any]:
        return [self.function.state_hint, Command, *context.state_types()]

    def codec_on(self, backend: Backend) -> Exact:
        return self.exact_on(backend)

    def flag_in(self, state: Any) -> FlagValue:
        """None if the guard has no flag, or the state doesn't show it. A `Flags` that it doesn't show is empty."""
        if self.flag is None:
            return None
        if type(value := read(state, self.flag)) is bool:
            return value
        channel = internals.channels().get(self.flag)
        if type(channel) is FlagsChannel and (value is MISSING or type(value) is dict) and internals.is_sent():
            return channel.with_copy({} if value is MISSING else value)
        if type(channel) is FlagsChannel and type(value) is dict:  # the checks below cost more than the rest of a visit
            return value
        is_plain = channel is not None and not isinstance(channel, FlagsChannel | FlagChannel)
        # LangGraph does not see the channel in `Flags | None`, and makes it a plain field.
        if channel and is_plain and (isinstance(value, Mapping) or mentions(channel.ValueType, FlagsChannel)):
            raise GuardConfigError(
                f"{self._flag_label} is a dict that would not keep its keys, so nothing was done. Annotate it as "
                "Flags, with no union or reducer around that. It starts empty."
            )
        if isinstance(value, Mapping) and not self._is_declared(FlagChannel):
            return value
        if (value is MISSING or value is None) and self._is_declared(FlagsChannel):
            return {}
        return None if value is MISSING else is_set(value, self._flag_label)

    def _is_declared(self, kind: type) -> bool:
        assert self.flag is not None
        if (channel := internals.channels().get(self.flag)) is not None:
            return isinstance(channel, kind)
        return annotated_with(self._declared.get(self.flag), kind)

    def _require_usable(self, held: Mapping[str, bool]) -> None:
        if self.key is None:
            raise GuardConfigError(f"{self._flag_label} is a Flags, which holds keys, so it needs name= and key=.")
        if WAS_A_FLAG in held:
            raise StaleFlag(
                f"{self._flag_label} was set while it was a Flag, which does not say for which key, so nothing was "
                f"done. Say which with update_state(config, {{{self.flag!r}: Overwrite({{key: True}})}}), where key is "
                "its entry's, or idempotency_key(name, *parts)."
            )

    def run(self, state: Any, act: Callable[[], Any]) -> Steps[Any]:
        """The node's protocol. It gives what the node returns."""
        return (yield from self.conclude(state, (yield from self.arrive(state, act))))

    def arrive(
        self,
        state: Any,
        act: Callable[[], Any],
        needs: Mapping[str, str] | None = None,
        after_gate: Callable[[], Steps[None]] | None = None,
    ) -> Steps[Outcome]:
        require_impure(self.name, self.policy.transaction)
        flag = self.flag_in(state) if self.flag else None
        if flag is not None and type(flag) is not bool and self.step_class != "idempotent":
            self._require_usable(flag)
        if self.ledger is None:
            return self._without_ledger(state, act, flag)
        assert self.key is not None
        self.note_arrival(where := context.where(), starts_its_task=True)
        visit = self.visit(self.key.parts(state, where), where)
        visit.act, visit.act_is_async, visit.state = act, self.function.is_async, state
        visit.see_flag((False if flag is None else flag) if self.flag else None)
        visit.needs_result_to_skip = self.on_skip is None
        visit.needs, visit.after_gate = needs, after_gate
        if self.request and (self.request.function or self.request.fields):
            visit.request, visit.shown_as = self.request.pick(state)  # a task's state is the same in each of its runs
            visit.fingerprint = MadeUp(visit.request).fingerprint() or visit.shown_as
            visit.request, visit.secrets = without_secrets(visit.request, is_named=True)
        faithful = Faithful(visit, self.exact, updates.each_update, state, is_node=True, untracked=self._untracked)
        return misuse.checked(self.policy, self._identity, (self.policy.ledger(), visit.id), faithful.run())

    def _without_ledger(self, state: Any, act: Callable[[], Any], flag: FlagValue) -> Steps[Outcome]:
        guarded = self.step_class != "idempotent"
        if guarded and type(flag) is not bool and read(state, self.flag or "") is MISSING and not self._is_unset():
            raise GuardConfigError(
                f"{self._flag_label} is not in the state, so nothing was done. LangGraph drops unknown keys "
                "silently: check the spelling, and annotate the field as Flag or Flags, or start it as False. "
                "A Send must carry a Flag."
            )
        parts = self.key.parts(state, NOWHERE if self.key.reads_only_state else context.where()) if self.key else ()
        key = derive(self.name, parts) if parts else None
        effect = Act(act, self.function.is_async, self.name, key, is_idempotent=not guarded)
        if not guarded:
            return visit_unrecorded(self.policy, effect, state, parts)
        return misuse.checked(self.policy, self._identity, key, self._by_flag(effect, state, flag, parts))

    def _by_flag(self, effect: Act, state: Any, flag: FlagValue, parts: tuple[str, ...]) -> Steps[Outcome]:
        assert self.flag is not None
        own, setter = trace.current(), (self.name, effect.key)
        levels = own.task.frame.levels if own else []
        is_bool = not isinstance(flag, Mapping)
        if not isinstance(flag, Mapping):
            if flag and levels and not self._is_per_thread:
                flag_owner.require_own(levels, self.flag, setter)
        elif (flag := flag.get(effect.key or "")) is False:  # False wins, so every visit would act
            raise StaleFlag(
                f"{self._flag_label} holds this key as undone, and with no ledger there is no new key to act "
                "under, so nothing was done. Take the key out with an Overwrite."
            )
        if flag:
            return (yield from skip_unrecorded(self.policy, effect.key))
        if own is None:
            return (yield from visit_unrecorded(self.policy, effect, state, parts))
        outcome = yield from visit_remembered(
            own, self.policy, effect, state, parts, self.flag, has_keys=not is_bool, on_skip=self.on_skip
        )
        if is_bool and outcome.how != "refused":
            flag_owner.note_set(levels, self.flag, setter)
        return outcome

    def _is_unset(self) -> bool:
        """The graph declares the flag as a plain bool that nothing has written yet, or as a `Flags`, which it shows."""
        channel = internals.channels().get(self.flag or "")
        if isinstance(channel, FlagsChannel):
            return internals.is_sent()
        is_shown = not self._declared or self.flag in self._declared
        if channel is None or channel.is_available() or not is_shown or internals.is_sent():
            return False
        return mentions(channel.ValueType, bool) and not mentions(channel.ValueType, str)  # not a dict of bools

    def conclude(self, state: Any, outcome: Outcome) -> Steps[Any]:
        """What the node returns."""
        how, result = outcome.how, outcome.result
        if how == "skipped":
            return (yield call(self.on_skip, state)) if self.on_skip else (yield from self._skip(state, outcome))
        if how == "replayed" and type(result) is not dict:
            result = accepted(self.name, updates.accept, result)
        elif how != "replayed" and type(result) is not dict and self.step_class != "idempotent":
            self._warn_of_routes(result)
        if self.flag is None:
            return {} if result is None else result
        flag: dict[str, Any] = {self.flag: how != "refused"}
        if isinstance(self.flag_in(state), Mapping):  # a refused key may be sent again, and False would be for good
            flag = {self.flag: {outcome.key: True}} if how != "refused" and outcome.key else {}
        return result | flag if type(result) is dict else updates.with_fields(result, flag)

    def _skip(self, state: Any, outcome: Outcome) -> Steps[Any]:
        route = updates.route_only(outcome.result)
        if self.ledger is None or not isinstance(held := self.flag_in(state), Mapping):
            return route
        return updates.with_fields(route, (yield from restore.overwritten(self.name, held, outcome)))

    def _warn_of_routes(self, result: Any) -> None:
        for command in updates.commands(result):
            if command.graph is not None and self.ledger is None:
                problem = "a Command for the parent graph, so its flag is written there, where it may not be seen"
            elif command.goto and self._skip_loses_route:
                problem = "a goto, which a skipped visit won't repeat. Pass on_skip="
            else:
                continue
            warnings.warn(f"{self.name} returned {problem}. Only a ledger's entry can replay it.", stacklevel=2)
