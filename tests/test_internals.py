"""The private names of LangGraph and LangChain: one module has them all, and each does what that module expects."""

import ast
import asyncio
from datetime import datetime

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.channels import LastValue
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Overwrite, Send, interrupt
from support import ROOT
from support.modes import attempt, thread
from support.shop import ORDER, RETRY, Order, chain, charge_node

from guardednodes import GateRefused, GuardConfigError
from guardednodes._langgraph import internals

SOURCE = ROOT / "src/guardednodes"
MODULE = SOURCE / "_langgraph/internals.py"


def names_in(path):
    """Its attributes, imported names and short strings."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias | ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
            yield node.value


def test_no_other_module_uses_a_name_of_theirs():
    theirs = {
        *("var_child_runnable_config", "FILTERED_ARGS", "TOOL_MESSAGE_BLOCK_TYPES", "ToolInvocationError", "afunc"),
        *("do_write", "writers", "attach_branch", "checkpoint_pending_writes", "from_ns", "lc_agent_name", "__root__"),
        *("_to_args_and_kwargs", "_filter_injected_args", "_get_all_injected_args", "_wrap_tool_call", "_parse_input"),
        *("__resume__", "__error__", "__error_source_node__", "__overwrite__", "__start__", "branch:to:"),
        *("versions_seen", "channel_versions", "_initial_checkpoint_config", "prev_checkpoint_config", "lc_source"),
    }
    assert theirs <= set(names_in(MODULE))
    for path in set(SOURCE.rglob("*.py")) - {MODULE}:
        used = {name for name in names_in(path) if name in theirs or name.startswith("__pregel")}
        assert not used, f"{path.name} uses {used}"


def frame():
    return internals.Frame(internals.execution_info())


@pytest.mark.parametrize(
    "key", ["__pregel_scratchpad", "__pregel_read", "__pregel_call", "__pregel_runtime", "__pregel_send"]
)
def test_a_guard_stops_before_its_effect_if_one_has_gone(key, far, ledger):
    charge = charge_node(far, ledger)

    def without_it(state):
        kept = internals.configurable().pop(key)
        try:
            return charge(state)
        finally:
            internals.configurable()[key] = kept

    with pytest.raises(GuardConfigError, match=f"langgraph [0-9].*{key}"):
        chain(without_it).invoke(ORDER, thread())
    assert (far.effects, list(ledger.check())) == ([], [])


def test_a_task_leads_to_the_outermost_run_from_a_subgraph_a_task_and_a_timeout(checkpointer):
    seen = []

    @task
    async def look():
        loop = frame().outermost()
        seen.append((sorted(loop.nodes), loop.breakpoints, loop.context, loop.began_at, loop.input, frame().is_a_call))
        seen.append([name for name, _ in internals.path_of(frame().namespace)])

    async def inner(state):
        await look()

    async def outer(state):
        seen.append((frame().is_a_call, frame().given_to_node()[1] == state, internals.has_own_checkpointer()))
        await chain(inner, timeout=60).ainvoke(state)

    graph = chain(outer, checkpointer=checkpointer, timeout=60)
    asyncio.run(graph.ainvoke(ORDER, thread(), context={"a": 1}, interrupt_after=["outer"]))
    loop = (["__start__", "outer"], ([], ["outer"]), {"a": 1}, "", ORDER, True)
    assert seen == [(False, True, True), loop, ["outer", "inner", "look"]]


def test_a_retry_counts_its_questions_afresh_and_goes_on_counting_its_subgraphs():
    seen = []

    def node(state):
        seen.append((internals.Frame.answer_counter()(), frame().subgraph_counter()()))
        if len(seen) < 2:
            raise ConnectionError

    chain(node, retry_policy=RETRY).invoke(ORDER)
    assert seen == [(0, 0), (0, 1)]


def test_what_a_step_saves_of_its_tasks(checkpointer):
    def node(state):
        interrupt("first"), interrupt("second")
        raise LookupError("gone")

    def handle(state):
        raise KeyError

    def saved():
        return checkpointer.get_tuple(thread())

    graph = chain(node, checkpointer=checkpointer, error_handler=handle)
    graph.invoke(ORDER, thread())
    (second,) = graph.invoke(Command(resume="one"), thread())["__interrupt__"]
    attempt(graph.invoke, Command(resume="two"), thread())
    id = graph.get_state(thread()).tasks[0].id
    found = internals.saved_tasks(saved().pending_writes)[id]
    assert found == ([second], ["one", "two"], "LookupError('gone')", True, False)
    assert (internals.question_id(f"node:{id}", 1), internals.saved_bare_answer(saved().pending_writes)) == (
        second.id,
        "two",
    )
    assert internals.has_steps_left(saved().checkpoint)


@pytest.mark.parametrize("own", [None, True])
def test_where_a_tasks_second_subgraph_is_saved(own, checkpointer):
    names = []

    def node(state):
        for _ in range(2):
            chain(lambda state: None).builder.compile(own).invoke(state)
        names.append(internals.subgraph_namespaces(frame().namespace, 1)[bool(own)])

    chain(node, checkpointer=checkpointer).invoke(ORDER, thread())
    saved = checkpointer.get_tuple({"configurable": {"thread_id": "t", "checkpoint_ns": names[0]}})
    assert not internals.has_steps_left(saved.checkpoint)


def test_a_send_is_a_step_that_is_left(checkpointer):
    builder = (
        StateGraph(Order).add_node("it", lambda state: None).add_conditional_edges(START, lambda s: Send("it", {}))
    )
    builder.compile(checkpointer, interrupt_before=["it"]).invoke(ORDER, thread())
    assert internals.has_steps_left(checkpointer.get_tuple(thread()).checkpoint)


def test_channels_that_merge_messages_are_known():
    from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
    from langgraph.graph.message import _messages_delta_reducer

    own = [BinaryOperatorAggregate(list, it) for it in (add_messages, add_messages(format="langchain-openai"))]
    others = [LastValue(list), BinaryOperatorAggregate(list, lambda old, new: old + new)]
    assert all(map(internals.merges_messages, [*own, DeltaChannel(_messages_delta_reducer)]))
    assert not any(map(internals.merges_messages, others))


@pytest.mark.parametrize("form", [Overwrite(1), {"__overwrite__": 1}, {"type": "__overwrite__", "value": 1}])
def test_each_form_of_an_overwrite_is_one_to_langgraph_too(form):
    from langgraph.channels import BinaryOperatorAggregate

    (channel := BinaryOperatorAggregate(int, int.__add__)).update([5, form])
    assert channel.get() == internals.overwritten_with(form) == 1


def test_a_tool_node_tells_the_model_of_an_error_that_is_for_it():
    @tool
    def pay() -> str:
        """Pay."""
        node, given = frame().given_to_node()
        raise internals.for_the_model(f"{[call['id'] for call in internals.calls_of(node, given)]}")

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([pay])).add_edge(START, "tools").compile()
    state = graph.invoke({"messages": [AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "1"}])]})
    assert (state["messages"][-1].text, isinstance(internals.for_the_model(""), GateRefused)) == ("['1']", True)


def test_a_step_knows_when_it_began_and_so_does_its_copy(checkpointer):
    seen = []

    def node(state):
        level = frame().levels[0]
        seen.append((level.loaded_step(), level.edited_step_began(), level.is_edited and level.writes_before_edit()))
        raise LookupError

    graph = chain(node, checkpointer=checkpointer)
    for given in (ORDER, None, "an edit"):
        if given == "an edit":
            began = datetime.fromisoformat(graph.get_state(thread()).created_at).timestamp()
            graph.update_state(thread(), {"amount": 1})
        with pytest.raises(LookupError):
            graph.invoke(ORDER if given is ORDER else None, thread())
    first, (resumed, *no_copy), (_, copied, writes) = seen
    assert (first, resumed.began, no_copy) == ((None, None, False), began, [None, False])
    assert copied == pytest.approx(began, abs=1)
    assert "LookupError()" in [task.error for task in internals.saved_tasks(writes).values()]


def test_a_guard_in_a_router_runs_when_the_state_is_edited(far, ledger, checkpointer):
    charge = charge_node(far, ledger)
    builder = StateGraph(Order).add_node("it", lambda state: None).add_edge(START, "it")
    graph = builder.add_conditional_edges("it", lambda state: charge(state) and []).compile(checkpointer)
    graph.update_state(thread(), ORDER, as_node="it")
    assert far.effects == ["A"]
