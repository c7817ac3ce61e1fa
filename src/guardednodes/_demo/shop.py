"""The mirror demo's world, and the steps of an order with their undos."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from guardednodes import Entry, Irreversible, Reversible, SQLiteLedger, current_key, guarded_node

from .support import die

START = {"stock": ["lamp"] * 3, "payments": [], "listing": [], "warehouse": [], "mail": []}


class Order(TypedDict):
    order_id: str
    cents: int


class ListingRejected(Exception):
    """The listing service said no, so nothing was published."""


class Shop:
    """Files that stand for four services. Beside them, a journal of every change, which no undo erases."""

    def __init__(self, folder: Path) -> None:
        self.root, self._journal = folder / "world", folder / "journal.jsonl"
        self.rejects_listings = False
        self.dies_after: str | None = None
        if not self.root.exists():
            self.root.mkdir(parents=True)
            self._journal.touch()
            for name, items in START.items():
                (self.root / f"{name}.json").write_text(json.dumps(items))

    def read(self, name: str) -> list[Any]:
        items: list[Any] = json.loads((self.root / f"{name}.json").read_text())
        return items

    def journal(self) -> dict[str, str]:
        """Each change that was made, by its key."""
        return dict(json.loads(line) for line in self._journal.read_text().splitlines())

    def changes(self) -> list[str]:
        return [json.loads(line)[1] for line in self._journal.read_text().splitlines()]

    def change(self, what: str, name: str, edit: Callable[[list[Any]], object]) -> None:
        """Like a real service, it ignores a key that it has seen."""
        if current_key() in self.journal():
            return
        items = self.read(name)
        edit(items)
        (self.root / f"{name}.json").write_text(json.dumps(items))
        with self._journal.open("a") as journal:
            journal.write(json.dumps([current_key(), what]) + "\n")
        if what == self.dies_after:
            die()


def steps(shop: Shop, ledger: SQLiteLedger) -> tuple[Any, list[Any]]:
    """The email, which has no undo, and the four steps that have one."""
    day = timedelta(hours=24)

    def step(name: str, undo: Callable[[Entry], None] | None = None, request: Any = (), **more: Any) -> Any:
        recovery = Reversible(undo, dedupes_for=day) if undo else Irreversible()
        return guarded_node(
            name=name, key="order_id", request=request, ledger=ledger, dedupes_for=day, recovery=recovery, **more
        )

    def release(entry: Entry) -> None:
        shop.change("release", "stock", lambda stock: stock.append("lamp"))

    def refund(entry: Entry) -> None:
        shop.change("refund", "payments", lambda payments: payments.remove([entry.parts[0], entry.request["cents"]]))

    def unpublish(entry: Entry) -> None:
        shop.change("unpublish", "listing", lambda listing: listing.remove(entry.parts[0]))

    def recall(entry: Entry) -> None:
        shop.change("recall", "warehouse", lambda outbox: outbox.remove(entry.parts[0]))

    def reserve(state: Order) -> None:
        shop.change("reserve", "stock", lambda stock: stock.remove("lamp"))

    def charge(state: Order) -> None:
        shop.change("charge", "payments", lambda payments: payments.append([state["order_id"], state["cents"]]))

    def publish(state: Order) -> None:
        if shop.rejects_listings:
            raise ListingRejected("the listing has no photo")
        shop.change("publish", "listing", lambda listing: listing.append(state["order_id"]))

    def notify(state: Order) -> None:
        shop.change("notify", "warehouse", lambda outbox: outbox.append(state["order_id"]))

    def email(state: Order) -> None:
        shop.change("email", "mail", lambda mail: mail.append(state["order_id"]))

    return step("shop.email")(email), [
        step("shop.reserve", release)(reserve),
        step("shop.charge", refund, request="cents")(charge),
        step("shop.publish", unpublish, not_applied=ListingRejected)(publish),
        step("shop.notify", recall)(notify),
    ]
