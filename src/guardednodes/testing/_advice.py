"""Who is to blame for a case, and which argument would fix it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import get_args

from ._baseline import Baseline
from ._faults import LATE_LANDING, Actor, Level, Place
from ._story import Ending, Fact, Story
from ._worlds import Part

NOT_TESTED = "Make the graph take the same path on every run, or raise timeout= if it is only slow."
_SETTLE = (
    "If the far end takes idempotency keys, send it current_key() and add dedupes_for=. If not, add a reconcile= that "
    "looks the effect up."
)
_CLOSE = f"name=, key=, ledger= and request=, which names the fields that it sends. {_SETTLE}"
_BY_LEVEL: dict[Level, str] = {
    "none": f"acts with no guard. Give it guarded_node, guarded_tool or guarded_function, with {_CLOSE} "
    "For SQL on the ledger's own database, add transaction=True instead, and run it on current_connection().",
    "idempotent": f"is declared Idempotent(), but a second run changes the world. Drop that, and give it {_CLOSE}",
    "flag": f"has no key, and a flag is saved only after the effect. Give it {_CLOSE}",
    "key": "has a key, but the far end acted again. If that takes idempotency keys, send it current_key(). If not, "
    "add ledger=, request= and a reconcile= that looks the effect up.",
    "transaction": "has transaction=, but changes something outside of it. Write only through current_connection(), "
    "and give any other effect a guard of its own.",
    "ledger": "was let act again, after an undo, a refusal or an expiry. Check that an undo takes all of it back, "
    "that observe nets undos off, and that it makes only one call to the far end.",
}
_BY_FACT: dict[Fact, str] = {
    "refused": "has a wrong not_applied=: it took an error for a refusal, though the send landed. List only errors "
    "that prove that nothing happened, and never a timeout or a broken connection.",
    "denied early": "has too short an in_flight_for=: it gave a send up, which then landed. Raise it above the longest "
    "that a send can take.",
    "denied": "has a wrong reconcile=: it said NotApplied of an effect that had happened. The effect must send "
    "current_key(), and reconcile must look for entry.key, and raise when it can't tell.",
    "resent": "has a wrong dedupes_for=: it sent the same key again, and the far end acted again. Send current_key() "
    "with every call that it makes, or drop dedupes_for= if the far end does not honour keys.",
}
_NOT_REPEATABLE = "was run again, which changed the world again, so its dedupes_for= or repeatable=True is untrue."
_NOT_THAT_LATE = " If no send can land that late, as with a local file, lower crash_test's lands_after=."
_BUG = re.compile(r"returned (?!NoneType)|ended in (Key|Index|Attribute|Type|Name|UnboundLocal)Error")
_NEW_KEY = (
    "has a key= that changed between tries, so the repeat looked like a new effect. Build it from what names the job, "
    "and not from a count of tries, a random id, hash(), the time or a model's words."
)


def for_repeat(clean: Baseline, story: Story, extra: Collection[Part], place: Place) -> str:
    made, usual = story.changers(extra), clean.makers.changers(extra)

    def guilt(actor: Actor) -> tuple[object, ...]:
        surplus = made[actor] - usual[actor] if made else actor.node == place.actor.node
        return surplus, story.runs[actor] > clean.story.runs[actor], _weakness(actor), actor.node == place.actor.node

    actor = max([*made, *usual] or clean.makers.changers(), key=guilt, default=place.actor)
    has_new_key = len(story.facts[actor.name, "sent"]) > len(clean.story.facts[actor.name, "sent"]) > 0
    return _why_it_repeated(actor, story, has_new_key=has_new_key)


def _why_it_repeated(actor: Actor, story: Story, *, has_new_key: bool) -> str:
    if has_new_key:
        return f"{actor} {_NEW_KEY}"
    fact = next((fact for fact in _BY_FACT if actor.level == "ledger" and story.facts[actor.name, fact]), None)
    is_follow_up = actor.name.endswith((":undo", ":discard", ":promote"))
    text = _NOT_REPEATABLE if fact == "resent" and is_follow_up else _BY_FACT[fact] if fact else _BY_LEVEL[actor.level]
    is_late = any(strike.fault == LATE_LANDING for strike in story.struck) and fact in ("denied early", "resent", None)
    return f"{actor} {text}{_NOT_THAT_LATE * is_late}"


def _weakness(actor: Actor) -> int:
    return -get_args(Level).index(actor.level)


def maker_of(clean: Baseline, parts: Collection[Part]) -> Actor | None:
    counts = clean.makers.changers(parts)
    return max(counts, key=lambda actor: (counts[actor], _weakness(actor)), default=None)


def for_clean_excess(clean: Baseline, extra: Collection[Part], is_foreign: bool) -> str:
    """`is_foreign` says that `expect` has none of it at all."""
    if (actor := maker_of(clean, extra)) is None:
        return "The world held that before the run. Check reset= and expect=."
    if is_foreign and clean.story.undid:
        return for_leftover(actor)
    if is_foreign:
        return f"{actor} did something that expect= does not have. Correct whichever is wrong."
    return _why_the_clean_run_repeated(clean, actor)


def for_clean_repeat(clean: Baseline, actor: Actor | None) -> str:
    meant = f"If a run is meant to leave this world, say so with expect={clean.world!r}."
    return f"{_why_the_clean_run_repeated(clean, actor)} {meant}" if actor else meant


def _why_the_clean_run_repeated(clean: Baseline, actor: Actor) -> str:
    facts = clean.story.facts
    has_new_key = len(facts[actor.name, "sent"]) > 1 and not any(facts[actor.name, fact] for fact in _BY_FACT)
    return _why_it_repeated(actor, clean.story, has_new_key=has_new_key)


def for_leftover(actor: Actor) -> str:
    return (
        f"What {actor} did still stands after the rollback. Give it a Reversible(undo=...) that takes all of it back, "
        "or leave what may stay out of observe."
    )


def for_passing_over(actor: Actor) -> str:
    return (
        f"{actor} was in doubt and had not happened, and the run went on as if it had. Let its EffectInDoubt "
        f"through. {_SETTLE}"
    )


def for_clean_loss(clean: Baseline, missing: Collection[Part]) -> str:
    facts = clean.story.facts
    for guard, node in clean.story.node_of.items():
        actor = Actor(node, guard, "flag")
        if facts[guard, "skipped"] - facts[guard, "sent"] - {None} or None in facts[guard, "skipped"]:
            return f"{actor} was skipped, since one flag can't tell its effects apart. Use Flags, with name= and key=."
        if facts[guard, "skipped"] or facts[guard, "replayed"]:
            return f"{actor} took a visit for a repeat. If that was another effect, add what differs to its key=."
    maker = maker_of(clean, missing)
    return f"{maker or 'No node'} did {'less than' if maker else 'what'} expect= says. Correct whichever is wrong."


def for_loss(clean: Baseline, story: Story, missing: Collection[Part] | None, ending: Ending) -> str:
    made, usual = story.changers(missing), clean.makers.changers(missing)
    if (surplus := made - usual) and not (usual - made or ending.detail):  # it did again what had been taken back
        return _why_it_repeated(surplus.most_common(1)[0][0], story, has_new_key=False)
    actors = [*(usual - made)] or [*made, *usual]
    for actor in actors:
        if story.facts[actor.name, "confirmed"]:
            return (
                f"{actor} has a wrong reconcile=: it said Applied of an effect that had not happened. Have it look "
                "for entry.key, and not for anything like it."
            )
    if ending.detail:
        return for_error(story, ending)
    if not actors:
        return "The run ended without all of its effects. Check what its routers and error handlers skip."
    if (actor := actors[0]).level in ("ledger", "transaction"):
        return (
            f"The run ended without the effect of {actor}. Check that no error handler or router passes over it, that "
            "it raises when it fails, and that its key= tells its effects apart."
        )
    return f"{actor} may be marked as done before its effect has happened. Let a guard set the flag, with {_CLOSE}"


def for_conflict(node: str) -> str:
    return (
        f"{node or 'A guard'} was asked again with a changed request, as when a model rewords it, and no retry "
        "can get past that. Make the request the same on every try. If only its wording varies, pass on_change='keep' "
        "to let the first stand."
    )


def for_broken_reconcile(story: Story) -> str | None:
    """It may return None or raise to say that it can't tell, but not with the errors of a bug."""
    actor, reasons = story.first("no verdict") or (None, set())
    if broken := [reason for reason in reasons if _BUG.search(reason or "")]:
        return f"{actor} has a broken reconcile=: {broken[0]}. It must return Applied(update) or NotApplied()."
    return None


def for_stop(clean: Baseline, story: Story, ending: Ending) -> str:
    detail = ending.detail
    if unsure := story.first("no verdict"):
        return f"Nothing was repeated, but a person must settle it, since for {unsure[0]}, {min(map(str, unsure[1]))}."
    if ending.how == "went on":
        return (
            "Nothing was repeated, but the graph went on with the doubt open. The guard can settle it only if it is "
            f"called again. {_SETTLE}"
        )
    if any(actor.node == ending.node and actor.level in ("flag", "key") for actor in clean.story.runs):
        return f"Nothing was repeated, but with no ledger {ending.node} can only stop. Give it {_CLOSE}"
    if detail.startswith("EffectUndone"):
        return "A rollback is unfinished. Resume its thread, or use a Plan, which finishes one on any delivery."
    if detail.startswith("RollbackStuck") and ":undo" not in detail and ":discard" not in detail:
        return (
            "A rollback never re-sends. Give the step a reconcile= that looks it up, or give its undo repeatable=True "
            "if it is harmless to undo twice, or to undo what never happened."
        )
    if "in doubt" in detail or detail.startswith("EffectInDoubt"):
        if "re-send was refused" in detail:
            return (
                "Nothing was repeated. It was sent again, but a refusal of that says nothing about the first send. "
                "A reconcile= settles it, on a run after in_flight_for has passed. Without one, a person must."
            )
        return f"Nothing was repeated, but a person must settle it, unless the guard can. {_SETTLE}"
    return "Nothing was repeated, but the guard stopped the run. Its error says what to do."


def for_error(story: Story, ending: Ending) -> str:
    problem = f"{ending.node or 'the run'} raises on every try after this fault"
    if confirmed := story.first("confirmed"):
        return f"{confirmed[0]} was settled by its reconcile=, and {problem}. Give Applied(update) all of its result."
    return f"{problem}, so the job can never finish. Make it safe to run again, or guard it."
