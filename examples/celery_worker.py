"""An order that is charged and then confirmed by email, on Celery workers on any number of machines.

Needs Postgres at DATABASE_URL, Redis at REDIS_URL, your API at SHOP_API_URL, and the packages in docs/queues.md.

Redis delivers each job at least once, a Postgres checkpointer keeps each thread's progress, and a Postgres ledger makes
each effect happen once. The API can look a charge up, so the guard settles those doubts. It can't look an email up, so
a person settles those. docs/queues.md has the commands, and the reason for each setting.

Limit: the queue and the ledger each watch half of the work. `guardednodes check` lists the threads that the guard
stopped. A job that Redis loses, or that fails on an error that is not retried, is for your own monitoring to find.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypedDict

import httpx
import psycopg
from celery import Celery
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from guardednodes import (
    Applied,
    EffectInDoubt,
    EffectPaused,
    EffectRunning,
    Entry,
    Flag,
    LedgerError,
    NotApplied,
    PostgresLedger,
    current_key,
    guarded_node,
)

DATABASE_URL = os.environ["DATABASE_URL"]
IN_FLIGHT_FOR = timedelta(seconds=float(os.environ.get("IN_FLIGHT_SECONDS", "30")))  # the API's slowest request
WAIT = timedelta(seconds=2)  # for a rival delivery. After that, waiting in the queue is cheaper than in a worker.

# Neither connects until it is used, so each of Celery's forked processes gets connections of its own.
ledger = PostgresLedger(DATABASE_URL, schema="effects")
api = httpx.Client(base_url=os.environ["SHOP_API_URL"], timeout=20)


class Order(TypedDict):
    order_id: str
    cents: int
    address: str
    receipt: str
    charged: Flag
    emailed: Flag


class Refused(Exception):
    """The API did nothing, and would say the same again, as for a declined card."""


NOTHING_HAPPENED = (Refused, httpx.ConnectError, httpx.ConnectTimeout)


def post(path: str, **fields: object) -> Any:
    response = api.post(path, json={**fields, "reference": current_key()})
    if response.status_code in (400, 402, 422):
        raise Refused(response.text)
    return response.raise_for_status().json()


def find_charge(entry: Entry) -> Applied | NotApplied:
    found = api.get("/charges", params={"reference": entry.key}).raise_for_status().json()
    if any(charge["reference"] != entry.key for charge in found):
        raise ValueError("the API ignored the filter, so its answer says nothing about this charge")
    return Applied({"receipt": found[0]["id"]}) if found else NotApplied()


@guarded_node(
    flag="charged",
    name="shop.charge",
    key="order_id",
    request="cents",
    ledger=ledger,
    reconcile=find_charge,
    in_flight_for=IN_FLIGHT_FOR,
    not_applied=NOTHING_HAPPENED,
    wait=WAIT,
)
def charge(state: Order) -> dict[str, str]:
    return {"receipt": post("/charges", order_id=state["order_id"], cents=state["cents"])["id"]}


@guarded_node(
    flag="emailed",
    name="shop.email",
    key="order_id",
    request=("address", "receipt"),
    ledger=ledger,
    in_flight_for=IN_FLIGHT_FOR,
    not_applied=NOTHING_HAPPENED,
    wait=WAIT,
)
def email(state: Order) -> None:
    post("/emails", order_id=state["order_id"], to=state["address"], receipt=state["receipt"])


builder = StateGraph(Order).add_sequence([charge, email]).add_edge(START, "charge")


@contextmanager
def open_graph() -> Iterator[CompiledStateGraph[Order]]:
    """For one job, or for `guardednodes recover celery_worker:open_graph`."""
    with PostgresSaver.from_conn_string(DATABASE_URL) as checkpointer:
        yield builder.compile(checkpointer)


app = Celery("shop", broker=os.environ["REDIS_URL"])
app.conf.update(
    task_acks_late=True,  # a job stays in Redis until it has ended
    task_reject_on_worker_lost=True,  # and goes back on the queue if its process is killed
    broker_transport_options={"visibility_timeout": 300},  # or after this many seconds, if its whole worker is
    worker_prefetch_multiplier=1,  # so that a dead worker holds up few jobs
)


@app.task(
    name="shop.fulfil",
    # After a lost reply, the retry finds a doubt. It settles it or raises EffectInDoubt, and never sends blindly.
    autoretry_for=(EffectRunning, EffectPaused, LedgerError, psycopg.OperationalError, httpx.HTTPError),
    max_retries=None,
    retry_backoff=True,
    retry_backoff_max=60,  # below the visibility timeout, or Redis would deliver a waiting retry again
)
def fulfil(order: Order) -> None:
    config: RunnableConfig = {"configurable": {"thread_id": f"order-{order['order_id']}"}}
    with open_graph() as graph:
        # An empty `next` does not prove that the thread has finished, so the order is then submitted, even if again.
        can_resume = bool(graph.get_state(config).next)
        try:
            graph.invoke(None if can_resume else order, config, durability="sync")
        except EffectInDoubt as doubt:
            # The job ends here. `guardednodes check` lists the thread until `guardednodes recover` has resumed it.
            logging.getLogger(__name__).warning("Order %s waits on entry %s.", order["order_id"], doubt.entry.id)


if __name__ == "__main__":  # once, before the first worker starts
    with PostgresSaver.from_conn_string(DATABASE_URL) as saver:
        saver.setup()
