"""`crash_test` finds what is wrong, passes what is right, and never passes what it could not test."""

import os
import subprocess
import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt
from support.agents import Model, asks, call, refund_tool, say, tool_node
from support.far_end import FarEnd
from support.modes import Mode
from support.plans import JOB, Job, Refused, World
from support.processes import eventually
from support.shop import DAY, NOW, ORDER, RETRY, Order, chain, charge_node

from guardednodes import (
    GuardConfigError,
    Irreversible,
    NotApplied,
    Plan,
    RolledBack,
    SQLiteLedger,
    current_key,
    guarded_node,
    guarded_tool,
)
from guardednodes.agents import GuardMiddleware
from guardednodes.testing import crash_test, sandbox


def far(folder):
    return FarEnd(folder / "far.jsonl")


def ledger(folder):
    return SQLiteLedger(folder / "effects.db")


def charges(folder):
    return far(folder).effects


def cycles(charge, saver):
    builder = StateGraph(Order).add_node("prepare", lambda state: {"attempts": state.get("attempts", 0) + 1})
    builder.add_node("charge", charge, retry_policy=RETRY).add_edge(START, "prepare").add_edge("prepare", "charge")
    return builder.add_conditional_edges("charge", lambda s: "prepare" if s["attempts"] < 3 else END).compile(saver)


def by_hand(folder, saver):
    return cycles(lambda state: {} if state["charged"] else {"receipt": far(folder).send("A"), "charged": True}, saver)


def guarded(**guard):
    return lambda folder, saver: chain(charge_node(far(folder), ledger(folder), **guard), checkpointer=saver)


def outcomes(report):
    assert report.problem is None
    return {case.outcome for case in report.cases}


def test_it_finds_the_hand_written_flags_double_charge_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    report = crash_test(by_hand, {**ORDER, "charged": False}, observe=charges)
    at_charge = {case.fault: case.outcome for case in report.cases if case.place == "charge #1"}
    repeating = ["kill after", "lost reply", "redelivery", "two workers", "time travel"]
    assert at_charge == {"kill before": "safe", **dict.fromkeys(repeating, "repeated")}
    assert all("charge acts with no guard" in case.fix and "ledger=" in case.fix for case in report.failures)
    with pytest.raises(
        AssertionError, match=r"(?s)REPEATED.*Wanted \['A'\], found \['A', 'A'\].*only='kill after @ charge #1'"
    ):
        report.assert_ok()
    assert "REPEATED</td>" in report._repr_html_()
    assert "37 cases" in capsys.readouterr().err
    assert crash_test(by_hand, ORDER, observe=charges, only=report.failures[0].id).cases == report.failures[:1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_it_passes_the_guarded_version(mode):
    def build(folder, saver):
        return cycles(charge_node(far(folder), ledger(folder), mode, dedupes_for=DAY), saver)

    report = crash_test(build, ORDER, observe=charges)
    report.assert_ok()
    assert (report.ok, outcomes(report)) == (True, {"safe"})
    assert {f"shop.charge {step} #1" for step in ("intent", "effect", "outcome")} < {
        case.place for case in report.cases
    }


@pytest.mark.parametrize("on_doubt", ["raise", "interrupt"])
@pytest.mark.slow
def test_a_ledger_alone_stops_in_doubt_which_is_ok(on_doubt):
    def observe(folder):  # it raises until there is a charge
        return charges(folder)[0], len(charges(folder))

    report = crash_test(guarded(on_doubt=on_doubt), ORDER, observe=observe)
    assert (report.ok, outcomes(report)) == (True, {"safe", "stopped in doubt"})
    assert "send it current_key() and add dedupes_for=" in str(report)


@pytest.mark.slow
def test_it_does_not_sit_out_in_flight_for_and_finds_a_reconcile_that_lies():
    def build(folder, saver):
        return guarded(reconcile=far(folder).reconcile, in_flight_for=DAY)(folder, saver)

    assert outcomes(crash_test(build, ORDER, observe=charges)) == {"safe"}
    lying = crash_test(
        guarded(reconcile=lambda entry: NotApplied()), ORDER, observe=charges, only="kill after @ shop.charge effect #1"
    )
    assert (outcomes(lying), "reconcile=" in lying.failures[0].fix) == ({"repeated"}, True)


@pytest.mark.parametrize(
    "observe", [charges, lambda folder: len(charges(folder)), lambda folder: {"n": (len(charges(folder)),)}]
)
def test_it_finds_an_effect_that_is_lost(observe):
    def build(folder, saver):
        def mark(state):
            seen = (folder / "mark").exists()
            (folder / "mark").touch()
            return {"charged": seen}

        def mail(state):
            return None if state["charged"] else {"receipt": far(folder).send("A")}

        # A gate that then refuses is no doubt, and must not hide the loss.
        gate = guarded_node(
            lambda state: None, flag="charged", recovery=Irreversible(check=lambda state: "receipt" in state)
        )
        return chain(mark, mail, lambda state: gate({**state, "charged": False}), checkpointer=saver)

    assert outcomes(crash_test(build, ORDER, observe=observe, only="kill after @ mark #1")) == {"lost"}


@pytest.mark.parametrize("answers", [["yes", True], lambda question: "yes" if question == "go on?" else True])
@pytest.mark.slow
def test_scripted_answers_and_a_subgraph(answers):
    def build(folder, saver):
        def ask(state):
            assert interrupt("go on?") == "yes"

        charge = charge_node(
            far(folder), ledger(folder), dedupes_for=DAY, request="amount", recovery=Irreversible(confirm=True)
        )
        builder = StateGraph(Order).add_sequence([ask, ("pay", chain(charge))]).add_edge(START, "ask")
        return builder.compile(saver)

    report = crash_test(build, ORDER, observe=charges, answers=answers)
    assert (outcomes(report), "pay/charge #1" in {case.place for case in report.cases}) == ({"safe"}, True)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.slow
def test_a_plan_forward_and_backward(fails):
    def build(folder, saver):
        world = World(far(folder), ledger(folder), Mode("sync"))
        world.before["+b"] = [Refused()] * 9 * fails
        return Plan(world.steps("ab")).compile(Job, checkpointer=saver)

    def observe(folder):
        return {name: charges(folder).count(f"+{name}") - charges(folder).count(f"-{name}") for name in "ab"}

    report = crash_test(build, JOB, observe=observe, raises=RolledBack if fails else (), lands_after=NOW)
    assert (outcomes(report), "a:undo effect #1" in {case.place for case in report.cases}) == ({"safe"}, fails)


@pytest.mark.slow
def test_an_agent():
    class Stateless(Model):
        def _generate(self, messages, *args, **kwargs):
            reply = asks() if isinstance(messages[-1], ToolMessage) else asks(call())
            return ChatResult(generations=[ChatGeneration(message=reply)])

    def build(folder, saver):
        refund = refund_tool(far(folder), ledger(folder), Mode("sync"), dedupes_for=DAY)
        return create_agent(Stateless(messages=iter(())), [refund], checkpointer=saver)

    assert outcomes(crash_test(build, say(), observe=charges)) == {"safe"}


def test_reset_serves_a_world_that_lives_elsewhere(tmp_path):
    def test(**options):
        def build(folder, saver):
            return chain(
                charge_node(far(tmp_path), ledger(folder), dedupes_for=DAY, key=lambda s: folder.parent.name),
                checkpointer=saver,
            )

        return crash_test(
            build, ORDER, observe=lambda folder: charges(tmp_path), only="kill after @ charge #1", **options
        )

    assert "differs between two clean runs" in test().problem
    assert test(reset=lambda: far(tmp_path).path.unlink()).ok


memory = []


@pytest.mark.parametrize(
    ("node", "observe", "problem"),
    [
        (lambda state: 1 / 0, charges, "clean run failed.*ZeroDivisionError"),
        (lambda state: interrupt("?"), charges, "answers= has nothing left"),
        (lambda state: None, lambda folder: uuid.uuid4(), "differs between two clean runs"),
        (lambda state: memory.append(1), lambda folder: memory, "not in memory"),
        (lambda state: None, lambda folder: (folder / "absent").read_text(), "observe failed"),
    ],
)
def test_a_clean_run_that_proves_nothing_is_never_a_pass(node, observe, problem):
    report = crash_test(lambda folder, saver: chain(node, checkpointer=saver), ORDER, observe=observe)
    assert not report.ok and not report
    with pytest.raises(AssertionError, match=problem):
        report.assert_ok()


def test_a_run_that_hangs_is_cut_off_with_the_processes_that_it_started(tmp_path):
    def build(folder, saver):
        def charge(state):
            if charges(folder):
                (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
                time.sleep(600)
            far(folder).send("A")

        return chain(charge, checkpointer=saver)

    report = crash_test(build, ORDER, observe=charges, only="kill after @ charge #1", timeout=timedelta(seconds=3))
    assert (outcomes(report), report.ok) == ({"not tested"}, False)
    query = ["ps", "-o", "stat=", "-p", (tmp_path / "pid").read_text()]
    eventually(lambda: subprocess.run(query, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z"))


def test_a_wrong_argument_is_refused():
    with pytest.raises(GuardConfigError, match="closest are 'kill after @ charge #1'"):
        crash_test(guarded(), ORDER, observe=charges, only="kill after @ charge")
    with pytest.raises(GuardConfigError, match="build must be a function"):
        crash_test("app:graph", ORDER, observe=charges)
    for name, value in {"second_faults": -1, "seed": "a", "parallel": 0, "earlier": ORDER, "lands_after": 5}.items():
        with pytest.raises(GuardConfigError, match=f"{name} must be"):
            crash_test(guarded(), ORDER, observe=charges, **{name: value})
    with pytest.raises(GuardConfigError, match="a database of its own"):
        crash_test(guarded(), ORDER, observe=charges, database=Path("shop.db").absolute())
    assert "checkpointer" in crash_test(lambda folder, saver: guarded()(folder, None), ORDER, observe=charges).problem


@pytest.mark.slow
def test_two_workers_overlap_inside_a_node_that_looks_and_then_acts():
    def build(folder, saver):
        def charge(state):
            if not charges(folder):
                far(folder).send("A")

        return chain(charge, checkpointer=saver)

    assert [case.id for case in crash_test(build, ORDER, observe=charges).failures] == ["two workers @ charge #1"]


def test_an_async_tool_runs_even_where_its_errors_are_handled():
    def build(folder, saver):
        @tool
        async def refund(order_id: str, cents: int) -> str:
            """Refund an order."""
            return far(folder).send(order_id)

        return tool_node([refund], saver, handle_tool_errors=True)

    report = crash_test(build, {"messages": [asks(call())]}, observe=charges, only="kill after @ tools #1")
    assert outcomes(report) == {"repeated"}


def append(state):
    far(Path()).send("A")


def test_a_repeat_in_the_clean_run_fails_unless_it_is_expected():
    graph = StateGraph(Order).add_sequence([("first", append), ("second", lambda state: append(state))])
    graph.add_edge(START, "first")
    report = crash_test(graph, ORDER, observe=charges, only="kill before @ first #1")
    assert not report.ok and "adds 'A' to the world 2 times" in str(report)
    report = crash_test(graph, ORDER, observe=charges, expect=["A"])
    assert ([case.id for case in report.failures], report.warnings) == (["no fault @ clean run"], ())
    assert crash_test(graph, ORDER, observe=charges, expect=["A", "A"], only="no fault @ clean run").ok
    assert outcomes(crash_test(graph, ORDER, observe=charges, expect=["A"] * 3)) == {"lost"}


def test_a_rollback_that_observe_never_sees_is_pointed_out():
    def fail(state):
        raise Refused

    report = crash_test(chain(fail), ORDER, observe=charges, raises=Refused, only="kill before @ fail #1")
    assert "saw no change" in report.warnings[0] and report.warnings[0] in str(report)


def test_a_data_frame_is_refused_since_its_rows_would_not_be_seen():
    class Frame(list):
        columns = ("order",)

    with pytest.raises(GuardConfigError, match=r"observe gave a Frame.*list of its rows"):
        crash_test(
            chain(append), ORDER, observe=lambda folder: {"sent": charges(folder), "orders": Frame(Frame.columns)}
        )


def test_a_compiled_graph_is_left_as_it_was_and_a_factory_can_be_sandboxed(tmp_path):
    production, saver = SQLiteLedger(tmp_path / "production.db"), InMemorySaver()

    def charge(state):
        far(Path()).send("A", current_key(), dedupe=True)

    charge = guarded_node(charge, name="pay", key="order_id", request=(), ledger=production, dedupes_for=DAY)
    graph = chain(charge).builder.compile(saver, interrupt_before=["charge"]).with_config(recursion_limit=9)
    case = {"only": "kill after @ pay effect #1", "observe": charges}
    assert crash_test(graph, ORDER, **case).ok and graph.checkpointer is saver
    with sandbox() as box:
        assert crash_test(
            lambda folder, saver: chain(charge_node(far(folder), production, name="pay"), checkpointer=saver),
            ORDER,
            **case,
        ).ok
        assert list(box.ledger.entries()) == []
    assert list(tmp_path.iterdir()) == []


def test_a_functional_graph_whose_tasks_overlap():
    @task
    def mail():
        append(None)

    @task
    def think():
        time.sleep(0.2)

    @entrypoint()
    def job(order):
        return [future.result() for future in [think(), mail()]]

    report = crash_test(job, ORDER, observe=charges, only="lost reply @ job/mail #1")
    assert (outcomes(report), report.failures[0].fix.split()[0]) == ({"repeated"}, "job/mail")


def test_a_relative_path_that_is_read_is_explained():
    report = crash_test(chain(lambda state: Path("prompt.txt").read_text()), ORDER, observe=charges)
    assert "have reset= copy in" in report.problem


@pytest.mark.slow
def test_answers_go_on_from_those_of_earlier_inputs():
    def ask(state):
        far(Path()).send(interrupt("which?"), state["order_id"], dedupe=True)

    inputs = {"earlier": [{"order_id": "1"}], "answers": ["A", "B"], "durability": "exit"}
    report = crash_test(chain(ask), {"order_id": "2"}, observe=charges, expect=["A", "B"], **inputs)
    assert outcomes(report) == {"safe"} and "time travel" not in str(report)  # no checkpoint is kept to go back to


@pytest.mark.slow
def test_second_faults_follow_their_seed_and_their_budget():
    def pairs(**options):
        return [
            case.id for case in crash_test(chain(append), ORDER, observe=charges, **options).cases if "then" in case.id
        ]

    assert pairs(second_faults=0) == []
    assert len(drawn := pairs(second_faults=2)) == 2 and drawn == pairs(second_faults=2)
    assert any(pairs(second_faults=2, seed=seed) != drawn for seed in (1, 2, 3))
    missed = crash_test(chain(append), ORDER, observe=charges, only="kill after @ append #1, then kill after @ b #1")
    assert (outcomes(missed), missed.ok) == ({"not tested"}, False)


@pytest.mark.slow
def test_each_failure_prints_a_line_that_runs_it_again():
    graph, order = chain(append), ORDER
    report = crash_test(
        graph,
        order,  # a call that spans lines
        observe=charges,
        second_faults=3,
    )
    lines = [line.strip() for line in str(report).splitlines() if line.strip().startswith("crash_test(")]
    again = [eval(line, {**globals(), "graph": graph, "order": order}).cases for line in lines]
    assert sorted(case.id for (case,) in again) == sorted(case.id for case in report.failures)
    assert {case for (case,) in again} == set(report.failures)
    assert report._repr_html_().count("<table>") == 2 and any("then" in line for line in lines)


@pytest.mark.parametrize("where", ["folder", "prepared folder", "elsewhere"])
@pytest.mark.slow
def test_cases_run_at_once_only_where_the_world_is_in_the_folder(where, tmp_path, monkeypatch):
    folders, at_once, make = [], [], tempfile.mkdtemp

    def counting(*args, **kwargs):
        folders.append(make(*args, **kwargs))
        at_once.append(sum(map(os.path.exists, folders)))
        return folders[-1]

    def world(folder):
        return far(tmp_path if where == "elsewhere" else folder)

    def build(folder, saver):
        return chain(lambda state: {"receipt": world(folder).send("A")}, checkpointer=saver)

    monkeypatch.setattr(tempfile, "mkdtemp", counting)
    reset = None if where == "folder" else lambda folder: world(folder).path.unlink()
    report = crash_test(build, ORDER, observe=lambda folder: world(folder).effects, reset=reset, parallel=4)
    assert max(at_once[2:]) == (1 if where == "elsewhere" else 4)  # the first two are the clean run and one beside it
    assert [case.outcome for case in report.cases[:7]] == ["safe", *["repeated"] * 6]


def test_a_far_end_that_keeps_its_effects_between_cases_is_never_a_pass(tmp_path):
    graph = chain(charge_node(far(tmp_path), ledger(tmp_path), dedupes_for=DAY))
    assert "Pass reset=" in crash_test(graph, ORDER, observe=lambda folder: charges(tmp_path), expect=["A"]).problem


def test_an_error_that_the_graph_hides_is_given_as_the_cause():
    @tool
    def refund(order_id: str, cents: int) -> str:
        """Refund an order."""
        raise KeyError("tenant")

    report = crash_test(tool_node([refund], handle_tool_errors=True), {"messages": [asks(call())]}, observe=charges)
    assert "tools (its tool refund) raised KeyError: 'tenant'" in report.problem


def test_a_node_that_is_a_runnable_of_a_coroutine_and_rows_that_are_expected_as_lists():
    async def charge(state):
        append(state)

    graph = StateGraph(Order).add_node("charge", RunnableLambda(charge)).add_edge(START, "charge")
    world = {"observe": lambda folder: [(it, 1) for it in charges(folder)], "expect": [["A", 1]]}
    assert outcomes(crash_test(graph, ORDER, **world, only="kill after @ charge #1")) == {"repeated"}


class Rewords(Model):
    def _generate(self, messages, *args, **kwargs):
        reply = asks() if isinstance(messages[-1], ToolMessage) else asks(call(order_id="A", why=uuid.uuid4().hex))
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.mark.parametrize(
    ("guard", "case", "outcome"),
    [
        ({"dedupes_for": DAY}, "redelivery @ refund intent #1", "key conflict"),
        ({"dedupes_for": DAY, "on_change": "keep"}, "redelivery @ refund effect #1", "stopped in doubt"),
        ({"on_doubt": "reply"}, "late landing @ refund effect #1", "stopped in doubt"),
        ({"on_doubt": "reply"}, "kill before @ refund effect #1, then kill after @ model #1", "stopped in doubt"),
    ],
)
def test_what_an_agents_model_is_told_counts_as_if_it_were_raised(guard, case, outcome, tmp_path):
    @guarded_tool(name="refund", key="order_id", ledger=ledger(tmp_path), **guard)
    def refund(order_id: str, why: str) -> str:
        """Refund an order."""
        return far(Path()).send(order_id, current_key(), dedupe=True)

    report = crash_test(create_agent(Rewords(messages=iter(())), [refund]), say(), observe=charges, only=case)
    assert outcomes(report) == {outcome}, report


@pytest.mark.slow
def test_a_write_that_only_some_runs_make_is_no_failure(tmp_path):
    class Twice(Model):
        def _generate(self, messages, *args, **kwargs):
            reply = asks() if isinstance(messages[-1], ToolMessage) else asks(call("1", "a"), call("2", "b"))
            return ChatResult(generations=[ChatGeneration(message=reply)])

    def named(name):
        @guarded_tool(name=name, key="order_id", ledger=ledger(tmp_path), dedupes_for=DAY)
        @tool(name, description="Do it.")
        def act(order_id: str, cents: int) -> str:
            return far(Path()).send(name, current_key(), dedupe=True)

        return act

    graph = create_agent(Twice(messages=iter(())), [named("a"), named("b")], middleware=[GuardMiddleware()])
    assert outcomes(crash_test(graph, say(), observe=charges, second_faults=0)) == {"safe"}
