"""An entry in plain words, for somebody who has not read the manual."""

from __future__ import annotations

from typing import NamedTuple

from guardednodes import Entry

from .._cli.output import counted
from .._model.changes import HOLDER_GONE

STATUSES = {
    "in_doubt": "In doubt",
    "running": "Running",
    "done": "Done",
    "failed": "Did not happen",
    "undoing": "Being undone",
    "undone": "Undone",
}
PERIODS = {"1": "the last hour", "24": "the last day", "168": "the last week", "720": "the last 30 days"}  # by hours
EVENTS = {
    "intent": "Started",
    "resent": "Sent again, under the same key",
    "repeat": "Started again, as permitted",
    "expired": "Started again, since the last one had expired",
    "succeeded": "Succeeded",
    "refused": "Did not go through",
    "lost": "Ended with no answer",
    "late_success": "An earlier try reported that it succeeded",
    "late_failure": "An earlier try reported an error",
    "paused": "Held back by a pause",
    "applied": "Found to have happened",
    "not_applied": "Found not to have happened",
    "redo": "One repeat was permitted",
    "dismissed": "Its alert was dismissed",
    "thread_dismissed": "A stopped thread was dismissed",
    "undo": "Its undo began",
    "folded": "Older tries are left out",
}
RECOVER = "`guardednodes recover MODULE:GRAPH`, with your app's graph"
_RESUME = f"Have its queue deliver the job again, or run {RECOVER}."
_NOTICES = {
    "settled": "Settled {doubts}. This sends nothing by itself. To resume the jobs that are waiting, run {recover}.",
    "dismissed": "Dismissed.",
    "redone": "One repeat is permitted. It is made when the job is next run.",
    "paused": "Paused. No worker will start it. Still running, since they had begun: {n:,}.",
    "unpaused": "That pause is lifted. To resume the jobs that it stopped, run {recover}.",
    "unknown": "That name is paused, but no entry has it, so this may have stopped nothing. It must match in full.",
    "erased": "Erased {entries}.",
}


class Story(NamedTuple):
    label: str
    tone: str  # "doubt", "alert", "wait" or "calm"
    happened: str
    at_stake: str = ""
    next_step: str = "Nothing needs doing."


def notice(done: str, count: str) -> str:
    """A link can choose among these, and put no words of its own on the page."""
    n = int(count) if count.isdecimal() and len(count) < 10 else 0
    return _NOTICES.get(done, "").format(recover=RECOVER, n=n, doubts=counted(n, "doubt"), entries=counted(n, "entry"))


def story(entry: Entry, is_paused: bool = False) -> Story:
    if entry.status == "in_doubt":
        return _of_a_doubt(entry)
    if entry.alert:
        return Story(
            "Needs a look",
            "alert",
            f"A worker that had been given up for lost has reported after all. {entry.alert}",
            "The other system may hold something twice, or something that was meant to be taken back.",
            "Look there for each key in the timeline, put right what is wrong, and then dismiss this alert.",
        )
    if entry.status == "running":
        return Story("Running", "wait", "A worker is doing this now.", "", "Wait for it, and then reload this page.")
    if entry.status == "undoing" or entry.decision in ("rolling_back", "mirroring"):
        return Story(
            "Undo unfinished",
            "alert",
            "Its job is being taken back, and that has not finished.",
            "Until it has, some of the job's work may still stand.",
            f"Settle any doubt of the same job, lift any pause of its undo, and mend what made that fail. {_RESUME}",
        )
    if entry.decision == "committing":
        happened = "Its job is past the point of no return, and has steps left to do."
        return Story("Job unfinished", "wait", happened, "The job stays half done until it is run again.", _RESUME)
    settled = _of_a_settled(entry)
    if not entry.stopped_threads:
        is_owed = entry.status == "failed" and any(line["event"] == "not_applied" for line in entry.history[-1:])
        unsent = "No job is waiting on it, so nothing will send it. If it is still wanted, run its job again."
        return settled._replace(next_step=unsent) if is_owed else settled
    waits = "The job that stopped here does not go on by itself."
    if is_paused and entry.status != "done":
        return Story("Paused", "wait", settled.happened, waits, f"Lift the pause when it is safe. {_RESUME}")
    return Story("To be resumed", "wait", settled.happened, waits, _RESUME)


def _of_a_doubt(entry: Entry) -> Story:
    is_lost = entry.error == HOLDER_GONE
    how = (
        "its worker died or went silent" if is_lost else "it ended in an error that does not say whether it got through"
    )
    first = "Make sure that its worker is dead, since a frozen one may still send. Then look" if is_lost else "Look"
    return Story(
        "In doubt",
        "doubt",
        f"It was started, and {how}. It may or may not have happened. {entry.alert or ''}".strip(),
        "Its job waits until you answer. " * bool(entry.stopped_threads)
        + "After a wrong answer, it would be done twice, or never.",
        f"{first} in the system that it calls, for its request, just after it was first sent. "
        "That system may never have been given the key below, so not finding the key proves nothing. "
        "Then say what you found. If you can't tell, leave it.",
    )


def _of_a_settled(entry: Entry) -> Story:
    happened = {"done": "It happened.", "undone": "It has been taken back."}.get(entry.status, "It did not happen.")
    if not entry.attempts and entry.status == "failed":
        happened = "It has not been sent."
    if entry.erased:
        happened += " What it said of anyone has been erased, and only what stops a repeat is left."
    elif entry.pruned:
        happened += " Its details have been pruned."
    return Story("Not sent" if happened.startswith("It has not") else STATUSES[entry.status], "calm", happened)
