"""A commit whose reply is lost is made once, and never leaves a doubt."""

import contextlib
import itertools
import os
import random
import signal
import time
from datetime import timedelta

import psycopg
import pytest
from support import new_ledger_on
from support.bank import Bank
from support.processes import eventually, finish, start
from support.proxy import Proxy

from guardednodes import EffectRunning, LedgerError, PostgresLedger, current_connection, guarded_function


@pytest.fixture(params=["driver sync", "driver async", "engine sync", "engine async"])
def behind_proxy(request, tmp_path, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 3.0)
    via, mode = request.param.split()
    where = new_ledger_on("postgres", request, tmp_path)
    with Proxy(where["path_or_url"]) as proxy:
        bank = Bank(where, via, mode == "async", proxy.url + " connect_timeout=2")
        bank.call(bank.guard(), "first")
        yield bank, proxy
        proxy.heal(), bank.close()


@pytest.mark.parametrize("how", ["cut", "silence"])
@pytest.mark.slow_except("driver|cut")
def test_a_commit_that_was_made_is_replayed(behind_proxy, how):
    (bank, proxy), runs = behind_proxy, []

    async def pay(id):
        runs.append(proxy.lose_reply(b"COMMIT", how))
        return await bank.insert(id)

    assert bank.call(bank.guard(pay), "A") == "paid A"
    assert (bank.paid, len(runs), proxy.count("dropped")) == (["A", "first"], 1, 1)


def test_a_commit_that_never_arrived_is_run_again(behind_proxy):
    (bank, proxy), faults = behind_proxy, [lambda: None, behind_proxy[1].cut]

    async def pay(id):
        await bank.insert(id)
        faults.pop()()

    bank.call(bank.guard(pay), "A")
    assert (bank.paid, faults, proxy.count("dropped")) == (["A", "first"], [], 0)


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.slow_except("^driver_sync-True")
def test_a_commit_that_is_still_on_its_way_is_both_or_neither(behind_proxy, lands):
    bank, proxy = behind_proxy

    async def pay(id):
        proxy.lose_reply(b"COMMIT", "hold")
        return await bank.insert(id)

    with pytest.raises(LedgerError, match="both committed, or neither"):
        bank.call(bank.guard(pay, wait=timedelta(0)), "A")
    assert list(PostgresLedger(bank.direct, schema=bank.table.removeprefix("payments_")).check()) == []
    proxy.heal(deliver=lands)
    assert (bank.call(bank.guard(), "A"), bank.paid) == ("paid A", ["A", "first"])


TRANSFERS, WORKERS, ACCOUNTS = 1000, 8, 10


def transfers():
    rng = random.Random(0)
    return [(n, *rng.sample(range(ACCOUNTS), 2), rng.randrange(1, 100)) for n in range(TRANSFERS)]


def work(url, number):
    """Each transfer is given to two workers, and a worker that is started again begins from the top."""

    @guarded_function(name="transfer", key="id", ledger=PostgresLedger(url), transaction=True)
    def transfer(id, source, target, cents):
        connection = current_connection()
        for account, change in sorted([(source, -cents), (target, cents)]):
            connection.execute("UPDATE accounts SET cents = cents + %s WHERE id = %s", (change, account))
        connection.execute("INSERT INTO transfers VALUES (%s)", (id,))
        time.sleep(0.005)

    for arguments in transfers()[number // 2 :: WORKERS // 2]:
        while True:
            with contextlib.suppress(LedgerError, EffectRunning, psycopg.OperationalError):
                transfer(*arguments)
                break
            time.sleep(0.05)


@pytest.mark.slow
def test_a_thousand_transfers_under_kills_crashes_and_lost_replies(own_postgres):
    def sql(text):
        with psycopg.connect(own_postgres.url) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    sql(f"CREATE TABLE accounts AS SELECT generate_series(0, {ACCOUNTS - 1}) id, 0 cents")
    sql("CREATE TABLE transfers (id int)")
    sql("ALTER DATABASE postgres SET synchronous_commit = off")  # the guard must sync all the same
    rng, kills, crashes = random.Random(1), 0, 0
    with Proxy(own_postgres.url) as proxy, PostgresLedger(own_postgres.url) as ledger:
        workers = [start(work, proxy.url, n) for n in range(WORKERS)]
        try:
            for step in itertools.count(1):
                goal = 20 * step
                eventually(lambda goal=goal: sql("SELECT count(*) FROM transfers")[0][0] >= min(goal, TRANSFERS))
                if goal >= TRANSFERS:
                    break
                proxy.lose_reply(b"COMMIT")
                if workers[victim := rng.randrange(WORKERS)].is_alive():
                    os.kill(workers[victim].pid, signal.SIGKILL)
                    kills, workers[victim] = kills + 1, start(work, proxy.url, victim)
                if step % 10 == 5:
                    own_postgres.crash(), own_postgres.start()
                    crashes += 1
                assert {entry.status for entry in ledger.entries(status="in_doubt")} == set()
            assert [finish(worker) for worker in workers] == [0] * WORKERS
        finally:
            for worker in workers:
                worker.kill()
        assert (kills > 20, crashes, proxy.count("dropped") > 10) == (True, 5, True)
        assert ({entry.status for entry in ledger.entries()}, list(ledger.check())) == ({"done"}, [])
        print(f"{kills} kills, {crashes} crashes, {proxy.count('dropped')} lost replies")
    expected = [0] * ACCOUNTS
    for _, source, target, cents in transfers():
        expected[source] -= cents
        expected[target] += cents
    assert sql("SELECT id FROM transfers ORDER BY id") == [(n,) for n in range(TRANSFERS)]
    assert sql("SELECT cents FROM accounts ORDER BY id") == [(cents,) for cents in expected]
