"""Ways that a plan gets left half done in the field."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.errors import EmptyInputError
from langgraph.types import Command, interrupt
from support.modes import attempt, thread
from support.plans import JOB, Job, Refused, World
from support.processes import die, eventually, finish, run_until_killed, start
from support.shop import DAY

from guardednodes import (
    Applied,
    EffectUndone,
    GuardError,
    Irreversible,
    NotApplied,
    Plan,
    Reversible,
    RollbackStuck,
    RolledBack,
    answer,
    guarded_node,
    idempotency_key,
    pure_node,
)
from guardednodes._drivers import run as drivers

pytestmark = pytest.mark.also_on_servers


@pure_node
def approve(state):
    interrupt("go on?")


def in_thread(function, *args):
    """Outside the graph run, and the pure node, that the caller is in."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *args).result()


@pytest.fixture
def run(mode, tmp_path):
    def run(plan, input=JOB, id="t", **options):
        def build(saver):
            return plan.compile(Job, checkpointer=saver)

        return mode.on_disk(tmp_path / "saver.db", build, input, thread(id), **{"durability": "sync", **options})

    return run


def test_interrupted_then_resumed_in_a_new_process_then_failing(world, run):
    a, b, c = world.steps("abc")
    assert finish(start(run, Plan([a, approve, b, c]))) == 0
    world.before["+c"] = [cause := Refused()]
    with pytest.raises(RolledBack, match=r"Undone: b\['1'\], a\['1'\].*c: Refused") as raised:
        run(Plan([a, approve, b, c]), Command(resume=True))
    assert (raised.value.__cause__, raised.value.undone) == (cause, ("b", "a"))
    assert (world.journal, world.contents) == ("+a +b -b -a", {})


def test_a_parallel_step_in_flight_finishes_and_is_then_undone(world, run):
    a, b, c = world.steps("abc")
    started, failed = threading.Event(), threading.Event()

    def fail():
        assert started.wait(30)
        failed.set()
        raise Refused

    world.before = {"+a": [fail], "+b": [lambda: (started.set(), failed.wait(30), time.sleep(0.1))]}
    with pytest.raises(RolledBack):
        run(Plan({a: [], b: [], c: [a, b]}))
    assert world.journal == "+b -b"


@pytest.mark.parametrize(("faults", "journal"), [("after", "+a +b -b -a"), ("before", "+a -a")])
def test_a_lost_reply_is_settled_first_and_undone_if_applied(faults, journal, world, run):
    getattr(world, faults)["+b"] = [ConnectionError()]
    with pytest.raises(RolledBack):
        run(Plan(world.steps("abc")))
    assert world.journal == journal


def test_a_doubt_that_cannot_be_settled_is_never_sent_again_and_holds_up_what_it_needs(world, run, ledger):
    plan = Plan([world.step("a"), world.step("b", reconcile=None, dedupes_for=DAY)])
    world.after["+b"] = [ConnectionError()]
    for input in (JOB, None, JOB):
        with pytest.raises(RollbackStuck, match="never re-sends") as raised:
            run(plan, input)
        assert (raised.value.remaining, world.journal) == (("b", "a"), "+a +b")
    ledger.resolve(idempotency_key("b", 1), Applied())
    with pytest.raises(RolledBack):
        run(plan, None)
    assert world.journal == "+a +b -b -a"


def test_a_rollback_asks_about_a_doubt(world, run):
    plan = Plan([world.step("a"), world.step("b", reconcile=None, on_doubt="interrupt")])
    world.after["+b"] = [ConnectionError()]
    (question,) = run(plan)["__interrupt__"]
    with pytest.raises(RolledBack):
        run(plan, Command(resume=answer(question, Applied())))
    assert world.journal == "+a +b -b -a"


def test_a_step_returns_not_applied(world, run, mode, ledger):
    def b(state):
        return NotApplied({"amount": 0})

    refusing = guarded_node(mode.fn(b), name="b", key="order_id", request=(), ledger=ledger, recovery=Reversible(print))
    with pytest.raises(RolledBack, match="b returned NotApplied") as raised:
        run(Plan([world.step("a"), refusing, world.step("c")]))
    assert isinstance(raised.value.__cause__, GuardError)
    assert world.journal == "+a -a"


@pytest.mark.parametrize("settled_by", ["reconcile", "a repeatable undo"])
def test_a_send_that_lands_late_does_not_outlive_the_rollback(settled_by, world, run, far):
    def land():
        (world.folder / "b-1").write_text("+")
        far.send("+b", idempotency_key("b", 1))

    def time_out():
        threading.Timer(0.2, land).start()
        raise TimeoutError

    guard = {} if settled_by == "reconcile" else {"reconcile": None, "undo": {"repeatable": True}}
    world.before["+b"] = [time_out]
    with pytest.raises(RolledBack):
        run(Plan([world.step("a"), world.step("b", in_flight_for=timedelta(seconds=1.2), **guard)]))
    assert (world.journal, world.contents) == ("+a +b -b -a", {})


@pytest.mark.parametrize("next_run", [(None, "t"), (JOB, "t"), (JOB, "other")])
def test_an_undo_fails_and_the_next_run_goes_on_from_there(next_run, world, run):
    plan = Plan(world.steps("abcd"))
    world.before = {"+d": [Refused()], "-b": [Refused("closed")]}
    with pytest.raises(RollbackStuck, match=r"Undone: c\['1'\]\. Not undone: b\['1'\], a\['1'\].*closed"):
        run(plan)
    with pytest.raises(RolledBack):
        run(plan, *next_run)
    assert world.journal == "+a +b +c -c -b -a"


@pytest.mark.parametrize("second", ["succeeds", "fails"])
@pytest.mark.parametrize("first", ["succeeded", "was abandoned"])
def test_order_2_leaves_order_1_on_its_thread_untouched(first, second, world, run):
    a, b, c = world.steps("abc")

    @pure_node
    def pause(state):
        if first == "was abandoned" and state["order_id"] == "1":
            interrupt("go on?")

    plan = Plan([a, pause, b, c])
    run(plan)
    before = world.journal
    world.before["+c2"] = [Refused()] * (second == "fails")
    assert isinstance(attempt(run, plan, {"order_id": "2"}), RolledBack if second == "fails" else dict)
    assert world.journal == before + (" +a2 +b2 -b2 -a2" if second == "fails" else " +a2 +b2 +c2")


@pytest.mark.parametrize(("fails", "journal"), [(False, "+a +b +c"), (True, "+a +b -b -a")])
def test_killed_and_submitted_again_on_a_new_thread(fails, journal, world, run, ledger):
    plan = Plan(world.steps("abc"))
    run_until_killed(lambda: (world.after.update({"+b": [die]}), run(plan)))
    world.before["+c"] = [Refused()] * fails
    assert isinstance(attempt(run, plan, JOB, "other"), RolledBack if fails else dict)
    assert world.journal == journal
    assert {entry.decision for entry in ledger.entries()} == {None if fails else "committed"}


def test_a_resubmitted_run_that_fails_early_undoes_the_first_runs_later_steps_too(world, run):
    errors = []

    @pure_node
    def first(state):
        if errors:
            raise errors.pop()

    plan = Plan([first, *world.steps("abc")])
    run_until_killed(lambda: (world.before.update({"+c": [die]}), run(plan)))
    errors.append(ValueError())
    with pytest.raises(RolledBack):
        run(plan, JOB, "other")
    assert world.journal == "+a +b -b -a"


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("change", ["+a", "+b", "+c", "+d", "-d", "-c", "-b", "-a"])
@pytest.mark.slow_except("^async.*exit|^sync.*-sync")
def test_killed_around_each_do_and_undo_then_resumed_in_a_new_process(change, moment, durability, world, run):
    @pure_node
    def reject(state):
        raise ValueError

    def resume():
        if isinstance(result := attempt(run, plan, None, durability=durability), EmptyInputError):
            result = attempt(run, plan, durability=durability)
        assert isinstance(result, RolledBack)

    plan = Plan([*world.steps("abcd"), reject])
    run_until_killed(lambda: (getattr(world, moment).update({change: [die]}), run(plan, durability=durability)))
    assert finish(start(resume)) == 0
    assert (world.journal, world.contents) == ("+a +b +c +d -d -c -b -a", {})


@pytest.mark.parametrize("slow_one", ["goes on", "is overtaken", "meets a newer commit"])
def test_delivered_twice_at_once(slow_one, far, opener, mode):
    world, go = World(far, opener(), mode), threading.Event()
    a, b = world.steps("ab")

    @pure_node
    def dawdle(state):
        if state.get("amount"):
            go.wait(30)

    graph = Plan([a, dawdle, b]).compile(Job)
    world.before["+b"] = [Refused()] * (slow_one != "goes on")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(attempt, mode.invoke, graph, {**JOB, "amount": 1})
        eventually(lambda: far.effects)
        assert isinstance(attempt(mode.invoke, graph, JOB), dict if slow_one == "goes on" else RolledBack)
        if slow_one == "meets a newer commit":
            mode.invoke(graph, JOB)
        go.set()
    assert isinstance(slow.result(), RolledBack if slow_one == "is overtaken" else dict)
    assert world.journal == {"goes on": "+a +b", "is overtaken": "+a -a"}.get(slow_one, "+a -a +a +b")


def test_delivered_again_after_its_mirror_ran(world, run):
    plan = Plan(world.steps("ab"))
    run(plan)
    run(plan.mirror(), JOB, "cancel")
    for id in ("t", "other"):
        with pytest.raises(EffectUndone, match="redo"):
            run(plan, JOB, id)
    assert (world.journal, world.contents) == ("+a +b -b -a", {})


def test_the_request_changes_after_it_was_approved(world, run):
    plan = Plan([world.step("a"), world.step("b", Irreversible(confirm=True), request="amount")])
    (first,) = run(plan, {**JOB, "amount": 5})["__interrupt__"]
    (second,) = run(plan, Command(resume=answer(first, True), update={"amount": 500}))["__interrupt__"]
    assert (second.value["request"], world.journal) == ({"amount": 500}, "+a")
    run(plan, Command(resume=answer(second, True)))
    assert world.journal == "+a +b"


def test_a_delivery_that_was_rolled_back_just_before_its_commit_reports_no_success(world, mode):
    @pure_node
    def last(state):
        if not state.get("amount"):
            raise ValueError
        assert isinstance(in_thread(attempt, mode.invoke, graph, JOB), RolledBack)

    graph = Plan([world.step("a"), last]).compile(Job)
    with pytest.raises(RolledBack, match="by another delivery"):
        mode.invoke(graph, {**JOB, "amount": 1})
    assert world.journal == "+a -a"


def test_a_slow_rollback_leaves_alone_what_was_done_after_others_finished_it(world, monkeypatch):
    graph = Plan(world.steps("abc")).compile(Job)
    world.before["+c"] = [Refused()]

    class Stall:
        def before(self, op): ...

        def after(self, op, failed):
            if getattr(op, "step", None) == "undone":
                monkeypatch.setattr(drivers, "hook", None)
                results.extend(in_thread(attempt, graph.invoke, JOB) for _ in range(2))

    results = []
    monkeypatch.setattr(drivers, "hook", Stall())
    with pytest.raises(RolledBack):
        graph.invoke(JOB)
    assert ([type(result) for result in results], world.journal) == ([RolledBack, dict], "+a +b -b -a +a +b +c")
