"""No effect on an intent that others can't see: what people do to a SQLite file while a worker has it open."""

import contextlib
import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import ROOT
from support.modes import attempt
from support.processes import finish, start
from support.shop import charge_node

from guardednodes import LedgerError, SQLiteLedger
from guardednodes._stores import sqlite, sqlite_files

LOOK = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(*db.execute(sys.argv[2]).fetchone()); db.close()"


def from_outside(path, sql="SELECT count(*) FROM guardednodes_entries_v2"):
    """As `guardednodes check` does, it opens the file and closes it."""
    return subprocess.check_output([sys.executable, "-S", "-c", LOOK, path, sql], text=True).strip()


def deliver(node, mode, orders):
    return [attempt(mode.call, node, {"order_id": order}) for order in orders]


def deliver_elsewhere(far, path, orders):
    code = (
        "import pathlib, sys, guardednodes; from support import far_end, shop\n"
        "node = shop.charge_node(far_end.FarEnd(pathlib.Path(sys.argv[1])), guardednodes.SQLiteLedger(sys.argv[2]))\n"
        "for order in sys.argv[3:]: node({'order_id': order})"
    )
    subprocess.run([sys.executable, "-c", code, far.path, path, *orders], cwd=ROOT / "tests", check=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger" / "l.db"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the lock that survives a copy")
@pytest.mark.slow_except("^sync")
def test_a_worker_that_copies_its_own_files_goes_on_and_repeats_nothing(mode, far, path, tmp_path):
    node, orders = charge_node(far, SQLiteLedger(path), mode), ["0"]
    deliver(node, mode, orders)
    shutil.copytree(path.parent, tmp_path / "backup")
    looks = threading.Thread(target=lambda: [from_outside(path) for _ in range(10)])
    looks.start()
    while looks.is_alive():  # so that some intents are written just as another process closes the file
        orders.append(str(len(orders)))
        mode.call(node, {"order_id": orders[-1]})
    deliver_elsewhere(far, path, orders)
    assert (far.effects, from_outside(path, "PRAGMA integrity_check")) == (orders, "ok")


@pytest.mark.parametrize("then", ["close", "fork", "exit"])
@pytest.mark.slow
def test_where_a_copy_does_cost_the_log_nothing_more_is_sent_and_nothing_is_damaged(then, far, path, tmp_path):
    code = f"""
import os, pathlib, shutil, sys, guardednodes
from support import far_end, modes, shop
guardednodes._stores.sqlite_files._Files.pin = lambda *_: None  # as on a system without such locks
far, path = far_end.FarEnd(pathlib.Path(sys.argv[1])), sys.argv[2]
ledger = guardednodes.SQLiteLedger(path)
for order in range(20): shop.charge_node(far, ledger)({{"order_id": f"early {{order}}"}})
shutil.copy(path, path + ".backup")
print(flush=True); input()
for it in ledger, guardednodes.SQLiteLedger(path):
    print(modes.attempt(shop.charge_node(far, it), {{"order_id": "late"}}))
if {then!r} == "close": ledger.close()
if {then!r} == "fork" and os.fork(): os.wait()
"""
    command = [sys.executable, "-c", code, far.path, path]
    with subprocess.Popen(command, cwd=ROOT / "tests", stdin=-1, stdout=-1, text=True) as worker:
        worker.stdout.readline()
        assert from_outside(path) == "20"
        has_lost_log = not Path(f"{path}-wal").exists()
        assert has_lost_log or sqlite3.sqlite_version_info >= (3, 51)  # a recent SQLite keeps it by itself
        orders = [f"early {n}" for n in range(20)] + [f"other {n}" for n in range(100)] + ["late"]
        deliver_elsewhere(far, path, orders[:-1])
        assert (worker.communicate("\n")[0].count("restart this process") >= 2) == has_lost_log
    deliver_elsewhere(far, path, orders)
    assert (far.effects, from_outside(path, "PRAGMA integrity_check")) == (orders, "ok")


def backup(path, to):
    with contextlib.closing(sqlite3.connect(path)) as source, contextlib.closing(sqlite3.connect(to)) as copy:
        source.backup(copy)
    return to


def replace(path):
    copy = backup(path, path.with_name("copy"))
    for end in ("-wal", "-shm"):
        Path(f"{path}{end}").unlink(missing_ok=True)
    copy.replace(path)


HARMS = {
    "deleted": Path.unlink,
    "folder deleted": lambda path: shutil.rmtree(path.parent),
    "renamed": lambda path: path.rename(path.with_name("old")),
    "replaced": replace,
    "log deleted": lambda path: Path(f"{path}-wal").unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_file_that_is_changed_under_a_worker_stops_its_effects(harm, mode, far, path):
    ledger = SQLiteLedger(path)
    node = charge_node(far, ledger, mode)
    deliver(node, mode, "A")
    HARMS[harm](path)
    errors = deliver(node, mode, "ABC")
    ledger.close()
    errors += deliver(node, mode, "D")
    assert far.effects == ["A"]
    assert all(type(error) is LedgerError and "restart this process" in str(error) for error in errors)


def test_a_file_that_goes_as_the_intent_is_written_stops_that_effect(far, path, monkeypatch):
    write = sqlite._write
    monkeypatch.setattr(sqlite, "_write", lambda *args: (write(*args), path.unlink(missing_ok=True))[0])
    with pytest.raises(LedgerError, match="deleted or replaced"):
        charge_node(far, SQLiteLedger(path))({"order_id": "A"})
    assert far.effects == []


def test_a_fork_does_not_make_a_worker_forget_which_file_it_had(mode, far, path):
    node = charge_node(far, SQLiteLedger(path), mode)
    deliver(node, mode, "A")
    finish(start(lambda: None))
    path.unlink()
    SQLiteLedger(path).get("0")
    assert ([type(error) for error in deliver(node, mode, "A")], far.effects) == ([LedgerError], ["A"])


def test_a_link_that_is_pointed_at_another_file_stops_effects(far, path, tmp_path):
    SQLiteLedger(path).get("0")
    (link := tmp_path / "link.db").symlink_to(path)
    node = charge_node(far, SQLiteLedger(link))
    node({"order_id": "A"})
    link.unlink()
    link.symlink_to(backup(path, tmp_path / "new.db"))
    assert (type(attempt(node, {"order_id": "B"})), far.effects) == (LedgerError, ["A"])


@pytest.mark.parametrize("closes", [False, True])
def test_a_file_that_is_deleted_on_purpose_can_be_started_afresh(closes, far, path):
    charge_node(far, ledger := SQLiteLedger(path))({"order_id": "A"})
    if closes:
        ledger.close()
    path.unlink()
    charge_node(far, ledger if closes else SQLiteLedger(path))({"order_id": "A"})
    assert (far.effects, from_outside(path)) == (["A", "A"], "1")


def test_closing_a_ledger_leaves_a_checkpointer_on_its_file_with_its_locks(far, path):
    with SQLiteLedger(path) as ledger:
        charge_node(far, ledger)({"order_id": "A"})
        other = sqlite3.connect(path, isolation_level=None)
        other.execute("CREATE TABLE theirs (n)")
    from_outside(path)
    other.execute("INSERT INTO theirs VALUES (1)")
    assert from_outside(path, "SELECT count(*) FROM theirs") == "1"
    other.close()


def test_ledgers_whose_folders_go_before_they_are_closed_leave_no_descriptors(far, path):
    before = len(os.listdir("/dev/fd"))
    for number in range(20):
        with SQLiteLedger(path) as ledger:
            charge_node(far, ledger)({"order_id": number})
            shutil.rmtree(path.parent)
    del ledger
    gc.collect()
    assert len(os.listdir("/dev/fd")) < before + 20


def test_closed_ledgers_leave_one_file_each_and_no_descriptors(far, tmp_path):
    before = len(os.listdir("/dev/fd"))
    for number in range(20):
        with SQLiteLedger(tmp_path / f"{number}.db") as ledger:
            charge_node(far, ledger)({"order_id": number})
    assert (len(os.listdir("/dev/fd")) <= before, len(list(tmp_path.glob("*.db*")))) == (True, 20)


def test_the_collector_may_close_dropped_connections_at_any_step_of_opening_and_closing_another(tmp_path):
    def connect(name):
        (path := tmp_path / f"{name}.db").touch()
        return sqlite_files.Connection(str(path), lambda: sqlite3.connect(path, check_same_thread=False))

    usual, before = gc.get_threshold(), len(os.listdir("/dev/fd"))
    try:
        for allocations in range(1, 80, 2):
            gc.set_threshold(0)
            dropped = [connect(number) for number in range(20)]
            dropped.append(dropped)
            spare = [(allocations, number) for number in range(2000)]  # so that each new pair counts as an allocation
            del dropped
            gc.set_threshold(gc.get_count()[0] + allocations)
            connect("new").close()
            del spare
    finally:
        gc.set_threshold(*usual)
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before
