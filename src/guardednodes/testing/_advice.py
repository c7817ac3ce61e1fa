"""Which guard argument would fix a case."""

from __future__ import annotations

from ._faults import Level

_CLOSE = "name=, key= and ledger=. Add dedupes_for= if the far end honours current_key(), or else reconcile="
_REPEATED: dict[Level, str] = {
    "none": "{node} acts with no guard. Give it guarded_node (or guarded_tool), with " + _CLOSE + ".",
    "flag": "{node} has no key, and a flag is saved only after the effect. Give it " + _CLOSE + ".",
    "key": "{node} has a key, but the far end acted again. Send it current_key(), or add ledger= and reconcile=.",
    "ledger": "{node} has a ledger, so something that it declares is untrue. Check that key= is the same on every "
    "delivery, that the far end gets and honours current_key() as dedupes_for= says, and that reconcile= and "
    "not_applied= never deny an effect that happened.",
}
_LOST = (
    "Check that reconcile= of {node} returns Applied only for this very effect, that key= tells its effects "
    "apart, and that no error_handler or router lets the run end without it."
)
_LOST_UNRECORDED = (
    "{node} may be marked as done before its effect has happened. Let the guard set its flag=, and give it "
    + _CLOSE
    + "."
)


def advise(outcome: str, node: str, level: Level, detail: str) -> str:
    if outcome == "safe":
        return ""
    if outcome == "repeated":
        return _REPEATED[level].format(node=node)
    if outcome == "lost":
        return (_LOST if level == "ledger" else _LOST_UNRECORDED).format(node=node)
    if outcome == "not tested":
        return "Make the graph take the same path on every run, or raise timeout= if it is only slow."
    if detail.startswith("KeyConflict"):
        return "The request changed between tries. Pass on_change='keep' to let the first one stand."
    if detail.startswith("EffectUndone"):
        return "A rollback is unfinished. Resume its thread, or use a Plan, which finishes one on any delivery."
    if detail.startswith("RollbackStuck") and ":undo" not in detail and ":discard" not in detail:
        return "A rollback never re-sends. Give the step reconcile= or not_applied=, or its undo repeatable=True."
    if "in doubt" in detail or detail.startswith("EffectInDoubt"):
        return "Nothing was repeated, but a person must settle it. With dedupes_for= or reconcile=, the guard can."
    return "Nothing was repeated, but the guard stopped the run. Its error says what to do."
