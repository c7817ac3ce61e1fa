"""A live holder keeps its lease, and a rival gives a holder up only on proof or after a watch."""

import asyncio
import os
import socket
import sys
import threading
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from support.modes import Mode, attempt
from support.processes import FORK, die, eventually, finish, run_until_killed, start
from support.shop import DAY, NOW, ORDER, charge_node, only

from guardednodes import (
    EffectInDoubt,
    EffectRunning,
    NotApplied,
    PostgresLedger,
    SQLiteLedger,
    guarded_node,
    sweep,
)

LEASE = 2.0
SHORT = {"lease": timedelta(seconds=LEASE)}


def rival(far, open_ledger, mode=None, in_flight_for=LEASE / 6):
    """A second delivery, in another process. It would send as soon as it took the first for lost."""

    def deliver():
        node = charge_node(
            far, open_ledger(**SHORT), mode, reconcile=far.reconcile, in_flight_for=timedelta(seconds=in_flight_for)
        )
        far.before.clear()
        assert (mode.call(node, ORDER) if mode else node(ORDER))["receipt"] == "rcpt-1"

    go = FORK.Event()
    process = start(lambda: (go.wait(), deliver()))
    return process, go


def was_never_doubted(ledger):
    return [event["event"] for event in only(ledger).history] == ["intent", "succeeded"]


@pytest.mark.slow_except("^async-postgres")
def test_when_open_connections_go_silent_renewal_moves_to_a_new_one(mode, far, proxy, impatient):
    other, go = rival(far, proxy.direct)

    def a_long_send():
        time.sleep(LEASE / 3)  # the connection for renewals is open by now
        proxy.silence()
        go.set()
        time.sleep(2 * LEASE)

    far.before.append(a_long_send)
    mode.call(charge_node(far, proxy.open(**SHORT), mode), ORDER)
    assert (finish(other), far.effects, was_never_doubted(proxy.direct())) == (0, ["A"], True)


@pytest.mark.parametrize(("delay", "goes_silent"), [(0.15, False), (0.1, True)])
@pytest.mark.slow
def test_a_lease_of_only_a_dozen_round_trips_is_kept(delay, goes_silent, far, proxy):
    ledger = proxy.open(**SHORT)
    ledger.get("0")
    other, go = rival(far, proxy.direct)
    far.before.append(lambda: (go.set(), time.sleep(LEASE), goes_silent and proxy.silence(), time.sleep(2 * LEASE)))
    proxy.set_delay(delay)
    charge_node(far, ledger)(ORDER)
    assert (finish(other), far.effects, was_never_doubted(proxy.direct())) == (0, ["A"], True)


@pytest.mark.parametrize("how", ["LOCK TABLE {} IN EXCLUSIVE MODE", "SELECT FROM {} FOR UPDATE"])
@pytest.mark.slow_except("^async-(postgres-SELECT|sqlite-LOCK)")
def test_a_lock_that_outlasts_the_lease_costs_a_live_holder_nothing(how, mode, far, opener, locked):
    if how.startswith("SELECT") and ("schema" not in opener.where or mode.is_async):
        how = "LOCK TABLE {}"  # it stops reads too, where the database can
    other, go = rival(far, opener, mode, in_flight_for=0)

    def a_long_send():
        with locked(how):
            go.set()
            time.sleep(1.2 * LEASE)
        time.sleep(0.75 * LEASE)

    far.before.append(a_long_send)
    mode.call(charge_node(far, opener(**SHORT), mode), ORDER)
    assert (finish(other), far.effects, was_never_doubted(opener())) == (0, ["A"], True)


@pytest.mark.usefixtures("as_other_processes")
def test_a_person_cannot_settle_an_entry_whose_holder_was_only_locked_out(far, opener, locked):
    def a_long_send():
        with locked():
            entry = eventually(lambda: next(opener().check(), None))
            person = threading.Thread(target=lambda: said.append(attempt(opener().resolve, entry.id, NotApplied())))
            person.start()
            time.sleep(0.2)
        person.join()

    far.before.append(a_long_send)
    said = []
    charge_node(far, opener(**SHORT))(ORDER)
    assert ([type(answer) for answer in said], was_never_doubted(opener())) == ([EffectRunning], True)


def on_another_host(far, *jobs):
    """Each job gets as far as its send, and then the worker dies."""

    def work():
        socket.gethostname = lambda: "another host"
        far.before.extend([threading.Barrier(len(jobs), die).wait] * len(jobs))
        for job in jobs:
            threading.Thread(target=job).start()
        time.sleep(60)

    run_until_killed(work)


def test_a_rival_watches_for_half_of_the_holders_lease_whatever_its_own_lease_and_wait(mode, far, opener):
    on_another_host(far, lambda: charge_node(far, opener(lease=timedelta(seconds=1)))(ORDER))
    ledger = opener(lease=DAY)
    eventually(lambda: list(ledger.check()))
    began = time.monotonic()
    with pytest.raises(EffectInDoubt, match="lost its lease"):
        mode.call(charge_node(far, ledger, mode, wait=NOW), ORDER)
    assert time.monotonic() - began >= 0.5


def test_a_sweep_watches_many_leases_together(far, opener, caplog):
    ledger = opener(lease=timedelta(seconds=1))
    node = charge_node(far, ledger, reconcile=far.reconcile, in_flight_for=NOW)
    on_another_host(far, *(lambda n=n: node({"order_id": n}) for n in range(20)))
    eventually(lambda: len(list(ledger.check())) == 20)
    with caplog.at_level("INFO", "guardednodes"):
        assert [entry.status for entry in sweep(node)] == ["failed"] * 20
    assert [record.decision for record in caplog.records].count("waiting") == 1


@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
@pytest.mark.parametrize("by", ["sweep", "redelivery"])
@pytest.mark.slow
def test_a_dead_hosts_many_effects_are_taken_over_across_a_slow_link(by, far, proxy):
    orders, ledger = range(200), proxy.direct(**SHORT)
    on_another_host(far, *(partial(charge_node(far, ledger), {"order_id": n}) for n in orders))
    eventually(lambda: len(list(ledger.check())) == len(orders))
    node = charge_node(far, proxy.open(), Mode("async"), reconcile=far.reconcile, in_flight_for=NOW)
    proxy.set_delay(0.003 if by == "sweep" else 0.02)

    async def redeliver():
        await asyncio.gather(*(node({"order_id": n}) for n in orders))

    if by == "sweep":
        assert {entry.status for entry in sweep(node)} == {"failed"}
    asyncio.run(redeliver())
    assert sorted(far.effects) == list(orders)


@pytest.mark.usefixtures("as_other_processes")
def test_one_locked_entry_does_not_hold_up_the_renewal_of_others(far, postgres_url):
    name, seen = f"t{os.getpid()}_locked", []
    ledger = PostgresLedger(postgres_url, schema=name, **SHORT)

    def lock_the_first():
        with psycopg.connect(postgres_url) as connection:
            connection.execute(f"SELECT FROM {name}.guardednodes_entries_v2 ORDER BY created_at LIMIT 1 FOR UPDATE")
            time.sleep(1.2 * LEASE)
            seen.extend(entry.parts for entry in ledger.check())

    far.before.extend([lambda: charge_node(far, ledger)({"order_id": 2}), lock_the_first])
    with ledger:
        charge_node(far, ledger)({"order_id": 1})
    assert seen == [("1",)]


@pytest.mark.usefixtures("as_other_processes")
def test_renewal_does_not_need_a_connection_from_the_users_pool(far, postgres_url):
    name, seen = f"t{os.getpid()}_pool", []
    with ConnectionPool(postgres_url, min_size=1, max_size=1) as pool, PostgresLedger(pool, schema=name, **SHORT) as it:

        def use_the_whole_pool():
            with pool.connection(), PostgresLedger(postgres_url, schema=name) as other:
                time.sleep(1.2 * LEASE)
                seen.append(only(other).status)

        far.before.append(use_the_whole_pool)
        charge_node(far, it)(ORDER)
    assert seen == ["running"]


@pytest.mark.usefixtures("as_other_processes")
def test_renewal_shares_the_calls_connection_when_the_server_allows_no_other(far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as connection:
        connection.execute("CREATE ROLE one LOGIN PASSWORD 'x' CONNECTION LIMIT 1; GRANT ALL ON SCHEMA public TO one")
    url, seen = f"postgresql://one:x@127.0.0.1:{own_postgres.port}/postgres", []
    with PostgresLedger(url, **SHORT) as ledger, PostgresLedger(own_postgres.url) as other:
        far.before.append(lambda: (time.sleep(1.2 * LEASE), seen.append(only(other).status)))
        charge_node(far, ledger)(ORDER)
    assert seen == ["running"]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
@pytest.mark.slow
def test_ten_thousand_async_effects_in_flight_lose_no_lease_with_postgres_6_ms_away(proxy):
    count, lease, sent = 10_000, 40.0, []  # one trip for each renewal would take 60 s
    stop, lapses = FORK.Event(), FORK.RawValue("i")
    proxy.direct().get("0")

    def watch():
        with proxy.direct() as ledger:
            while not stop.wait(0.5):
                lapses.value += len(list(ledger.check()))

    async def main():
        all_started, let_go = asyncio.Event(), asyncio.Event()

        @guarded_node(name="many", key="n", request=(), ledger=proxy.open(lease=timedelta(seconds=lease)))
        async def effect(state):
            sent.append(state["n"])
            if len(sent) == count:
                all_started.set()
            await let_go.wait()

        calls = asyncio.gather(*(effect({"n": n}) for n in range(count)))
        await asyncio.wait([calls, asyncio.ensure_future(all_started.wait())], return_when="FIRST_COMPLETED")
        before = proxy.count("sends")
        await asyncio.sleep(1.25 * lease)
        sends = proxy.count("sends") - before
        let_go.set()
        await calls
        return sends

    watcher = start(watch)
    proxy.set_delay(0.006)
    try:
        sends = asyncio.run(main())
    finally:
        stop.set()
    assert (finish(watcher), lapses.value, sorted(sent)) == (0, 0, list(range(count)))
    assert {entry.status for entry in proxy.direct().entries()} == {"done"}
    assert sends < 200, "five renewals, each of a few round trips, some of which take several packets"


@pytest.mark.skipif(sys.platform != "linux", reason="PID namespaces are Linux's")
def test_a_holder_is_not_called_dead_when_nothing_shows_that_it_shares_our_pids(far, tmp_path):
    def without_boot_id(function):
        def run():
            read_text = Path.read_text
            Path.read_text = lambda path, *args: read_text(Path("/absent") if path.name == "boot_id" else path, *args)
            function()

        return start(run)

    def holder():
        os.getpid = lambda: 2**22 + 1  # its pid in its own namespace, which no process has in ours
        far.before.append(lambda: (sending.set(), go_on.wait()))
        charge_node(far, SQLiteLedger(tmp_path / "l.db"))(ORDER)

    def second_delivery():
        node = charge_node(far, SQLiteLedger(tmp_path / "l.db"), reconcile=far.reconcile, in_flight_for=NOW, wait=NOW)
        assert type(attempt(node, ORDER)) is EffectRunning

    sending, go_on = FORK.Event(), FORK.Event()
    first = without_boot_id(holder)
    sending.wait()
    status = finish(without_boot_id(second_delivery))
    go_on.set()
    assert (status, finish(first), far.effects) == (0, 0, ["A"])
