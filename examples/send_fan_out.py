"""One effect for each item of a batch, fanned out with `Send`, under a key for each item.

Needs an `httpx.Client` for your API and a ledger, both passed to `build`.

Use it when a job acts on many things, and any of them can fail alone. A second run does only what is missing. The
results are merged into a dict, so there is no flag; a reducer that appends or adds needs `Flags`. This far end honours
an `Idempotency-Key` header for a day; take `dedupes_for` or `reconcile` from the pattern that fits yours.

Limit: an item needs an id of its own. Its position is no key, since the list may come back in another order, and two
items with one id are one effect. The batch is not all or nothing: when one item fails, the others stand.
"""

import operator
from datetime import timedelta
from typing import Annotated, TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Send

from guardednodes import Ledger, current_key, guarded_node


class Batch(TypedDict):
    batch_id: str  # from the job's input. One that a node makes up would pay everybody again on a redelivery.
    owed: dict[str, int]  # cents, by account
    payouts: Annotated[dict[str, int], operator.or_]  # the payout's id, by account


class Item(TypedDict):
    batch_id: str
    account: str
    cents: int


def fan_out(state: Batch) -> list[Send]:
    owed = state["owed"].items()
    return [Send("pay", Item(batch_id=state["batch_id"], account=account, cents=cents)) for account, cents in owed]


def build(api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer = None) -> CompiledStateGraph[Batch]:
    @guarded_node(
        name="payouts.pay",
        key=("batch_id", "account"),
        request="cents",
        ledger=ledger,
        dedupes_for=timedelta(hours=24),
    )
    def pay(state: Item) -> dict[str, dict[str, int]]:
        response = api.post(
            "/payouts",
            json={"account": state["account"], "cents": state["cents"]},
            headers={"Idempotency-Key": current_key()},
        )
        return {"payouts": {state["account"]: response.raise_for_status().json()["id"]}}

    builder = StateGraph(Batch)
    builder.add_node(pay)
    builder.add_conditional_edges(START, fan_out, ["pay"])
    return builder.compile(checkpointer)
