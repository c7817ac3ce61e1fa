"""Graphs for `langgraph dev`: a charge that loses its reply, a flag alone, a plan with its mirror, and an agent."""

import asyncio
from pathlib import Path
from typing import TypedDict

from fastapi import FastAPI
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt
from travel_agent import Agency, RuleBasedModel, travel_agent

from guardednodes import Flag, Plan, Reversible, SQLiteLedger, guarded_node, ui

BOOKS = Path("books").absolute()
ledger = SQLiteLedger("effects/ledger.db")


class State(TypedDict):
    order_id: str
    charged: Flag
    receipt: str


def note(text):
    with BOOKS.open("a") as books:
        books.write(f"{text}\n")


def charge(state: State):
    note(state["order_id"])
    raise ConnectionError


async def charge_async(state: State):
    await asyncio.to_thread(charge, state)


def graph(effect):
    node = guarded_node(
        effect, flag="charged", name="c", key="order_id", request=(), ledger=ledger, on_doubt="interrupt"
    )
    builder = StateGraph(State).add_node("charge", node, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
    return builder.add_edge(START, "charge").compile()


@guarded_node(name="r", key="order_id", request=(), ledger=ledger, recovery=Reversible(lambda entry: note("released")))
def reserve(state: State):
    note("reserved")


async def charge_once(state: State):
    await asyncio.to_thread(note, f"alone-{state['order_id']}")


def review(state: State):
    interrupt("Go on?")


_alone = StateGraph(State).add_sequence([guarded_node(charge_once, flag="charged"), review])
_alone.add_edge(START, "charge_once").add_node("again", guarded_node(charge_once, flag="charged"))
flag_alone = _alone.add_edge("review", "again").compile()
sync_graph, async_graph = graph(charge), graph(charge_async)
plan, mirror = Plan([reserve]).compile(State), Plan([reserve]).mirror().compile(State)
agent = travel_agent(RuleBasedModel(), Agency(Path("agency.db").absolute()), ledger)
site = FastAPI()
site.mount(
    "/on-call", ui.app(ledger, authorize=lambda request: ("ann", {"pause"}) if "ann" in request.cookies else None)
)
