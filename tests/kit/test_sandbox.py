"""A sandbox runs guards with their production arguments, and keeps them off the production ledger."""

import contextlib
import gc
import os
import queue
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest
import sqlalchemy
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from sqlalchemy.ext.asyncio import create_async_engine
from support.agents import agent, asks, call, refund_tool, say
from support.modes import Mode
from support.plans import JOB, Job, Refused, World
from support.shop import DAY, ORDER, chain, charge_node, only

from guardednodes import (
    EffectInDoubt,
    GuardConfigError,
    Plan,
    PlanError,
    PostgresLedger,
    Reversible,
    RolledBack,
    SQLiteLedger,
    current_connection,
    guarded_function,
    guarded_node,
    recover,
    rollback_node,
    sweep,
    testing,
    undo_tool,
)
from guardednodes.agents import GuardMiddleware

HOUR = timedelta(hours=1)


@pytest.fixture
def production_url():
    """A port of the test's own, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"postgresql://shop@127.0.0.1:{server.getsockname()[1]}/shop"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture
def production(production_url):
    return PostgresLedger(production_url)


def test_each_sandbox_is_a_fresh_ledger_and_the_real_one_serves_outside(far, ledger, mode):
    with testing.sandbox() as box:
        graph = chain(charge_node(far, ledger, mode))  # as when a test is the first to import the app
        mode.invoke(graph, ORDER), mode.invoke(graph, ORDER)
        assert (far.effects, only(box.ledger).status, only(ledger)) == (["A"], "done", only(box.ledger))
    assert list(ledger.entries()) == []
    with testing.sandbox() as outer:
        with testing.sandbox() as inner:
            mode.invoke(graph, ORDER)
            assert (len(list(inner.ledger.entries())), list(outer.ledger.entries())) == (1, [])
        mode.invoke(graph, ORDER)
    mode.invoke(graph, ORDER)
    assert (far.effects, only(ledger).status) == (["A"] * 4, "done")
    with pytest.raises(GuardConfigError, match="sandbox has ended"):
        list(box.ledger.entries())


@pytest.mark.parametrize("kit", ["sandbox", "crash_test"])
def test_a_long_suite_does_not_run_out_of_descriptors(kit, far, production):
    graph = chain(charge_node(far, production))

    def use():
        if kit == "crash_test":
            testing.crash_test(graph, ORDER, observe=lambda _: [], only="kill after @ shop.charge effect #1")
            return
        with testing.sandbox():
            graph.invoke(ORDER)

    use()
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    for _ in range(8):
        use()
    gc.collect()
    assert len(os.listdir("/dev/fd")) < before + 4


def test_plans_and_rollbacks_that_were_built_before_it(far, production, mode):
    world = World(far, production, mode)
    world.before["+b"] = [Refused()]
    plan, c = Plan(world.steps("ab")).compile(Job), world.step("c")
    by_hand = chain(c, rollback_node(c), schema=Job)
    with testing.sandbox():
        with pytest.raises(RolledBack):
            mode.invoke(plan, JOB)
        mode.invoke(by_hand, JOB)
    assert world.journal == "+a -a +c -c"


def test_an_agent_that_was_built_before_it(far, production, mode, checkpointer, thread_config):
    refund = refund_tool(far, production, mode, recovery=Reversible(lambda entry: far.send("undo")))
    script = [asks(call()), asks(call("c2", "cancel", order_id="A")), "Done."]
    graph = agent(script, [refund, undo_tool(refund, name="cancel")], checkpointer, GuardMiddleware(Refused))
    with testing.sandbox():
        mode.invoke(graph, say(), thread_config)
    assert far.effects == ["A:5", "undo"]


@pytest.mark.parametrize("settle", ["resume", "sweep", "recover"])
def test_waits_for_in_flight_for_pass_at_once(settle, far, production, sandbox, checkpointer, thread_config):
    charge = charge_node(far, production, reconcile=far.reconcile, in_flight_for=DAY)
    graph, far.before = chain(charge, checkpointer=checkpointer), [TimeoutError()]
    with pytest.raises(TimeoutError):
        graph.invoke(ORDER, thread_config)
    began = only(sandbox.ledger).updated_at
    if settle == "sweep":
        assert [entry.status for entry in sweep(graph, wait=True)] == ["failed"]
    if settle == "recover":
        sandbox.advance(DAY)
        assert len(recover(graph)) == 1
    else:
        graph.invoke(None, thread_config)
    assert far.effects == ["A"]
    assert only(sandbox.ledger).updated_at >= began + DAY


@pytest.mark.parametrize("on_postgres", [False, True])
def test_advance_moves_expiry_and_the_end_of_dedupes_for(on_postgres, far, production, request):
    alert = guarded_function(
        lambda host: far.send(host), name="alert", key="host", ledger=production, expires_after=HOUR
    )
    graph = chain(charge_node(far, production, dedupes_for=DAY))
    with testing.sandbox(request.getfixturevalue("postgres_url") if on_postgres else None) as box:
        for wait in (HOUR * 0.9, HOUR * 0.2, DAY):
            alert("db")
            box.advance(wait)
        far.after = [TimeoutError()]
        with pytest.raises(TimeoutError):
            graph.invoke(ORDER)
        box.advance(DAY)
        with pytest.raises(EffectInDoubt):
            graph.invoke(ORDER)
        with pytest.raises(GuardConfigError, match="zero or more"):
            box.advance(-HOUR)
    assert far.effects == ["db", "db", "A"]


def test_a_leap_of_the_clock_takes_no_entry_from_its_holder(far, production, sandbox, as_other_processes):
    far.before = [lambda: (sandbox.advance(DAY), far.send(only(sandbox.ledger).status))]
    chain(charge_node(far, production)).invoke(ORDER)
    assert far.effects == ["running", "A"]


def test_an_effect_that_outlives_it_does_not_reach_the_real_ledger(far, production):
    began, may_end, errors = threading.Event(), threading.Event(), []
    pay = guarded_function(lambda id: (began.set(), may_end.wait()), name="pay", key="id", ledger=production)

    def straggle():
        with pytest.raises(GuardConfigError, match="sandbox has ended") as raised:
            pay("A")
        errors.append(raised.value)

    with testing.sandbox():
        (thread := threading.Thread(target=straggle)).start()
        began.wait()
    may_end.set()
    thread.join()
    assert len(errors) == 1


@pytest.mark.parametrize("then", [contextlib.nullcontext, testing.sandbox])
@pytest.mark.parametrize("kind", ["timer", "thread"])
def test_a_thread_that_first_acts_after_it_is_refused(kind, then, far, ledger):
    charge, ended, errors = charge_node(far, ledger), threading.Event(), []

    def straggle():
        ended.wait()
        try:
            charge(ORDER)
        except GuardConfigError as error:
            errors.append(str(error))

    with testing.sandbox():
        thread = threading.Timer(0, straggle) if kind == "timer" else threading.Thread(target=straggle)
        thread.daemon = kind == "timer"
        thread.start()
    with then():
        ended.set(), thread.join()
        assert (far.effects, list(ledger.entries())) == ([], [])
    assert "sandbox has ended" in errors[0]


def test_workers_that_began_in_it_can_be_given_real_work_afterwards(far, ledger):
    charge, jobs = charge_node(far, ledger), queue.Queue()
    with ThreadPoolExecutor(1) as pool:
        with testing.sandbox():
            pool.submit(int).result()
            (worker := threading.Thread(target=lambda: charge(jobs.get()), daemon=True)).start()
        pool.submit(charge, {"order_id": "A"}).result()
    jobs.put({"order_id": "B"}), worker.join()
    assert [entry.status for entry in ledger.entries()] == ["done", "done"]


def test_a_ledger_keeps_its_serializer_and_its_checks(far, tmp_path, sandbox):
    secret = SQLiteLedger(tmp_path / "a.db", serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16))
    graph = chain(charge_node(far, secret))
    assert graph.invoke(ORDER) == graph.invoke(ORDER)
    assert only(sandbox.ledger).update == {"receipt": "rcpt-1"}
    worlds = [World(far, ledger, Mode("sync")) for ledger in (secret, SQLiteLedger(tmp_path / "b.db"))]
    with pytest.raises(PlanError, match="different ledgers"):
        Plan([worlds[0].step("a"), worlds[1].step("b")])
    assert not list(tmp_path.glob("*.db"))


def test_a_transaction_runs_on_the_database_that_it_is_given(tmp_path, production, production_url):
    def insert(id):
        sql = f"INSERT INTO paid VALUES ('{id}')"
        connection = current_connection()
        connection.execute(sql if isinstance(connection, sqlite3.Connection) else sqlalchemy.text(sql))

    engine = sqlalchemy.create_engine(production_url.replace("postgresql", "postgresql+psycopg"))
    on_file = guarded_function(insert, name="a", key="id", ledger=SQLiteLedger(tmp_path / "real"), transaction=True)
    on_engine = guarded_function(insert, name="b", key="id", ledger=production, transaction=engine)
    on_psycopg = guarded_function(insert, name="c", key="id", ledger=production, transaction=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "test.db")) as database:
        database.execute("CREATE TABLE paid (id)")
        with testing.sandbox(tmp_path / "test.db"):
            on_file("A"), on_file("A"), on_engine("B"), on_engine("B")
            with pytest.raises(GuardConfigError, match="Postgres for tests, as database="):
                on_psycopg("C")
        assert database.execute("SELECT * FROM paid").fetchall() == [("A",), ("B",)]
    assert not (tmp_path / "real").exists()
    with pytest.raises(GuardConfigError, match="no throwaway"), testing.sandbox(tmp_path / "test.db"):
        pass


@pytest.mark.parametrize("through", ["driver", "engine"])
@pytest.mark.slow_except("^sync-driver")
def test_a_transaction_on_postgres_also_in_crash_test(through, mode, production, production_url, postgres_url):
    table = f"paid_{os.urandom(6).hex()}"
    make = create_async_engine if mode.is_async else sqlalchemy.create_engine
    source = make(production_url.replace("postgresql", "postgresql+psycopg")) if through == "engine" else True
    insert = (sqlalchemy.text if through == "engine" else str)(f"INSERT INTO {table} VALUES ('A')")

    def charge(state):
        current_connection().execute(insert)

    async def async_charge(state):
        await current_connection().execute(insert)

    def sql(statement):
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            return (cursor := connection.execute(statement)).description and cursor.fetchall()

    options = {"name": "pay", "key": "order_id", "request": (), "ledger": production, "transaction": source}
    graph = chain(guarded_node(async_charge if mode.is_async else charge, **options))
    sql(f"CREATE TABLE {table} (id text)")
    schemas = sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'sandbox%'")
    with testing.sandbox(postgres_url):
        mode.invoke(graph, ORDER), mode.invoke(graph, ORDER)
    assert sql(f"SELECT * FROM {table}") == [("A",)]
    world = {"observe": lambda folder: sql(f"SELECT * FROM {table}"), "reset": lambda: sql(f"DELETE FROM {table}")}
    for only_case in ("kill before @ pay commit #1", "lost reply @ pay effect #1"):
        testing.crash_test(graph, ORDER, **world, expect=[("A",)], database=postgres_url, only=only_case).assert_ok()
    if not os.environ.get("GUARDEDNODES_TEST_POSTGRES"):  # which other tests share
        assert sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'sandbox%'") == schemas


@pytest.mark.parametrize("database", [7, "mysql://shop"])
def test_a_wrong_database_is_refused(database):
    with pytest.raises(GuardConfigError, match="database must be"), testing.sandbox(database):
        pass


@pytest.mark.slow
def test_the_plugin_imports_nothing_until_a_fixture_is_used(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import os, sys\n"
        "assert not [name for name in sys.modules if name.startswith(('lang', 'guardednodes'))]\n"
        "os.environ['LANGGRAPH_STRICT_MSGPACK'] = 'true'\n"
    )
    (tmp_path / "test_it.py").write_text(
        "def test_it(sandbox, ledger, checkpointer, thread_config):\n"
        "    assert checkpointer.serde.with_msgpack_allowlist([type(sandbox)]) is not checkpointer.serde\n"
    )
    entry_point = "-p", "guardednodes"  # by its name, since other packages' plugins may import what they like
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, "-m", "pytest", *entry_point], cwd=tmp_path, env=env, capture_output=True)
    assert b"1 passed" in done.stdout, done.stdout + done.stderr
