"""Four workers on Postgres, each order delivered twice, while workers and the database are killed.

GUARDEDNODES_TEST_ORDERS=500 runs it at full size.
"""

import contextlib
import logging
import os
import random
import time
from datetime import timedelta

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from support.modes import thread
from support.processes import FORK, eventually, start
from support.shop import chain, charge_node

from guardednodes import EffectRunning, LedgerError, PostgresLedger

ORDERS = int(os.environ.get("GUARDEDNODES_TEST_ORDERS", "60"))


@pytest.mark.slow
def test_the_far_end_holds_one_charge_for_each_order(far, own_postgres):
    url, rng = own_postgres.url, random.Random(5)
    acknowledged = FORK.RawArray("b", 2 * ORDERS)  # the queue: an order's two deliveries go to two workers
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()

    def work(number):
        logging.disable()
        far.before.extend([lambda: time.sleep(0.01)] * 2 * ORDERS)  # so that kills land inside effects
        far.after.extend([lambda: time.sleep(0.03)] * 2 * ORDERS)
        # The far end has no keys, so nothing but the guard stands between a delivery and a second charge.
        node = charge_node(far, PostgresLedger(url), reconcile=far.reconcile, in_flight_for=timedelta(seconds=0.1))
        for delivery in range(number, 2 * ORDERS, 4):
            order = delivery // 2
            while not acknowledged[delivery]:
                with (
                    contextlib.suppress(psycopg.Error, LedgerError, EffectRunning),
                    PostgresSaver.from_conn_string(url) as saver,
                ):
                    state = chain(node, checkpointer=saver).invoke({"order_id": str(order)}, thread(str(order)))
                    assert state["receipt"] == f"rcpt-{far.effects.index(str(order)) + 1}"
                    acknowledged[delivery] = 1
                time.sleep(0.005)

    workers = [start(work, number) for number in range(4)]
    try:
        for charges in range(2, ORDERS - 2, 3):
            eventually(lambda n=charges: len(far.effects) >= n or any(worker.exitcode for worker in workers))
            assert not any(worker.exitcode for worker in workers)
            if charges % 90 == 29:
                own_postgres.crash()
                own_postgres.start()
            workers[number := rng.randrange(4)].kill()
            workers[number].join()
            workers[number] = start(work, number)
        eventually(lambda: all(worker.exitcode is not None for worker in workers))
    finally:
        for worker in workers:
            worker.kill()
    assert all(acknowledged)
    assert sorted(far.effects, key=int) == [str(order) for order in range(ORDERS)]
    with PostgresLedger(url) as ledger:
        entries = list(ledger.entries())
    assert {entry.status for entry in entries} == {"done"}
    assert any(event["event"] == "lost" for entry in entries for event in entry.history), "no kill hit an effect"
