"""Small graphs, each unsafe in one known way. With `fixed`, each has the fix that the kit should name.

They are written as an app's are: compiled once, on a ledger that is meant for production, with relative paths.
"""

import contextlib
import sqlite3
import uuid
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, TypedDict

import httpx
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from support.agents import Model, asks, call, say
from support.far_end import FarEnd
from support.shop import DAY, ORDER, Order, chain

from guardednodes import (
    Applied,
    EffectInDoubt,
    Flag,
    Flags,
    Idempotent,
    NotApplied,
    Plan,
    Reversible,
    RolledBack,
    current_connection,
    current_key,
    guarded_function,
    guarded_node,
    guarded_tool,
    pure_node,
    undo_tool,
)
from guardednodes.agents import GuardMiddleware

GRAPHS = {}


class Unsafe(NamedTuple):
    make: object  # (ledger, fixed) -> the graph, or the graph and crash_test's other arguments
    outcome: str
    node: str
    fix: str


def unsafe(outcome, node, fix):
    return lambda make: GRAPHS.setdefault(make.__name__, Unsafe(make, outcome, node, fix))


class Refused(Exception):
    pass


def far():
    return FarEnd(Path("far.jsonl"))


def effects(folder):
    return far().effects


def standing(folder):
    """With undos netted off."""
    found = far().effects
    return {what: found.count(what) - found.count(f"-{what}") for what in ("A", "B")}


def send(what, *, with_key):
    far().send(what, current_key() if with_key else None, dedupe=with_key)


def look_up(entry):
    return Applied() if entry.key in far().keys else NotApplied()


def safe_node(name, what, ledger, **guard):
    def node(state):
        send(what, with_key=True)

    node.__name__ = name
    return guarded_node(
        node,
        **{"name": f"shop.{name}", "key": "order_id", "request": (), "ledger": ledger, "dedupes_for": DAY, **guard},
    )


def bare_node(name, what):
    def node(state):
        send(what, with_key=False)

    node.__name__ = name
    return node


def charge_once(ledger, **guard):
    """Its far end ignores no repeat, but can be searched by key."""

    @guarded_node(**{"name": "shop.charge", "key": "order_id", "request": (), "ledger": ledger, **guard})
    def charge(state):
        far().send("A", current_key())

    return chain(charge)


@unsafe("repeated", "charge", "no guard")
def no_guard(ledger, fixed):
    return chain(safe_node("charge", "A", ledger) if fixed else bare_node("charge", "A"))


@unsafe("repeated", "charge", "ledger=")
def a_flag_alone(ledger, fixed):
    return chain(
        safe_node("charge", "A", ledger, flag="charged")
        if fixed
        else guarded_node(bare_node("charge", "A"), flag="charged")
    )


@unsafe("repeated", "charge", "current_key()")
def a_key_that_is_not_sent(ledger, fixed):
    @guarded_node(flag="charged", name="shop.charge", key="order_id")
    def charge(state):
        send("A", with_key=fixed)

    return chain(charge)


@unsafe("repeated", "charge", "key=")
def a_random_key(ledger, fixed):
    def name_it(state):
        return {"receipt": uuid.uuid4().hex}

    return chain(name_it, safe_node("charge", "A", ledger, key="order_id" if fixed else "receipt"))


@unsafe("repeated", "charge", "Idempotent()")
def an_insert_that_is_called_idempotent(ledger, fixed):
    @guarded_node(recovery=Idempotent())
    def charge(state):
        far().send("A", state["order_id"], dedupe=fixed)

    return chain(charge)


@unsafe("repeated", "charge", "no guard")
def it_looks_and_then_acts(ledger, fixed):
    def charge(state):
        if not far().effects:
            send("A", with_key=False)

    return chain(safe_node("charge", "A", ledger) if fixed else charge)


@unsafe("lost", "charge", "marked as done")
def it_marks_and_then_acts(ledger, fixed):
    def mark(state):
        try:
            Path("mark").touch(exist_ok=False)
        except FileExistsError:
            return {"charged": True}

    def charge(state):
        if not state["charged"]:
            far().send("A", "A", dedupe=True)

    return chain(safe_node("charge", "A", ledger, flag="charged")) if fixed else chain(mark, charge)


@unsafe("repeated", "charge", "dedupes_for=")
def a_far_end_that_ignores_keys(ledger, fixed):
    return charge_once(ledger, **({"reconcile": look_up} if fixed else {"dedupes_for": DAY}))


@unsafe("repeated", "charge", "with every call")
def two_calls_and_one_key(ledger, fixed):
    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger, dedupes_for=DAY)
    def charge(state):
        send("A", with_key=True)
        far().send("B", f"{current_key()}/receipt", dedupe=fixed)

    return chain(charge)


@unsafe("repeated", "charge", "reconcile=")
def a_reconcile_that_never_finds(ledger, fixed):
    return charge_once(ledger, reconcile=look_up if fixed else lambda entry: NotApplied())


@unsafe("lost", "charge", "reconcile=")
def a_reconcile_that_always_finds(ledger, fixed):
    return charge_once(ledger, reconcile=look_up if fixed else lambda entry: Applied())


@unsafe("repeated", "charge", "in_flight_for=")
def a_short_in_flight_for(ledger, fixed):
    return charge_once(ledger, reconcile=look_up, in_flight_for=timedelta(minutes=5 if fixed else 0, seconds=1))


@unsafe("repeated", "charge", "in_flight_for=")
def a_short_in_flight_for_when_async(ledger, fixed):
    async def find(entry):
        return look_up(entry)

    @guarded_node(
        name="shop.charge", key="order_id", request=(), ledger=ledger, reconcile=find, in_flight_for=DAY * fixed
    )
    async def charge(state):
        far().send("A", current_key())

    return chain(charge)


@unsafe("repeated", "charge", "not_applied=")
def a_timeout_that_is_taken_for_a_refusal(ledger, fixed):
    return chain(safe_node("charge", "A", ledger, not_applied=Refused if fixed else (Refused, TimeoutError)))


@unsafe("repeated", "charge", "not_applied=")
def a_clients_timeout_that_is_taken_for_a_refusal(ledger, fixed):
    return charge_once(ledger, not_applied=httpx.ConnectTimeout if fixed else httpx.TimeoutException)


@unsafe("key conflict", "charge", "on_change='keep'")
def a_request_that_is_reworded(ledger, fixed):
    def draft(state):
        return {"receipt": f"draft {uuid.uuid4()}"}

    return chain(draft, safe_node("charge", "A", ledger, request="receipt", on_change="keep" if fixed else "raise"))


@unsafe("repeated", "mail", "dedupes_for=")
def the_second_of_two_effects(ledger, fixed):
    """Only a count is observed, and the other node is the less guarded."""

    @guarded_node(recovery=Idempotent())
    def upsert(state):
        far().send("A", "A", dedupe=True)

    @guarded_node(name="shop.mail", key="order_id", request=(), ledger=ledger, dedupes_for=DAY)
    def mail(state):
        send("B", with_key=fixed)

    return chain(upsert, mail), {"observe": lambda folder: len(far().effects)}


@unsafe("repeated", "mail", "no guard")
def one_of_three_side_by_side(ledger, fixed):
    builder = StateGraph(Order).add_node("audit", lambda state: None).add_node(safe_node("charge", "A", ledger))
    builder.add_node(safe_node("mail", "B", ledger) if fixed else bare_node("mail", "B"))
    return builder.add_edge(START, "audit").add_edge(START, "charge").add_edge(START, "mail")


@unsafe("repeated", "pay/charge", "no guard")
def in_a_subgraph(ledger, fixed):
    inner = chain(safe_node("charge", "A", ledger) if fixed else bare_node("charge", "A"))
    return StateGraph(Order).add_node("pay", inner).add_edge(START, "pay")


@unsafe("repeated", "charge", "no guard")
def a_loop_that_repeats_with_no_fault(ledger, fixed):
    charge = safe_node("charge", "A", ledger) if fixed else bare_node("charge", "A")
    builder = StateGraph(Order).add_sequence([("count", lambda state: {"attempts": state["attempts"] + 1}), charge])
    builder.add_edge(START, "count").add_conditional_edges("charge", lambda s: END if s["attempts"] > 1 else "count")
    return builder, {"input": {**ORDER, "attempts": 0}, "expect": ["A"]}


@unsafe("lost", "charge", "Flags")
def one_flag_for_two_months(ledger, fixed):
    state = TypedDict("state", {"month": str, "charged": Flags if fixed else Flag})  # noqa: UP013

    @guarded_node(flag="charged", **({"name": "club.dues", "key": "month"} if fixed else {}))
    def charge(state):
        far().send(state["month"], state["month"], dedupe=True)

    builder = StateGraph(state).add_node(charge).add_node("next", lambda state: {"month": "B"})
    builder.add_conditional_edges("charge", lambda state: "next" if state["month"] == "A" else END)
    return builder.add_edge(START, "charge").add_edge("next", "charge"), {"input": {"month": "A"}, "expect": ["A", "B"]}


@unsafe("lost", "charge", "key=")
def one_key_for_two_orders(ledger, fixed):
    @guarded_function(
        name="shop.pay", key="item" if fixed else "order", request="order", ledger=ledger, dedupes_for=DAY
    )
    def pay(order, item):
        send(item, with_key=True)

    def charge(state):
        pay("1", "A"), pay("1", "B")

    return chain(charge), {"expect": ["A", "B"]}


@unsafe("repeated", "ship (shop.label)", "dedupes_for=")
def one_of_two_functions_in_a_node(ledger, fixed):
    options = {"key": "order", "ledger": ledger, "dedupes_for": DAY}
    pay = guarded_function(lambda order: send("A", with_key=True), name="shop.pay", **options)
    label = guarded_function(lambda order: send("B", with_key=fixed), name="shop.label", **options)

    def ship(state):
        pay("1"), label("1")

    return chain(ship)


@unsafe("repeated", "invoice", "current_connection()")
def a_transaction_that_also_sends(ledger, fixed):
    def create(folder):
        with contextlib.closing(sqlite3.connect("shop.db")) as database:
            database.execute("CREATE TABLE invoices (id)")

    def observe(folder):
        with contextlib.closing(sqlite3.connect("shop.db")) as database:
            return {"rows": database.execute("SELECT * FROM invoices").fetchall(), "sent": far().effects}

    @guarded_node(name="shop.invoice", key="order_id", request=(), ledger=ledger, transaction=True)
    def invoice(state):
        current_connection().execute("INSERT INTO invoices VALUES (?)", [state["order_id"]])
        if not fixed:
            send("B", with_key=False)

    graph = chain(invoice, safe_node("mail", "B", ledger)) if fixed else chain(invoice)
    return graph, {"reset": create, "observe": observe, "database": "shop.db"}


def reversible(ledger, undo, **guard):
    return safe_node("charge", "A", ledger, reconcile=look_up, recovery=Reversible(undo, dedupes_for=DAY), **guard)


@unsafe("repeated", "plan.rollback (shop.charge:undo)", "dedupes_for=")
def an_undo_that_only_a_second_fault_reaches(ledger, fixed):
    """A clean run never rolls back."""
    charge = reversible(ledger, lambda entry: send("-A", with_key=fixed))
    return Plan([charge]).compile(Order), {"observe": standing, "second_faults": 12}


@unsafe("repeated", "charge", "still stands after the rollback")
def an_undo_that_does_nothing(ledger, fixed):
    @pure_node
    def review(state):
        raise Refused

    charge = reversible(ledger, lambda entry: fixed and send("-A", with_key=True))

    def observe(folder):
        return ["A"] * standing(folder)["A"]

    return Plan([charge, review]).compile(Order), {"observe": observe, "raises": RolledBack, "expect": []}


@unsafe("lost", "hold", "still stands after the rollback")
def an_idle_undo_of_a_write_that_can_be_repeated(ledger, fixed):
    """The job's next try writes over what was left, so only the world just after the rollback shows it."""
    release = Reversible(lambda entry: fixed and Path("held").unlink(missing_ok=True), repeatable=True)

    def is_held(entry):
        return Applied() if Path("held").exists() else NotApplied()

    @guarded_node(
        name="shop.hold",
        key="order_id",
        request=(),
        ledger=ledger,
        recovery=release,
        reconcile=is_held,
        dedupes_for=DAY,
    )
    def hold(state):
        Path("held").touch()

    @pure_node
    def review(state):
        pass

    return Plan([hold, review]).compile(Order), {"observe": lambda folder: [it.name for it in folder.iterdir()]}


@unsafe("lost", "ship (shop.pay)", "EffectInDoubt")
def a_doubt_that_is_swallowed(ledger, fixed):
    pay = guarded_function(lambda order: send("A", with_key=False), name="shop.pay", key="order", ledger=ledger)
    label = guarded_function(lambda order: send("B", with_key=False), name="shop.label", key="order", ledger=ledger)

    def ship(state):
        with contextlib.suppress(Refused if fixed else EffectInDoubt):
            pay("1")
        label("1")

    return chain(ship)


class Rules(Model):
    """It makes the call that the user's last message names, and tries again after an error."""

    def _generate(self, messages, *args, **kwargs):
        name = [message.text for message in messages if message.type == "human"][-1]
        last = messages[-1]
        is_done = isinstance(last, ToolMessage) and (last.status != "error" or len(messages) > 12)
        reply = asks() if is_done else asks(call(f"c{len(messages)}", name, order_id="A"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(*tools, **options):
    return create_agent(Rules(messages=iter(())), tools, **options)


@unsafe("repeated", "tools (its tool refund)", "guarded_tool")
def an_agents_tool(ledger, fixed):
    @tool
    def refund(order_id: str) -> None:
        """Refund an order."""
        send("A", with_key=fixed)

    guard = guarded_tool(name="shop.refund", key="order_id", ledger=ledger, dedupes_for=DAY)
    return agent(guard(refund) if fixed else refund), {"input": say("refund")}


@unsafe("repeated", "tools (trip.book:undo)", "dedupes_for=")
def an_agents_undo(ledger, fixed):
    undo = Reversible(lambda entry: send("-A", with_key=fixed), dedupes_for=DAY)

    @guarded_tool(name="trip.book", key="order_id", ledger=ledger, dedupes_for=DAY, recovery=undo)
    def book(order_id: str) -> None:
        """Book it."""
        send("A", with_key=True)

    graph = agent(book, undo_tool(book, name="cancel"), middleware=[GuardMiddleware()])
    return graph, {"input": say("cancel"), "earlier": [say("book")], "expect": ["A", "-A"]}


@unsafe("stuck", "charge", "reconcile=")
def a_reconcile_that_returns_a_bool(ledger, fixed):
    return charge_once(ledger, reconcile=look_up if fixed else lambda entry: entry.key in far().keys)


@unsafe("stuck", "charge", "Applied(update)")
def a_reconcile_that_gives_no_result(ledger, fixed):
    @guarded_node(
        name="shop.charge",
        key="order_id",
        request=(),
        ledger=ledger,
        reconcile=(lambda it: far().reconcile(it)) if fixed else look_up,
    )
    def charge(state):
        return {"receipt": far().send("A", current_key())}

    def file_it(state):
        assert state["receipt"]

    return chain(charge, file_it)


@unsafe("repeated", "mail", "no guard")
def an_async_node_behind_an_error_handler(ledger, fixed):
    async def mail(state):
        send("B", with_key=fixed)

    def handler(state):
        pass

    guard = guarded_node(name="shop.mail", key="order_id", request=(), ledger=ledger, dedupes_for=DAY)
    builder = StateGraph(Order).add_node(
        "mail", guard(mail) if fixed else mail, error_handler=None if fixed else handler
    )
    return builder.add_edge(START, "mail")
