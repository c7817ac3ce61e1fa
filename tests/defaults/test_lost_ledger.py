"""A step that is resumed after an error or a kill does not act on a ledger that is younger than it."""

import shutil
import uuid

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support.modes import attempt, thread
from support.processes import die, run_until_killed
from support.shop import ORDER, Order, chain, charge_node

from guardednodes import Irreversible, LedgerError, SQLiteLedger, answer, guarded_function


@pytest.fixture
def new_ledger(tmp_path):
    return lambda: SQLiteLedger(tmp_path / f"{uuid.uuid4()}.db")


@pytest.fixture
def run(mode, tmp_path):
    def run(node, input, **options):
        def build(saver):
            return StateGraph(Order).add_node("it", node).add_edge(START, "it").compile(saver, **options)

        return mode.on_disk(tmp_path / "threads.db", build, input, thread(), durability="sync")

    return run


@pytest.mark.parametrize("fault", ["error", "kill"])
@pytest.mark.parametrize("inside", [lambda node: node, chain], ids=["a node", "a subgraph"])
def test_a_resume_stops_and_a_new_input_goes_ahead(fault, inside, new_ledger, run, mode, far):
    far.after.append(die if fault == "kill" else TimeoutError())
    (run_until_killed if fault == "kill" else attempt)(lambda: run(inside(charge_node(far, new_ledger(), mode)), ORDER))
    far.after.clear()
    node = inside(charge_node(far, new_ledger(), mode))
    for _ in range(2):
        with pytest.raises(LedgerError, match=r"younger than that step.*input again"):
            run(node, None)
    assert far.effects == ["A"]
    assert run(node, ORDER)["receipt"] == "rcpt-2"


def test_a_file_that_is_lost_under_a_running_program(tmp_path, run, mode, far):
    node = charge_node(far, ledger := SQLiteLedger(tmp_path / "lost" / "effects.db"), mode)
    far.after.append(TimeoutError())
    attempt(run, node, ORDER)
    ledger.close()
    shutil.rmtree(tmp_path / "lost")
    with pytest.raises(LedgerError, match="younger"):
        run(node, None)
    assert far.effects == ["A"]


def test_on_every_database(opener, new_ledger, run, mode, far):
    far.after.append(TimeoutError())
    attempt(run, charge_node(far, new_ledger(), mode), ORDER)
    with pytest.raises(LedgerError, match="younger"):
        run(charge_node(far, opener(), mode), None)
    assert far.effects == ["A"]


@pytest.mark.parametrize("pause", ["question", "gate", "before", "inside"])
def test_a_first_approval_on_a_new_ledger_goes_ahead(pause, new_ledger, run, mode, far):
    def worker():
        node = charge_node(far, new_ledger(), mode, recovery=Irreversible(confirm=pause == "gate"))
        if pause == "question":
            return chain(lambda state: interrupt("Charge?") and {}, node)
        inner = StateGraph(Order).add_node(node).add_edge(START, "charge")
        return inner.compile(interrupt_before=["charge"]) if pause == "inside" else node

    options = {"interrupt_before": ["it"]} if pause == "before" else {}
    asked = run(worker(), ORDER, **options).get("__interrupt__")
    if asked:
        run(worker(), None)
    reply = asked and Command(resume=answer(asked[0], True) if pause == "gate" else True)
    assert (run(worker(), reply or None, **options)["receipt"], far.effects) == ("rcpt-1", ["A"])


@pytest.mark.parametrize("fails_before", "AB")
def test_the_first_step_that_a_ledger_ever_sees_can_fail_and_be_resumed(fails_before, ledger, run, far):
    pay, errors = guarded_function(lambda id: far.send(id), name="pay", key="id", ledger=ledger), [LookupError()]

    def node(state):
        for id in "AB":
            if errors and id == fails_before:
                raise errors.pop()
            pay(id)

    attempt(run, node, ORDER)
    run(node, None)
    assert far.effects == ["A", "B"]


def test_a_worker_that_was_started_earlier_in_another_folder(new_ledger, run, mode, far):
    here, there = (charge_node(far, new_ledger(), mode) for _ in range(2))
    far.after.append(TimeoutError())
    attempt(run, here, ORDER)
    for _ in range(2):
        with pytest.raises(LedgerError, match="younger"):
            run(there, None)
    assert far.effects == ["A"]


@pytest.mark.parametrize("edit", ["by its checkpoint", "update_state", "both"])
@pytest.mark.parametrize("has_failed", [True, False], ids=["an error", "a breakpoint"])
def test_a_step_that_is_resumed_through_a_copy(edit, has_failed, new_ledger, mode, far, checkpointer):
    def worker():
        return chain(charge_node(far, new_ledger(), mode), checkpointer=checkpointer)

    far.after.extend([TimeoutError()] * has_failed)
    attempt(mode.invoke, worker(), ORDER, thread(), interrupt_before=[] if has_failed else ["charge"])
    graph = worker()
    if edit != "by its checkpoint":
        graph.update_state(thread(), {"amount": 6})
    result = attempt(mode.invoke, graph, None, thread() if edit == "update_state" else graph.get_state(thread()).config)
    assert (isinstance(result, LedgerError), far.effects) == (has_failed, ["A"])


def test_a_breakpoint_after_a_later_node_does_not_hide_a_kill(new_ledger, mode, far, tmp_path):
    def run(given):
        def build(saver):
            nodes = [charge_node(far, new_ledger(), mode), ("ship", lambda state: {})]
            return (
                StateGraph(Order).add_sequence(nodes).add_edge(START, "charge").compile(saver, interrupt_after=["ship"])
            )

        return mode.on_disk(tmp_path / "threads.db", build, given, thread(), durability="sync")

    far.after.append(die)
    run_until_killed(run, ORDER)
    far.after.clear()
    assert (type(attempt(run, None)), far.effects) == (LedgerError, ["A"])


def test_a_subgraph_that_failed_before_its_guards_step_goes_on(new_ledger, run, mode, far):
    errors = [LookupError()]

    def prepare(state):
        if errors:
            raise errors.pop()

    attempt(run, chain(prepare, charge_node(far, new_ledger(), mode)), ORDER)
    assert run(chain(prepare, charge_node(far, new_ledger(), mode)), None)["receipt"] == "rcpt-1"
