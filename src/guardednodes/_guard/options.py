"""Checking a guard's arguments, and the policy that they amount to."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from .._ledger.ledger import Ledger
from .._model.arguments import require_bool, require_callable, seconds
from .._model.errors import GuardConfigError, NoVerdict, is_a
from .._model.keys import name_problem
from .._model.predicates import OF_TOOLS
from .._model.record import Kind
from .._model.recovery import (
    Idempotent,
    Irreversible,
    Isolated,
    Recovery,
    Reversible,
)
from .._protocol.ops import is_async
from .._protocol.policy import Policy, Visit
from .._protocol.targets import FollowUp
from .signatures import DEFAULTS


class Results(NamedTuple):
    """How one kind of effect gives its result. See `Policy`."""

    accept: Callable[[Any], Any]
    result_in: Callable[[BaseException], Any]
    to_store: Callable[[Any, Visit], Any] | None = None


# An undo often ends in a client's call, whose response is no state update.
_OF_FOLLOW_UPS = Results(lambda result: result if type(result) is dict else None, lambda error: None)
_NEED_A_LEDGER = ("request", "dedupes_for", "reconcile", "expires_after", *DEFAULTS)
_OF_THE_FAR_END = ("dedupes_for", "reconcile", "in_flight_for", "not_applied", "repeatable", "own_key")
# What people look for on a guard, and where it is.
_ELSEWHERE = {
    "retry_policy": "Retries are LangGraph's, and are safe around a guard. Pass it to builder.add_node(node, "
    "retry_policy=...), or for add_sequence and split_node, call builder.set_node_defaults(retry_policy=...).",
    "idempotency_key": "Pass key= with the fields that make two calls the same effect, such as key='order_id'. Inside "
    "the effect, current_key() gives the idempotency key to send.",
    "cache_policy": "A guard can't be cached. A ledger replays its result instead.",
    "checkpointer": "Pass that to builder.compile(). The guard's own record is ledger=SQLiteLedger(path).",
    "timeout": "Give the effect's client a timeout, or pass it to builder.add_node(node, timeout=...).",
    "undo": "Pass recovery=Reversible(undo=...).",
    **dict.fromkeys(["check", "confirm"], "Pass recovery=Irreversible(check=..., confirm=...)."),
}
_ELSEWHERE["retry"] = _ELSEWHERE["retries"] = _ELSEWHERE["retry_policy"]


def given(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The arguments that differ from their defaults."""
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            advice = f"Did you mean {close[0]}=?" if close else f"It takes {', '.join(sorted(known))}."
            raise GuardConfigError(f"there is no argument {name}=. {_ELSEWHERE.get(name, advice)}")
    if "ledger" in options and options["ledger"] is None and not isinstance(options.get("recovery"), Idempotent):
        raise GuardConfigError(
            "ledger=None would leave it with no record of its effects. Make the ledger before the guard, at import: "
            "open_ledger() or open_ledger(function) finds its location only when it is first used. A node with only a "
            "flag leaves ledger= out."
        )
    return {name: value for name, value in options.items() if value is not None and value != DEFAULTS.get(name)}


def check_level(options: Mapping[str, Any]) -> None:
    """Refuse arguments that would have no effect at the level that the others set."""
    recovery, ledger = options.get("recovery"), options.get("ledger")
    if recovery is not None and not isinstance(recovery, Recovery):
        raise GuardConfigError(
            "recovery must be Idempotent(), Isolated(...), Reversible(...) or Irreversible(...), "
            f"with the parentheses, not {recovery!r}."
        )
    if ledger is not None and not isinstance(ledger, Ledger):
        raise GuardConfigError(f"ledger must be a ledger, not a {type(ledger).__name__}. Use open_ledger(...).")
    if "name" in options and (problem := name_problem(options["name"])):
        raise GuardConfigError(problem)
    if "key" in options and "name" not in options:
        raise GuardConfigError("key= needs name=, a lasting name such as 'shop.charge' that outlives renames.")
    if ledger is not None and "key" not in options:
        raise GuardConfigError("ledger= needs key=, which says what makes two visits the same effect.")
    confirms = isinstance(recovery, Irreversible) and recovery.confirm
    unused = [name for name in _NEED_A_LEDGER if name in options]
    if isinstance(recovery, Idempotent):
        if unused := [*unused, *(name for name in ("not_applied", "on_skip") if name in options)]:
            raise GuardConfigError(f"Idempotent() runs on every visit, so drop {unused[0]}=.")
    elif ledger is None:
        if unused:
            raise GuardConfigError(f"{unused[0]}= needs ledger=, with name= and key=.")
        if isinstance(recovery, Isolated | Reversible) or confirms:
            what = "confirm=True" if confirms else type(recovery).__name__
            raise GuardConfigError(f"{what} needs ledger=, with name= and key=.")
        if "flag" not in options:
            raise GuardConfigError("nothing would stop a repeat. Pass flag=, or ledger= with name= and key=.")
    elif "request" not in options:
        raise GuardConfigError(
            "ledger= needs request=, or a changed amount under the same key would be reported as done. Name the "
            "fields that the effect sends, as in request=('cents', 'card'), or pass request=() if the key is all "
            "there is."
        )
    elif "on_change" in options and not options["request"]:
        raise GuardConfigError("request=() can't change, so drop on_change=.")
    if "expires_after" in options and isinstance(recovery, Isolated | Reversible):
        raise GuardConfigError("an undo could not tell which time it was for, so expires_after= can't go with one.")
    if "expires_after" in options and "trust_flag" in options:
        raise GuardConfigError("a flag with no entry has no time, so with trust_flag= it would never expire. Drop one.")
    can_doubt = not options.get("transaction") or not getattr(recovery, "transaction", True)
    if "on_doubt" in options and not can_doubt:
        raise GuardConfigError("a transaction leaves no doubt, so drop on_doubt=.")


def make_policy(name: str, kind: Kind, results: Results, options: Mapping[str, Any]) -> Policy:
    options = {**DEFAULTS, **options}
    recovery = options.get("recovery")
    gate = recovery if isinstance(recovery, Irreversible) else Irreversible()
    if options["transaction"] is not False:
        _check_transaction(options)
    in_flight_for = seconds(options["in_flight_for"], "in_flight_for")
    expires_after = options.get("expires_after")
    dedupes_for = None if options.get("dedupes_for") is None else seconds(options["dedupes_for"], "dedupes_for")
    if dedupes_for is not None and dedupes_for <= in_flight_for:
        raise GuardConfigError(
            f"dedupes_for ({dedupes_for:g} s) must be longer than in_flight_for ({in_flight_for:g} s), "
            "or a re-send could land after the far end has forgotten the key."
        )
    require_callable(options.get("reconcile"), "reconcile", optional=True)
    for switch in ("trust_flag", "own_key", "shared"):
        require_bool(options[switch], switch)
    if options["own_key"] and dedupes_for is None:
        raise GuardConfigError("own_key= needs dedupes_for=, the time for which the far end remembers that id.")
    require_bool(options.get("repeatable", False), "repeatable")
    on_doubt = _one_of(options, "on_doubt", "raise", "interrupt", *["reply"] * (kind in OF_TOOLS))
    return Policy(
        name,
        kind,
        *results,
        on_change=_one_of(options, "on_change", "raise", "keep"),
        dedupes_for=dedupes_for,
        own_key=options["own_key"],
        reconcile=options.get("reconcile"),
        in_flight_for=in_flight_for,
        proves_not_applied=_predicate(options.get("not_applied"), on_doubt == "interrupt" or gate.confirm),
        on_doubt=on_doubt,
        wait=seconds(options["wait"], "wait"),
        trust_flag=options["trust_flag"],
        repeatable=options.get("repeatable", False),
        check=gate.check,
        confirm=gate.confirm,
        snapshot=recovery.snapshot if isinstance(recovery, Reversible) else None,
        expires_after=None if expires_after is None else seconds(expires_after, "expires_after", positive=True),
        ledger=options["ledger"]._on_command_line if "ledger" in options else str,
        transaction=options["transaction"] or None,
    )


def _check_transaction(options: Mapping[str, Any]) -> None:
    given = options["transaction"]
    if given is not True and not any(is_a(type(given), name) for name in ("Engine", "AsyncEngine")):
        raise GuardConfigError(f"transaction must be True or a SQLAlchemy engine, not a {type(given).__name__}.")
    if about := [name for name in _OF_THE_FAR_END if options.get(name) not in (None, False, DEFAULTS.get(name))]:
        raise GuardConfigError(f"a transaction commits with its entry, so there is no far end. Drop {about[0]}=.")


def make_follow_ups(name: str, options: Mapping[str, Any]) -> dict[Kind, FollowUp]:
    """They wait, and report a doubt, in the same way as their effect."""
    recovery = options.get("recovery")
    kinds: tuple[Kind, ...] = ()
    if isinstance(recovery, Reversible | Isolated):
        kinds = ("undo",) if isinstance(recovery, Reversible) else ("promote", "discard")
        options = {**{k: options[k] for k in ("on_doubt", "wait", "ledger") if k in options}, **vars(recovery)}
        options = {k: v for k, v in options.items() if (k, v) != ("on_doubt", "reply")}  # the rollback's to do
    return {
        kind: FollowUp(make_policy(f"{name}:{kind}", kind, _OF_FOLLOW_UPS, options), options[kind]) for kind in kinds
    }


def _one_of(options: Mapping[str, Any], argument: str, *choices: str) -> str:
    value: str = options[argument]
    if value not in choices:
        raise GuardConfigError(f"{argument} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value


def _predicate(not_applied: Any, asks: bool) -> Callable[[BaseException], bool]:
    """A guard that asks questions never takes an interrupt as proof: each would end a try that was approved."""
    if not_applied is None:
        return lambda error: False
    if isinstance(not_applied, type) or not callable(not_applied):
        classes = tuple(not_applied) if isinstance(not_applied, tuple | list | set) else (not_applied,)
        if not all(isinstance(item, type) and issubclass(item, BaseException) for item in classes):
            raise GuardConfigError(f"not_applied must be exception classes or a predicate, not {not_applied!r}.")
        if asks and any(item.__name__ in ("GraphInterrupt", "GraphBubbleUp") for item in classes):
            raise GuardConfigError(
                "not_applied=GraphInterrupt can't go with on_doubt='interrupt' or confirm=True, since each "
                "question of the effect's would end a try that a person had let through. Ask in the pure half instead."
            )
        return _predicate(lambda error: isinstance(error, classes), asks)
    if is_async(not_applied):
        raise GuardConfigError("not_applied must be a plain function, not an async one.")
    return lambda error: (
        not (isinstance(error, NoVerdict) or (asks and is_a(type(error), "GraphInterrupt"))) and not_applied(error)
    )
