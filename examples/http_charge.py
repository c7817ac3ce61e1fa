"""A charge through an HTTP API that honours an `Idempotency-Key` header for a day, and declines with a 402.

Needs httpx, your API's address in PAYMENTS_URL, and a ledger's path or URL in GUARDEDNODES_LEDGER.
"""

import os
from datetime import timedelta
from typing import Any, TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

from guardednodes import NotApplied, current_key, guarded_node, open_ledger

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
api = httpx.Client(base_url=os.environ["PAYMENTS_URL"], timeout=5)


class Order(TypedDict):
    order_id: str
    cents: int
    receipt: str | None


@guarded_node(
    name="shop.charge",
    key="order_id",
    request="cents",
    ledger=open_ledger(),
    not_applied=NEVER_SENT,  # never sent: nothing happened, so the retry starts afresh
    dedupes_for=timedelta(hours=24),  # sent and lost: the retry sends the same key, and gets the first answer
)
def charge(state: Order) -> dict[str, Any] | NotApplied:
    order = {"order_id": state["order_id"], "cents": state["cents"]}
    response = api.post("/charges", json=order, headers={"Idempotency-Key": current_key()})
    if response.status_code == 402:
        return NotApplied({"receipt": None})  # declined: the run goes on, and the order can be tried again
    return {"receipt": response.raise_for_status().json()["id"]}


graph = StateGraph(Order).add_node(charge, retry_policy=RetryPolicy()).add_edge(START, "charge").compile()
