"""A ledger in any released format opens whole, and still stops repeats. The dumps are never edited."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
from support.modes import attempt, thread
from support.shop import ORDER, chain, charge_node

from guardednodes import (
    EffectInDoubt,
    EffectUndone,
    LedgerError,
    Reversible,
    SQLiteLedger,
    idempotency_key,
    rollback_node,
)
from guardednodes._ledger.sql.schema import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_ledger_opens(version, far, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((Path(__file__).parent / f"formats/{version}.sql").read_text())
    ledger = SQLiteLedger(tmp_path / "old.db")
    assert [(entry.name, entry.status, len(entry.history)) for entry in ledger.entries()] == [
        ("pruned", "done", 0),
        ("done", "done", 2),
        ("doubt", "in_doubt", 2),
        ("refused", "failed", 2),
        ("undoing", "undoing", 4),
        ("undoing:undo", "in_doubt", 2),
        ("mirrored", "undone", 2),
    ]
    done = charge_node(far, ledger, name="done", request="amount")
    assert done(ORDER) == {"receipt": "r1", "charged": True}
    assert "receipt" not in chain(done).invoke({**ORDER, "charged": True}, thread("t"))  # its mark says skip
    errors = [type(attempt(charge_node(far, ledger, name=name), ORDER)) for name in ("pruned", "doubt", "mirrored")]
    assert (errors, far.effects) == ([LedgerError, EffectInDoubt, EffectUndone], [])

    charge_node(far, ledger, name="refused")(ORDER)
    undo = Reversible(lambda entry: far.send(entry.snapshot.decode()), repeatable=True)
    rollback_node(charge_node(far, ledger, name="undoing", recovery=undo))(ORDER)
    assert (far.effects, far.keys[0]) == (["A", "old"], idempotency_key("refused", "A", generation=1))
