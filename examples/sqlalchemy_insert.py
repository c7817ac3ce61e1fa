"""A row inserted through SQLAlchemy's ORM, in one transaction with the guard's entry.

Needs the `sqlalchemy` extra. Pass `build` your engine, a ledger on the same database, and the review.

Use it when the effect is a write to your own database, and the ledger can live there too. The row and the entry commit
together or not at all, so there is never a doubt, and nothing to declare about a far end. The undo works in the same
way: if the review says no, the plan deletes the row, and raises `RolledBack`.

Limits: only what goes through `current_connection()` is covered, so open no other connection in the effect, and call
nothing outside. On SQLite the effect blocks every other write while it runs.
"""

from collections.abc import Callable
from typing import TypedDict

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from sqlalchemy import Engine, delete
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from guardednodes import Entry, Ledger, Plan, Reversible, current_connection, guarded_node, pure_node


class Base(DeclarativeBase):
    pass


class Invoice(Base):
    __tablename__ = "invoices"
    # The undo deletes by id, and SQLite would otherwise give a deleted row's id to the next one.
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[str]
    cents: Mapped[int]


class Order(TypedDict):
    order_id: str
    cents: int
    invoice_id: int


def build(
    engine: Engine, ledger: Ledger, approves: Callable[[Order], bool], checkpointer: Checkpointer = None
) -> CompiledStateGraph[Order]:
    def delete_invoice(entry: Entry) -> None:
        current_connection().execute(delete(Invoice).where(Invoice.id == entry.update["invoice_id"]))

    @guarded_node(
        name="orders.invoice",
        key="order_id",
        request="cents",
        ledger=ledger,
        transaction=engine,
        recovery=Reversible(undo=delete_invoice, transaction=engine),
    )
    def add_invoice(state: Order) -> dict[str, int]:
        # begin() flushes at the end, and the guard commits.
        with Session(current_connection()) as session, session.begin():
            invoice = Invoice(order_id=state["order_id"], cents=state["cents"])
            session.add(invoice)
            session.flush()  # gives the row its id
            return {"invoice_id": invoice.id}  # the ledger can't store an ORM object

    @pure_node
    def review(state: Order) -> None:
        if not approves(state):
            raise ValueError(f"invoice {state['invoice_id']} was not approved")

    return Plan([add_invoice, review]).compile(Order, checkpointer=checkpointer)
