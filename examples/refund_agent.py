"""An agent that refunds an order once, though its reply is lost and the model asks again.

Run it with `python examples/refund_agent.py`, after `pip install langchain`. It needs no API key.
"""

import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from guardednodes import Irreversible, SQLiteLedger, current_key, guarded_tool


class Bank:
    """Stands in for a payment service that honours keys, on a network that loses its first reply."""

    def __init__(self) -> None:
        self.refunds: dict[str, int] = {}

    def refund(self, cents: int, idempotency_key: str) -> str:
        first = not self.refunds
        self.refunds.setdefault(idempotency_key, cents)
        if first:
            raise ConnectionError("the reply was lost")
        return f"re_{list(self.refunds).index(idempotency_key) + 1}"


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self


def script() -> list[AIMessage]:
    """The model asks for the refund, asks again under a new call id, and then asks for another amount."""
    calls = [
        {"name": "refund", "args": {"order_id": "A-1", "cents": cents}, "id": f"call-{number}"}
        for number, cents in enumerate([4900, 4900, 5900])
    ]
    return [*(AIMessage("", tool_calls=[call]) for call in calls), AIMessage("Order A-1 is refunded: $49.")]


def main(ledger: SQLiteLedger) -> None:
    bank = Bank()

    @guarded_tool(
        name="shop.refund",
        key="order_id",  # one refund for each order, whatever the call id
        ledger=ledger,
        dedupes_for=timedelta(hours=24),
        recovery=Irreversible(check=lambda args: args["cents"] <= 10_000 or "refunds over $100 need a manager"),
    )
    def refund(order_id: str, cents: int) -> str:
        """Refund an order."""
        return f"Refunded {cents} cents as {bank.refund(cents, idempotency_key=current_key())}."

    model = ScriptedModel(messages=iter(script()))  # for a real one: model = "provider:model-name"

    agent = create_agent(
        model, [refund], middleware=[ToolRetryMiddleware(initial_delay=0.1)], checkpointer=InMemorySaver()
    )
    question = {"role": "user", "content": "Please refund order A-1."}
    for message in agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "chat-1"}})["messages"]:
        print(f"{message.type:>5}: {message.text or message.tool_calls[0]['args']}")
    print(f"\nrefunds at the bank: {len(bank.refunds)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, SQLiteLedger(Path(folder, "effects.db")) as effects:
        main(effects)
