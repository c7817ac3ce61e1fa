"""What today's code does to the tables that released workers depend on."""

import contextlib
import sqlite3

import psycopg
from support.modes import attempt

from guardednodes import guarded_node, idempotency_key, open_ledger


def query(where, sql):
    if "schema" not in where:
        with contextlib.closing(sqlite3.connect(where["path_or_url"])) as db:
            return db.execute(sql).fetchall()
    with psycopg.connect(where["path_or_url"]) as db:
        db.execute(f'SET LOCAL search_path = "{where["schema"]}"')
        return db.execute(sql).fetchall()


def everything_stored(where):
    """The definitions of all tables and indexes, and all rows."""
    if "schema" in where:
        tables = query(where, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        definitions = query(
            where,
            "SELECT relname, attname, atttypid FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid "
            "WHERE relnamespace = current_schema::regnamespace",
        )
    else:
        tables = query(where, "SELECT name FROM sqlite_master WHERE type = 'table'")
        definitions = query(where, "SELECT name, sql FROM sqlite_master")
    return set(definitions), {table: set(query(where, f"SELECT * FROM {table}")) for (table,) in tables}


def format_numbers(where):
    return query(where, "SELECT * FROM guardednodes_format")


def test_a_command_that_only_reads_changes_nothing_in_a_released_ledger(released, today, where):
    released.deliver("plain")
    assert released.deliver("plain", "lost", order_id="2", after={"+a2": "disconnect"}) == "ConnectionError"
    assert released.deliver("plan", "dead", order_id="3", before={"+c3": "refuse", "-b3": "kill"}) == "killed"
    done, in_doubt, undoing = idempotency_key("a", "1"), idempotency_key("a", "2"), idempotency_key("b", "3")
    stored = everything_stored(where)
    for words, status, mentions in [
        (["list"], 0, done),
        (["check"], 1, in_doubt),
        (["show", done], 0, done),
        (["show", undoing], 0, undoing),
    ]:
        code, output = today.command(*words)
        assert (code, mentions[:8] in output) == (status, True)
        assert everything_stored(where) == stored
    assert format_numbers(where) == [(1,)]


def test_the_format_number_is_1_whichever_version_creates_the_ledger_or_writes_to_it(first, second, where, far):
    for worker, order_id in [(first, "2"), (second, "3")]:
        worker.deliver("plain", order_id, order_id=order_id)
        assert format_numbers(where) == [(1,)]
    assert far.effects == ["+a2", "+a3"]


def test_a_released_worker_reads_a_folded_history_and_carries_its_entry_on(released, today, where, far):
    with open_ledger(**where) as ledger:
        node = guarded_node(
            lambda state: 1 / 0, name="a", key="n", request=(), ledger=ledger, not_applied=ZeroDivisionError
        )
        for _ in range(50):
            attempt(node, {"n": "1"})
    assert released.deliver("plain")["receipts"] == today.deliver("plain", "other")["receipts"] == ["rcpt-1"]
    code, output = released.command("show", idempotency_key("a", "1"))
    assert (code, "folded" in output, far.effects) == (0, True, ["+a"])
