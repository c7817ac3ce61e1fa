"""A support agent behind FastAPI. Its tools and its guard are made at import, and its ledger is bound at start-up.

Run it with `python examples/fastapi_agent.py`, after `pip install fastapi httpx langchain`. It needs no API key.
To serve it: `DATA_FOLDER=. uvicorn --app-dir examples fastapi_agent:app`.
"""

import os
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from fastapi import FastAPI, Header
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import BaseModel

from guardednodes import from_context, open_ledger
from guardednodes.agents import GuardMiddleware


@dataclass
class User:
    user_id: str


sent: list[str] = []  # stands in for a bank and a mail server


@tool
def look_up(order_id: str) -> str:
    """Say where an order is."""
    return f"Order {order_id} has been delivered."


@tool
def refund(order_id: str, runtime: ToolRuntime[User]) -> str:
    """Refund one of the user's orders."""
    sent.append(f"refund {order_id} to {runtime.context.user_id}")
    return f"Refunded order {order_id} to {runtime.context.user_id}."


@tool
def email_receipt(order_id: str, runtime: ToolRuntime[User]) -> str:
    """Email the user an order's receipt."""
    sent.append(f"email {order_id} to {runtime.context.user_id}")
    return f"Sent the receipt for order {order_id}."


ledger = open_ledger(lambda: app.state.folder / "effects.db")  # it is not called until the ledger is first used
guard = GuardMiddleware(
    ledger=ledger,
    unguarded=["look_up"],
    # Money gets a business key: one refund for each user's order, in whichever conversation they ask.
    tools={"refund": {"key": (from_context("user_id"), "order_id")}},
)


class RuleBasedModel(BaseChatModel):
    """It takes "refund 7" for a call of that tool on that order. For a real one, pass "provider:model-name"."""

    @property
    def _llm_type(self) -> str:
        return "rule-based"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        message = AIMessage(messages[-1].text)
        if isinstance(messages[-1], HumanMessage):
            name, _, order_id = messages[-1].text.partition(" ")
            message = AIMessage("", tool_calls=[{"name": name, "args": {"order_id": order_id}, "id": uuid.uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=message)])


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.folder = Path(os.environ["DATA_FOLDER"])
    with ledger:
        list(ledger.check())  # this binds it, so a wrong location stops the start-up and not a user's request
        async with AsyncSqliteSaver.from_conn_string(str(app.state.folder / "threads.db")) as saver:
            tools = [look_up, refund, email_receipt]
            app.state.agent = create_agent(
                RuleBasedModel(), tools, middleware=[guard], context_schema=User, checkpointer=saver
            )
            yield


app: FastAPI = FastAPI(lifespan=lifespan)


class Message(BaseModel):
    id: str  # the client makes it up, and sends the same one if it tries again
    text: str


@app.post("/chats/{chat}")
async def say(chat: str, message: Message, x_user: Annotated[str, Header()]) -> str:
    """`X-User` stands in for your own authentication."""
    config: RunnableConfig = {"configurable": {"thread_id": repr((x_user, chat))}}
    given = {"messages": [HumanMessage(message.text, id=message.id)]}
    state = await app.state.agent.ainvoke(given, config, context=User(x_user), durability="sync")
    return str(state["messages"][-1].text)


def main() -> None:
    from fastapi.testclient import TestClient

    with TestClient(app) as client:
        for user, chat, id, text in [
            ("ann", "1", "a", "refund 7"),
            ("ann", "2", "b", "refund 7"),  # she asks again, in another chat
            ("bob", "1", "a", "refund 7"),  # his own order 7
            ("bob", "1", "b", "email_receipt 7"),
            ("bob", "1", "b", "email_receipt 7"),  # his browser sends that message twice
            ("bob", "1", "c", "email_receipt 7"),  # he does want another
        ]:
            reply = client.post(f"/chats/{chat}", json={"id": id, "text": text}, headers={"X-User": user})
            print(f"{user}: {text} -> {reply.json()}")
    print("\nsent:", *sent, sep="\n  ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["DATA_FOLDER"]:
        main()
