"""What guarded nodes and guarded tools have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, Self

from .._ledger.backend import Backend
from .._ledger.ledger import Ledger
from .._model.errors import GuardConfigError
from .._model.keys import Absent, as_text, derive
from .._model.record import Kind
from .._model.recovery import Recovery
from .._model.text import storable
from .._model.views import Codec
from .._protocol.ops import is_async
from .._protocol.policy import FlagValue, Policy, Visit
from .._protocol.targets import Target
from .classes import classes_in
from .exact import Exact
from .options import Results, check_level, make_follow_ups, make_policy
from .selectors import KeySelector, RequestSelector, Where

ATTRIBUTE = "__guardednodes__"


class Guard:
    flag: str | None = None

    def __init__(self, name: str, kind: Kind, results: Results, options: Mapping[str, Any]) -> None:
        check_level(options)
        self.name: str = options.get("name", name)
        self.recovery: Recovery | None = options.get("recovery")
        self.ledger: Ledger | None = options.get("ledger")
        self.key = KeySelector(self.name, options["key"]) if "key" in options else None
        self.request = RequestSelector(self.name, options["request"]) if "request" in options else None
        self.policy = make_policy(self.name, kind, results, options)
        self.follow_ups = make_follow_ups(self.name, options)
        if self.policy.expires_after is not None and self.key and (scope := self.key.in_turn):
            raise GuardConfigError(f"{scope!r} acts again when the user next asks, so it can't go with expires_after=.")
        for policy, function in self.follow_ups.values():
            self.require_fit_for_transaction(is_async(function), policy)

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a guarded tool is the same effect, on the same ledger."""
        return self

    @property
    def backend(self) -> Backend | None:
        """For a guarded call, which may migrate the ledger."""
        if self.ledger is None:
            return None
        self.ledger._opening.may_migrate = True
        return self.ledger._backend

    def transaction_problem(self, is_async: bool, policy: Policy | None = None) -> str | None:
        source, ledger = (policy or self.policy).transaction, self.ledger
        return ledger._own.store.transaction_problem(source, is_async=is_async) if source and ledger else None

    def require_fit_for_transaction(self, is_async: bool, policy: Policy | None = None) -> None:
        if problem := self.transaction_problem(is_async, policy):
            raise GuardConfigError(f"for its {policy.kind}, {problem}" if policy else problem)

    def note_arrival(self, where: Where, *, starts_its_task: bool) -> None:
        """A guard that starts its task was reached in any try of that task, with this ledger or another."""
        assert self.ledger is not None
        self.ledger._note_arrival(
            was_elsewhere=starts_its_task and bool(where.resumed and where.resumed.own_task_failed)
        )

    def visit(self, parts: tuple[str, ...], where: Where) -> Visit:
        id = derive(self.name, parts)
        visit = Visit(self.policy, self.codec, id, parts, where.thread_id, where.origin)
        visit.resumed = where.resumed
        if self.ledger and self.ledger._owner:
            with contextlib.suppress(Absent):  # a job that is nobody's, such as a nightly one
                visit.owner = storable(as_text(where.look_up(self.ledger._owner.field), f"{self.name}: the owner"))
        return visit

    @cached_property
    def codec(self) -> Codec:
        assert self.ledger is not None
        return self.codec_on(self.ledger._own)

    def codec_on(self, backend: Backend) -> Codec:
        return backend.codec.knowing(lambda: classes_in(self.hints_of_payloads(), as_checkpoint=True))

    @cached_property
    def exact(self) -> Exact:
        """For what its effect writes to a state."""
        assert self.ledger is not None
        return self.exact_on(self.ledger._own)

    def exact_on(self, backend: Backend) -> Exact:
        declared = cache(lambda: classes_in(self.hints_of_payloads(), as_checkpoint=False))
        return Exact(Guard.codec_on(self, backend), declared, is_update=True)

    def hints_of_payloads(self) -> Iterable[Any]:
        """The types that the program has declared for what this guard stores."""
        return ()

    def flag_in(self, state: Any) -> FlagValue:
        return None

    def target(self, parts: tuple[str, ...], where: Where, flag: FlagValue = None) -> Target:
        visit = self.visit(parts, where)
        visit.see_flag(flag)
        return Target(visit, self.follow_ups)


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which effect a wrong argument belongs to."""
    try:
        yield
    except GuardConfigError as error:
        raise GuardConfigError(f"{name}: {error}") from None


def made_from(node: object) -> Any:
    """What this library knows of a node or a tool that it made, or None."""
    return getattr(node, ATTRIBUTE, None)


def one_ledger(guards: Iterable[Guard]) -> bool:
    return len({guard.ledger._own.where for guard in guards if guard.ledger}) <= 1
