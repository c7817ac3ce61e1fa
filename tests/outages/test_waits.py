"""Every wait ends, and a write whose reply was lost is recognised."""

import asyncio
import contextlib
import gc
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg_pool import ConnectionPool
from support import postgres
from support.modes import Mode, attempt, thread
from support.processes import eventually, finish, start
from support.proxy import line_of
from support.shop import DAY, NOW, ORDER, Order, chain, charge_node, only

from guardednodes import (
    Applied,
    LedgerError,
    Plan,
    PostgresLedger,
    Reversible,
    SQLiteLedger,
    commit_node,
    current_key,
    guarded_node,
    rollback_node,
)

PROMISED = 10  # seconds


INTENT, OUTCOME = line_of("intent"), line_of("succeeded")


def queue_up(far, ledger):
    """Many callers, sync and async, of which some come late. Gives how each ended, and after how long."""
    sync, asynchronous = charge_node(far, ledger), charge_node(far, ledger, Mode("async"))

    def on_a_thread(n):
        time.sleep(n % 2)
        began = time.monotonic()
        return attempt(sync, {"order_id": f"sync {n}"}), time.monotonic() - began

    async def on_the_loop(n):
        await asyncio.sleep(n % 2)
        began = time.monotonic()
        (result,) = await asyncio.gather(asynchronous({"order_id": f"async {n}"}), return_exceptions=True)
        return result, time.monotonic() - began

    async def all_on_the_loop():
        return await asyncio.gather(*map(on_the_loop, range(200)))

    gc.disable()  # a collection of all that earlier tests have left could count as part of a wait
    try:
        with ThreadPoolExecutor(20) as threads:
            ended = threads.map(on_a_thread, range(20))
            return [*asyncio.run(all_on_the_loop()), *ended]
    finally:
        gc.enable()


def assert_all_failed_in_time(ended):
    assert {isinstance(error, LedgerError) for error, _ in ended} == {True}
    assert max(seconds for _, seconds in ended) < PROMISED


@pytest.mark.slow
def test_each_caller_of_a_locked_ledger_fails_within_ten_seconds_and_leaves_nothing_behind(
    far, opener, locked, request
):
    ledger = opener()
    with locked():
        assert_all_failed_in_time(queue_up(far, ledger))
        if "schema" in opener.where:
            with psycopg.connect(request.getfixturevalue("postgres_url"), autocommit=True) as connection:
                waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
                table = [f"{opener.where['schema']}.guardednodes_entries_v2"]
                eventually(lambda: connection.execute(waiting, table).fetchone()[0] == 0, 10)
    assert far.effects == []
    assert [type(result) for result, _ in queue_up(far, ledger)] == [dict] * 220
    assert len(far.effects) == len(set(far.effects)) == 220


@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
@pytest.mark.slow
def test_reads_that_get_through_slowly_earn_the_callers_of_a_locked_ledger_no_more_time(far, proxy, postgres_url):
    (ledger := proxy.open()).get("0")
    proxy.set_delay(0.3)
    with psycopg.connect(postgres_url) as connection:
        connection.execute(f"LOCK TABLE {proxy.schema}.guardednodes_entries_v2 IN EXCLUSIVE MODE")
        assert_all_failed_in_time(queue_up(far, ledger))


@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
@pytest.mark.slow
def test_each_caller_of_a_silent_server_fails_within_ten_seconds(far, proxy):
    charge_node(far, ledger := proxy.open())(ORDER)
    proxy.silence(new_too=True)
    assert_all_failed_in_time(queue_up(far, ledger))
    proxy.heal(deliver=True)
    assert [type(result) for result, _ in queue_up(far, ledger)] == [dict] * 220
    assert len(far.effects) == len(set(far.effects)) == 221


@pytest.mark.slow
def test_each_caller_of_a_dead_server_behind_pgbouncer_fails_within_ten_seconds(far, own_postgres, pgbouncer_url):
    with postgres.pgbouncer(own_postgres.url) as url, PostgresLedger(url) as ledger:
        charge_node(far, ledger)(ORDER)
        own_postgres.crash()
        assert_all_failed_in_time(queue_up(far, ledger))
    assert far.effects == ["A"]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
@pytest.mark.parametrize("check", [None, ConnectionPool.check_connection], ids=["unchecked", "checked"])
def test_a_wait_on_the_users_pool_ends_too(check, mode, far, proxy):
    with ConnectionPool(proxy.url, min_size=1, check=check) as pool, PostgresLedger(pool, schema=proxy.schema) as it:
        node = charge_node(far, it, mode)
        mode.call(node, ORDER)
        proxy.silence(new_too=True)
        with pytest.raises(LedgerError):
            mode.call(node, {"order_id": "B"})
        proxy.heal()
        eventually(lambda: type(attempt(mode.call, node, {"order_id": "B"})) is dict)
    assert far.effects == ["A", "B"]


@pytest.mark.usefixtures("impatient")
def test_the_first_connection_and_the_operators_calls_end_too(proxy):
    proxy.silence(new_too=True)
    ledger = proxy.open()
    calls = [ledger.check, lambda: list(ledger.entries()), lambda: ledger.prune(NOW), lambda: ledger.redo("0")]
    with ThreadPoolExecutor(4) as threads:
        assert {type(error) for error in threads.map(attempt, calls)} == {LedgerError}


@pytest.mark.usefixtures("impatient")
def test_a_call_on_a_connection_that_has_gone_silent_moves_to_a_new_one(mode, far, proxy):
    queue_up(far, ledger := proxy.open())  # to fill the pool
    proxy.silence()
    mode.call(charge_node(far, ledger, mode), ORDER)
    assert far.effects.count("A") == 1


@pytest.mark.slow
def test_a_long_queue_for_a_ledger_that_answers_is_no_outage(far, opener, monkeypatch):
    ledger = opener()
    ledger.get("0")
    store, commit = ledger._backend.store, ledger._backend.store.commit
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 2.0)
    monkeypatch.setattr("guardednodes._ledger.gateway._MOST", dict.fromkeys(["read", "glance", "write"], 1))
    monkeypatch.setattr(store, "commit", lambda *args: time.sleep(0.012) or commit(*args))
    assert [type(result) for result, _ in queue_up(far, ledger)] == [dict] * 220


@pytest.mark.parametrize("opener", ["postgres"], indirect=True)
@pytest.mark.slow
def test_calls_on_locked_rows_fail_within_ten_seconds_though_others_get_through(far, opener, locked):
    node = charge_node(far, opener(), Mode("async"), not_applied=PermissionError)

    async def timed(order):
        began = time.monotonic()
        (result,) = await asyncio.gather(node({"order_id": order}), return_exceptions=True)
        return result, time.monotonic() - began

    async def each(orders):
        return await asyncio.gather(*map(timed, orders))

    far.before.extend(PermissionError() for _ in range(24))
    asyncio.run(each(range(0, 48, 2)))
    with locked("SELECT FROM {} FOR UPDATE"):
        ended = asyncio.run(each(range(48)))
    assert_all_failed_in_time(ended[::2])
    assert sorted(far.effects) == [order for order, (result, _) in enumerate(ended) if type(result) is dict] != []


@pytest.mark.slow
def test_writers_that_crowd_one_sqlite_file_all_get_through(tmp_path):
    def work(worker):
        node = guarded_node(lambda state: {}, name="n", key="n", request=(), ledger=SQLiteLedger(tmp_path / "l.db"))
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(node, ({"n": f"{worker} {n}"} for n in range(500))))

    assert [finish(process) for process in [start(work, worker) for worker in range(8)]] == [0] * 8


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("proxy", ["postgres"], indirect=True)
def test_a_long_transaction_whose_statements_are_answered_is_not_cut_short(far, proxy):
    ledger, undo = proxy.open(), Reversible(lambda entry: far.send("undo") and None)
    nodes = [charge_node(far, ledger, name=f"step {n}", recovery=undo) for n in range(60)]
    for node in nodes:
        node(ORDER)
    proxy.set_delay(0.05)
    commit_node(*nodes)(ORDER)
    assert {entry.decision for entry in ledger.entries()} == {"committed"}


async def timed_out(call, seconds=0.3):
    began = time.monotonic()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call, seconds)
    return time.monotonic() - began


@pytest.mark.parametrize("during", ["the intent", "the effect", "the outcome"])
def test_an_async_timeout_ends_a_call_that_waits_for_the_ledger_and_the_entry_is_put_right(during, far, opener, locked):
    ledger, started = opener(), asyncio.Event()

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger)
    async def charge(state):
        if not started.is_set() and during != "the intent":
            lock.enter_context(locked())
            started.set()
            await asyncio.sleep(60 if during == "the effect" else 0)
        return {"receipt": far.send("A")}

    async def main():
        call = asyncio.ensure_future(charge(ORDER))
        lock.enter_context(locked()) if during == "the intent" else await started.wait()
        return await timed_out(call)

    with contextlib.ExitStack() as lock:
        assert asyncio.run(main()) < 4, "the timeout ended it, not the ledger's own patience"
    status = {"the intent": "failed", "the effect": "in_doubt", "the outcome": "done"}[during]
    eventually(lambda: [entry.status for entry in ledger.entries()] == [status])
    assert far.effects == ["A"] * (during == "the outcome")


def test_an_async_timeout_ends_a_call_on_a_silent_connection(far, proxy):
    node = charge_node(far, proxy.open(), Mode("async"))
    asyncio.run(node(ORDER))
    proxy.silence(new_too=True)
    assert asyncio.run(timed_out(node({"order_id": "B"}))) < 4
    proxy.heal(deliver=True)
    asyncio.run(node({"order_id": "B"}))
    assert far.effects == ["A", "B"]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("how", ["cut", "silence"])
@pytest.mark.parametrize("marker", [INTENT, OUTCOME], ids=["intent", "outcome"])
def test_a_write_whose_reply_was_lost_is_known_for_our_own(marker, how, mode, far, proxy):
    graph = chain(charge_node(far, ledger := proxy.open(), mode))
    proxy.lose_reply(marker, how)
    assert mode.invoke(graph, ORDER, thread())["receipt"] == "rcpt-1"
    assert (far.effects, proxy.count("dropped")) == (["A"], 1)
    assert [event["event"] for event in only(ledger).history] == ["intent", "succeeded"]


def test_a_lost_reply_to_any_write_of_a_plan_or_a_person_changes_nothing(far, proxy):
    ledger = proxy.open()
    node = charge_node(far, ledger, recovery=Reversible(lambda entry: far.send("undo") and None), dedupes_for=DAY)
    do, mirror = Plan([node]).compile(Order), Plan([node]).mirror().compile(Order)
    steps = [("committed", do), ("mirroring", mirror), ("undo", mirror), ("undone", mirror), ("mirrored", mirror)]
    for event, graph in steps:
        order = {"order_id": event}
        if graph is mirror:
            do.invoke(order)
        proxy.lose_reply(line_of(event))
        graph.invoke(order)
    far.after.append(ConnectionError())
    attempt(node, ORDER)
    proxy.lose_reply(line_of("applied"))
    entry = ledger.resolve(next(ledger.check()), Applied({"receipt": "r"}))
    proxy.lose_reply(line_of("redo"))
    events = [event["event"] for event in ledger.redo(entry.id).history]
    assert far.effects == ["committed", *(what for event, _ in steps[1:] for what in (event, "undo")), "A"]
    assert (events, proxy.count("dropped"), list(ledger.check())) == (["intent", "lost", "applied", "redo"], 7, [])


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("winner", ["ours", "a rival's"])
def test_after_a_lost_reply_only_our_own_intent_is_taken_for_ours(winner, far, proxy):
    """Either way, the entry has changed by the time that the write is tried again."""
    ledger, other = proxy.open(), proxy.direct()
    node = charge_node(far, other, recovery=Reversible(lambda entry: far.send("undo") and None))
    ledger.get("0")
    proxy.lose_reply(INTENT, "outage" if winner == "ours" else "hold")
    with ThreadPoolExecutor(2) as threads:
        call = threads.submit(charge_node(far, ledger, recovery=Reversible(print)), ORDER)
        if winner == "ours":
            eventually(lambda: list(other.entries()))
            undone = threads.submit(Plan([node]).mirror().compile(Order).invoke, ORDER)
            eventually(lambda: only(other).decision)
        else:
            eventually(lambda: proxy.count("is_down"))
            undone = threads.submit(node, ORDER)
            undone.result()
        proxy.heal()
        assert call.result()["receipt"] == "rcpt-1" and undone.result()
    assert far.effects == (["A", "undo"] if winner == "ours" else ["A"])


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("how", ["outage", "hold"])
def test_an_intent_that_was_written_unknown_to_its_caller_is_withdrawn_and_makes_no_doubt(how, mode, far, proxy):
    node, other = charge_node(far, proxy.open(), mode), proxy.direct()
    proxy.lose_reply(INTENT, how)
    with pytest.raises(LedgerError):
        mode.call(node, ORDER)
    proxy.heal(deliver=True)
    eventually(lambda: [entry.status for entry in other.entries()] == ["failed"])
    charge_node(far, other)(ORDER)
    assert far.effects == ["A"]


@pytest.mark.usefixtures("impatient")
def test_nothing_is_sent_on_an_intent_that_the_synchronous_replica_lacks(far, own_postgres):
    with PostgresLedger(own_postgres.url) as ledger, psycopg.connect(own_postgres.url, autocommit=True) as admin:
        ledger.get("0")
        admin.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        admin.execute("SELECT pg_reload_conf()")
        time.sleep(0.5)
        with pytest.raises(LedgerError):
            charge_node(far, ledger)(ORDER)
    assert far.effects == []


def test_idle_connections_are_closed_and_opened_again(far, postgres_url, monkeypatch):
    monkeypatch.setattr("guardednodes._stores.idle.IDLE_SECONDS", 0.5)
    name = f"t{uuid.uuid4().hex}"
    url = psycopg.conninfo.make_conninfo(postgres_url, application_name=name)
    with PostgresLedger(url, schema=name, lease=timedelta(seconds=2)) as ledger, psycopg.connect(postgres_url) as admin:
        admin.autocommit, count = True, "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
        queue_up(far, ledger)
        assert 1 <= admin.execute(count, [name]).fetchone()[0] <= 8  # the most that the docs allow for
        eventually(lambda: admin.execute(count, [name]).fetchone() == (0,))
        assert charge_node(far, ledger)(ORDER)["charged"]


@pytest.mark.usefixtures("impatient")
def test_a_sync_guard_that_blocks_the_loop_of_a_checkpointer_on_its_file_names_that_cause(far, tmp_path):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "both.db")) as saver:
            await saver.setup()
            await saver.conn.execute("DELETE FROM writes")  # as between a checkpoint's insert and its commit
            return attempt(charge_node(far, SQLiteLedger(tmp_path / "both.db")), ORDER)

    error = asyncio.run(main())
    assert (type(error), "AsyncSqliteSaver" in str(error), far.effects) == (LedgerError, True, [])


def test_a_rollback_whose_last_write_is_lost_in_a_crash_is_listed_and_finishes_with_no_second_undo(far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as admin:
        admin.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
        admin.execute("SELECT pg_reload_conf()")
    with PostgresLedger(own_postgres.url) as ledger:
        undo = Reversible(lambda entry: far.send("undo", current_key()) and None, reconcile=far.reconcile)
        node = charge_node(far, ledger, recovery=undo)

        def is_reopened_by_a_crash():
            node(ORDER)
            rollback_node(node)(ORDER)
            own_postgres.crash()
            own_postgres.start()
            return "rolling_back" in [entry.decision for entry in ledger.check()]

        tries = next(n for n in range(1, 6) if is_reopened_by_a_crash())  # the server may happen to flush in time
        rollback_node(node)(ORDER)
        assert (far.effects, list(ledger.check())) == (["A", "undo"] * tries, [])
