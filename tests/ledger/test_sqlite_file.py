"""The SQLite ledger's file."""

import contextlib
import os
import sqlite3
import stat
import tempfile
from pathlib import Path

import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from support.modes import thread
from support.processes import FORK, finish, start
from support.shop import NOW, ORDER, chain, charge_node

from guardednodes import GuardConfigError, LedgerError, SQLiteLedger, open_ledger
from guardednodes._ledger.store import Try


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize("exists", [False, True])
def test_it_is_in_wal_mode_and_only_its_owner_can_read_it(exists, far, tmp_path):
    if exists:
        (tmp_path / "l.db").touch(0o644)
    with SQLiteLedger(tmp_path / "l.db") as ledger:
        charge_node(far, ledger)(ORDER)
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("l.db*")}
    assert modes == {"l.db": 0o600, "l.db-wal": 0o600, "l.db-shm": 0o600}
    assert sql(tmp_path / "l.db", "PRAGMA journal_mode") == [("wal",)]


def test_the_intent_is_synced_and_visible_before_each_effect(far, tmp_path):
    ledger, seen = SQLiteLedger(tmp_path / "l.db"), []

    def look():
        synchronous = ledger._backend.store.query("PRAGMA synchronous", (), Try(1))  # as the last write left it
        seen.append((synchronous, sql(tmp_path / "l.db", "SELECT status FROM guardednodes_entries_v2")[-1]))

    far.before.extend([look, look])
    for order in "AB":
        charge_node(far, ledger)({"order_id": order})
    assert seen == [([(2,)], ("running",))] * 2


def test_home_is_expanded_folders_are_made_and_a_relative_path_is_fixed(far, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ledgers = [SQLiteLedger("~/a/b/l.db"), open_ledger("a/b/l.db"), open_ledger("sqlite:///a/b/l.db")]
    assert not (tmp_path / "a").exists()
    monkeypatch.chdir("/")
    for ledger in ledgers:
        charge_node(far, ledger)(ORDER)
    assert (far.effects, (tmp_path / "a/b/l.db").exists()) == (["A"], True)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_it_shares_a_file_with_the_checkpointer(durability, mode, far, tmp_path):
    def build(saver):
        return chain(charge_node(far, SQLiteLedger(tmp_path / "both.db"), mode), checkpointer=saver)

    for order in "ABAB":
        mode.on_disk(tmp_path / "both.db", build, {"order_id": order}, thread(), durability=durability)
    assert far.effects == ["A", "B"]


def damaged(path):
    with SQLiteLedger(path) as ledger:
        ledger.get("0")
    path.write_bytes(path.read_bytes()[:100] + b"\xff" * 8000)


def newer(path):
    sql(path, "CREATE TABLE guardednodes_format AS SELECT 99 AS version")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("x"), "corrupt, or not a ledger"),
        (lambda path: path.write_text("my notes\n" * 500), "corrupt, or not a ledger"),
        (damaged, "corrupt, or not a ledger"),
        (newer, "newer release"),
        (Path.mkdir, "is a folder"),
    ],
)
def test_a_path_that_holds_something_else_is_refused_and_left_as_it_is(make, message, mode, far, tmp_path):
    make(path := tmp_path / "l.db")
    before = path.is_file() and path.read_bytes()
    with pytest.raises(LedgerError, match=message):
        mode.call(charge_node(far, SQLiteLedger(path), mode), ORDER)
    assert (far.effects, path.is_file() and path.read_bytes()) == ([], before)


@pytest.mark.parametrize("exists", [False, True])
def test_an_unwritable_ledger_stops_the_effect(exists, far):
    def as_a_user(path):
        if os.geteuid() == 0:
            os.setuid(65534)
        with pytest.raises(LedgerError, match="writable"):
            charge_node(far, SQLiteLedger(path))(ORDER)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "l.db")
        if exists:
            with SQLiteLedger(path) as ledger:
                ledger.get("0")
            path.chmod(0o444)
        os.chmod(folder, 0o555)
        assert finish(start(as_a_user, path)) == 0
    assert far.effects == []


def test_a_child_keeps_its_entries_when_the_parent_closes_the_ledger_after_a_fork(far, tmp_path):
    ledger = SQLiteLedger(tmp_path / "l.db")
    node, step = charge_node(far, ledger), FORK.Barrier(2)
    node({"order_id": "parent"})
    child = start(lambda: (node({"order_id": "before"}), step.wait(), step.wait(), node({"order_id": "after"})))
    step.wait()
    ledger.close()
    step.wait()
    assert finish(child) == 0
    assert [entry.parts[0] for entry in ledger.entries()] == far.effects == ["parent", "before", "after"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: SQLiteLedger(":memory:"),
        lambda: SQLiteLedger(""),
        lambda: SQLiteLedger(None),
        lambda: SQLiteLedger("postgresql://host/db"),
        lambda: open_ledger("mysql://host/db"),
        lambda: open_ledger("l.db", schema="x"),
        lambda: SQLiteLedger("l.db", lease=30),
        lambda: SQLiteLedger("l.db", lease=NOW),
        lambda: SQLiteLedger("l.db", serde="json"),
        lambda: SQLiteLedger("l.db", serde=JsonPlusSerializer(pickle_fallback=True)),
    ],
)
def test_a_wrong_argument_is_refused(make):
    with pytest.raises(GuardConfigError):
        make()
