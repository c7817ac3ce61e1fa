"""What becomes of a Postgres server, and of a worker's process, in production."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from support import ROOT, postgres
from support.bank import Bank
from support.modes import Mode, attempt
from support.processes import FORK, eventually, finish, free_port, start
from support.shop import NOW, ORDER, charge_node, only

from guardednodes import LedgerError, PostgresLedger


def one_value(url, sql):
    with psycopg.connect(url) as connection:
        return connection.execute(sql).fetchone()[0]


@pytest.mark.parametrize("setup", ["driver sync", "driver async", "engine sync"])
@pytest.mark.slow_except("driver sync")
def test_after_a_switchover_nothing_is_written_to_the_old_primary(setup, far, own_postgres):
    (via, mode), old = setup.split(), own_postgres
    with postgres.server(primary=old) as new, asyncio.Runner() as runner:
        hosts = {"host": "127.0.0.1,127.0.0.1", "port": f"{old.port},{new.port}", "target_session_attrs": "read-write"}
        either = psycopg.conninfo.make_conninfo(old.url, **hosts)
        bank = Bank({"path_or_url": old.url, "schema": "public"}, via, mode == "async", either)
        deposit = (lambda id: runner.run(bank.guard()(id))) if bank.is_async else bank.guard()
        deposit("before"), charge_node(far, bank.ledger)({"order_id": "before"})
        old.set(default_transaction_read_only="on")
        written = one_value(old.url, "SELECT pg_current_wal_flush_lsn()")
        eventually(lambda: one_value(new.url, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
        new.promote()
        for id in ["before", *"12345"]:
            deposit(id), charge_node(far, bank.ledger)({"order_id": id})
        assert bank.paid == ["before"]
        bank.direct = new.url
        assert (bank.paid, far.effects) == ([*"12345", "before"], ["before", *"12345"])
        bank.close()


@pytest.mark.slow_except("^async$")
def test_a_holder_keeps_its_lease_when_the_server_allows_no_new_connection(mode, far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as admin:
        admin.execute("CREATE ROLE worker LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA public TO worker")
    url, short = f"postgresql://worker:x@127.0.0.1:{own_postgres.port}/postgres", timedelta(seconds=1.5)

    def rival(go):
        go.wait()
        with PostgresLedger(own_postgres.url, lease=short) as other:
            charge_node(far, other, reconcile=far.reconcile, in_flight_for=NOW)(ORDER)

    def a_long_send():
        with psycopg.connect(own_postgres.url, autocommit=True) as admin:
            admin.execute("ALTER ROLE worker CONNECTION LIMIT 0")
        go.set()
        for n in range(40):  # its one connection is busy, too
            charge_node(far, ledger)({"order_id": n}), time.sleep(0.1)

    other = start(rival, go := FORK.Event())
    far.before.append(a_long_send)
    with PostgresLedger(url, lease=short) as ledger:
        mode.call(charge_node(far, ledger, mode), ORDER)
    assert (finish(other), far.effects.count("A")) == (0, 1)


@pytest.mark.parametrize("opener", ["postgres"], indirect=True)
@pytest.mark.slow
def test_a_busy_worker_that_is_frozen_at_any_moment_holds_no_lock(opener):
    url = psycopg.conninfo.make_conninfo(opener.where["path_or_url"], application_name=opener.where["schema"])
    theirs = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{opener.where['schema']}'"

    def work():
        far = type("Quick", (), {"send": lambda *args, **kwargs: "r"})()
        node = charge_node(far, PostgresLedger(url, schema=opener.where["schema"]), Mode("async"))

        async def in_turn(task):
            for n in range(10**9):
                await node({"order_id": f"{task} {n}"})

        async def main():
            await asyncio.gather(*map(in_turn, range(200)))

        asyncio.run(main())

    ledger, worker = opener(), start(work)
    try:
        eventually(lambda: next(ledger.entries(), None))
        for _ in range(40):
            time.sleep(0.03)
            os.kill(worker.pid, signal.SIGSTOP)
            locks = f"{theirs} AND backend_xid IS NOT NULL"
            eventually(lambda locks=locks: not one_value(opener.where["path_or_url"], locks), 3)
            os.kill(worker.pid, signal.SIGCONT)
        assert worker.is_alive() and one_value(opener.where["path_or_url"], theirs)
    finally:
        worker.kill()


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("setup", ["driver sync", "driver async", "engine sync"])
@pytest.mark.slow
def test_while_the_synchronous_standby_is_down_no_deposit_succeeds_and_no_backend_is_stranded(setup, own_postgres):
    via, mode = setup.split()
    bank = Bank({"path_or_url": own_postgres.url, "schema": "public"}, via, mode == "async")
    own_postgres.set(synchronous_standby_names="absent")
    for id in "AB":
        with pytest.raises(LedgerError, match="both committed, or neither"):
            bank.call(bank.guard(), id)
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    eventually(lambda: not one_value(own_postgres.url, waiting), 10)
    own_postgres.set(synchronous_standby_names="")
    assert ([bank.call(bank.guard(), id) for id in "AB"], bank.paid) == (["paid A", "paid B"], ["A", "B"])
    bank.close()


@pytest.mark.usefixtures("impatient")
def test_a_statement_timeout_that_ends_the_wait_for_a_standby_lets_nothing_be_sent(far, own_postgres):
    with PostgresLedger(own_postgres.url) as ledger:
        ledger.get("0")
        own_postgres.set(synchronous_standby_names="absent", statement_timeout="200ms", client_min_messages="error")
        assert (type(attempt(charge_node(far, ledger), ORDER)), far.effects) == (LedgerError, [])
        own_postgres.set(synchronous_standby_names="")
        charge_node(far, ledger)(ORDER)
        assert (far.effects, only(ledger).status) == (["A"], "done")


APP = """
import os, pathlib, time, guardednodes
from support import far_end, shop
far = far_end.FarEnd(pathlib.Path(os.environ["FAR"]))
ledger = guardednodes.open_ledger(os.environ["LEDGER"], schema=os.environ["SCHEMA"] or None)
node = shop.charge_node(far, ledger)
node({"order_id": "at the start"})

def app(environ, start_response):
    far.before.append(lambda: time.sleep(0.05))
    receipt = node({"order_id": environ["QUERY_STRING"]})["receipt"]
    start_response("200 OK", [])
    return [receipt.encode()]
"""


@pytest.mark.parametrize("opener", ["sqlite", "postgres", "pgbouncer", "redis"], indirect=True)  # PyMongo does not
@pytest.mark.slow
def test_it_works_in_a_gevent_worker_that_was_forked_before_it_was_patched(far, opener, tmp_path):
    (tmp_path / "shop_app.py").write_text(APP)
    address = f"127.0.0.1:{free_port()}"
    settings = {"FAR": far.path, "LEDGER": opener.where["path_or_url"], "SCHEMA": opener.where.get("schema", "")}
    environment = {**os.environ, **settings, "PYTHONPATH": ROOT / "tests", "HOME": tmp_path}
    command = [sys.executable, "-m", "gunicorn", "-k", "gevent", "--preload", "-b", address, "shop_app:app"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(order):
        return direct.open(f"http://{address}/?{order}", timeout=30).read()

    def is_up():
        with contextlib.suppress(OSError):
            return get("0")

    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            eventually(is_up)
            with ThreadPoolExecutor(20) as clients:
                receipts = list(clients.map(get, [n // 2 for n in range(80)]))
        finally:
            server.terminate()
    assert receipts[::2] == receipts[1::2]
    assert sorted(far.effects) == sorted(["at the start", *map(str, range(40))])
