"""A slow job that is submitted once, then polled until it ends.

Needs an `httpx.Client` for your API and a ledger, both passed to `build`.

Use it when the far end answers with a job's id, and does the work later. Only the submit is an effect. It ends as soon
as the id is known, so a crash during the long wait leaves no doubt: the next run gets the recorded id, and polls again.
This far end honours an `Idempotency-Key` header for a day; take `dedupes_for` or `reconcile` from the pattern that fits
yours.

Limits: the ledger records that the job was accepted, not that it succeeded. A job that ends as "failed" is submitted
again only under a new `video_id`, or after `ledger.redo`. Each poll is a step of the graph, so the config's
`recursion_limit` bounds the wait. The far end must keep a job's status for as long as a repeat can arrive.
"""

import time
from datetime import timedelta
from typing import TypedDict

import httpx
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, RetryPolicy

from guardednodes import Ledger, current_key, guarded_node, pure_node

POLL_EVERY = timedelta(seconds=5)
ENDS = ("succeeded", "failed")  # list all of your far end's. Any other status, such as "queued", is polled again.


class Video(TypedDict):
    video_id: str
    source: str
    job_id: int
    status: str


def build(api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer = None) -> CompiledStateGraph[Video]:
    # With no flag, every run gets its own video's job_id from the ledger, whatever the thread has seen since.
    @guarded_node(
        name="videos.submit",
        key="video_id",
        request="source",
        ledger=ledger,
        dedupes_for=timedelta(hours=24),
    )
    def submit(state: Video) -> dict[str, int]:
        response = api.post("/jobs", json={"source": state["source"]}, headers={"Idempotency-Key": current_key()})
        return {"job_id": response.raise_for_status().json()["id"]}

    @pure_node
    def poll(state: Video) -> dict[str, str]:
        time.sleep(POLL_EVERY.total_seconds())
        return {"status": api.get(f"/jobs/{state['job_id']}").raise_for_status().json()["status"]}

    builder = StateGraph(Video)
    builder.add_node(submit)
    builder.add_node(poll, retry_policy=RetryPolicy())
    builder.add_edge(START, "submit")
    builder.add_edge("submit", "poll")
    builder.add_conditional_edges("poll", lambda state: END if state["status"] in ENDS else "poll", ["poll", END])
    return builder.compile(checkpointer)
