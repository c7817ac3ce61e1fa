"""How a plan and its mirror run."""

import asyncio
import dataclasses
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Annotated, TypedDict

import pydantic
import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support.modes import Mode, attempt, thread
from support.plans import JOB, Job, Refused, World
from support.shop import NOW, RETRY
from support.stopped import stopped

from guardednodes import (
    Applied,
    CannotUndo,
    EffectRunning,
    EffectUndone,
    Flag,
    GateRefused,
    Idempotent,
    InvalidKey,
    Irreversible,
    Isolated,
    NotApplied,
    Plan,
    PlanError,
    Reversible,
    RollbackStuck,
    RolledBack,
    answer,
    guarded_node,
    idempotency_key,
    pure_node,
)

pytestmark = pytest.mark.also_on_servers


@pytest.fixture
def run(mode, checkpointer):
    def run(plan, input=JOB, id="t", **options):
        return mode.invoke(plan.compile(Job, checkpointer=checkpointer, **options), input, thread(id))

    return run


def test_the_state_holds_only_the_users_fields(world, mode, checkpointer):
    graph = Plan([world.step("a", result={"amount": 1})]).compile(Job, checkpointer=checkpointer)
    wanted = {"order_id": "1", "amount": 1, "a": True}
    assert mode.invoke(graph, JOB, thread()) == graph.get_state(thread()).values == wanted


def test_independent_steps_run_in_parallel_and_a_step_waits_for_all_that_it_needs(world, run):
    a, b, c, d = world.steps("abcd")
    both = threading.Barrier(2)
    world.before = {"+a": [lambda: both.wait(30)], "+b": [lambda: both.wait(30)]}
    run(Plan({d: [a, c], c: [b], a: [], b: []}))
    assert world.journal[6:] == "+c +d"


def test_what_was_rolled_back_is_done_again_under_a_new_key(world, run, far, checkpointer):
    plan = Plan(world.steps("ab"))
    world.before["+b"] = [Refused()]
    with pytest.raises(RolledBack):
        run(plan)
    assert plan.compile(Job, checkpointer=checkpointer).get_state(thread()).values["a"] is False
    run(plan)
    assert world.journal == "+a -a +a +b"
    assert far.keys[2] == idempotency_key("a", 1, generation=1) and len(set(far.keys)) == 4


@pytest.mark.parametrize(("failures", "journal"), [(2, "+a +b"), (3, "+a -a")])
def test_the_retry_policy_applies_to_each_step(failures, journal, world, run):
    world.before["+b"] = [Refused() for _ in range(failures)]
    attempt(run, Plan(world.steps("ab")), retry_policy=RETRY)
    assert (world.journal, world.before["+b"]) == (journal, [])


def test_the_commit_and_its_promotes_come_between_the_gate_and_the_irreversible_step(world, run):
    plan = Plan([world.step("e", Irreversible(confirm=True), request="order_id"), world.step("a", Isolated)])
    (question,) = run(plan)["__interrupt__"]
    with pytest.raises(RolledBack) as raised:
        run(plan, Command(resume=answer(question, False)))
    assert isinstance(raised.value.__cause__, GateRefused)
    (question,) = run(plan)["__interrupt__"]
    run(plan, Command(resume=answer(question, True)))
    run(plan, JOB, "again")
    assert world.journal == "+a -a +a !a +e"


@pytest.mark.parametrize("failing", ["!a", "+d", "+e"])
def test_after_the_commit_a_failure_passes_on_and_a_resume_goes_forward(failing, world, run, ledger):
    plan = Plan([world.step("a", Isolated), world.step("d", Irreversible), world.step("e", Irreversible)])
    world.before[failing] = [Refused(), Refused()]
    for id in ("t", "redelivered"):
        with pytest.raises(Refused):
            run(plan, JOB, id)
    assert {entry.name for entry in ledger.check()} == {"a", "d", "e"}
    run(plan, None)
    assert (world.journal, stopped(ledger)) == ("+a !a +d +e", ["redelivered"])
    run(plan, None, "redelivered")
    assert (world.journal, list(ledger.check())) == ("+a !a +d +e", [])


def test_a_step_that_a_committed_plan_owes_can_be_done_by_hand(world, run, ledger):
    plan = Plan([world.step("a"), world.step("e", Irreversible)])
    world.before["+e"] = [Refused()]
    attempt(run, plan)
    ledger.resolve(idempotency_key("e", 1), Applied({"amount": 3}))
    assert (run(plan, None)["amount"], world.journal, list(ledger.check())) == (3, "+a", [])


def test_a_busy_key_passes_on_and_undoes_nothing(world, run):
    plan, errors = Plan([world.step("a"), world.step("b", wait=NOW)]), []

    def second_delivery():
        (other := threading.Thread(target=lambda: errors.append(attempt(run, plan, JOB, "other")))).start()
        other.join()

    world.before["+b"] = [second_delivery]
    run(plan)
    assert (type(errors[0]), world.journal) == (EffectRunning, "+a +b")


def test_every_key_comes_from_the_input(world, run):
    with pytest.raises(InvalidKey, match="amount"):
        run(Plan([world.step("a", result={"amount": 1}), world.step("b", key="amount")]))
    assert world.journal == ""


@pytest.mark.parametrize("more", ["", "b"])
def test_a_step_that_changes_a_key_fails_the_plan(more, world, run):
    with pytest.raises(RolledBack, match="No step may change a key"):
        run(Plan([world.step("a", result={"order_id": "2"}), *world.steps(more)]))
    assert world.journal == "+a -a"


def test_a_step_that_routes_fails_the_plan(world, run):
    with pytest.raises(RolledBack) as raised:
        run(Plan([world.step("a", result=Command(goto="x"))]))
    assert (type(raised.value.__cause__), world.journal) == (PlanError, "+a -a")


def test_a_breakpoint_can_edit_the_state_and_does_not_hold_up_a_rollback(world, mode, checkpointer):
    a, b, c = world.steps("abc")
    graph = Plan({a: [], b: [], c: [a]}).compile(Job, checkpointer=checkpointer, interrupt_before=["c"])
    world.before["+b"] = [Refused()]
    with pytest.raises(RolledBack):
        mode.invoke(graph, JOB, thread())
    mode.invoke(graph, JOB, thread())
    graph.update_state(thread(), {"amount": 2})
    assert mode.invoke(graph, None, thread())["c"] is True


def test_an_edit_of_the_state_after_a_step_has_failed_still_leads_to_the_rollback(world, mode, checkpointer):
    graph = Plan(world.steps("abc")).compile(Job, checkpointer=checkpointer, interrupt_after=["b"])
    world.before["+b"] = [Refused()]
    mode.invoke(graph, JOB, thread())
    mode.call(graph.aupdate_state if mode.is_async else graph.update_state, thread(), {"amount": 2}, as_node="b")
    with pytest.raises(RolledBack):
        mode.invoke(graph, None, thread())
    assert world.journal == "+a -a"


def test_a_step_does_not_make_langgraph_copy_a_channel_for_every_other_step(world, mode, monkeypatch):
    copies, copy = [], EphemeralValue.copy
    monkeypatch.setattr(EphemeralValue, "copy", lambda channel: copies.append(1) or copy(channel))
    mode.invoke(Plan(world.steps([f"s{n}" for n in range(30)])).compile(Job), JOB)
    assert (len(world.far.effects), len(copies) < 5 * 30) == (30, True)


@dataclasses.dataclass
class DataJob:
    order_id: str
    done: Flag = False
    log: Annotated[list, operator.add] = dataclasses.field(default_factory=list)


class ModelJob(pydantic.BaseModel):
    order_id: str
    done: Flag = False
    log: Annotated[list, operator.add] = []


@pytest.mark.parametrize("schema", [DataJob, ModelJob])
def test_steps_get_their_state_class_and_injected_arguments_and_each_undo_updates_the_state(schema, mode, ledger):
    class Narrow(TypedDict):
        order_id: str

    def one(state, config: RunnableConfig):
        return {"log": [type(state).__name__, config["configurable"]["thread_id"]]}

    def two(state: Narrow, runtime):
        return {"log": [state, runtime.context]}

    undo = Reversible(lambda entry: {"log": [f"undid {entry.name}"]})
    plan = Plan(
        [
            guarded_node(mode.fn(f), name=f.__name__, key="order_id", request=(), ledger=ledger, recovery=undo)
            for f in (one, two)
        ]
    )
    log = mode.invoke(plan.compile(schema), JOB, thread(), context="ctx")["log"]
    assert log == [schema.__name__, "t", JOB, "ctx"]
    assert mode.invoke(plan.mirror().compile(schema), JOB)["log"] == ["undid two", "undid one"]


def test_a_plan_is_a_subgraph_that_can_pause_and_roll_back(world, mode, checkpointer):
    a, b = world.steps("ab")
    builder = StateGraph(Job).add_node(
        "order", Plan([a, pure_node(lambda state: interrupt("?") and None), b]).compile(Job)
    )
    graph = builder.add_edge(START, "order").compile(checkpointer)
    world.before["+b"] = [Refused()]
    results = [attempt(mode.invoke, graph, input, thread()) for input in [JOB, Command(resume=True)] * 2]
    assert (type(results[1]), results[3]["b"], world.journal) == (RolledBack, True, "+a -a +a +b")


def test_a_plan_with_no_ledger_at_all(mode, far, run):
    @guarded_node(recovery=Idempotent())
    def upsert(state):
        far.send("upsert")
        return {"amount": 1 // state["amount"]}

    assert run(Plan([upsert]), {"amount": 1})["amount"] == 1
    with pytest.raises(RolledBack, match="Undone: nothing"):
        run(Plan([upsert]), {"amount": 0})
    run(Plan([upsert]).mirror())
    assert far.effects == ["upsert"] * 2


@pytest.mark.slow
def test_200_steps_run_and_roll_back_with_no_recursion_limit_set(world, run):
    names = [f"s{n}" for n in range(200)]
    world.before["+s199"] = [Refused()]
    with pytest.raises(RolledBack):
        run(Plan(world.steps(names)))
    assert world.journal.split() == [f"+{name}" for name in names[:-1]] + [f"-{name}" for name in names[-2::-1]]


def test_a_mirror_undoes_in_reverse_runs_no_pure_step_and_is_safe_to_repeat(world, run):
    a, b, c = world.steps("abc")
    seen = []
    between = pure_node(lambda state: seen.append(1))
    plan = Plan({a: [], between: [a], b: [between], c: [b]})
    run(plan)
    assert [run(plan.mirror())[flag] for flag in "abc"] == [False] * 3
    assert (world.journal, seen) == ("+a +b +c -c -b -a", [1])


@pytest.mark.parametrize("next_step", ["reversible", "idempotent", "irreversible"])
def test_a_paused_run_cannot_bring_a_mirrored_order_back_until_redo(next_step, world, run, ledger, far):
    upsert = guarded_node(lambda state: far.send("upsert") and None, recovery=Idempotent())
    last = {"reversible": world.step("b"), "irreversible": world.step("b", Irreversible), "idempotent": upsert}
    plan = Plan([world.step("a"), last[next_step]])
    run(plan, interrupt_after=["a"])
    run(plan.mirror(), JOB, "cancel")
    with pytest.raises(EffectUndone):
        run(plan, None)
    assert (world.journal, {entry.status for entry in ledger.entries() if not entry.parent}) == ("+a -a", {"undone"})
    for entry in list(ledger.entries(status="undone")):
        ledger.redo(entry.id)
    run(plan)
    assert len(far.effects) == 4


def test_a_mirror_that_arrives_first_stops_the_order(world, run):
    plan = Plan(world.steps("ab"))
    run(plan.mirror())
    with pytest.raises(EffectUndone):
        run(plan)
    assert world.journal == ""


@pytest.mark.parametrize(("kind", "why"), [(Isolated, "promoted"), (Irreversible, "irreversible")])
def test_a_mirror_that_cannot_undo_everything_undoes_nothing(kind, why, world, run):
    plan = Plan([world.step("a"), world.step("b", kind)])
    run(plan)
    before = world.journal
    with pytest.raises(CannotUndo, match=why):
        run(plan.mirror())
    run(plan)
    assert world.journal == before


@pytest.mark.parametrize("next_input", [None, JOB])
def test_a_stuck_mirror_goes_on_from_there(next_input, world, run):
    plan = Plan(world.steps("abc"))
    run(plan)
    world.before["-b"] = [Refused()]
    with pytest.raises(RollbackStuck) as raised:
        run(plan.mirror())
    assert (raised.value.undone, raised.value.remaining) == (("c",), ("b", "a"))
    assert run(plan.mirror(), next_input)["a"] is False
    assert world.journal == "+a +b +c -c -b -a"


def test_a_stray_copy_of_a_repeated_undo_lands_before_the_next_do(world, run, far):
    undo = {"repeatable": True, "reconcile": None, "in_flight_for": timedelta(seconds=1.2)}
    plan = Plan([world.step("a", undo=undo), world.step("b")])

    def time_out():
        threading.Timer(0.4, far.send, ["-a"]).start()
        raise TimeoutError

    world.before = {"+b": [Refused()], "-a": [time_out]}
    assert [type(attempt(run, plan)) for _ in range(3)] == [RollbackStuck, RolledBack, dict]
    assert world.journal == "+a -a -a +a +b"


def test_parallel_steps_that_write_one_field_roll_back(world, run):
    a, b = (world.step(name, result={"amount": 1}) for name in "ab")
    with pytest.raises(RolledBack, match="a and b run in parallel, and both wrote 'amount'"):
        run(Plan({a: [], b: [], world.step("c"): [a]}))
    assert (sorted(world.journal.split()), world.contents) == (["+a", "+b", "-a", "-b"], {})


def test_parallel_undos_may_write_one_field(world, run):
    a = world.step("a")
    b, c = (world.step(name, Reversible(lambda entry: {"amount": 0})) for name in "bc")
    plan = Plan({a: [], b: [a], c: [a]})
    run(plan)
    assert (run(plan.mirror())["amount"], world.journal[-2:]) == (0, "-a")


def test_a_committed_job_has_no_way_back_though_its_plan_has_gained_a_step(world, run):
    a, b, c = world.steps("abc")
    run(Plan([a]))
    world.before["+c"] = [Refused()]
    with pytest.raises(Refused):
        run(Plan([a, b, c]))
    run(Plan([a, b, c]), None)
    assert world.journal == "+a +b +c"


def test_a_rollback_under_way_is_finished_though_another_step_is_committed(world, run):
    a, b, c = world.steps("abc")
    run(Plan([a]))
    world.before = {"+c": [Refused()], "-b": [Refused()]}
    assert [type(attempt(run, plan)) for plan in (Plan([b, c]), Plan([a, b, c]))] == [RollbackStuck, RolledBack]
    assert world.journal == "+a +b -b"


def test_a_redone_step_stays_committed_and_cannot_be_mirrored(world, run, ledger):
    plan = Plan(world.steps("ab"))
    run(plan)
    ledger.redo(idempotency_key("b", 1))
    world.before["+b"] = [Refused()]
    assert [type(attempt(run, it)) for it in (plan, plan.mirror(), plan, plan.mirror())] == [
        Refused,
        CannotUndo,
        dict,
        CannotUndo,
    ]
    ledger.redo(idempotency_key("a", 1))
    world.mode.call(plan.steps[0], JOB)
    assert (world.journal, list(ledger.check())) == ("+a +b +b +a", [])


def test_a_mirror_first_waits_for_an_irreversible_send_that_could_still_land(world, run, ledger, far):
    plan = Plan([world.step("a"), world.step("e", Irreversible, in_flight_for=timedelta(seconds=0.2))])
    world.before["+e"] = [TimeoutError()]
    attempt(run, plan)
    ledger.resolve(idempotency_key("e", 1), NotApplied())
    far.send("+e", idempotency_key("e", 1))
    with pytest.raises(CannotUndo):
        run(plan.mirror())
    assert world.journal == "+a +e"


def test_a_sync_step_that_is_still_waiting_for_a_thread_does_not_start_after_a_cancel(far, ledger):
    graph = Plan([World(far, ledger, Mode("sync")).step("a")]).compile(Job)
    release = threading.Event()

    class Busy(ThreadPoolExecutor):
        def submit(self, function, *args):
            if list(ledger.entries(status="running")):
                super().submit(release.wait)
                task.cancel()
            return super().submit(function, *args)

    async def main():
        nonlocal task
        asyncio.get_running_loop().set_default_executor(Busy(1))
        task = asyncio.create_task(graph.ainvoke(JOB))
        await asyncio.wait([task])
        release.set()

    task = None
    asyncio.run(main())
    assert (far.effects, [entry.status for entry in ledger.entries()]) == ([], ["failed"])
