"""A monthly charge on one long thread, with a running total that counts each month once.

Needs an `httpx.Client` for your API, a ledger and a checkpointer, all passed to `build`.

Use it when one thread sees the same effect under many keys, and a reducer adds up the results. The ledger keeps a month
from being charged twice, but it can't say whether the total has that month's update. `Flags` holds the keys
whose updates this state already has, so the guard skips those. This far end honours an `Idempotency-Key` header for a
day; take `dedupes_for` or `reconcile` from the pattern that fits yours.

Limits: the month must come from the job, not from the clock, or a late repeat is a new charge. Deliver a thread's jobs
one at a time, and leave `total` out of their input. The total is this thread's own: a new thread starts from zero.
`charged` grows by one key a month, and a subgraph that returns its whole state doubles the total, guard or no guard.
"""

import operator
from datetime import timedelta
from typing import Annotated, TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Flags, Ledger, current_key, guarded_node


class Subscription(TypedDict):
    subscription_id: str
    month: str  # such as "2026-01"
    cents: int
    total: Annotated[int, operator.add]
    charged: Flags


def build(api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer) -> CompiledStateGraph[Subscription]:
    @guarded_node(
        flag="charged",
        name="subscriptions.charge",
        key=("subscription_id", "month"),
        request="cents",
        ledger=ledger,
        dedupes_for=timedelta(hours=24),
    )
    def charge(state: Subscription) -> dict[str, int]:
        api.post(
            "/charges",
            json={"subscription_id": state["subscription_id"], "month": state["month"], "cents": state["cents"]},
            headers={"Idempotency-Key": current_key()},
            follow_redirects=False,  # a login page says 200 too
        ).raise_for_status()
        return {"total": state["cents"]}

    builder = StateGraph(Subscription)
    builder.add_node(charge)
    builder.add_edge(START, "charge")
    return builder.compile(checkpointer)
