"""A mirror, a rollback or a commit that is slow, or that meets an entry which has been through a lot."""

import contextlib
import sqlite3

import pytest
from support.modes import thread
from support.plans import JOB, Job
from support.shop import NOW, ORDER, Order, charge_node, only

from guardednodes import (
    Applied,
    CannotUndo,
    Irreversible,
    Isolated,
    LedgerError,
    Plan,
    Reversible,
    SQLiteLedger,
    commit_node,
    rollback_node,
)


def test_a_duplicate_mirror_undoes_nothing_of_a_job_that_was_brought_back(world, mode, ledger, checkpointer):
    plan = Plan([world.step("a"), world.step("b", Irreversible)])
    mode.invoke(plan.mirror().compile(Job), JOB)
    duplicate = plan.mirror().compile(Job, checkpointer=checkpointer, interrupt_after=["plan.begin"])
    mode.invoke(duplicate, JOB, thread())
    for entry in list(ledger.entries()):
        ledger.redo(entry.id)
    mode.invoke(plan.compile(Job), JOB)
    mode.invoke(duplicate, None, thread())
    mode.invoke(plan.compile(Job), JOB)
    assert (world.journal, list(ledger.check())) == ("+a +b", [])


@pytest.mark.parametrize("by", ["this release", "a release that cleared the mark of a prune"])
def test_a_pruned_entry_that_was_given_a_result_cannot_be_mirrored(by, far, tmp_path):
    ledger = SQLiteLedger(tmp_path / "l.db")
    recovery = Reversible(lambda entry: far.send(f"restore {entry.snapshot}"), lambda state: "before")
    plan = Plan([charge_node(far, ledger, recovery=recovery)])
    plan.compile(Order).invoke(ORDER)
    ledger.prune(NOW)
    ledger.resolve(only(ledger).id, Applied({"receipt": "r"}))
    if by != "this release":
        with contextlib.closing(sqlite3.connect(tmp_path / "l.db")) as db, db:
            db.execute("UPDATE guardednodes_entries_v2 SET fields = json_remove(fields, '$.pruned')")
    with pytest.raises(CannotUndo, match="pruned"):
        plan.mirror().compile(Order).invoke(ORDER)
    assert (plan.compile(Order).invoke(ORDER)["receipt"], far.effects, ledger.prune(NOW)) == ("r", ["A"], 1)


def test_an_entry_does_not_move_on_while_its_undo_is_unrecorded_and_could_be_sent_again(far, tmp_path, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 2.0)
    ledger = SQLiteLedger(tmp_path / "l.db")
    node = charge_node(
        far, ledger, recovery=Reversible(lambda entry: far.send("undo"), repeatable=True, in_flight_for=NOW)
    )
    node(ORDER)
    with contextlib.closing(sqlite3.connect(tmp_path / "l.db")) as rival:
        far.after.append(lambda: rival.execute("BEGIN IMMEDIATE"))
        with pytest.raises(LedgerError, match=r"[Rr]un (the rollback )?again"):
            rollback_node(node)(ORDER)
    rollback_node(node)(ORDER)
    node(ORDER)
    assert (far.effects, list(ledger.check())) == (["A", "undo", "undo", "A"], [])


def test_a_commit_does_not_close_over_a_stage_that_a_redo_made_meanwhile(far, ledger):
    node = charge_node(far, ledger, recovery=Isolated(lambda entry: far.send(f"publish {entry.generation}"), print))
    node(ORDER)
    ledger.redo(only(ledger).id)
    far.before.append(lambda: node(ORDER))
    commit_node(node)(ORDER)
    assert [entry.decision for entry in ledger.check()] == ["committing"]
    commit_node(node)(ORDER)
    assert (far.effects, list(ledger.check())) == (["A", "A", "publish 0", "publish 1"], [])
