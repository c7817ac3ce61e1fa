"""A reply that a model drafts, in different words each time that it runs.

Needs a chat model, an `httpx.Client` for your API and a ledger, all passed to `build`.

Use it when the request is not reproducible. The model runs in the pure half, and the key comes from the job, never
from the draft. `on_change="keep"` lets the first draft that was sent stand, where the default would raise
`KeyConflict`. A changed request is never re-sent, so `dedupes_for` would not settle a doubt here: it takes a look-up.

Limit: a later draft is dropped even if it is a correction, so a second reply needs a key of its own. After a repeat,
`draft` holds words that nobody received, and later nodes must read `posted_text`. The model is still called, and paid
for, on each run. The look-up has the limits that lookup_api.py gives.
"""

from datetime import timedelta
from typing import Any, TypedDict

import httpx
from langchain_core.language_models import BaseChatModel
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Applied, Entry, Flag, Ledger, NotApplied, current_key, split_node

IN_FLIGHT_FOR = timedelta(seconds=30)


class Question(TypedDict):
    question_id: str
    question: str
    draft: str
    posted_text: str
    posted: Flag


def build(
    model: BaseChatModel, api: httpx.Client, ledger: Ledger, checkpointer: Checkpointer = None
) -> CompiledStateGraph[Question]:
    def write(state: Question) -> dict[str, Any]:
        return {"draft": model.invoke(f"Write a short reply to this customer:\n\n{state['question']}").text}

    def post(state: Question) -> dict[str, Any]:
        reply = {"question_id": state["question_id"], "text": state["draft"], "reference": current_key()}
        api.post("/replies", json=reply, follow_redirects=False).raise_for_status()  # a login page says 200 too
        return {"posted_text": state["draft"]}

    def find_reply(entry: Entry) -> Applied | NotApplied:
        found = api.get("/replies", params={"reference": entry.key}).raise_for_status().json()
        if any(reply["reference"] != entry.key for reply in found):
            raise ValueError("the API ignored the filter, so its answer says nothing about this reply")
        return Applied({"posted_text": found[0]["text"]}) if found else NotApplied()

    nodes = split_node(
        write,
        post,
        flag="posted",
        name="support.reply",
        key="question_id",
        request="draft",
        on_change="keep",
        ledger=ledger,
        reconcile=find_reply,
        in_flight_for=IN_FLIGHT_FOR,
    )
    builder = StateGraph(Question)
    builder.add_sequence(nodes)
    builder.add_edge(START, "write")
    return builder.compile(checkpointer)
