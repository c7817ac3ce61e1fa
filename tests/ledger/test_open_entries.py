"""What is open is found without reading the rest, and is found all the same in a ledger that lacks the index."""

import contextlib
import re
import sqlite3

import psycopg
import pytest
from support import ROOT
from support.modes import Mode
from support.stopped import Orders, stopped

from guardednodes._cli.main import main
from guardednodes._ledger.store import Swap
from guardednodes._model.changes import Mark
from guardednodes._model.record import Record

pytestmark = pytest.mark.parametrize("opener", ["sqlite", "postgres"], indirect=True)


def execute(where, sql):
    if "schema" not in where:
        with contextlib.closing(sqlite3.connect(where["path_or_url"])) as db:
            return db.executescript(sql)
    with psycopg.connect(where["path_or_url"], autocommit=True, options=f"-c search_path={where['schema']}") as db:
        return db.execute(sql)


@pytest.fixture
def orders(far, opener, checkpointer):
    """A stopped thread, 12,000 entries that are done and have a mark each, and a doubt."""
    orders = Orders(far, opener(), Mode("sync"), checkpointer)
    orders.lose_a_reply(orders.graph(), "A")
    orders.settle()
    for start in range(0, 12_000, 500):
        blanks = [Record(str(n), "bulk", '["1"]', "irreversible", str(n)) for n in range(start, start + 500)]
        swaps = [Swap(it, it._replace(status="done", version=1)) for it in blanks]
        assert orders.ledger._backend.store.save(swaps, [Mark(it.id, "x") for it in blanks], sync=False)
    orders.lose_a_reply(orders.graph(), "B")
    if "schema" in opener.where:
        execute(opener.where, "ANALYZE guardednodes_entries, guardednodes_marks")
    return orders


def reads_everything(ledger, monkeypatch, work):
    """Whether it pages through the entries, or the database plans any of its queries as a scan of a whole table."""
    store, queries = ledger._backend.store, []
    query = store.query
    with monkeypatch.context() as patch:
        patch.setattr(store, "query", lambda *args: queries.append(args) or query(*args))
        work()
    explain = "EXPLAIN " if "postgres" in type(ledger).__name__.lower() else "EXPLAIN QUERY PLAN "
    plans = [row[-1] for sql, *values in queries for row in query(explain + sql, *values)]
    assert any("guardednodes_entries" in plan for plan in plans)
    whole = r"Seq Scan on guardednodes_|SCAN guardednodes_\w+\b(?!.*guardednodes_open)"
    return any("seq > ?" in sql for sql, *_ in queries) or any(re.search(whole, plan) for plan in plans)


def test_check_recover_and_the_open_status_read_only_what_is_open(orders, monkeypatch):
    monkeypatch.setattr("guardednodes._cli.status.ledger_in", lambda args: contextlib.nullcontext(orders.ledger))
    for work in (
        lambda: list(orders.ledger.check()),
        lambda: list(orders.ledger.entries(status="in_doubt")),
        lambda: main(["status", "--open"]),
        lambda: orders.recover(orders.graph()),
    ):
        assert not reads_everything(orders.ledger, monkeypatch, work)
    assert reads_everything(orders.ledger, monkeypatch, lambda: main(["status"]))


@pytest.mark.slow_except("sqlite")
def test_a_ledger_with_no_index_gives_the_same_and_takes_the_one_in_the_docs(orders, opener, monkeypatch, capsys):
    def status():
        schema = ["--schema", opener.where["schema"]] if "schema" in opener.where else []
        assert main(["status", "--ledger", str(opener.where["path_or_url"]), *schema]) == 0
        return capsys.readouterr()

    def check():
        assert stopped(orders.ledger) == ["A", "B"]

    monkeypatch.setattr("guardednodes._cli.status._LARGE", 10_000)
    in_the_docs = re.search(r"```sql\n(CREATE INDEX.*?)```", (ROOT / "docs/upgrading.md").read_text(), re.DOTALL)[1]
    for advice in (lambda: in_the_docs, lambda: status().err.partition("given an index: ")[2]):
        execute(opener.where, "DROP INDEX guardednodes_open")
        assert reads_everything(orders.ledger, monkeypatch, check)
        execute(opener.where, advice())
        assert not reads_everything(orders.ledger, monkeypatch, check)
    assert "12,000" in (said := status()).out and not said.err
