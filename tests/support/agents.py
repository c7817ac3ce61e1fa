"""Agents with a scripted model."""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from guardednodes import current_key, guarded_tool


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def call(id="c1", name="refund", **args):
    return {"name": name, "args": args or {"order_id": "A", "cents": 5}, "id": id, "type": "tool_call"}


def asks(*calls):
    return AIMessage("", tool_calls=list(calls))


def agent(script, tools, checkpointer=None, *middleware):
    return create_agent(Model(messages=iter(script)), tools, middleware=middleware, checkpointer=checkpointer)


def tool_node(tools, checkpointer=None, store=None, schema=MessagesState, **options):
    builder = StateGraph(schema).add_node("tools", ToolNode(tools, **options)).add_edge(START, "tools")
    return builder.compile(checkpointer, store=store)


def say(text="refund it", **more):
    return {"messages": [{"role": "user", "content": text, **more}]}


def replies(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def refund_tool(far, ledger, mode, **guard):
    def refund(order_id: str, cents: int = 5) -> str:
        """Refund an order."""
        return far.send(f"{order_id}:{cents}", current_key(), dedupe="dedupes_for" in guard)

    return guarded_tool(mode.fn(refund), **{"name": "shop.refund", "key": "order_id", "ledger": ledger, **guard})
