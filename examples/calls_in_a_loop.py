"""One node that makes a call for each item, with the guard on the function that it calls.

Needs an `httpx.Client` for your API and a ledger, both passed to `build`.

Use it when a node already loops over its effects, or they must go in order. The node stays as it is. When it runs
again, each finished call gives its recorded result, so the loop carries on from the item that failed. This far end
honours an `Idempotency-Key` header for a day; take `dedupes_for` or `reconcile` from the pattern that fits yours.

Limits: an item needs an id of its own. Its position is no key, and two items with one id are one effect. Only the
function is guarded, so the rest of the node runs every time, and a reducer would see its update every time. When one
item fails, the earlier ones stand and the later ones wait; `send_fan_out.py` lets them go ahead.
"""

from datetime import timedelta
from typing import TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Ledger, current_key, guarded_function


class Order(TypedDict):
    order_id: str
    items: dict[str, int]  # quantity, by SKU
    shipments: dict[str, int]  # the shipment's id, by SKU


def build(api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer = None) -> CompiledStateGraph[Order]:
    # The key names arguments. All the arguments are the request, so a changed quantity raises KeyConflict.
    @guarded_function(name="orders.ship", key=("order_id", "sku"), ledger=ledger, dedupes_for=timedelta(hours=24))
    def ship(order_id: str, sku: str, quantity: int) -> int:
        response = api.post(
            "/shipments",
            json={"order_id": order_id, "sku": sku, "quantity": quantity},
            headers={"Idempotency-Key": current_key()},
        )
        return int(response.raise_for_status().json()["id"])

    def ship_order(state: Order) -> dict[str, dict[str, int]]:
        shipments = {}
        for sku, quantity in state["items"].items():
            shipments[sku] = ship(state["order_id"], sku, quantity)
        return {"shipments": shipments}

    builder = StateGraph(Order)
    builder.add_node(ship_order)
    builder.add_edge(START, "ship_order")
    return builder.compile(checkpointer)
