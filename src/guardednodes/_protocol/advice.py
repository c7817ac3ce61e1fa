"""What a person is told of a doubt: how to settle it, and how the guard could settle the next one."""

from __future__ import annotations

import re

from .._model.errors import EffectInDoubt
from .._model.machines import SENDS
from .._model.predicates import needs_a_person
from .._model.record import Record
from .._model.views import alert_of, how_to_search
from .policy import Visit

_PROVES_NOTHING = re.compile(r"Timeout|Connect|Cancel|Interrupt|NoVerdict")


def in_doubt(visit: Visit, record: Record) -> EffectInDoubt:
    entry = visit.entry(record)
    text = f"{visit.told_as} is in doubt: it may or may not have happened ({record.error}). Do not retry it."
    command = f"guardednodes resolve {record.id} --seen {entry.seen} {visit.policy.ledger()}"
    how = (
        f"Someone must look for it at the far end. {how_to_search(record)} "
        "Then say what you found, and run the job again:\n"
        f'  {command} --reason "found at the far end" --applied JSON\n'
        f'  {command} --reason "not at the far end" --not-applied\n'
        """For JSON, put what the effect would have returned, such as '{"receipt": "r-1"}', or '{}' for nothing. """
        "In Python: ledger.resolve(error.entry, Applied(update)), or the same with NotApplied().\n"
        f"{_next_time(visit, record)}"
    )
    # Middleware may pass the message on to a model, which must not learn where the ledger is.
    doubt = EffectInDoubt(f"{text} A person has to check it." if visit.is_for_model else f"{text} {how}", entry=entry)
    if visit.is_for_model:
        doubt.add_note(how)
    doubt._raised = record.raised
    return doubt


def _next_time(visit: Visit, record: Record) -> str:
    """Why the guard could not settle this doubt, or how it could settle the next."""
    if needs_a_person(record):
        return f"{alert_of(record)} Look for that key too."
    return " ".join(filter(None, [_about_the_error(record), _about_the_far_end(visit, record)]))


def _about_the_error(record: Record) -> str:
    if record.cause != "raised" or not record.raised:
        return ""
    module, _, kind = record.raised[0].rpartition(".")
    if kind == "GraphInterrupt":
        return (
            "The effect called interrupt(): ask in the pure half instead, "
            "or pass not_applied=GraphInterrupt if it always asks before it acts."
        )
    if kind == "ReportedFailure":
        return "The tool returned that as an error. A judge= can say which results happened, and which did nothing."
    if module == "builtins" or _PROVES_NOTHING.search(" ".join(record.raised)):
        return ""
    return (
        f"If {kind} always means that nothing happened, as a declined card does, name it in not_applied=, "
        "and it will leave no doubt from then on. If it can also be a 5xx, pass a predicate that leaves those out."
    )


def _about_the_far_end(visit: Visit, record: Record) -> str:
    policy = visit.policy
    if visit.gate_refusal:
        return f"It was not sent again, since its check now refuses it: {visit.gate_refusal}."
    if policy.reconcile:
        return f"Its reconcile gave no verdict ({visit.no_verdict or 'not yet'}), and is asked again on the next run."
    if visit.act is None:
        return "A commit or a rollback never re-sends, but it would ask the guard's reconcile=."
    if policy.dedupes_for and SENDS.read(record) != "keyed":
        return (
            "It was not sent again, since its send ended without reading current_key(), or was made "
            "without dedupes_for=, or before a migration. For the future, the effect must send that key, or have "
            "own_key=True if the far end deduplicates on an id of your own."
        )
    if policy.dedupes_for and record.fingerprint is None and visit.fingerprint is not None:
        return "It was not sent again, since it was first sent with no request= to compare this one with."
    if policy.dedupes_for:
        return "A re-send can't settle it now, but a reconcile= could."
    return (
        "Settle this one first. The guard can then settle later doubts itself: send current_key() and pass "
        "dedupes_for=, if the far end takes idempotency keys, or pass a reconcile= that looks the effect up."
    )
