"""With `Flags` and no ledger, two tasks of one step act once for one key, though each is answered in its own run."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, Send, interrupt
from support.modes import thread

from guardednodes import Flags, StaleFlag, guarded_node

CONFIG = {**thread(), "max_concurrency": 1}


class State(TypedDict):
    item: Annotated[str, lambda old, new: new]
    done: Flags
    total: Annotated[int, operator.add]


def ask(state):
    interrupt("Go on?")


def paying(far, mode, update=None, **options):
    def pay(state):
        interrupt("Sure?")
        far.send(state["item"])
        return update

    return guarded_node(mode.fn(pay), name="pay", key="item", flag="done", **options)


def inside(*nodes):
    builder = StateGraph(State).add_sequence([(f"n{n}", node) for n, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile()


def fan_out(node, saver, items="aa"):
    builder = StateGraph(State).add_node("pay", node)
    builder.add_conditional_edges(START, lambda state: [Send("pay", {"item": it}) for it in items])
    return builder.compile(saver)


def answer_singly(mode, graph, **options):
    """The effects' own questions come first, so a subgraph that has acted may still be waiting."""
    state = mode.invoke(graph, {"item": "a", "total": 0}, CONFIG, **options)
    while questions := state.get("__interrupt__"):
        question = max(reversed(questions), key=lambda it: it.value)
        state = mode.invoke(graph, Command(resume={question.id: "yes"}), CONFIG, **options)
    return state


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_the_second_skips_where_the_first_gives_their_state_the_update(durability, far, mode):
    graph = fan_out(paying(far, mode, {"total": 10}), InMemorySaver())
    assert (answer_singly(mode, graph, durability=durability)["total"], far.effects) == (10, ["a"])


SHAPES = {
    "a subgraph": inside,
    "two subgraphs": lambda node: inside(inside(node)),
    "a subgraph that then waits": lambda node: inside(node, ask),
}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("items", "effects"), [("aa", ["a"]), ("aba", ["a", "b"])])
def test_one_in_another_subgraph_skips_if_it_misses_nothing(items, effects, shape, durability, far, mode):
    graph = fan_out(SHAPES[shape](paying(far, mode)), InMemorySaver(), items)
    state = answer_singly(mode, graph, durability=durability)
    assert (far.effects, len(state["done"])) == (effects, len(effects))


@pytest.mark.parametrize("shape", SHAPES)
def test_one_that_would_miss_an_update_stops_until_it_is_told_what_to_return(shape, far, mode):
    saver = InMemorySaver()
    with pytest.raises(StaleFlag, match=r"another task.*on_skip="):
        answer_singly(mode, fan_out(SHAPES[shape](paying(far, mode, {"total": 10})), saver))
    graph = fan_out(SHAPES[shape](paying(far, mode, {"total": 10}, on_skip=lambda state: {})), saver)
    state = mode.invoke(graph, None, CONFIG)
    while questions := state.get("__interrupt__"):
        state = mode.invoke(graph, Command(resume={it.id: "yes" for it in questions}), CONFIG)
    assert (far.effects, state["total"]) == (["a"], 10)


@pytest.mark.parametrize("asks", [True, False])
@pytest.mark.parametrize("shape", [lambda node: node, inside])
def test_a_key_that_a_subgraph_takes_out_on_purpose_acts_again(shape, asks, far, mode):
    def pay(state):
        if asks:
            interrupt("Sure?")
        far.send(state["item"])

    builder = StateGraph(State).add_node("pay", shape(guarded_node(mode.fn(pay), name="pay", key="item", flag="done")))
    builder.add_node("clear", lambda state: {"done": Overwrite({})}).add_edge(START, "pay").add_edge("pay", "clear")
    builder.add_conditional_edges("clear", lambda state: END if next(rounds) else "pay")
    rounds = iter([False, True])
    answer_singly(mode, fan_out(builder.compile(), InMemorySaver(), "a"))
    assert far.effects == ["a", "a"]


def test_one_that_skips_in_another_subgraph_gets_its_flag(far, mode):
    builder = StateGraph(State).add_node("pay", paying(far, mode)).add_edge(START, "pay")
    builder.add_conditional_edges("pay", lambda state: END if state["done"] else "pay")
    answer_singly(mode, fan_out(builder.compile(), InMemorySaver()))
    assert far.effects == ["a"]


class Outside(TypedDict):
    item: Annotated[str, lambda old, new: new]


def test_a_later_step_is_no_twin_though_the_flags_are_a_subgraphs_own(far, mode):
    """Each call of that subgraph starts with none, as it does where the loop is outermost."""
    middle = StateGraph(Outside).add_node("one", inside(paying(far, mode)))
    rounds = iter([False, True])
    middle.add_edge(START, "one").add_conditional_edges("one", lambda state: END if next(rounds) else "one")
    graph = StateGraph(Outside).add_node("middle", middle.compile()).add_edge(START, "middle").compile(InMemorySaver())
    answer_singly(mode, graph)
    assert far.effects == ["a", "a"]


def test_time_travel_does_not_take_the_step_that_it_left_for_a_twin(far, mode):
    node = guarded_node(mode.fn(lambda state: {"total": len(far.send("a"))}), name="pay", key="item", flag="done")
    graph = StateGraph(Outside).add_node("sub", inside(node)).add_edge(START, "sub").compile(InMemorySaver())
    mode.invoke(graph, {"item": "a"}, CONFIG)
    (before,) = [it.config for it in graph.get_state_history(CONFIG) if it.next == ("sub",)]
    mode.invoke(graph, None, before)
    assert far.effects == ["a", "a"]
