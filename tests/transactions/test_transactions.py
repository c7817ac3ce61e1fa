"""With `transaction=`, an effect's SQL and its entry are committed together, or neither is."""

import asyncio
import contextlib
import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

import psycopg
import psycopg_pool
import pytest
import sqlalchemy
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session, declarative_base
from support.agents import call
from support.bank import done, engine_on, only, statuses
from support.modes import Mode, thread
from support.processes import FORK, die, eventually, run_until_killed, start
from support.travel import SoldOut, Travel

from guardednodes import (
    Applied,
    EffectRunning,
    Flag,
    GuardConfigError,
    Irreversible,
    KeyConflict,
    LedgerError,
    NotApplied,
    Plan,
    PostgresLedger,
    Reversible,
    RollbackStuck,
    RolledBack,
    SQLiteLedger,
    current_connection,
    current_key,
    guarded_function,
    guarded_node,
    guarded_tool,
    idempotency_key,
    pure_node,
)
from guardednodes.testing import crash_test


def test_it_writes_once_and_replays(bank):
    async def pay(id):
        return await bank.insert(id), current_key(), type(current_connection()).__name__

    guarded = bank.guard(pay)
    first, again, _ = (bank.call(guarded, id) for id in "AAB")
    assert first == again == ("paid A", idempotency_key("pay", "A"), "Async" * bank.is_async + "Connection")
    assert (bank.paid, statuses(bank)) == (["A", "B"], ["done", "done"])


@pytest.mark.parametrize("how", ["raises", "is killed", "is refused", "is judged", "returns junk", "breaks a rule"])
def test_a_failure_leaves_neither_and_the_next_call_acts(bank, how):
    async def pay(id):
        await bank.insert(id, once="'x'")
        if how == "breaks a rule":
            await bank.insert(id, once="'x'")
        if how == "raises":
            raise TimeoutError
        return {"is killed": die, "is refused": lambda: NotApplied("no"), "is judged": lambda: "no"}.get(how, object)()

    failing = bank.guard(pay, judge=lambda result: NotApplied() if result == "no" else Applied())
    integrity = (sqlite3.IntegrityError, psycopg.IntegrityError, sqlalchemy.exc.IntegrityError)
    if how == "is killed":
        run_until_killed(
            lambda: (bank.source is True or bank.is_async or bank.source.dispose(close=False), bank.call(failing, "A"))
        )
    elif error := {"raises": TimeoutError, "returns junk": LedgerError, "breaks a rule": integrity}.get(how):
        with pytest.raises(error):
            bank.call(failing, "A")
    else:
        assert bank.call(failing, "A") == "no"
    assert bank.paid == statuses(bank) == []
    assert (bank.call(bank.guard(), "A"), bank.paid) == ("paid A", ["A"])


@only("driver", "sync")
def test_a_judge_that_cannot_tell_does_not_pass_a_rolled_back_result_on(bank):
    with pytest.raises(GuardConfigError, match="rolled back"):
        bank.call(bank.guard(judge=lambda result: None), "A")
    assert bank.paid == []


@only("async")
def test_a_cancelled_effect_leaves_neither(bank):
    async def pay(id):
        await bank.insert(id)
        task.cancel()
        await asyncio.sleep(60)

    async def main():
        nonlocal task
        await asyncio.gather(task := asyncio.create_task(bank.guard(pay)("A")), return_exceptions=True)
        return task.cancelled(), await bank.guard(wait=timedelta(seconds=5))("A")

    task = None
    assert (asyncio.run(main()), bank.paid) == ((True, "paid A"), ["A"])


@contextlib.contextmanager
def held(bank, fails=False):
    """While another thread is in the middle of paying A."""
    inside, go = threading.Event(), threading.Event()

    async def slow(id):
        await bank.insert(id)
        inside.set(), go.wait()
        return NotApplied() if fails else "slow"

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(bank.call, bank.guard(slow), "A")
        try:
            assert inside.wait(60)
            yield go
        finally:
            go.set(), first.result()


@pytest.mark.parametrize("fails", [False, True])
def test_a_duplicate_waits_and_then_replays_or_acts(bank, fails):
    with held(bank, fails) as go:
        with pytest.raises(EffectRunning, match="wait="):
            bank.call(bank.guard(wait=timedelta(0)), "A")
        assert bank.paid == list(bank.ledger.check()) == []
        threading.Timer(0.2, go.set).start()
        assert bank.call(bank.guard(), "A") == ("paid A" if fails else "slow")
    assert bank.paid == ["A"]


@only("postgres", "driver")
def test_on_postgres_long_effects_hold_up_nobody(bank):
    everyone = threading.Barrier(13)  # more than the ledger has connections

    async def slow(id):
        await bank.insert(id)
        everyone.wait(60), everyone.wait(60)

    with ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(bank.call, bank.guard(slow), f"slow {n}") for n in range(12)]
        everyone.wait(60)
        assert guarded_function(lambda id: "plain", name="plain", key="id", ledger=bank.ledger)(1) == "plain"
        assert bank.call(bank.guard(), "B") == "paid B"
        everyone.wait(60), [it.result() for it in calls]
    assert len(bank.paid) == 13


@only("postgres", "driver", "async")
def test_more_effects_at_once_than_postgres_has_connections_take_turns(bank):
    count, inside, most = 3 * int(bank.outside("SHOW max_connections")[0][0]) // 2, set(), []

    async def pay(id):
        inside.add(id), most.append(len(inside))
        await bank.sleep(0.1), await bank.insert(id), inside.remove(id)

    async def main():
        await asyncio.gather(*map(bank.guard(pay, wait=timedelta(minutes=5)), map(str, range(count))))

    asyncio.run(main())
    assert len(bank.paid) == count and max(most) <= 16


@only("postgres")
def test_the_ledgers_timeouts_do_not_apply_to_the_effect(bank, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 2.0)

    async def slow(id):
        names = ["lock_timeout", "statement_timeout", "idle_in_transaction_session_timeout"]
        shown = [(await done((await bank.sql(f"SHOW {name}")).fetchone()))[0] for name in names]
        await bank.sql("SELECT pg_sleep(1.3)")
        return shown, await bank.insert(id)

    assert bank.call(bank.guard(slow, wait=timedelta(0)), "A") == (["0"] * 3, "paid A")


# What an effect may not do


async def commits(bank):
    await done(current_connection().commit())


async def rolls_back(bank):
    await done(current_connection().rollback())


async def says_commit(bank):
    await bank.sql("COMMIT")


async def says_rollback(bank):
    await bank.sql("ROLLBACK")


async def aborts(bank):
    with contextlib.suppress(Exception):
        await bank.sql(f"INSERT {'OR ROLLBACK' * bank.is_sqlite} INTO {bank.table} VALUES ('x', 'x'), ('x', 'x')")


async def closes(bank):
    await done(current_connection().close())


@pytest.mark.parametrize("then", ["returns", "writes on", "hides every error"])
@pytest.mark.parametrize("misdeed", [commits, rolls_back, says_commit, says_rollback, aborts])
def test_an_effect_that_ends_its_transaction_is_neither_repeated_nor_done(bank, misdeed, then):
    async def pay(id):
        await bank.insert(id)
        for step in [misdeed, *[lambda bank: bank.insert(id), commits] * (then != "returns")]:
            with contextlib.suppress(*[Exception] * (then == "hides every error")):
                await step(bank)

    is_plain_error = misdeed is aborts and then == "writes on" and not bank.is_sqlite  # Postgres says so itself
    for _ in range(2):
        with pytest.raises(
            Exception if is_plain_error else GuardConfigError, match=r"aborted|Only the guard may end it"
        ):
            bank.call(bank.guard(pay), "A")
    assert bank.paid == statuses(bank) == []
    assert (bank.call(bank.guard(), "A"), bank.paid) == ("paid A", ["A"])


def test_an_effect_that_closes_its_connection_is_not_done(bank):
    async def pay(id):
        await bank.insert(id), await closes(bank)

    with pytest.raises((GuardConfigError, LedgerError)):
        bank.call(bank.guard(pay), "A")
    assert (bank.call(bank.guard(), "A"), bank.paid) == ("paid A", ["A"])


@only("sqlite", "driver")
@pytest.mark.parametrize("misdeed", ["executescript", "with"])
def test_sqlites_own_ways_to_commit(bank, misdeed):
    async def pay(id):
        await bank.insert(id)
        with current_connection() if misdeed == "with" else contextlib.nullcontext():
            misdeed == "with" or current_connection().executescript("SELECT 1")

    with pytest.raises(GuardConfigError, match="tried to commit"):
        bank.call(bank.guard(pay), "A")
    assert bank.paid == []


@only("engine")
@pytest.mark.parametrize("change", ["adds", "edits"])
@pytest.mark.parametrize("ending", ["closes", "leaves it open", "commits", "flushes", "is refused"])
def test_a_session_that_is_never_flushed_is_not_recorded_as_done(bank, change, ending):
    class Payment(declarative_base()):
        __tablename__ = bank.table
        id, once = sqlalchemy.Column(sqlalchemy.Text), sqlalchemy.Column(sqlalchemy.Text, primary_key=True)

    async def pay(id):
        session = (AsyncSession if bank.is_async else Session)(current_connection())
        payment = await done(session.get(Payment, "old")) if change == "edits" else Payment(once="new")
        payment.id = id
        session.add(payment)
        steps = {"commits": [session.commit], "flushes": [session.flush]}.get(ending, [])
        for step in steps + [session.close] * (ending != "leaves it open"):
            await done(step())
        return NotApplied() if ending == "is refused" else None

    bank.outside(f"INSERT INTO {bank.table} VALUES ('old', 'old')")
    is_lost = ending in ("closes", "leaves it open")
    with pytest.raises(GuardConfigError, match="never flushed") if is_lost else contextlib.nullcontext():
        bank.call(bank.guard(pay), "A")
    is_paid = ending in ("commits", "flushes")
    assert ("A" in bank.paid, statuses(bank)) == (is_paid, ["done"] * is_paid)


@only("engine", "sync")
@pytest.mark.parametrize("ending", ["commit", "rollback", "savepoint", "error"])
def test_a_session_can_bind_to_the_connection(bank, ending):
    async def pay(id):
        insert = sqlalchemy.text(f"INSERT INTO {bank.table} VALUES ('{id}', 'x')")
        with Session(current_connection()) as session:
            session.execute(insert)
            try:
                with session.begin_nested():
                    session.execute(insert)
            except sqlalchemy.exc.IntegrityError:
                if ending in ("rollback", "error"):
                    session.rollback()
                if ending == "error":
                    raise
            if ending == "commit":
                session.commit()

    error = {"rollback": GuardConfigError, "error": sqlalchemy.exc.IntegrityError}.get(ending)
    with pytest.raises(error) if error else contextlib.nullcontext():
        bank.call(bank.guard(pay), "A")
    assert bank.paid == ([] if error else ["A"])


@only("postgres")
def test_a_deferred_constraint_is_the_effects_own_error(bank):
    bank.outside(f"ALTER TABLE {bank.table} ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED")

    async def pay(id):
        await bank.insert(id), await bank.insert(id)

    with pytest.raises((psycopg.IntegrityError, sqlalchemy.exc.IntegrityError)):
        bank.call(bank.guard(pay), "A")
    assert bank.paid == statuses(bank) == []


# Nodes, tools and undos


class Order(TypedDict):
    id: str
    paid: Flag
    receipt: str


def steps(bank, faults):
    async def pay(state):
        return {"receipt": await bank.insert(state["id"])}

    async def refund(entry):
        await bank.sql(f"DELETE FROM {bank.table} WHERE id = '{entry.parts[0]}'")
        if faults["undo"] and (fault := faults["undo"].pop()):
            raise fault

    def verify(state):
        if faults["verify"]:
            raise faults["verify"].pop()

    undo = Reversible(bank.fn(refund), transaction=bank.source)
    options = {"name": "pay", "key": "id", "request": (), "ledger": bank.ledger, "transaction": bank.source}
    return guarded_node(bank.fn(pay), flag="paid", recovery=undo, **options), pure_node(verify)


def test_a_plan_rolls_back_in_transactions_and_needs_nobody_after_an_undo_fails(bank):
    mode = Mode("async" if bank.is_async else "sync")
    plan = Plan(steps(bank, {"undo": [TimeoutError()], "verify": [ValueError()]})).compile(Order)
    with pytest.raises(RollbackStuck, match=r"rolled back. The next run tries it again"):
        mode.invoke(plan, {"id": "A"})
    assert bank.paid == ["A"] and "in_doubt" not in statuses(bank)
    with pytest.raises(RolledBack):
        mode.invoke(plan, {"id": "A"})
    assert bank.paid == []
    assert (mode.invoke(plan, {"id": "A"})["paid"], bank.paid, list(bank.ledger.check())) == (True, ["A"], [])


@only("sync")
def test_an_agents_parallel_calls_are_each_made_once_and_rolled_back(bank, far, mode):
    trip = Travel(far, bank.ledger, mode)
    trip.before["car"] = [SoldOut()]

    async def refund(entry):
        await bank.sql(f"DELETE FROM {bank.table} WHERE id = '{entry.parts[0]}'")

    @tool
    def pay(trip: str):
        """Pay."""
        return bank.fn(bank.insert)(trip)

    undo = Reversible(bank.fn(refund), transaction=bank.source)
    pay = guarded_tool(pay, name="pay", key="trip", ledger=bank.ledger, transaction=bank.source, recovery=undo)
    agent = trip.agent(tools=[pay, trip.tool("car")])
    trip.ask(agent, "pay:A pay:B")
    trip.ask(agent, "pay:A pay:C pay:D, car")
    assert bank.paid == ["A", "B"]
    assert "already been done" in mode.invoke(pay, call("c", "pay", trip="B"), thread()).text


@pytest.mark.slow
def test_no_fault_of_a_crash_test_leaves_even_a_doubt():
    def build(folder, checkpointer):
        @guarded_node(
            flag="paid", name="pay", key="id", request=(), ledger=SQLiteLedger(folder / "shop.db"), transaction=True
        )
        def pay(state):
            current_connection().execute("CREATE TABLE IF NOT EXISTS payments (id)")
            current_connection().execute("INSERT INTO payments VALUES (?)", [state["id"]])

        return StateGraph(Order).add_node(pay).add_edge(START, "pay").compile(checkpointer)

    def observe(folder):
        with (
            contextlib.closing(sqlite3.connect(folder / "shop.db")) as db,
            contextlib.suppress(sqlite3.OperationalError),
        ):
            return db.execute("SELECT * FROM payments").fetchall()

    assert {case.outcome for case in crash_test(build, {"id": "A"}, observe=observe).cases} == {"safe"}


@only("driver", "sync")
def test_the_other_rules_hold_as_ever(bank):
    def pay(id, cents):
        return bank.fn(bank.insert)(id)

    options = {"name": "pay", "key": "id", "ledger": bank.ledger, "transaction": True}
    pay = guarded_function(pay, recovery=Irreversible(check=lambda it: it["cents"] < 9), **options)
    pay("A", 1)
    with pytest.raises(KeyConflict):
        pay("A", 2)
    bank.ledger.redo(idempotency_key("pay", "A"))
    pay("A", 2), pay("A", 2)
    assert bank.paid == ["A", "A"]


# Set-ups


@pytest.mark.parametrize(
    "options, says",
    [
        ({"dedupes_for": timedelta(days=1)}, "Drop dedupes_for="),
        ({"reconcile": print}, "Drop reconcile="),
        ({"not_applied": ValueError}, "Drop not_applied="),
        ({"in_flight_for": timedelta(0)}, "Drop in_flight_for="),
        ({"on_doubt": "interrupt"}, "drop on_doubt="),
        ({"recovery": Reversible(print, transaction=True, repeatable=True)}, "Drop repeatable="),
        ({"recovery": Reversible(asyncio.sleep, transaction=True)}, "for its undo, on SQLite"),
        ({"transaction": "yes"}, "True or a SQLAlchemy engine"),
        ({"transaction": 1}, "True or a SQLAlchemy engine"),
        ({"transaction": engine_on("host=nowhere.invalid")}, "engine is for postgresql"),
        ({"transaction": engine_on(Path("x.db"), poolclass=sqlalchemy.StaticPool)}, "shares a connection"),
        ({"transaction": engine_on(Path("x.db"), poolclass=sqlalchemy.SingletonThreadPool)}, "shares a connection"),
        ({"ledger": None, "flag": "paid"}, "ledger=None"),
        ({"effect": asyncio.sleep}, "must be sync"),
    ],
)
def test_what_could_not_work_is_refused_at_once(ledger, options, says):
    options = {
        "effect": lambda state: None,
        "name": "pay",
        "key": "id",
        "request": (),
        "ledger": ledger,
        "transaction": True,
        **options,
    }
    with pytest.raises(GuardConfigError, match=says):
        guarded_node(**options)


@only("postgres", "engine")
def test_an_engine_must_be_as_sync_as_its_effect(bank):
    with pytest.raises(GuardConfigError, match="AsyncEngine"):
        bank.guard(transaction=engine_on(bank.direct, not bank.is_async))


@only("engine")
@pytest.mark.parametrize("flaw", ["another database", "in autocommit"])
def test_an_engine_that_could_not_commit_with_the_ledger_is_refused_before_the_effect(bank, far, flaw, tmp_path):
    elsewhere = (
        tmp_path / "other.db" if bank.is_sqlite else psycopg.conninfo.make_conninfo(bank.direct, dbname="template1")
    )
    engine = engine_on(elsewhere, bank.is_async)
    if flaw == "in autocommit":
        engine = engine_on(bank.direct, bank.is_async).execution_options(isolation_level="AUTOCOMMIT")

    async def pay(id):
        far.send(id)

    with pytest.raises(GuardConfigError, match=flaw):
        bank.call(bank.guard(pay, transaction=engine), "A")
    assert far.effects == statuses(bank) == []


@only("sqlite", "engine")
def test_an_engine_with_its_own_begin_keeps_its_settings(bank):
    @sqlalchemy.event.listens_for(bank.source, "connect")
    def connect(connection, _):
        connection.isolation_level = None
        connection.execute("PRAGMA synchronous = OFF")

    sqlalchemy.event.listen(bank.source, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))

    async def pay(id):
        return (await bank.sql("PRAGMA synchronous")).scalar(), await bank.insert(id)

    assert [bank.call(bank.guard(pay), id) for id in "AB"] == [(2, "paid A"), (2, "paid B")]
    with bank.source.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 0
        assert connection.connection.isolation_level is None


@only("postgres", "engine")
def test_duplicates_under_serializable_replay(bank):
    bank.source = bank.source.execution_options(isolation_level="SERIALIZABLE")
    with held(bank) as go:
        threading.Timer(0.3, go.set).start()
        assert bank.call(bank.guard(), "A") == "slow"


@only("postgres", "driver", "sync")
def test_a_pools_settings_reach_the_effect_and_its_connections_stay_free(bank):
    def configure(connection):
        connection.execute("SET application_name = 'shop'")

    async def pay(id):
        return (await bank.sql("SHOW application_name")).fetchone(), pool.get_stats()["pool_available"]

    options = {"autocommit": True, "row_factory": psycopg.rows.dict_row}
    pool = psycopg_pool.ConnectionPool(bank.direct, min_size=1, kwargs=options, configure=configure, open=True)
    with pool, PostgresLedger(pool, schema=bank.table) as ledger:
        assert bank.guard(pay, ledger=ledger)("A") == ({"application_name": "shop"}, 1)


def test_there_is_no_connection_outside_a_transaction(ledger):
    with pytest.raises(GuardConfigError, match="transaction="):
        guarded_function(lambda id: current_connection(), name="pay", key="id", ledger=ledger)(1)


@only("postgres")
@pytest.mark.slow_except("driver sync")
def test_distinct_keys_under_serializable_are_tried_again_until_all_are_through(bank):
    if bank.source is True:
        url = psycopg.conninfo.make_conninfo(bank.direct, options="-c default_transaction_isolation=serializable")
        bank.ledger = PostgresLedger(url, schema=bank.table.removeprefix("payments_"))
    else:
        bank.source = bank.source.execution_options(isolation_level="SERIALIZABLE")
    bank.call(pay := bank.guard(), "0")
    with bank.ledger, ThreadPoolExecutor(12) as pool:
        list(pool.map(bank.call, [pay] * 300, map(str, range(300))))
    assert bank.paid == sorted(map(str, range(300)))


@only("postgres", "driver")
def test_a_duplicate_outwaits_a_statement_timeout_that_is_shorter_than_its_wait(bank):
    url = psycopg.conninfo.make_conninfo(bank.direct, options="-c statement_timeout=200")
    with PostgresLedger(url, schema=bank.table.removeprefix("payments_")) as impatient, held(bank) as go:
        threading.Timer(1.0, go.set).start()
        assert bank.call(bank.guard(ledger=impatient), "A") == "slow"
    assert bank.paid == ["A"]


@only("postgres", "sync")
def test_a_worker_that_is_killed_in_a_transaction_blocks_no_key_though_its_forked_helper_lives(bank):
    helper = FORK.RawValue("i")

    async def pay(id):
        await bank.insert(id)
        if not (pid := os.fork()):
            time.sleep(60), os._exit(0)
        helper.value = pid
        die()

    worker = start(bank.call, bank.guard(pay), "A")
    try:
        eventually(lambda: helper.value and not worker.is_alive())
        assert (bank.call(bank.guard(wait=timedelta(seconds=5)), "A"), bank.paid) == ("paid A", ["A"])
    finally:
        os.kill(eventually(lambda: helper.value), signal.SIGKILL)


@only("driver", "sync")
def test_a_thread_that_stopped_on_a_part_is_taken_off_the_list_when_it_goes_on(bank, checkpointer):
    inner = bank.guard(name="fee")
    bank.call(inner, "x")
    bank.ledger.prune(timedelta(0))

    async def pay(id):
        return [inner("x"), inner("x")]

    def graph(node):
        return StateGraph(Order).add_node("it", node).add_edge(START, "it").compile(checkpointer)

    with pytest.raises(LedgerError, match="pruned"):
        graph(lambda state: inner("x") and {}).invoke({"id": "A"}, thread())
    bank.ledger.resolve(next(bank.ledger.check()), Applied("by hand"))
    state = graph(lambda state: {"receipt": bank.guard(pay)("A")}).invoke(None, thread())
    assert (state["receipt"], list(bank.ledger.check()), bank.paid) == (["by hand"] * 2, [], ["x"])
