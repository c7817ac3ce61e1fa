"""What every ledger does, on each database, and behind PgBouncer."""

import asyncio
import dataclasses
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from support.modes import attempt, thread
from support.processes import FORK, die, eventually, finish, run_until_killed, start
from support.shop import DAY, NOW, ORDER, Order, chain, charge_node, only
from support.tables import set_format

from guardednodes import (
    Applied,
    CannotUndo,
    EffectInDoubt,
    EffectRunning,
    GuardConfigError,
    Isolated,
    KeyConflict,
    LedgerError,
    NotApplied,
    Plan,
    Reversible,
    RollbackStuck,
    commit_node,
    guarded_node,
    idempotency_key,
    rollback_node,
)

ID = idempotency_key("shop.charge", "A")


@pytest.fixture
def ledger(opener):
    return opener()


def test_an_entry_records_the_effect_and_each_change(mode, far, ledger):
    far.after.append(ConnectionError("no reply"))
    graph = chain(charge_node(far, ledger, mode, request="amount", dedupes_for=DAY))
    for _ in range(3):
        attempt(mode.invoke, graph, ORDER, thread(7))
    entry = only(ledger)
    assert entry == ledger.get(ID) == ledger.get(ID[:6].upper())
    assert (entry.id, entry.key, entry.name, entry.parts, entry.thread_id) == (ID, ID, "shop.charge", ("A",), "7")
    assert (entry.status, entry.attempts, entry.request, entry.update) == (
        "done",
        2,
        {"amount": 5},
        {"receipt": "rcpt-1"},
    )
    assert [event["status"] for event in entry.history] == ["running", "in_doubt", "running", "done"]
    assert entry.history[0]["task"] and entry.history[1]["error"] == "ConnectionError: no reply"
    assert entry.created_at < entry.updated_at
    assert "rcpt-1" not in repr(entry)
    with pytest.raises(dataclasses.FrozenInstanceError):
        entry.status = "failed"
    assert far.effects == ["A"]


def test_entries_are_filtered_and_come_oldest_first(far, ledger, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.scans.PAGE", 2)
    far.after.extend([None, ConnectionError()])
    for order, name, id in [("A", "x", 1), ("B", "x", 2), ("C", "y", 1), ("D", "y", 2), ("E", "x", 1)]:
        attempt(chain(charge_node(far, ledger, name=name)).invoke, {"order_id": order}, thread(id))

    def found(**filters):
        return "".join(entry.parts[0] for entry in ledger.entries(**filters))

    assert [found(), found(name="x"), found(thread_id=1), found(status="in_doubt")] == ["ABCDE", "ABE", "ACE", "B"]
    assert [found(name="y", thread_id="2", status="done"), found(older_than=DAY), found(older_than=NOW)] == [
        "D",
        "",
        "ABCDE",
    ]
    assert ledger.get("f" * 12) is ledger.get("") is ledger.get("%") is None
    with pytest.raises(GuardConfigError, match="in_doubt"):
        ledger.entries(status="doubt")


def test_any_text_is_stored_as_text(far, ledger):
    nasty = "'; DROP TABLE guardednodes_entries_v2; -- %s ? \0 \x1b[2J é😀"
    far.after.append(ConnectionError(nasty + "\ud800"))
    attempt(chain(charge_node(far, ledger)).invoke, {"order_id": nasty}, thread(nasty))
    assert [entry.parts for entry in ledger.entries(thread_id=nasty)] == [(nasty,)]
    assert ledger.resolve(only(ledger).id, Applied(), reason=nasty).history[-1]["reason"] == nasty


@pytest.mark.slow_except("sqlite")
def test_eight_processes_race_over_200_keys_in_a_new_ledger(far, opener):
    ready = FORK.Barrier(8)

    def work(seed):
        node = charge_node(far, opener())
        orders = list(range(200))
        if seed % 2:
            random.Random(seed).shuffle(orders)
        ready.wait()
        receipts = {order: node({"order_id": order})["receipt"] for order in orders}
        assert receipts == {order: f"rcpt-{n}" for n, order in enumerate(far.effects, 1)}

    assert [finish(process) for process in [start(work, seed) for seed in range(8)]] == [0] * 8
    assert sorted(far.effects) == list(range(200))


def test_one_object_serves_threads_event_loops_and_forks(mode, far, ledger):
    node = charge_node(far, ledger, mode)

    def work(orders=range(20)):
        return [mode.call(node, {"order_id": order}) for order in orders]

    work(range(5))
    children = [start(work) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        assert all(len(run.result()) == 20 for run in [pool.submit(work) for _ in range(4)])
    assert [finish(child) for child in children] == [0, 0]
    assert sorted(far.effects) == list(range(20))


def test_a_dead_holder_on_this_host_is_noticed_long_before_its_lease_ends(far, opener):
    ledger = opener(lease=DAY)
    zombie = start(lambda: (far.after.append(die), charge_node(far, ledger)(ORDER)))
    eventually(lambda: far.effects)
    with pytest.raises(EffectInDoubt, match="holder died"):
        charge_node(far, ledger)(ORDER)
    finish(zombie)


def test_a_live_holder_is_not_resolved_or_redone(far, ledger):
    errors = []
    far.before.append(lambda: errors.extend([attempt(ledger.resolve, ID, NotApplied()), attempt(ledger.redo, ID)]))
    far.after.append(lambda: errors.extend(ledger.check()))
    charge_node(far, ledger)(ORDER)
    assert [type(error) for error in errors] == [EffectRunning, LedgerError]


@pytest.mark.parametrize("far_end", ["dedupes", "has no keys", "is checked by a person"])
def test_a_worker_frozen_past_its_lease_causes_no_second_effect_and_overwrites_nothing(far_end, far, opener):
    ledger = opener(lease=timedelta(seconds=0.5))
    guard = {"dedupes_for": DAY} if far_end == "dedupes" else {}

    def frozen():
        faults = far.after if far_end == "is checked by a person" else far.before
        faults.append(lambda: os.kill(os.getpid(), signal.SIGSTOP))
        assert charge_node(far, ledger, **guard)(ORDER)["receipt"] == "rcpt-1"

    worker = start(frozen)
    try:
        eventually(lambda: list(ledger.entries(status="in_doubt")))
        result = attempt(charge_node(far, ledger, **guard), ORDER)
        assert isinstance(result, dict if far_end == "dedupes" else EffectInDoubt)
        if far_end == "is checked by a person":
            ledger.resolve(ID, Applied({"receipt": "by hand"}))
    finally:
        os.kill(worker.pid, signal.SIGCONT)
    assert finish(worker) == 0
    entry = only(ledger)
    assert (far.effects, entry.status) == (["A"], "done")
    assert entry.update["receipt"] == ("by hand" if far_end == "is checked by a person" else "rcpt-1")
    assert entry.history[-1]["event"] == ("succeeded" if far_end == "has no keys" else "late_success")


def test_a_late_success_that_cannot_have_been_deduplicated_is_logged_as_an_error(far, opener, caplog):
    ledger = opener(lease=timedelta(seconds=0.5))
    ledger._backend.leases.renew = lambda lease, record: None

    def take_over():
        charge_node(far, opener(), reconcile=far.reconcile, in_flight_for=NOW)(ORDER)

    far.before.append(lambda: finish(start(take_over)))
    charge_node(far, ledger)(ORDER)
    assert [record.decision for record in caplog.records if record.levelname == "ERROR"] == ["late_success"]
    assert only(ledger).update == {"receipt": "rcpt-1"}


def test_resolve_keeps_who_and_why_and_refuses_what_is_not_in_doubt(far, ledger):
    run_until_killed(lambda: (far.after.append(die), charge_node(far, ledger)(ORDER)))
    for verdict, message in ((True, "must be Applied"), (Applied("r"), "state update")):
        with pytest.raises(GuardConfigError, match=message):
            ledger.resolve(ID, verdict)
    with pytest.raises(LedgerError, match="in doubt"):
        ledger.redo(ID)
    event = ledger.resolve(ID, Applied({"receipt": "r"}), reason="seen", by="on call").history[-1]
    assert (event["by"], event["reason"]) == ("on call", "seen")
    for id, message in ((ID, "no doubt to settle"), ("abc", "no entry")):
        with pytest.raises(LedgerError, match=message):
            ledger.resolve(id, NotApplied())
    assert (charge_node(far, ledger)(ORDER)["receipt"], far.effects) == ("r", ["A"])


def test_redo_permits_one_repeat_under_a_new_key(far, ledger, checkpointer):
    graph = chain(charge_node(far, ledger, request="amount"), checkpointer=checkpointer)
    graph.invoke(ORDER, thread())
    ledger.redo(ID)
    ledger.redo(ID)
    assert [graph.invoke({"amount": 9}, thread())["receipt"] for _ in range(2)] == ["rcpt-2"] * 2
    assert far.keys == [ID, idempotency_key("shop.charge", "A", generation=1)]


def test_redo_moves_a_failed_entry_off_a_key_that_holds_a_stored_error(far, ledger):
    node = charge_node(far, ledger, in_flight_for=NOW)
    far.before.append(ConnectionError())
    attempt(node, ORDER)
    ledger.resolve(ID, NotApplied())
    ledger.redo(ID)
    node(ORDER)
    assert far.keys == [idempotency_key("shop.charge", "A", generation=1)]


def test_check_finds_open_work_and_prune_leaves_it_alone(far, ledger):
    def fail(entry):
        raise ConnectionError

    charge_node(far, ledger, name="settled", request="amount")(ORDER)
    far.after.append(ConnectionError())
    attempt(charge_node(far, ledger, name="doubt"), ORDER)
    charge_node(far, ledger, name="undecided", recovery=Reversible(fail))(ORDER)
    for name, decide, recovery in (
        ("stuck", rollback_node, Reversible(fail)),
        ("staged", commit_node, Isolated(fail, fail)),
    ):
        node = charge_node(far, ledger, name=name, recovery=recovery)
        node(ORDER)
        assert isinstance(attempt(decide(node), ORDER), RollbackStuck | ConnectionError)
    assert [entry.name for entry in ledger.check()] == ["doubt", "stuck", "stuck:undo", "staged", "staged:promote"]
    assert list(ledger.check(DAY)) == []

    before, steps = list(ledger.entries()), []
    assert (ledger.prune(DAY), ledger.prune(NOW, dry_run=True), list(ledger.entries())) == (0, 1, before)
    assert (ledger.prune(NOW, progress=lambda *step: steps.append(step)), steps, ledger.prune(NOW)) == (
        1,
        [(1, 1.0)],
        0,
    )
    pruned, *rest = ledger.entries()
    assert (pruned.status, pruned.request, pruned.update, pruned.history, rest) == ("done", None, None, (), before[1:])
    with pytest.raises(LedgerError, match=r"already done.*pruned"):
        charge_node(far, ledger, name="settled", request="amount")(ORDER)
    with pytest.raises(KeyConflict, match="pruned"):
        charge_node(far, ledger, name="settled", request="amount")({**ORDER, "amount": 1})
    assert len(far.effects) == 5


def test_a_pruned_plan_cannot_be_mirrored(far, ledger):
    plan = Plan([charge_node(far, ledger, recovery=Reversible(lambda entry: far.send("undo")))])
    plan.compile(Order).invoke(ORDER)
    assert ledger.prune(NOW) == 1
    with pytest.raises(CannotUndo, match="pruned"):
        plan.mirror().compile(Order).invoke(ORDER)
    assert far.effects == ["A"]


def test_payloads_go_through_the_serializer(far, opener):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    charge_node(far, opener(serde=serde), request=lambda state: {"big": 2**70})(ORDER)
    assert only(opener(serde=serde)).update == {"receipt": "rcpt-1"}
    with pytest.raises(LedgerError, match=r"serde.*that wrote it"):
        charge_node(far, opener())(ORDER)
    assert far.effects == ["A"]


def test_a_ledger_from_a_newer_release_is_refused(far, opener):
    opener().get("0")
    set_format(opener.where, 99)
    for _ in range(2):
        with pytest.raises(LedgerError, match=r"format 99, from a newer release"):
            charge_node(far, opener())(ORDER)
    assert far.effects == []


def test_create_false_makes_no_ledger(opener):
    for _ in range(2):
        with pytest.raises(LedgerError, match="no ledger"):
            opener(create=False).get(ID)


@pytest.mark.usefixtures("as_other_processes")
def test_many_async_effects_share_a_few_threads_and_keep_their_leases(opener):
    lease = 8 if "mongodb:" in str(opener.where) else 2  # there, a busy machine can take seconds to renew 200
    ledger, done, most = opener(lease=timedelta(seconds=lease)), [], []
    before = threading.active_count()

    @guarded_node(name="c", key="n", request=(), ledger=ledger)
    async def effect(state):
        await asyncio.sleep(lease + 0.5)
        most.append(threading.active_count() - before)
        done.append((state["n"], state["n"] == 0 and await asyncio.to_thread(lambda: list(ledger.check()))))

    async def main():
        await asyncio.gather(*(effect({"n": n}) for n in range(200)))

    asyncio.run(main())
    assert sorted(done) == [(0, []), *((n, False) for n in range(1, 200))]
    assert max(most) <= 12  # the gateway's 8 at the most, the timers', and the test's own


def test_re_sends_do_not_keep_a_doubt_looking_young(far, ledger):
    far.before.extend([ConnectionError(), ConnectionError()])
    node = charge_node(far, ledger, dedupes_for=DAY)
    attempt(node, ORDER)
    time.sleep(0.3)
    attempt(node, ORDER)
    assert [entry.attempts for entry in ledger.check(timedelta(seconds=0.3))] == [2]


@pytest.mark.slow_except("sqlite|^sync-postgres")
def test_an_intent_that_took_longer_than_its_lease_is_not_acted_on(mode, far, opener, monkeypatch):
    ledger = opener(lease=timedelta(seconds=0.2))
    store = ledger._backend.store
    with monkeypatch.context() as patch, pytest.raises(LedgerError, match="nothing was sent"):
        commit = store.commit
        patch.setattr(store, "commit", lambda *args: time.sleep(0.25) or commit(*args))
        mode.call(charge_node(far, ledger, mode), ORDER)
    assert far.effects == []
    mode.call(charge_node(far, opener(), mode), ORDER)
    assert far.keys == [ID]


@pytest.mark.slow_except("postgres")
def test_a_live_holder_whose_renewals_were_held_up_is_not_overtaken(far, opener):
    ledger, others = opener(lease=timedelta(seconds=0.6)), []
    leases, renew = ledger._backend.leases, ledger._backend.leases.renew
    leases.renew = lambda lease, record: None

    def second_worker():
        node = charge_node(far, opener(), reconcile=far.reconcile, in_flight_for=timedelta(seconds=1))
        assert node(ORDER)["receipt"] == "rcpt-1"

    def outage_then_a_slow_send():
        others.append(start(second_worker))
        eventually(lambda: only(ledger).error)
        leases.renew = renew
        time.sleep(1.5)

    far.before.append(outage_then_a_slow_send)
    charge_node(far, ledger)(ORDER)
    assert (finish(others[0]), far.effects) == (0, ["A"])


def test_after_a_run_of_new_keys_an_old_one_is_still_found(far, ledger):
    node = charge_node(far, ledger, request="amount")
    assert [node({**ORDER, "order_id": id})["receipt"][-1] for id in "ABCADB"] == list("123142")
    node({**ORDER, "order_id": "E"})
    with pytest.raises(KeyConflict):
        node({**ORDER, "amount": 6})
    assert far.effects == list("ABCDE")


def test_an_effect_that_finishes_during_a_scan_is_not_shown_as_a_doubt(far, ledger):
    charge_node(far, ledger)({"order_id": "first"})
    scan = ledger.entries()
    far.before.append(lambda: next(scan))  # reads the page, with this effect running
    charge_node(far, ledger)(ORDER)
    assert [entry.status for entry in scan] == ["done"]
