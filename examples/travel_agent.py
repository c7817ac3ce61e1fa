"""An agent that books a whole trip or none of it, and takes it back when the user says "cancel all that".

Run it with `python examples/travel_agent.py`, after `pip install ".[agents]"`. It needs no API key.
"""

import re
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver

from guardednodes import PER_THREAD, Entry, Ledger, Reversible, SQLiteLedger, current_key, guarded_tool, undo_tool
from guardednodes.agents import GuardMiddleware

KINDS = ("flight", "hotel", "car")
DAY = timedelta(hours=24)


class SoldOut(Exception):
    """The agency said no, and booked nothing."""


def travel_agent(model: BaseChatModel | str, agency: "Agency", ledger: Ledger, checkpointer: Any = None) -> Any:
    def booking_tool(kind: str) -> BaseTool:
        def cancel(entry: Entry) -> None:
            agency.cancel(kind, entry.request["city"], idempotency_key=current_key())

        @guarded_tool(
            name=f"travel.{kind}",
            key=(PER_THREAD, "city"),  # one booking for each city in a conversation, until it is undone
            ledger=ledger,
            dedupes_for=DAY,  # how long the agency remembers a key
            not_applied=SoldOut,  # any other exception leaves a doubt
            recovery=Reversible(cancel, dedupes_for=DAY),  # the undo is guarded too, under a key of its own
        )
        @tool(f"book_{kind}", description=f"Book a {kind} for a trip to this city.")
        def book(city: str) -> str:
            agency.book(kind, city, idempotency_key=current_key())
            return f"Booked a {kind} for {city}."

        return book

    bookings = [booking_tool(kind) for kind in KINDS]
    return create_agent(
        model,
        [*bookings, undo_tool(*bookings, name="cancel_trip")],
        middleware=[GuardMiddleware(rollback_on=SoldOut)],  # undoes the rest of the turn, and tells the model
        checkpointer=checkpointer,
    )


class Agency:
    """Stands in for a booking service that ignores a key that it has seen. Oslo has no cars left."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def book(self, kind: str, city: str, idempotency_key: str) -> None:
        if (kind, city) == ("car", "Oslo"):
            raise SoldOut(f"no {kind} is left in {city}")
        self._sql("INSERT OR IGNORE INTO journal VALUES (?, ?)", idempotency_key, f"book {kind} {city}")

    def cancel(self, kind: str, city: str, idempotency_key: str) -> None:
        self._sql("INSERT OR IGNORE INTO journal VALUES (?, ?)", idempotency_key, f"cancel {kind} {city}")

    def journal(self) -> list[str]:
        return [what for (what,) in self._sql("SELECT what FROM journal ORDER BY rowid")]

    def _sql(self, statement: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS journal (key PRIMARY KEY, what)")
            return database.execute(statement, values).fetchall()


class RuleBasedModel(BaseChatModel):
    """Stands in for a chat model. It decides from the messages alone, so it behaves alike after a resume."""

    @property
    def _llm_type(self) -> str:
        return "rule-based"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        asked = [number for number, message in enumerate(messages) if message.type == "human"]
        city = re.findall(r"trip to (\w+)", " ".join(messages[number].text for number in asked))[-1]
        steps = ["cancel_trip"] if "cancel" in messages[asked[-1]].text.lower() else [f"book_{it}" for it in KINDS]
        replies = [message for message in messages[asked[-1] :] if isinstance(message, ToolMessage)]
        # A call that a crash cut short gets a reply that may say to make it again.
        replies = [reply for reply in replies if reply.status != "error" or "call again" not in reply.text]
        if replies and replies[-1].status == "error":
            answer = AIMessage("Sorry, that did not work out.")
        elif len(replies) == len(steps):
            answer = AIMessage("All done.")
        else:
            call = {"name": steps[len(replies)], "args": {"city": city}, "id": f"call-{len(messages)}"}
            answer = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])


def main(agency: Agency, ledger: Ledger) -> None:
    agent = travel_agent(RuleBasedModel(), agency, ledger, InMemorySaver())  # for a real one: "provider:model-name"
    for text in ["Book a trip to Oslo.", "Then book a trip to Lisbon.", "Cancel all that."]:
        state = agent.invoke({"messages": [{"role": "user", "content": text}]}, {"configurable": {"thread_id": "chat"}})
    for message in state["messages"]:
        if message.text:
            print(f"{message.type:>5}:", message.text.replace("\n\n", "\n").replace("\n", "\n       "))
    print("\nat the agency:", *agency.journal(), sep="\n  ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, SQLiteLedger(Path(folder, "effects.db")) as effects:
        main(Agency(Path(folder, "agency.db")), effects)
