import sqlite3
from contextlib import closing

import pytest
from patterns.harness import assert_all_safe, example

from guardednodes.testing import crash_test

PRICE = {"sku": "lamp", "cents": 500, "version": 1}


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        return connection.execute(statement).fetchall()


def prices(folder):
    return sql(folder, "SELECT sku, cents FROM prices")


@pytest.fixture
def pattern():
    return example("sql_upsert")


def crash(pattern):
    return crash_test(
        lambda folder, checkpointer: pattern.build(folder / "shop.db", checkpointer),
        PRICE,
        observe=prices,
        reset=lambda folder: sql(folder, pattern.SCHEMA),
    )


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_row(pattern):
    assert_all_safe(crash(pattern))


@pytest.mark.slow
def test_a_write_that_only_claims_to_be_idempotent_is_found_out(pattern):
    pattern.UPSERT = "INSERT INTO prices VALUES (:sku, :cents, :version) ON CONFLICT DO UPDATE SET cents = cents + 1"
    assert {case.outcome for case in crash(pattern).failures} == {"repeated"}


def test_a_newer_price_wins_and_a_late_repeat_does_not(pattern, tmp_path):
    sql(tmp_path, pattern.SCHEMA)
    graph = pattern.build(tmp_path / "shop.db")
    for price, cents in [(PRICE, 500), ({**PRICE, "cents": 450, "version": 2}, 450), (PRICE, 450)]:
        graph.invoke(price)
        assert prices(tmp_path) == [("lamp", cents)]
