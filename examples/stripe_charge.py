"""A card charge under a key, with a refund as its undo.

Use it when the far end ignores a repeated key, and can take the effect back. A declined card, or an order that can't
ship, ends the plan in `RolledBack` with no money kept. After a crash the guard may send the same key again. A rollback
never does that, so it relies on `find_charge` to learn whether there is anything to refund.

Limits:
- Stripe replays whatever it stored under a key, a 500 too, so the same request then fails until its key expires.
  A fresh card token changes the request, which gets a new key once the plan has rolled back.
- A rollback lets the order be tried again, so a second delivery of a rejected order is charged and refunded again.
- Stripe has deprecated creating a Charge, but the mock that tests this file has no PaymentIntents. With those, the
  guard's arguments stay, and the effect and the look-up must also handle a payment that needs the customer's action.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import TypedDict

import stripe
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, RetryPolicy

from guardednodes import (
    Applied,
    Entry,
    Flag,
    Ledger,
    NotApplied,
    Plan,
    Reversible,
    current_key,
    guarded_node,
    pure_node,
)

REMEMBERS_KEYS_FOR = timedelta(hours=24)
IN_FLIGHT_FOR = timedelta(seconds=30)


class Order(TypedDict):
    order_id: str
    cents: int
    card: str
    charge_id: str | None
    decline_code: str | None
    paid: Flag


def build(
    client: stripe.StripeClient, can_ship: Callable[[Order], bool], ledger: Ledger, checkpointer: Checkpointer = None
) -> CompiledStateGraph[Order]:
    def find_charge(entry: Entry) -> Applied | NotApplied:
        # On a busy account, narrow the list by customer. The margin allows for clocks that differ.
        since = int((entry.created_at - timedelta(minutes=5)).timestamp())
        for made in client.v1.charges.list({"created": {"gte": since}, "limit": 100}).auto_paging_iter():
            if made.status != "failed" and "key" in made.metadata and made.metadata["key"] == entry.key:
                return Applied({"charge_id": made.id, "decline_code": None})
        return NotApplied()

    def refund(entry: Entry) -> dict[str, None]:
        client.v1.refunds.create({"charge": entry.update["charge_id"]}, {"idempotency_key": current_key()})
        return {"charge_id": None}

    @guarded_node(
        flag="paid",
        name="shop.charge",
        key="order_id",
        request=("cents", "card"),
        ledger=ledger,
        dedupes_for=REMEMBERS_KEYS_FOR,
        reconcile=find_charge,
        in_flight_for=IN_FLIGHT_FOR,
        not_applied=(stripe.InvalidRequestError, stripe.AuthenticationError),
        recovery=Reversible(undo=refund, dedupes_for=REMEMBERS_KEYS_FOR),
    )
    def charge(state: Order) -> dict[str, str | None] | NotApplied:
        key = current_key()
        try:
            made = client.v1.charges.create(
                {"amount": state["cents"], "currency": "usd", "source": state["card"], "metadata": {"key": key}},
                {"idempotency_key": key},
            )
        except stripe.CardError as declined:
            return NotApplied({"decline_code": declined.code})  # the next try gets a new key
        return {"charge_id": made.id, "decline_code": None}

    @pure_node
    def check_stock(state: Order) -> None:
        if not can_ship(state):
            raise ValueError(f"order {state['order_id']} can't ship")

    retry = RetryPolicy(retry_on=stripe.APIConnectionError)
    return Plan([charge, check_stock]).compile(Order, checkpointer=checkpointer, retry_policy=retry)
