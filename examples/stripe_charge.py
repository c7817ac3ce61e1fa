"""A saved card charged through a Stripe PaymentIntent, with a refund as its undo.

Needs the stripe package. Pass `build` a `StripeClient`, your check that an order can ship, and a ledger.

Use it when the far end ignores a repeated key, and can take the effect back. A declined card, or an order that can't
ship, ends the plan in `RolledBack` with no money kept. After a crash the guard may send the same key again. A rollback
never does that, so it relies on `find_payment` to learn whether there is anything to refund. While a payment or a
refund is unsettled, the plan raises `RollbackStuck`, and each later run looks again.

Limits:
- Finding no payment proves nothing. Stripe may complete a request long after it answered 500, and that answer can be
  lost too. So a 500, or an outage that outlasts the retries, holds the order until the payment shows up or a person
  settles it with `ledger.resolve`. `Applied` needs the `payment_id`. After `NotApplied`, call `ledger.redo` for a new
  key, since Stripe replays the 500 under the old one.
- A card that needs the customer to authenticate is declined. Never hand out an intent's client secret: with it, a
  declined intent can be paid behind the ledger's back.
- Stripe replays a refund's 500 too, for a day or more. A refund from the Dashboard ends that rollback sooner.
- A refund that has succeeded can still fail weeks later. Only Stripe's `refund.failed` webhook tells you that.
- A rollback lets the order be tried again, so a second delivery of a rejected order is charged and refunded again.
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
IN_FLIGHT_FOR = timedelta(seconds=90)  # above the SDK's timeout of 80 seconds
RETRY = RetryPolicy(retry_on=(stripe.APIConnectionError, stripe.RateLimitError))


class Order(TypedDict):
    order_id: str
    cents: int
    customer: str  # "cus_..."
    card: str  # one of that customer's payment methods, "pm_..."
    payment_id: str | None
    decline_code: str | None  # the error's `code`, such as "card_declined", not the issuer's finer reason
    paid: Flag


class Unsettled(Exception):
    """Stripe has not said how it ends. Raised from an effect, an undo or a look-up, this leaves a doubt."""


class NotRefunded(Exception):
    """The money has not gone back, and no refund is on its way."""


def refused(error: Exception) -> bool:
    """A 5xx is no refusal. Nor is a 409 or an IdempotencyError, which says that another request has used the key."""
    kinds = stripe.InvalidRequestError | stripe.AuthenticationError | stripe.PermissionError | stripe.RateLimitError
    return isinstance(error, kinds)


def send_once() -> stripe.RequestOptions:
    # The guard does the retrying. If the SDK did, a 429 for its second try would hide a first one that was charged.
    return {"idempotency_key": current_key(), "max_network_retries": 0}


def outcome(intent: stripe.PaymentIntent) -> Applied | NotApplied:
    if intent.status == "succeeded":
        return Applied({"payment_id": intent.id, "decline_code": None})
    if intent.status == "canceled":
        return NotApplied({"decline_code": "canceled"})
    error = intent.last_payment_error
    if intent.status == "requires_payment_method" and error and error.type == "card_error":
        return NotApplied({"decline_code": error.code})
    raise Unsettled(f"payment {intent.id} has the status {intent.status}, and may still succeed")


def build(
    client: stripe.StripeClient, can_ship: Callable[[Order], bool], ledger: Ledger, checkpointer: Checkpointer = None
) -> CompiledStateGraph[Order]:
    def find_payment(entry: Entry) -> Applied | NotApplied:
        # A list, since Stripe's search can lag by an hour.
        listed = client.v1.payment_intents.list({"customer": entry.request["customer"], "limit": 100})
        ours = [it for it in listed.auto_paging_iter() if "key" in it.metadata and it.metadata["key"] == entry.key]
        verdicts = [outcome(intent) for intent in ours]
        for verdict in verdicts:
            if isinstance(verdict, Applied):
                return verdict
        # Once Stripe has forgotten a key, it runs the request anew, so an old decline says nothing about a later send.
        if verdicts and entry.first_sent_at and entry.updated_at < entry.first_sent_at + REMEMBERS_KEYS_FOR:
            return NotApplied()
        raise Unsettled(f"Stripe shows no outcome for key {entry.key}")

    def find_refund(entry: Entry) -> Applied | NotApplied:
        listed = client.v1.refunds.list({"payment_intent": entry.update["payment_id"], "limit": 100})
        refunds = list(listed.auto_paging_iter())  # whoever made them
        if sum(it.amount for it in refunds if it.status == "succeeded") >= entry.request["cents"]:
            return Applied({"payment_id": None})
        if waiting := [it for it in refunds if it.status not in ("succeeded", "failed", "canceled")]:
            raise Unsettled(f"refund {waiting[0].id} has the status {waiting[0].status}")
        return NotApplied()  # safe even after a 500, as Stripe never refunds more than was paid

    def refund(entry: Entry) -> dict[str, None]:
        try:
            made = client.v1.refunds.create({"payment_intent": entry.update["payment_id"]}, send_once())
            said = f"refund {made.id} did not go through"
        except stripe.StripeError as error:
            if not refused(error):
                raise
            said = f"{error.code}: {error}"
        # The reply can't decide. It may be a replay from before the refund failed, or `charge_already_refunded`.
        if isinstance(find_refund(entry), NotApplied):
            raise NotRefunded(said)
        return {"payment_id": None}

    @guarded_node(
        flag="paid",
        name="shop.charge",
        key="order_id",
        request=("cents", "customer", "card"),
        ledger=ledger,
        dedupes_for=REMEMBERS_KEYS_FOR,
        reconcile=find_payment,
        in_flight_for=IN_FLIGHT_FOR,
        not_applied=refused,
        recovery=Reversible(
            undo=refund,
            dedupes_for=REMEMBERS_KEYS_FOR,
            reconcile=find_refund,
            in_flight_for=IN_FLIGHT_FOR,
            not_applied=NotRefunded,
        ),
    )
    def charge(state: Order) -> dict[str, str | None] | NotApplied:
        try:
            intent = client.v1.payment_intents.create(
                {
                    "amount": state["cents"],
                    "currency": "usd",
                    "customer": state["customer"],
                    "payment_method": state["card"],
                    "allowed_payment_method_types": ["card"],  # `payment_method_types` in older API versions
                    "confirm": True,
                    "error_on_requires_action": True,
                    "metadata": {"key": current_key()},
                },
                send_once(),
            )
        except stripe.CardError as declined:
            return NotApplied({"decline_code": declined.code})  # the next try gets a new key
        verdict = outcome(intent)  # a 200 alone does not mean paid
        return verdict.update if isinstance(verdict, Applied) else verdict

    @pure_node
    def check_stock(state: Order) -> None:
        if not can_ship(state):
            raise ValueError(f"order {state['order_id']} can't ship")

    return Plan([charge, check_stock]).compile(Order, checkpointer=checkpointer, retry_policy=RETRY)
