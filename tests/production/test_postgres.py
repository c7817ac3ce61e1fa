"""What only a Postgres ledger has to do."""

import sys
import time
import uuid
from datetime import timedelta

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from support.postgres import PASSWORD
from support.shop import DAY, ORDER, charge_node, only

from guardednodes import GuardConfigError, LedgerError, PostgresLedger


def schema():
    return f"T-{uuid.uuid4().hex}"


@pytest.mark.parametrize("kwargs", [{}, {"autocommit": True, "row_factory": dict_row, "prepare_threshold": 0}])
def test_on_the_users_pool_no_connection_is_held_while_an_effect_runs(kwargs, mode, far, postgres_url):
    with ConnectionPool(postgres_url, kwargs=kwargs, min_size=1, max_size=1) as pool:

        def borrow():
            with pool.connection(timeout=5) as connection:
                assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE

        far.before.append(borrow)
        with PostgresLedger(pool, schema=schema()) as ledger:
            assert mode.call(charge_node(far, ledger, mode), ORDER) == mode.call(charge_node(far, ledger, mode), ORDER)
        assert (far.effects, pool.closed, PASSWORD in repr(ledger)) == (["A"], False, False)


@pytest.mark.usefixtures("as_other_processes")
def test_leases_use_the_databases_clock(far, postgres_url, monkeypatch):
    real, name, seen = time.time, schema(), []
    monkeypatch.setattr(time, "time", lambda: real() - 86400)

    def look_from_a_host_whose_clock_is_ahead():
        monkeypatch.setattr(time, "time", lambda: real() + 86400)
        with PostgresLedger(postgres_url, schema=name) as other:
            seen.append(only(other))

    far.before.append(look_from_a_host_whose_clock_is_ahead)
    with PostgresLedger(postgres_url, schema=name) as ledger:
        charge_node(far, ledger)(ORDER)
    assert seen[0].status == "running"
    assert abs(seen[0].created_at.timestamp() - real()) < 3600


def test_an_intent_outlives_a_crash_of_a_server_that_does_not_sync_by_default(far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as connection:
        connection.execute("ALTER SYSTEM SET synchronous_commit = off")
        connection.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
        connection.execute("SELECT pg_reload_conf()")
    far.after.append(lambda: (own_postgres.crash(), own_postgres.start()))
    with PostgresLedger(own_postgres.url) as ledger:
        assert [charge_node(far, ledger)(ORDER)["receipt"] for _ in range(2)] == ["rcpt-1"] * 2
    assert far.effects == ["A"]


@pytest.mark.slow
def test_a_database_that_goes_down_stops_effects_until_it_is_back(mode, far, own_postgres):
    with PostgresLedger(own_postgres.url, lease=timedelta(seconds=1)) as ledger:
        node = charge_node(far, ledger, mode, dedupes_for=DAY)
        mode.call(node, ORDER)
        own_postgres.crash()
        with pytest.raises(LedgerError, match="database is up"):
            mode.call(node, {"order_id": "B"})
        assert far.effects == ["A"]
        own_postgres.start()
        mode.call(node, {"order_id": "B"})
    assert far.effects == ["A", "B"]


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg_pool", None)
    with pytest.raises(LedgerError, match=r"\[postgres\]"):
        PostgresLedger("postgresql://127.0.0.1/db")


def test_a_wrong_schema_or_pool_is_refused():
    with pytest.raises(GuardConfigError, match="schema"):
        PostgresLedger("postgresql://127.0.0.1/db", schema='x"; DROP')
    with pytest.raises(GuardConfigError, match="ConnectionPool"):
        PostgresLedger(AsyncConnectionPool("postgresql://127.0.0.1/db", open=False))


def test_a_database_with_no_encoding(far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE bare ENCODING 'SQL_ASCII' TEMPLATE template0")
    url = own_postgres.url.removesuffix("postgres") + "bare"
    with PostgresLedger(url) as ledger, ConnectionPool(url, min_size=1) as pool:
        assert [charge_node(far, ledger)({"order_id": "é"})["receipt"] for _ in range(2)] == ["rcpt-1"] * 2
        with pytest.raises(LedgerError, match="client_encoding"):
            charge_node(far, PostgresLedger(pool))(ORDER)
