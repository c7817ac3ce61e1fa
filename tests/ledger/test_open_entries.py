"""What is open, or a thread's, is found without reading the rest."""

import contextlib
import re

import pytest
from support.modes import Mode
from support.stopped import Orders
from support.tables import run_sql

from guardednodes._cli.main import main
from guardednodes._ledger.store import Commit, Swap, Try
from guardednodes._model.record import Record

pytestmark = pytest.mark.parametrize("opener", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def orders(far, opener, checkpointer):
    """A stopped thread, 12,000 entries that are done, and a doubt."""
    orders = Orders(far, opener(), Mode("sync"), checkpointer)
    orders.lose_a_reply(orders.graph(), "A")
    orders.settle()
    blanks = [Record(str(n), "bulk", '["1"]', "irreversible", str(n), None, str(n), str(n)) for n in range(12_000)]
    swaps = [Swap(it, it._replace(status="done", version=1)) for it in blanks]
    orders.ledger._backend.store.commit([Commit(swaps)], Try(60))
    orders.lose_a_reply(orders.graph(), "B")
    run_sql(opener.where, "ANALYZE")
    return orders


def reads_everything(ledger, monkeypatch, work):
    """Whether the database plans any of its scans through all the entries."""
    store, queries = ledger._backend.store, []
    query = store.query
    with monkeypatch.context() as patch:
        patch.setattr(store, "query", lambda *args: queries.append(args) or query(*args))
        work()
    explain = "EXPLAIN " if "postgres" in type(ledger).__name__.lower() else "EXPLAIN QUERY PLAN "
    plans = [row[-1] for sql, *rest in queries for row in query(explain + sql, *rest)]
    assert any("guardednodes_entries_v2" in plan for plan in plans)
    return any(
        re.search(r"Seq Scan on guardednodes_entries|guardednodes_by_age|SCAN guardednodes_\w+$", plan)
        for plan in plans
    )


def test_check_recover_the_open_status_and_a_threads_entries_read_only_those(orders, monkeypatch):
    monkeypatch.setattr("guardednodes._cli.status.ledger_in", lambda args: contextlib.nullcontext(orders.ledger))
    for work in (
        lambda: list(orders.ledger.check()),
        lambda: list(orders.ledger.entries(status="in_doubt")),
        lambda: list(orders.ledger.entries(thread_id="7")),
        lambda: list(orders.ledger.entries(owner="7")),
        lambda: main(["status", "--open"]),
        lambda: orders.recover(orders.graph()),
    ):
        assert not reads_everything(orders.ledger, monkeypatch, work)
    assert reads_everything(orders.ledger, monkeypatch, lambda: main(["status"]))
