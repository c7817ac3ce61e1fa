"""A made-up incident for the page: a payment provider has been timing out. Real guards make all of its entries."""

from __future__ import annotations

import contextlib
import logging
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from guardednodes import EffectPaused, Ledger, from_context, guarded_node, open_ledger

from .support import stay_offline

_CUSTOMERS = ("ann", "bilal", "chiara", "dmitri", "emeka", "freya", "goran", "hana", "ines", "jun", "kofi", "lena")


class Order(TypedDict, total=False):
    order_id: str
    cents: int
    email: str
    receipt: str


def incident(folder: Path) -> Ledger:
    stay_offline()
    logging.getLogger("guardednodes").setLevel(logging.ERROR)
    ledger, rng = open_ledger(folder / "incident.db", owner=from_context("user_id")), random.Random(1)
    timing_out: set[str] = set()

    def effect(name: str, request: str) -> Callable[..., Any]:
        def send(state: Order) -> Order:
            if name in timing_out:
                raise TimeoutError("the provider did not answer within 30 s")
            return {"receipt": f"rcpt-{rng.randrange(10**6):06}"}

        return guarded_node(send, name=name, key="order_id", request=request, ledger=ledger)

    def job(*nodes: Callable[..., Any]) -> Callable[[range], None]:
        builder = StateGraph(Order).add_sequence([(f"step {n}", node) for n, node in enumerate(nodes)])
        graph = builder.add_edge(START, "step 0").compile(InMemorySaver())

        def run(numbers: range) -> None:
            for number in numbers:
                email = f"{_CUSTOMERS[number % len(_CUSTOMERS)]}@example.com"
                order: Order = {"order_id": f"A-{number}", "cents": 900 + number % 37 * 250, "email": email}
                with contextlib.suppress(TimeoutError, EffectPaused):
                    graph.invoke(order, {"configurable": {"thread_id": f"order-{number}", "user_id": email}})

        return run

    buy = job(effect("shop.charge", "cents"), effect("shop.email", "email"))
    refund = job(effect("shop.refund", "cents"))
    buy(range(1000, 1024))
    refund(range(1003, 1005))
    timing_out.add("shop.charge")
    buy(range(1024, 1054))
    timing_out = {"shop.email"}
    buy(range(1054, 1055))
    ledger.pause("shop.refund", reason="until the provider's outage is over", by="demo")
    refund(range(1010, 1013))
    return ledger
