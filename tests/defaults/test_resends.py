"""A doubt is sent again only where the far end would know it for a repeat, and its gate is still open."""

import logging

import pytest
from support.modes import attempt
from support.processes import die, run_until_killed
from support.shop import DAY, NOW, ORDER, only

from guardednodes import (
    Applied,
    EffectInDoubt,
    Irreversible,
    LedgerError,
    NotApplied,
    Reversible,
    RollbackStuck,
    current_key,
    guarded_node,
    rollback_node,
)


@pytest.fixture
def deliver(mode, far, ledger):
    def deliver(key=current_key, **guard):
        def charge(state):
            return {"receipt": far.send("A", sent := key(), dedupe=sent is not None)}

        guard = {"name": "c", "key": "order_id", "request": "amount", "in_flight_for": NOW, **guard}
        return attempt(mode.call, guarded_node(mode.fn(charge), ledger=ledger, **guard), ORDER)

    return deliver


def no_key():
    return None


@pytest.mark.parametrize("first", [no_key, current_key])
@pytest.mark.parametrize("then", [no_key, current_key])
def test_dedupes_for_that_is_added_over_a_doubt_sends_nothing(first, then, deliver, far):
    far.after.append(TimeoutError())
    deliver(first)
    assert "without dedupes_for=" in str(deliver(then, dedupes_for=DAY))
    assert far.effects == ["A"]


def test_nor_after_a_kill(deliver, far):
    far.after.append(die)
    run_until_killed(lambda: deliver(no_key))
    far.after.clear()
    assert isinstance(deliver(dedupes_for=DAY), EffectInDoubt)
    assert far.effects == ["A"]


def test_a_look_up_that_is_added_over_a_doubt_is_believed_only_if_it_needs_no_key(deliver, far):
    far.before.append(TimeoutError())
    deliver(no_key)
    assert "sent without current_key()" in str(deliver(reconcile=far.reconcile))
    by_order = lambda entry: Applied() if entry.parts[0] in far.effects else NotApplied()  # noqa: E731
    assert (deliver(reconcile=by_order), far.effects) == ({"receipt": "rcpt-1"}, ["A"])


def test_an_effect_that_never_reads_its_key_is_not_sent_again(deliver, far):
    far.after.append(TimeoutError())
    deliver(no_key, dedupes_for=DAY)
    assert "own_key=True" in str(deliver(no_key, dedupes_for=DAY))
    assert far.effects == ["A"]


def test_one_with_an_id_of_its_own_is(deliver, far, caplog):
    far.after.append(TimeoutError())
    results = [deliver(lambda: "A", dedupes_for=DAY, own_key=True) for _ in range(2)]
    assert (results[1], far.effects) == ({"receipt": "rcpt-1"}, ["A"])
    assert "key_unread" not in caplog.text


def test_a_success_that_never_read_its_key_is_a_warning(deliver, caplog):
    deliver(no_key, dedupes_for=DAY)
    assert [(it.levelno, it.decision) for it in caplog.records] == [(logging.WARNING, "key_unread")]


def test_a_re_send_after_a_kill_that_shows_the_key_is_not_sent_raises_an_alert(deliver, far, ledger):
    far.after.append(die)
    run_until_killed(lambda: deliver(no_key, dedupes_for=DAY))
    far.after.clear()
    deliver(no_key, dedupes_for=DAY)
    assert "twice" in next(ledger.check()).alert


def test_an_entry_with_no_request_replays_for_any_and_is_not_sent_again_with_one(deliver, far, ledger):
    far.after.append(TimeoutError())
    deliver(dedupes_for=DAY, request=())
    assert "no request=" in str(deliver(dedupes_for=DAY))
    assert deliver(dedupes_for=DAY, request=()) == deliver() == {"receipt": "rcpt-1"}
    assert (only(ledger).attempts, far.effects) == (2, ["A"])


def test_a_closed_gate_leaves_the_doubt_until_it_opens(deliver, far, ledger):
    far.before.append(TimeoutError())
    verdicts = iter([True, "the order is cancelled", True])
    guard = {"dedupes_for": DAY, "recovery": Irreversible(check=lambda state: next(verdicts))}
    deliver(**guard)
    assert "check now refuses it: the order is cancelled" in str(doubt := deliver(**guard))
    assert (type(doubt), only(ledger).status, far.effects) == (EffectInDoubt, "in_doubt", [])
    assert deliver(**guard) == {"receipt": "rcpt-1"}


@pytest.mark.parametrize("own_key", [False, True])
def test_an_undo_needs_its_key_too(own_key, far, ledger):
    undo = Reversible(lambda entry: far.send("undo", entry.key, dedupe=own_key), dedupes_for=DAY, own_key=own_key)
    node = guarded_node(lambda state: {}, name="c", key="order_id", request=(), ledger=ledger, recovery=undo)
    node(ORDER)
    far.after.append(TimeoutError())
    results = [attempt(rollback_node(node), ORDER) for _ in range(2)]
    assert (isinstance(results[1], RollbackStuck), far.effects) == (not own_key, ["undo"])


def test_a_verdict_by_bare_id_is_refused_once_the_effect_has_been_sent_again(deliver, far, ledger):
    far.before.append(TimeoutError())
    far.after.append(TimeoutError())
    deliver()
    ledger.resolve(id := only(ledger).id, NotApplied(), by="ada")
    deliver()
    with pytest.raises(LedgerError, match=r"sent again.*Entry.*--seen"):
        ledger.resolve(id, NotApplied(), by="bob")
    ledger.resolve(ledger.get(id), Applied({"receipt": "rcpt-1"}), by="bob")
    assert (deliver(), far.effects) == ({"receipt": "rcpt-1"}, ["A"])
