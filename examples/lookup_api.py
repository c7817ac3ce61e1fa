"""A ticket opened through an HTTP API that has no keys, but has a look-up.

Needs an `httpx.Client` for your API and a ledger, both passed to `build`.

Use it when the far end stores a field of your choosing, and can find a record by it. The effect puts its key in that
field. After a lost outcome `reconcile` looks for the key, and the guard sends again only if it is still absent once
`in_flight_for` has passed.

Limit: "not found" must be true. `in_flight_for` has to cover the slowest request plus any lag of the look-up, such
as a search index or a replica, and the look-up must see closed and archived records. Even then, a worker that freezes
past its lease just before it sends can wake up and send late.
"""

from datetime import timedelta
from typing import TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, RetryPolicy

from guardednodes import Applied, Entry, Flag, Ledger, NotApplied, current_key, guarded_node

IN_FLIGHT_FOR = timedelta(seconds=30)


class Incident(TypedDict):
    incident_id: str
    title: str
    ticket_id: int
    opened: Flag


def refused(error: Exception) -> bool:
    """A 5xx or a read timeout is no refusal: the ticket may exist."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (400, 401, 403, 422, 429)
    return isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)


def build(api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer = None) -> CompiledStateGraph[Incident]:
    def find_ticket(entry: Entry) -> Applied | NotApplied:
        # A look-up that fails must raise, which leaves the doubt. It must never pass for "not found".
        found = api.get("/tickets", params={"reference": entry.key}).raise_for_status().json()
        if any(ticket["reference"] != entry.key for ticket in found):
            raise ValueError("the API ignored the filter, so its answer says nothing about this ticket")
        return Applied({"ticket_id": found[0]["id"]}) if found else NotApplied()

    @guarded_node(
        flag="opened",
        name="incidents.open_ticket",
        key="incident_id",
        request="title",
        ledger=ledger,
        reconcile=find_ticket,
        in_flight_for=IN_FLIGHT_FOR,
        not_applied=refused,
    )
    def open_ticket(state: Incident) -> dict[str, int]:
        ticket = {"title": state["title"], "reference": current_key()}
        # After a redirect, a 403 or a failed connection would be about the next page, and the ticket may exist.
        response = api.post("/tickets", json=ticket, follow_redirects=False)
        return {"ticket_id": response.raise_for_status().json()["id"]}

    builder = StateGraph(Incident)
    builder.add_node(open_ticket, retry_policy=RetryPolicy())
    builder.add_edge(START, "open_ticket")
    return builder.compile(checkpointer)
