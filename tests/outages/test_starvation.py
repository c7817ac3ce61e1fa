"""Whatever else waits in a worker, its leases are renewed and its outcomes are recorded."""

import contextlib
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from support.modes import attempt
from support.processes import eventually, finish, start
from support.tables import run_sql

from guardednodes import LedgerError, PostgresLedger, SQLiteLedger, guarded_function

SHORT = {"lease": timedelta(seconds=1.5)}
on_sqlite = pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("opener", ["postgres"], indirect=True)


def guard(ledger, name, effect=lambda: None, **options):
    return guarded_function(lambda id: effect(), name=name, key="id", ledger=ledger, **options)


@contextlib.contextmanager
def holding(ledger):
    """An effect is under way."""
    began, may_end = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        holder = pool.submit(guard(ledger, "long", lambda: (began.set(), may_end.wait(60))), "A")
        try:
            assert began.wait(30)
            yield
        finally:
            may_end.set()
    holder.result()


def lapses_within(seconds, where):
    ends, query = time.time() + seconds, "SELECT lease_until FROM guardednodes_entries_v2 WHERE name = 'long'"
    while (now := time.time()) < ends:
        if run_sql(where, query)[0][0] < now:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.usefixtures("impatient")
def test_a_transaction_that_is_refused_a_connection_leaves_a_holder_its_own(own_postgres):
    direct = {"path_or_url": own_postgres.url, "schema": "public"}
    run_sql(direct, "CREATE ROLE worker LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA public TO worker")
    url = psycopg.conninfo.make_conninfo(own_postgres.url, user="worker", password="x")
    with PostgresLedger(url, **SHORT) as ledger, holding(ledger):
        run_sql(direct, "ALTER ROLE worker CONNECTION LIMIT 0")
        assert type(attempt(guard(ledger, "deposit", transaction=True), "A")) is LedgerError
        assert not lapses_within(2, direct)


@on_postgres
@pytest.mark.slow
def test_calls_that_wait_for_a_pool_hold_up_no_renewal(opener):
    with (
        ConnectionPool(opener.where["path_or_url"], min_size=1, open=True) as pool,
        PostgresLedger(pool, schema=opener.where["schema"], **SHORT) as ledger,
        holding(ledger),
        ThreadPoolExecutor(100) as callers,
        pool.connection(),
    ):
        for n in range(60):
            callers.submit(guard(ledger, "short"), n)
            assert not lapses_within(0.1, opener.where)


@on_sqlite
def test_writes_that_wait_for_a_transaction_leave_its_reads_a_turn(opener):
    ledger, is_inside, both_began = opener(), threading.Event(), threading.Barrier(3)

    def send_for(seconds):
        guard(ledger, "mail", lambda: (both_began.wait(), is_inside.wait(), time.sleep(seconds)))(str(seconds))

    inner = guard(ledger, "inner", transaction=True)
    with ThreadPoolExecutor() as pool:
        pool.map(send_for, [0, 0.1])
        both_began.wait()
        guard(ledger, "outer", lambda: (is_inside.set(), time.sleep(0.4), inner("A")), transaction=True)("A")
    assert [entry.status for entry in ledger.entries()] == ["done"] * 4


@pytest.mark.parametrize("opener", ["sqlite", "postgres", "pgbouncer"], indirect=True)
def test_an_effect_that_has_begun_needs_no_new_thread(opener, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway._LINGER", 0.05)

    def refuse(self):
        raise RuntimeError("can't start new thread")

    def effect():
        threading.Thread.start = refuse
        return lapses_within(2, opener.where)

    opener().get("0")
    assert finish(start(lambda: sys.exit(guard(opener(**SHORT), "long", effect)("A")))) == 0
    assert [entry.status for entry in opener().entries()] == ["done"]


@on_sqlite
def test_a_lease_is_renewed_while_an_exit_handler_waits_for_its_effect(opener):
    program = f"""
import atexit, datetime, threading, time
atexit.register(lambda: (print(flush=True), input()))
import guardednodes
ledger = guardednodes.SQLiteLedger({str(opener.where["path_or_url"])!r}, lease={SHORT["lease"]!r})
began = threading.Event()
long = guardednodes.guarded_function(lambda id: began.set() or time.sleep(60), name="long", key="id", ledger=ledger)
threading.Thread(target=long, args="A", daemon=True).start()
began.wait()"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as worker:
        worker.stdout.readline()
        assert not lapses_within(2, opener.where)
        worker.communicate(b"\n")


@on_sqlite
def test_a_slow_log_handler_holds_up_no_other_ledgers_renewals(opener, locked, tmp_path, monkeypatch):
    is_logging, may_go_on, handler = threading.Event(), threading.Event(), logging.Handler(logging.WARNING)
    handler.emit = lambda record: (is_logging.set(), may_go_on.wait(10))
    monkeypatch.setattr(logging.getLogger("guardednodes"), "handlers", [handler])
    healthy = SQLiteLedger(tmp_path / "other.db", **SHORT)
    with healthy, holding(healthy), holding(opener(**SHORT)), locked():
        eventually(is_logging.is_set)
        assert not lapses_within(2, {"path_or_url": tmp_path / "other.db"})
        may_go_on.set()
