"""With `Flags` and no ledger, two `Send`s of one key act once, though each is answered in a run of its own."""

import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from support.modes import thread

from guardednodes import Flags, guarded_node


class State(TypedDict):
    item: str
    done: Flags
    total: Annotated[int, operator.add]


def test_the_second_finds_the_flag_that_the_first_has_saved(far, mode):
    def pay(state):
        interrupt("Sure?")
        far.send(state["item"])
        return {"total": 10}

    builder = StateGraph(State).add_node("pay", guarded_node(mode.fn(pay), name="pay", key="item", flag="done"))
    builder.add_conditional_edges(START, lambda state: [Send("pay", {"item": "a"})] * 2)
    graph, config = builder.compile(InMemorySaver()), {**thread(), "max_concurrency": 1}
    state = mode.invoke(graph, {"total": 0}, config)
    for _ in range(2):
        state = mode.invoke(graph, Command(resume={state["__interrupt__"][-1].id: "yes"}), config)
    assert (far.effects, state["total"]) == (["a"], 10)
