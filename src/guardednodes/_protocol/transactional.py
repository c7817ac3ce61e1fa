"""An attempt whose effect is SQL on the ledger's own database. It commits with its entry, so it leaves no doubt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from .._model.changes import Change, Mark
from .._model.errors import EffectPaused, EffectRunning, GuardConfigError, GuardError, LedgerError, NoVerdict
from .._model.record import Record
from .._model.verdicts import NotApplied
from .ops import LOOK_AGAIN, Act, Next, NotStarted, Report, Steps, Transacted, Transaction, Unanswered, Write
from .outcome import accepted
from .pausing import act_unless_paused, hold
from .policy import Outcome, Visit
from .reports import Attempt, Ending, Moment, change_for

_MOST_LOST_COMMITS = 3


def attempt_in_transaction(
    visit: Visit, change: Change, needs: Sequence[Record], marks: Sequence[Mark], pauses: str
) -> Steps[Outcome | Literal[Next.LOOK_AGAIN]]:
    """The needs and the marks are written last, so that no lock on them is held while the effect runs."""
    assert visit.act is not None
    policy, key = visit.policy, change.fields["key"]

    def conclude(held: Record, result: Any) -> Write | None:
        if isinstance(result, NotApplied):
            return None
        try:
            data = visit.encode_result(accepted("", policy.accept, result), " ran, but its result")
        except GuardError as error:
            raise type(error)(f"{visit.label}{error} Its transaction was rolled back.") from error.__cause__
        ended = Attempt(visit, held, False, Ending.SUCCEEDED, None, data)
        return Write("outcome", [change_for(ended, Moment(held, visit.parent, held.updated_at))], needs, marks)

    transaction = Transaction(policy.transaction, visit.label, change, policy.wait, conclude, policy.result_in)
    effect = Act(visit.act, visit.act_is_async, policy.name, key, transaction=transaction)
    while True:
        try:
            transacted = yield from act_unless_paused(visit, effect, pauses)
            break
        except EffectPaused as paused:  # that of a guard inside it, whose own stop has been rolled back too
            return (yield from hold(visit, change.old, paused))
        except Unanswered:
            # A read would miss a commit that is still on its way. The same intent waits for it, and then fails.
            visit.lost_commits += 1
            if visit.lost_commits == _MOST_LOST_COMMITS:
                raise
        except NotStarted as stopped:
            assert stopped.reason is not None  # it has no `start_by`
            if isinstance(stopped.reason, EffectPaused):
                return (yield from hold(visit, change.old, stopped.reason))
            raise stopped.reason from None
        except NoVerdict as unsure:
            text = f"{visit.label} ran, but {unsure}, so its transaction was rolled back. Give a verdict on any result."
            raise GuardConfigError(text) from unsure.error
    if not isinstance(transacted, Transacted):
        if visit.lost_commits:  # that commit may have been made, and its wait for a standby cut short
            yield Write("sync")
        return LOOK_AGAIN
    is_refused = isinstance(result := transacted.result, NotApplied)
    yield Report("failed" if is_refused else "acted", policy.name, key, visit.id)
    result = accepted(visit.label, policy.accept, result.update if is_refused else result)
    return Outcome("refused" if is_refused else "acted", result, key)


def minding_lost_commits(visit: Visit, steps: Steps[Outcome]) -> Steps[Outcome]:
    """Once a commit has gone unanswered, no later error may say that nothing was done."""
    try:
        return (yield from steps)
    except (LedgerError, EffectRunning, EffectPaused) as error:
        if not visit.lost_commits:
            raise
        raise LedgerError(
            f"{visit.label} lost its connection as it committed, and could not find out how that ended. Its writes and "
            "its entry were both committed, or neither was. Run again: it replays or acts, whichever is right."
        ) from error
