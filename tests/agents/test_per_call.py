"""`PER_CALL`: a turn's nth identical request is its nth effect, however often the turn is run."""

import sqlite3
import uuid
from datetime import timedelta

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, ToolRetryMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy
from support.agents import Model, asks, call, tool_node
from support.chat import Obedient, StopsOnce, outcomes, script
from support.modes import thread
from support.processes import die, run_until_killed

from guardednodes import (
    PER_CALL,
    PER_TURN,
    Applied,
    GuardConfigError,
    InvalidKey,
    LedgerError,
    NotApplied,
    Reversible,
    guarded_function,
    guarded_node,
    guarded_tool,
    undo_tool,
)
from guardednodes.agents import GuardMiddleware


def receipts(told):
    return [it.text.rpartition(" ")[2] for it in told]


def test_a_select_after_an_update_gives_the_new_balance(chat, tmp_path):
    def sql(query: str):
        with sqlite3.connect(tmp_path / "bank.db") as db:
            return str(db.execute(query).fetchall())

    sql("CREATE TABLE accounts AS SELECT 10 AS cents")
    select, update = (
        ("sql", {"query": it}) for it in ["SELECT * FROM accounts", "UPDATE accounts SET cents = cents + 5"]
    )
    chat.agent([chat.tool(sql)])
    told = chat.say(select, update, select, update, select)
    assert [it.text for it in told[::2]] == ["[(10,)]", "[(15,)]", "[(20,)]"] and set(outcomes(told)) == {"acted"}
    assert receipts(chat.fork()) == [it.text for it in told] and sql("SELECT * FROM accounts") == "[(20,)]"


@pytest.mark.parametrize("call_id", [None, "call_0"])
def test_twins_and_repeats_each_act_whatever_their_ids(call_id, chat):
    chat.model.call_id = call_id
    chat.agent()
    assert outcomes(chat.say(["pay", "pay"], "pay")) == ["acted"] * 3
    assert outcomes(chat.fork()) == ["replayed"] * 3 and chat.far.effects == ["pay"] * 3


def test_a_tool_with_its_own_guard_is_counted_by_a_plain_middleware(chat):
    tool = guarded_tool(chat.shell(), name="box.sh", key=PER_CALL, ledger=chat.ledger)
    chat.graph = create_agent(chat.model, [tool], middleware=[GuardMiddleware()], checkpointer=chat.saver)
    chat.say("test", "fix", "test")
    assert outcomes(chat.fork()) == ["replayed"] * 3 and chat.far.effects == ["test", "fix", "test"]


def test_the_count_outlasts_a_summary(chat):
    chat.model = Model(messages=iter([*(asks(call(f"c{n}", "sh", command="test")) for n in range(5)), "Done."]))
    summaries = GenericFakeChatModel(messages=iter(lambda: "So far, so good.", None))
    chat.agent(None, SummarizationMiddleware(summaries, trigger=("messages", 4), keep=("messages", 2)))
    assert len(chat.say()) < 5 and chat.far.effects == ["test"] * 5


def test_what_the_request_leaves_out_is_not_counted(chat):
    def sh(command: str, why: str = ""):
        return chat.far.send(command)

    chat.agent([chat.tool(sh)], saver=None, request="command")
    for whys in (["a", "b"], ["c", "d"]):
        told = chat.say(*(("sh", {"command": "test", "why": why}) for why in whys), id="m1")
    assert (receipts(told), chat.far.effects) == (["rcpt-1", "rcpt-2"], ["test"] * 2)


@pytest.mark.parametrize("config", [{}, thread()])
@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver])
def test_a_finished_turn_answers_for_no_other_though_its_state_is_gone(config, saver, chat):
    for _ in range(2):
        chat.agent(saver=saver() if config else None)
        assert outcomes(chat.say("test", config=config)) == ["acted"]


def test_a_message_that_is_delivered_again_replays_even_to_a_model_that_starts_over(chat):
    def deliver(given, **configurable):
        chat.model = Model(messages=iter([*(asks(call(uuid.uuid4().hex, "sh", command="pay")) for _ in "12"), "Done."]))
        chat.agent()
        return outcomes(chat.run({"messages": given}, {"configurable": {"thread_id": "t", **configurable}})[-2:])

    first, second = HumanMessage("Pay twice.", id="m1"), HumanMessage("And again.", id="m2")
    assert [deliver([it]) for it in (first, first, second, first)] == [["acted"] * 2, ["replayed"] * 2] * 2
    assert [deliver("Pay.", guardednodes_turn="job") for _ in range(2)] == [["acted"] * 2, ["replayed"] * 2]
    assert deliver([]) == deliver([]) == ["acted"] * 2  # which only says to go on


def test_a_refusal_and_its_retry_are_one_effect_on_a_fork(chat):
    chat.far.before = [PermissionError()]
    chat.agent(None, ToolRetryMiddleware(max_retries=0), not_applied=PermissionError)
    assert outcomes(chat.say("pay", "pay")) == ["not_done", "acted"]
    assert outcomes(chat.fork()[:1]) == ["replayed"] and chat.far.effects == ["pay", "pay"]  # this model wants two


@pytest.mark.parametrize("verdict", [Applied("rcpt-1"), NotApplied()])
def test_a_doubt_is_met_again_in_its_turn_and_in_later_ones_until_it_is_told(verdict, chat):
    chat.far.after = [TimeoutError()]
    chat.agent(in_flight_for=timedelta(0))
    assert outcomes(chat.say("pay", "pay")) == ["in_doubt"] * 2
    assert outcomes(chat.say("pay"))[-1] == "in_doubt" and chat.far.effects == ["pay"]
    chat.ledger.resolve(next(chat.ledger.check()), verdict, reason="looked")
    assert outcomes(chat.say("pay", "pay"))[-2:] == ["replayed" if isinstance(verdict, Applied) else "acted", "acted"]


def test_two_doubts_that_were_both_denied_do_not_hold_each_other(chat):
    chat.far.before = [TimeoutError(), TimeoutError()]
    chat.model = Model(messages=iter([asks(call("1", "sh", command="a"), call("2", "sh", command="b")), "?"]))
    chat.agent(in_flight_for=timedelta(0))
    chat.say(config=(config := {"configurable": {"thread_id": "t", "guardednodes_turn": "job"}}))
    for entry in list(chat.ledger.check()):
        chat.ledger.resolve(entry, NotApplied(), reason="looked")
    chat.model = Obedient()
    chat.agent(in_flight_for=timedelta(0))
    assert outcomes(chat.say("a", "b", config=config))[-2:] == ["acted"] * 2


@pytest.mark.parametrize("named, effects", [({}, ["push"]), ({"request": "command"}, ["push", "log"])])
def test_a_doubt_holds_other_requests_unless_the_request_is_named(named, effects, chat):
    chat.far.after = [TimeoutError()]
    chat.agent(**named)
    told = chat.say("push", "log", "push")
    assert chat.far.effects == effects and ("sh(command=log) could repeat it" in told[1].text) != bool(named)


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_kill_between_two_steps_repeats_and_loses_nothing(durability, chat, tmp_path):
    class Dies(Obedient):
        def _generate(self, messages, *args, **kwargs):
            if len(messages) > 6 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                die()
            return super()._generate(messages)

    def deliver():
        given = {"messages": [HumanMessage(script("test", "fix", "test", "test"), id="m1")]}
        chat.model, path = Dies(), tmp_path / "threads.db"
        chat.mode.on_disk(path, lambda saver: chat.agent(saver=saver), given, thread(), durability=durability)

    run_until_killed(deliver)
    deliver()
    assert chat.far.effects == ["test", "fix", "test", "test"]


def test_a_result_that_the_ledger_could_not_count_ends_the_run_whatever_later_middleware_does(chat, monkeypatch):
    def fails(*args):
        monkeypatch.undo()
        raise LedgerError("it is down")

    monkeypatch.setattr("guardednodes._langgraph.tools.call_guard.note_result", fails)
    chat.agent(None, ToolRetryMiddleware(max_retries=0))
    with pytest.raises(LedgerError):
        chat.say("pay", "pay")
    assert outcomes(chat.run()) == ["replayed", "acted"]


def delegating(chat, *later, runs=1, config=None, inside=()):
    """An agent whose tool runs a sub-agent. One middleware serves both."""
    guard = GuardMiddleware(ledger=chat.ledger, unguarded=["task"])
    helper = create_agent(chat.model, [chat.shell()], middleware=[guard, *inside])

    def task(todo: str):
        return [chat.mode.invoke(helper, {"messages": todo}, config)["messages"][-1].text for _ in range(runs)]

    chat.graph = create_agent(chat.model, [chat.tool(task)], middleware=[guard, *later], checkpointer=chat.saver)


def task(*messages):
    return "task", {"todo": script(*messages)}


def test_each_run_of_a_sub_agent_counts_by_itself(chat):
    delegating(chat)
    chat.say([task("test"), task("test"), task("test", "test")], task("test"))
    chat.fork()
    assert chat.far.effects == ["test"] * 5


@pytest.mark.parametrize("config", [None, thread("its own")])
def test_a_tool_that_runs_a_sub_agent_twice_and_is_retried(config, chat):
    delegating(chat, ToolRetryMiddleware(initial_delay=0), StopsOnce(), runs=2, config=config)
    (reply,) = chat.say(task("test"))
    assert chat.far.effects == ["test"] * 2 and "rcpt-1" in reply.text and "rcpt-2" in reply.text


def test_a_model_that_delegates_again_after_its_sub_agent_failed_goes_on_with_that_run(chat):
    delegating(chat, ToolRetryMiddleware(max_retries=0), inside=[StopsOnce()])
    failed, again = chat.say(task("pay", "ship"), task("pay", "ship"), id="m1")
    assert "InterruptedError" in failed.text and "rcpt-1" in again.text
    chat.saver.delete_thread(thread()["configurable"]["thread_id"])
    assert "rcpt-2" in chat.say(task("pay", "ship"), id="m1")[0].text
    assert chat.far.effects == ["pay", "ship"]


def test_a_new_run_of_a_sub_agent_meets_the_last_ones_doubt(chat):
    chat.far.after = [TimeoutError()]
    delegating(chat)
    assert all("is unknown" in it.text for it in chat.say(task("pay"), task("pay", "pay")))
    assert chat.far.effects == ["pay"]


@pytest.mark.parametrize("config", [{}, thread()])
def test_a_node_that_makes_its_agents_message_afresh_is_retried(config, chat):
    helper, faults = chat.agent(saver=None), [ConnectionError()]

    def node(state):
        result = chat.mode.invoke(helper, {"messages": script("test", "test")})
        if faults:
            raise faults.pop()
        return result

    in_a_node(chat, node, retry_policy=RetryPolicy(0, jitter=False))
    assert outcomes(chat.run({"messages": []}, config)) == ["replayed"] * 2
    assert outcomes(chat.run({"messages": []}, config)) == ["acted"] * 2


def in_a_node(chat, code, saver=None, **options):
    builder = StateGraph(MessagesState).add_node("node", chat.mode.fn(code), **options)
    chat.graph = builder.add_edge(START, "node").compile(saver)


def test_such_a_node_is_forked_and_redelivered_and_then_has_a_new_job(chat):
    helper = chat.agent(saver=None)
    in_a_node(chat, lambda state: chat.mode.invoke(helper, {"messages": script("pay")}) and {}, chat.saver)
    chat.say(id="m1")
    chat.fork("node")
    chat.say(id="m1")
    assert chat.far.effects == ["pay"]
    for given in [
        {"messages": [HumanMessage("Again.", id="m2")]},
        {"messages": [AIMessage("OK"), SystemMessage("Due.")]},
        {},
    ]:
        chat.run(given)
    assert chat.far.effects == ["pay"] * 4


def test_a_node_that_gives_its_message_an_id_may_word_it_afresh(chat):
    helper, spaces = chat.agent(saver=None), iter(range(9))

    def node(state):
        chat.mode.invoke(helper, {"messages": [HumanMessage(script("pay") + " " * next(spaces), id="order 7")]})

    in_a_node(chat, node, chat.saver)
    chat.say()
    chat.say()
    assert chat.far.effects == ["pay"]


def test_runs_of_one_node_are_found_again_in_another_order(chat):
    helper, orders = chat.agent(saver=None), [["bob", "ann"], ["ann", "bob"]]

    def node(state):
        for customer in orders.pop():
            chat.mode.invoke(helper, {"messages": script(customer, "log")})
        if orders:
            raise ConnectionError

    in_a_node(chat, node, retry_policy=RetryPolicy(0, jitter=False))
    chat.say()
    assert chat.far.effects == ["ann", "log", "bob", "log"]


def test_with_retry_goes_on_with_the_run_that_failed(chat):
    helper = chat.agent(None, StopsOnce(2), saver=None).with_retry(wait_exponential_jitter=False)
    in_a_node(chat, lambda state: chat.mode.invoke(helper, state))
    assert outcomes(chat.say("pay", "pay")) == ["replayed"] * 2 and chat.far.effects == ["pay"] * 2


def test_an_event_asks_for_something_new(chat):
    chat.agent(saver=None)
    chat.say("test", id="m1")
    chat.model = Model(messages=iter([asks(call(name="sh", command="test")), "Done."]))
    history = [*chat.state["messages"], SystemMessage("It is time for the nightly run.", id="event")]
    chat.agent(saver=None)
    assert outcomes(chat.run({"messages": history}))[-1] == "acted"


def test_one_sub_agent_does_not_join_what_another_left_unread(chat):
    guard, tools = GuardMiddleware(ledger=chat.ledger, unguarded=["staging", "prod"]), []
    for name, later in [("staging", [StopsOnce()]), ("prod", [])]:
        helper = create_agent(chat.model, [chat.shell()], middleware=[guard, *later])
        tools.append(chat.tool(running(chat, helper), name))
    chat.graph = create_agent(chat.model, tools, middleware=[guard], checkpointer=chat.saver)
    with pytest.raises(InterruptedError):
        chat.say(("staging", {"todo": script("deploy")}))
    chat.say(("prod", {"todo": script("deploy")}))
    assert chat.far.effects == ["deploy"] * 2


def running(chat, helper):
    return lambda todo: chat.mode.invoke(helper, {"messages": todo})["messages"][-1].text


def test_two_agents_that_answer_one_message_count_by_themselves(chat):
    builder = StateGraph(MessagesState)
    for name in ("ann", "bob"):
        builder.add_node(name, chat.agent(saver=None)).add_edge(START, name)
    chat.graph = builder.compile(chat.saver)
    assert outcomes(chat.say("test")) == ["acted"] * 2


def test_a_turn_is_rolled_back_and_tried_again(chat):
    def undo(entry):
        chat.far.send(f"undo {entry.request['command']}")

    chat.far.before = [None, LookupError("sold out")]
    chat.agent(rollback_on=LookupError, not_applied=LookupError, recovery=Reversible(undo))
    told = chat.say("hotel", "car", "hotel", "car")
    assert chat.far.effects == ["hotel", "undo hotel", "hotel", "car"]
    assert "Undone: sh(command=hotel) in call " in told[1].text


def test_it_needs_the_middleware_and_a_models_call(chat):
    tool = guarded_tool(chat.shell(), name="box.sh", key=PER_CALL, ledger=chat.ledger)
    asked = {"messages": [HumanMessage("Go."), asks(call(name="sh", command="ls"))]}
    for runnable, given in [(tool, {"command": "ls"}), (tool_node([tool]), asked)]:
        with pytest.raises(InvalidKey, match=r"List GuardMiddleware\(\) first"):
            chat.mode.invoke(runnable, given, thread())
    assert chat.far.effects == []


def test_where_it_can_never_work_it_is_refused_at_once(ledger):
    def act(order: str):
        """Act."""

    guard = {"name": "a", "key": PER_CALL, "ledger": ledger}
    for make, message in [
        (lambda: guarded_node(act, **guard, request=()), "PER_CALL is for tools"),
        (lambda: guarded_function(act, **guard), "so it is for tools"),
        (lambda: guarded_tool(act, **guard | {"key": (PER_CALL, PER_TURN)}), "not both"),
        (lambda: undo_tool(guarded_tool(act, **guard, recovery=Reversible(print))), "keyed on PER_CALL"),
    ]:
        with pytest.raises(GuardConfigError, match=message):
            make()
