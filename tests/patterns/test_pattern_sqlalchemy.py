import pytest
import sqlalchemy
from patterns.harness import assert_all_safe, example
from support import new_ledger_on
from support.bank import engine_on

from guardednodes import RolledBack, SQLiteLedger, open_ledger
from guardednodes.testing import crash_test

ORDER = {"order_id": "A-1", "cents": 4900}


def approves(order):
    return order["cents"] < 10_000


def invoices(engine, columns="order_id, cents"):
    with engine.connect() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(f"SELECT {columns} FROM invoices ORDER BY id")]


@pytest.fixture
def pattern():
    return example("sqlalchemy_insert")


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, pattern, tmp_path):
    """An engine, and a ledger in the same database."""
    where = new_ledger_on(request.param, request, tmp_path)
    engine = engine_on(where["path_or_url"])
    pattern.Base.metadata.create_all(engine)
    with open_ledger(**where) as ledger:
        yield engine, ledger
    pattern.Base.metadata.drop_all(engine)
    engine.dispose()


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_row(pattern):
    def engine_in(folder):  # with no pool, no connection is open when crash_test forks
        return engine_on(folder / "shop.db", poolclass=sqlalchemy.NullPool)

    report = crash_test(
        lambda folder, saver: pattern.build(engine_in(folder), SQLiteLedger(folder / "shop.db"), approves, saver),
        ORDER,
        observe=lambda folder: invoices(engine_in(folder)),
        reset=lambda folder: pattern.Base.metadata.create_all(engine_in(folder)),
    )
    assert_all_safe(report)


def test_an_order_delivered_twice_has_one_row_and_one_that_is_not_approved_has_none(pattern, shop):
    engine, ledger = shop
    graph = pattern.build(engine, ledger, approves)
    first, again = (graph.invoke(ORDER)["invoice_id"] for _ in range(2))
    assert invoices(engine, "id") == [(first,)] == [(again,)]

    with pytest.raises(RolledBack, match="not approved"):
        graph.invoke({"order_id": "A-2", "cents": 99_000})
    assert invoices(engine) == [("A-1", 4900)]
    graph.invoke({"order_id": "A-2", "cents": 990})
    assert invoices(engine) == [("A-1", 4900), ("A-2", 990)]


def test_an_undo_leaves_alone_a_row_that_was_added_after_its_own_was_deleted(pattern, shop):
    engine, ledger = shop

    def replace_by_hand(order):
        with engine.begin() as connection:
            connection.exec_driver_sql("DELETE FROM invoices")
            connection.exec_driver_sql("INSERT INTO invoices (order_id, cents) VALUES ('A-2', 990)")
        return False

    with pytest.raises(RolledBack):
        pattern.build(engine, ledger, replace_by_hand).invoke(ORDER)
    assert invoices(engine) == [("A-2", 990)]
