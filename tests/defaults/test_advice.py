"""Each error's next step is followed, as typed where it can be typed. The job then ends with each effect made once."""

import os
import re
import subprocess
import sys
import sysconfig
import threading
import uuid
from datetime import timedelta
from operator import add
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command, Overwrite, Send, interrupt
from support.agents import agent, asks, call, refund_tool, replies, say
from support.modes import attempt, thread
from support.processes import die, eventually, run_until_killed
from support.shop import DAY, NOW, ORDER, RETRY, Order, chain, charge_node, only

import guardednodes
from guardednodes import (
    PER_THREAD,
    PER_TURN,
    Applied,
    CannotUndo,
    EffectInDoubt,
    EffectRunning,
    EffectUndone,
    Flags,
    GateRefused,
    GuardConfigError,
    ImpureNode,
    InvalidKey,
    Irreversible,
    KeyConflict,
    LedgerError,
    NotApplied,
    Plan,
    Reversible,
    RollbackStuck,
    RolledBack,
    SQLiteLedger,
    StaleFlag,
    commit_node,
    current_key,
    from_context,
    guarded_function,
    guarded_node,
    idempotency_key,
    pure_node,
    rollback_node,
    split_node,
)

SECOND = {**ORDER, "order_id": "B"}
Orders = TypedDict("Orders", {**Order.__annotations__, "charged": Flags}, total=False)


class Declined(Exception):
    pass


def advice(kind, says, function, *args, **kwargs):
    with pytest.raises(kind, match=says) as raised:
        function(*args, **kwargs)
    return raised.value


def as_typed(error, pattern, /, **names):
    """Runs the Python that the message shows."""
    return eval(re.search(pattern, str(error))[0], {**vars(guardednodes), "Overwrite": Overwrite, **names})


def in_a_shell(error, ending, json="JSON", **env):
    (command,) = [line.replace("JSON", json) for line in str(error).splitlines() if line.endswith(ending)]
    env = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"], **env}
    done = subprocess.run(command, shell=True, env=env, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def a_doubt(node, far, error=None, *, lands=True):
    (far.after if lands else far.before).append(error or TimeoutError())
    attempt(node, ORDER)
    return advice(EffectInDoubt, "Do not retry", node, ORDER)


# Doubts


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.slow_except("sqlite")
def test_a_doubts_command(lands, opener, far):
    node = charge_node(far, opener(), in_flight_for=NOW)
    error = a_doubt(node, far, lands=lands)
    env = {"GUARDEDNODES_LEDGER": str(opener.where["path_or_url"])} if "GUARDEDNODES_LEDGER" in str(error) else {}
    with pytest.raises(AssertionError, match="not JSON"):  # pasted as it is, it would record an empty result
        in_a_shell(error, " --applied JSON", **env)
    in_a_shell(error, *([" --applied JSON", """'{"receipt": "rcpt-1"}'"""] if lands else [" --not-applied"]), **env)
    assert (node(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


@pytest.mark.parametrize(
    "guard", [{}, {"on_doubt": "interrupt"}, {"dedupes_for": timedelta(microseconds=1), "own_key": True}]
)
def test_a_search_by_the_key_is_never_taken_for_proof_since_a_killed_effect_may_not_have_sent_it(guard, far, tmp_path):
    def graph():
        def charge(state):
            far.send(state["order_id"])

        identity = {"name": "shop.charge", "key": "order_id", "request": (), "ledger": SQLiteLedger(tmp_path / "l.db")}
        return chain(guarded_node(charge, in_flight_for=NOW, **identity, **guard), checkpointer=InMemorySaver())

    far.after.append(die)
    run_until_killed(lambda: graph().invoke(ORDER, thread()))
    told = str(attempt(graph().invoke, ORDER, thread()))
    assert re.search(r"Search by what it sends\. .*key \S+ only if", told) and far.effects == ["A"], told


def test_with_a_path_that_needs_quoting(tmp_path, far):
    node = charge_node(far, SQLiteLedger(tmp_path / "Ann's $HOME shop" / "effects.db"))
    in_a_shell(a_doubt(node, far), " --applied JSON", "'{}'")
    assert (node(ORDER), far.effects) == ({"charged": True}, ["A"])


def test_and_its_python(far, ledger):
    error = a_doubt(node := charge_node(far, ledger), far)
    as_typed(error, r"ledger\.resolve\(.*?\)\)", ledger=ledger, error=error, update={"receipt": "r"})
    assert (node(ORDER)["receipt"], far.effects) == ("r", ["A"])


def test_the_wait_after_it_is_printed_where_no_logging_is_set_up(tmp_path):
    code = """
from datetime import timedelta
from guardednodes import *
ledger, typos = SQLiteLedger("effects.db"), [1]
@guarded_function(name="pay", key="id", ledger=ledger, in_flight_for=timedelta(seconds=3))
def pay(id):
    print(typos and typos.pop() and nmae or "paid")
try:
    pay("A")
except NameError:
    ledger.resolve(next(ledger.check()), NotApplied())
pay("A")"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "paid\n"
    assert re.search(r"pay waiting .* s, while an earlier send could still land", done.stderr)


def test_not_applied_for_a_declined_card(far, ledger):
    error = a_doubt(charge_node(far, ledger), far, Declined(), lands=False)
    assert "If Declined always means that nothing happened" in str(error) and "also be a 5xx" in str(error)
    node = charge_node(far, ledger, not_applied=Declined)
    far.before.append(Declined())
    attempt(node, SECOND)
    assert (node(SECOND)["receipt"], far.effects) == ("rcpt-1", ["B"])


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError(), type("ReadTimeout", (Exception,), {})()])
def test_which_is_never_advised_for_an_error_that_proves_nothing(error, far, ledger):
    assert "not_applied=" not in str(a_doubt(charge_node(far, ledger), far, error))


@pytest.mark.parametrize("option", ["dedupes_for", "reconcile"])
def test_settling_later_doubts_without_a_person(option, far, ledger):
    error = a_doubt(charge_node(far, ledger), far)
    assert "send current_key() and pass dedupes_for=" in str(error) and "reconcile=" in str(error)
    node = charge_node(far, ledger, **{option: DAY if option == "dedupes_for" else far.reconcile})
    attempt(node, ORDER)
    far.after.append(TimeoutError())
    attempt(node, SECOND)
    assert (node(SECOND)["receipt"], far.effects) == ("rcpt-2", ["A", "B"])


def test_an_effect_that_asks(far, ledger, checkpointer):
    def charge(state):
        return {"receipt": interrupt("Charge?") and far.send(state["order_id"])}

    def run(order, **more):
        node = guarded_node(charge, name="c", key="order_id", request=(), ledger=ledger, **more)
        graph, config = chain(node, checkpointer=checkpointer), thread(order["order_id"])
        graph.invoke(order, config)
        return graph.invoke(Command(resume=True), config)

    advice(EffectInDoubt, "not_applied=GraphInterrupt", run, ORDER)
    assert (run(SECOND, not_applied=GraphInterrupt)["receipt"], far.effects) == ("rcpt-1", ["B"])


def test_a_tool_that_returns_its_errors(far, ledger):
    def refund(order_id: str) -> str:
        """Refund an order."""
        return "Error: no such order" if closed else far.send(order_id)

    def tool(**more):
        return guardednodes.guarded_tool(refund, name="r", key="order_id", ledger=ledger, **more)

    closed = True
    tool().invoke({"order_id": "A"})
    advice(EffectInDoubt, "A judge= can say", tool().invoke, {"order_id": "A"})
    judged = tool(judge=lambda text: NotApplied() if "no such" in text else Applied())
    judged.invoke({"order_id": "B"})
    closed = False
    assert (judged.invoke({"order_id": "B"}), far.effects) == ("rcpt-1", ["B"])


def test_a_stale_verdict(far, ledger):
    node = charge_node(far, ledger, in_flight_for=NOW)
    id = a_doubt(node, far, lands=False).entry.id
    ledger.resolve(id, NotApplied())
    a_doubt(node, far)
    advice(LedgerError, r"look at the far end again.*ledger\.get\(id\)", ledger.resolve, id, NotApplied())
    ledger.resolve(entry := ledger.get(id), far.reconcile(entry))
    assert (node(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


def test_a_result_that_was_not_kept(far, ledger):
    (node := charge_node(far, ledger))(ORDER)
    ledger.prune(NOW)
    error = advice(LedgerError, "pruned", node, ORDER)
    as_typed(error, r"ledger\.resolve\(.*\)\)", ledger=ledger, update={"receipt": "r"})
    assert (node(ORDER)["receipt"], far.effects) == ("r", ["A"])


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.parametrize("schema", [Order, Orders], ids=["Flag", "Flags"])
def test_a_doubt_with_no_ledger(schema, lands, far, checkpointer):
    node = guarded_node(lambda state: {"receipt": far.send("A")}, flag="charged", name="c", key="order_id")
    builder = StateGraph(schema).add_node("charge", node, retry_policy=RETRY).add_edge(START, "charge")
    graph = builder.compile(checkpointer)
    (far.after if lands else far.before).append(ConnectionError())
    error = advice(EffectInDoubt, "look at the far end first", graph.invoke, ORDER, thread())
    if far.effects:
        as_typed(error, r"graph\.update_state\(.*?\)", graph=graph, config=thread(), its_result={"receipt": "rcpt-1"})
    assert (graph.invoke(None, thread())["receipt"], far.effects) == ("rcpt-1", ["A"])


@pytest.mark.parametrize("place", ["a subgraph", "a Send", "beside another"])
def test_which_is_not_to_be_resumed_where_its_flag_is_out_of_reach(place, far, checkpointer):
    node = guarded_node(lambda state: {"receipt": far.send("A")}, flag="charged")
    builder = StateGraph(Order).add_node("it", chain(node) if place == "a subgraph" else node, retry_policy=RETRY)
    routes = {"a Send": Send("it", {"charged": False}), "beside another": ["it", "other"]}
    builder.add_node("other", lambda state: {}).add_conditional_edges(START, lambda state: routes.get(place, "it"))
    far.after.append(ConnectionError())
    error = advice(EffectInDoubt, "do not resume this thread", builder.compile(checkpointer).invoke, ORDER, thread())
    assert ("update_state" in str(error), far.effects) == (False, ["A"])


# Flags


def test_a_second_order_on_a_flag(far, checkpointer):
    def run(order, schema=Order, **guard):
        node = guarded_node(lambda state: {"receipt": far.send(state["order_id"])}, flag="charged", **guard)
        builder = StateGraph(schema).add_node("charge", node).add_edge(START, "charge")
        run.graph = builder.compile(checkpointer)
        return run.graph.invoke(order, thread())["receipt"]

    run(ORDER)
    advice(StaleFlag, "as Flags.*key='order_id'.*key=PER_THREAD.*'charged': False", run, SECOND)
    assert run(SECOND, key=PER_THREAD) == "rcpt-1"
    assert run({**SECOND, "charged": False}) == "rcpt-2"

    third, keyed = {**ORDER, "order_id": "C"}, {"schema": Orders, "name": "c", "key": "order_id"}
    error = advice(StaleFlag, "was set while it was a Flag", run, third, **keyed)
    assert "new name" not in str(error), "with no ledger, an old order would then be charged again"
    names = {"update_state": run.graph.update_state, "config": thread(), "key": idempotency_key("c", "B")}
    as_typed(error, r"update_state\(.*?\)\}\)", **names)
    run(SECOND, **keyed)
    assert (run(third, **keyed), far.effects) == ("rcpt-3", ["A", "B", "C"])


@pytest.mark.parametrize("flag", [True, {idempotency_key("shop.charge", "A"): True}], ids=["Flag", "Flags"])
def test_a_flag_from_before_the_ledger(flag, far, ledger):
    old = {**ORDER, "charged": flag}
    advice(StaleFlag, "pass trust_flag=True", charge_node(far, ledger), old)
    assert (charge_node(far, ledger, trust_flag=True)(old), far.effects) == ({}, [])


def test_a_reducer_that_might_count_twice(far, ledger, checkpointer):
    class Sum(TypedDict):
        order_id: str
        total: Annotated[int, add]
        done: Flags

    def charge(state):
        return {"total": far.send("A") and 5}

    def run(id, **flag):
        node = guarded_node(charge, name="c", key="order_id", request=(), ledger=ledger, **flag)
        return chain(node, schema=Sum, checkpointer=checkpointer).invoke({"order_id": "A"}, thread(id))["total"]

    run("1")
    advice(StaleFlag, "Add a Flags field.*run it on a new thread", run, "1")
    assert ([run("2", flag="done"), run("2", flag="done")], far.effects) == ([5, 5], ["A"])


# Keys and requests


def test_a_conflict(far, ledger):
    (node := charge_node(far, ledger, request="amount"))(ORDER)
    advice(KeyConflict, "needs a new key; on_change='keep'", node, more := {**ORDER, "amount": 9})
    assert charge_node(far, ledger, request="amount", on_change="keep")(more)["receipt"] == "rcpt-1"
    assert (node({**more, "order_id": "B"})["receipt"], far.effects) == ("rcpt-2", ["A", "B"])


@pytest.mark.parametrize("lands", [True, False])
def test_a_conflict_with_a_doubt_is_not_sent_to_a_new_key(lands, far, ledger):
    node = charge_node(far, ledger, request="amount", in_flight_for=NOW)
    a_doubt(node, far, lands=lands)
    error = advice(KeyConflict, "Settle that first", node, more := {**ORDER, "amount": 9})
    assert "new key" not in str(error)
    entry = advice(EffectInDoubt, "resolve", node, ORDER).entry
    ledger.resolve(entry, far.reconcile(entry))
    assert (isinstance(attempt(node, more), KeyConflict), far.effects) == (lands, ["A"])


def test_a_key_that_changes(far, ledger):
    advice(InvalidKey, "key='order_id'", charge_node(far, ledger, key=lambda state: uuid.uuid4()), ORDER)
    assert ([charge_node(far, ledger, key="order_id")(ORDER)["receipt"] for _ in "12"], far.effects) == (
        ["rcpt-1"] * 2,
        ["A"],
    )


@pytest.mark.parametrize("where", ["context", "configurable"])
def test_a_key_from_a_context_that_is_not_there(where, far, ledger, checkpointer):
    graph = chain(charge_node(far, ledger, key=(from_context("tenant"), "order_id")), checkpointer=checkpointer)
    advice(InvalidKey, "Pass tenant in the run's context= or in its configurable", graph.invoke, ORDER, thread())
    config, tenant = thread(), {"tenant": "acme"}
    config["configurable"] |= tenant if where == "configurable" else {}
    assert graph.invoke(None, config, context=tenant if where == "context" else None)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_a_turn_with_no_name(far, ledger, mode):
    tool = refund_tool(far, ledger, mode, key=PER_TURN)
    advice(InvalidKey, 'name the turn.*"guardednodes_turn"', mode.invoke, tool, call(), thread())
    for _ in range(2):
        mode.invoke(tool, call(), {"configurable": {"thread_id": "t", "guardednodes_turn": "1"}})
    assert far.effects == ["A:5"]


def test_a_turn_that_a_summary_hides(far, ledger, mode, checkpointer):
    graph = agent(
        [asks(call()), "Done.", *[asks(call("c2")), "Done."] * 2], [refund_tool(far, ledger, mode, key=PER_TURN)]
    )
    summary = {"messages": [HumanMessage("So far", id="s", additional_kwargs={"lc_source": "summarization"})]}
    mode.invoke(graph, say(id="h"), thread())
    advice(InvalidKey, "name each turn", mode.invoke, graph, summary, thread())
    graph = agent([asks(call()), "Done."] * 2, [refund_tool(far, ledger, mode, key=PER_TURN)])
    named = {"configurable": {"thread_id": "new", "guardednodes_turn": "1"}}
    told = [replies(mode.invoke(graph, given, named))[0].text for given in (say(id="h"), summary)]
    assert ("already been done" in told[1], far.effects) == (True, ["A:5"] * 2)  # one on each thread


# Other workers, gates and rollbacks


def test_a_worker_that_is_still_at_it(far, ledger):
    node, may_end = charge_node(far, ledger, wait=timedelta(milliseconds=10)), threading.Event()
    far.after.append(lambda: may_end.wait(60))
    (first := threading.Thread(target=node, args=[ORDER])).start()
    eventually(lambda: far.effects)
    advice(EffectRunning, "Run again later", node, ORDER)
    may_end.set()
    first.join()
    assert (node(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


def test_a_gate(far, ledger):
    node = charge_node(far, ledger, request="amount", recovery=Irreversible(lambda state: state["amount"] < 5))
    advice(GateRefused, "Correct the request", node, ORDER)
    assert (node({**ORDER, "amount": 4})["receipt"], far.effects) == ("rcpt-1", ["A"])


@pytest.fixture
def reversible(far, ledger):
    undo = Reversible(lambda entry: far.send("refund", current_key()), in_flight_for=NOW)
    return charge_node(far, ledger, recovery=undo, not_applied=Declined)


def test_a_plan_that_was_rolled_back(reversible, far):
    far.before.append(Declined())
    graph = Plan([reversible]).compile(Order)
    advice(RolledBack, "Submit its input again", graph.invoke, ORDER)
    assert (graph.invoke(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


@pytest.mark.parametrize("lands", [True, False])
def test_a_stuck_rollback(lands, reversible, far, ledger):
    state = {**ORDER, **reversible(ORDER)}
    (far.after if lands else far.before).append(TimeoutError())
    error = advice(RollbackStuck, "look at the far end", rollback_node(reversible), state)
    advice(EffectUndone, "Run that rollback to its end, then try again", reversible, ORDER)
    as_typed(error, rf"ledger\.resolve\(\S+, {'' if lands else 'Not'}Applied\(\)\)", ledger=ledger)
    rollback_node(reversible)(state)
    advice(EffectUndone, "Run its node again first", commit_node(reversible), state)
    commit_node(reversible)({**ORDER, **reversible(ORDER)})
    assert far.effects == ["A", "refund", "A"]


def test_a_job_that_a_mirror_cancelled(reversible, far, ledger):
    (graph := Plan([reversible]).compile(Order)).invoke(ORDER)
    Plan([reversible]).mirror().compile(Order).invoke(ORDER)
    as_typed(advice(EffectUndone, "To permit it", graph.invoke, ORDER), r"ledger\.redo\(.*\)", ledger=ledger)
    graph.invoke(ORDER)
    assert far.effects == ["A", "refund", "A"]


def test_a_mirror_with_no_way_back(reversible, far, ledger):
    guard = {"name": "mail", "key": "order_id", "request": (), "ledger": ledger, "recovery": Irreversible()}

    @guarded_node(**guard)
    def mail(state):
        far.send("mail")

    (plan := Plan([reversible, mail])).compile(Order).invoke(ORDER)
    advice(CannotUndo, "mirror a plan of the other steps", plan.mirror().compile(Order).invoke, ORDER)
    Plan([reversible]).mirror().compile(Order).invoke(ORDER)
    assert far.effects == ["A", "mail", "refund"]


# Set-up


def test_an_effect_in_a_pure_node(far, ledger):
    node = charge_node(far, ledger)
    advice(ImpureNode, "a node of its own", pure_node(lambda state: node(state)), ORDER)
    assert (chain(node).invoke(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


def test_a_ledger_that_is_none_or_has_no_request(far, ledger):
    effect, guard = lambda state: {"receipt": far.send("A")}, {"name": "c", "key": "order_id"}
    advice(GuardConfigError, "Make the ledger before the guard", guarded_node, effect, **guard, ledger=None)
    advice(GuardConfigError, r"request=\('cents', 'card'\)", guarded_node, effect, **guard, ledger=ledger)
    node = guarded_node(effect, **guard, ledger=ledger, request=("cents", "card"))
    order = {**ORDER, "cents": 5, "card": "visa"}
    assert ([node(order)["receipt"] for _ in "12"], far.effects) == (["rcpt-1"] * 2, ["A"])


def test_a_retry_policy_for_a_pair(far):
    def prepare(state):
        return {}

    def charge(state):
        return {"receipt": far.send("A")}

    guard = {"flag": "charged", "not_applied": ConnectionRefusedError}
    says = r"builder\.set_node_defaults\(retry_policy=\.\.\.\)"
    advice(GuardConfigError, says, split_node, prepare, charge, **guard, retry_policy=RETRY)
    builder = StateGraph(Order).add_sequence(split_node(prepare, charge, **guard)).add_edge(START, "prepare")
    builder.set_node_defaults(retry_policy=RETRY)
    far.before.append(ConnectionRefusedError())
    assert (builder.compile().invoke(ORDER)["receipt"], far.effects) == ("rcpt-1", ["A"])


def test_an_idempotency_key(far, ledger):
    error = advice(GuardConfigError, "key='order_id'.*current_key", charge_node, far, ledger, idempotency_key="A")
    assert "It takes" not in str(error)
    charge_node(far, ledger, key="order_id")(ORDER)
    assert far.keys == [only(ledger).key]


def test_a_cache(far, ledger):
    def run(**options):
        builder = StateGraph(Order).add_node(charge_node(far, ledger), **options).add_edge(START, "charge")
        return builder.compile(cache=InMemoryCache()).invoke(ORDER)["receipt"]

    advice(GuardConfigError, "Drop that cache_policy", run, cache_policy=CachePolicy())
    assert ([run(), run()], far.effects) == (["rcpt-1"] * 2, ["A"])


def test_two_functions_with_one_name(far, ledger):
    def run(second):
        pay = guarded_function(lambda id: far.send("pay"), name="shop", key="id", ledger=ledger)
        mail = guarded_function(lambda id: far.send("mail"), name=second, key="id", ledger=ledger)
        StateGraph(Order).add_node("n", lambda _: pay("A") and mail("A") and {}).add_edge(START, "n").compile().invoke(
            {}
        )

    advice(GuardConfigError, "Give it a name= of its own", run, "shop")
    run("shop.mail")
    assert far.effects == ["pay", "mail"]


def test_a_ledger_in_another_folder(far, tmp_path, checkpointer):
    def run(folder, given):
        node = charge_node(far, SQLiteLedger(tmp_path / folder / "effects.db"), reconcile=far.reconcile)
        return chain(node, checkpointer=checkpointer).invoke(given, thread())["receipt"]

    far.after.append(TimeoutError())
    attempt(run, "here", ORDER)
    advice(LedgerError, "Check the ledger's location", run, "there", None)
    assert (run("here", None), far.effects) == ("rcpt-1", ["A"])
