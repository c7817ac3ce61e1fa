"""Settling a doubt, changed requests, and the guard's questions."""

import asyncio
import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, interrupt
from support.modes import attempt, thread
from support.processes import eventually
from support.shop import DAY, NOW, ORDER, RETRY, chain, charge_node, only

import guardednodes
from guardednodes import (
    Applied,
    EffectInDoubt,
    GateRefused,
    GuardConfigError,
    GuardError,
    Irreversible,
    KeyConflict,
    NotApplied,
    answer,
    current_key,
    guarded_node,
    guarded_tool,
    idempotency_key,
    sweep,
)

KEY = [idempotency_key("shop.charge", "A", generation=n) for n in range(3)]


def make_doubt(mode, node, faults):
    faults.append(ConnectionError("no reply"))
    with pytest.raises(ConnectionError):
        mode.call(node, ORDER)


def test_a_doubt_stops_the_run_and_says_what_to_do(mode, far, ledger):
    far.after.append(ConnectionError("no reply"))
    with pytest.raises(EffectInDoubt, match=r"shop\.charge\['A'\].*no reply.*\n  guardednodes resolve") as raised:
        mode.invoke(chain(charge_node(far, ledger, mode, request="amount"), retry_policy=RETRY), ORDER, thread())
    entry = pickle.loads(pickle.dumps(raised.value)).entry
    assert (entry.id, entry.status, entry.request, entry.thread_id) == (KEY[0], "in_doubt", {"amount": 5}, "t")
    assert far.effects == ["A"]


@pytest.mark.parametrize(
    "name",
    [name for name in guardednodes.__all__ if "Error" in repr(getattr(getattr(guardednodes, name), "__mro__", ""))],
)
def test_every_error_is_a_guard_error_that_survives_pickling(name):
    copy = pickle.loads(pickle.dumps(getattr(guardednodes, name)("text")))
    assert (type(copy).__name__, str(copy), isinstance(copy, GuardError)) == (name, "text", True)


@pytest.mark.parametrize("not_applied", [ConnectionError, (KeyError, OSError), lambda error: "no" in str(error)])
def test_a_definite_refusal_is_retried_under_the_next_key(not_applied, mode, far, ledger):
    far.before.append(ConnectionError("no"))
    mode.invoke(chain(charge_node(far, ledger, mode, not_applied=not_applied), retry_policy=RETRY), ORDER)
    assert far.keys == [KEY[1]]


def test_a_predicate_that_breaks_proves_nothing(mode, far, ledger):
    node = charge_node(far, ledger, mode, not_applied=lambda error: error.status == 400)
    make_doubt(mode, node, far.after)
    assert only(ledger).status == "in_doubt"


@pytest.mark.parametrize(("amount", "generation"), [(5, 0), (6, 1)])
def test_after_a_mere_verdict_only_a_changed_request_gets_a_new_key(amount, generation, mode, far, ledger):
    node = charge_node(far, ledger, mode, request="amount", in_flight_for=NOW)
    make_doubt(mode, node, far.before)
    ledger.resolve(KEY[0], NotApplied())
    mode.call(node, {**ORDER, "amount": amount})
    assert far.keys == [KEY[generation]]


@pytest.mark.parametrize(
    "reconcile", [lambda e: None, lambda e: True, lambda e: Applied, lambda e: Applied("r"), lambda e: 1 / 0]
)
def test_any_other_result_of_reconcile_leaves_the_doubt(reconcile, mode, far, ledger):
    node = charge_node(far, ledger, mode, reconcile=reconcile, in_flight_for=NOW)
    make_doubt(mode, node, far.after)
    with pytest.raises(EffectInDoubt):
        mode.call(node, ORDER)
    assert far.effects == ["A"]


def test_an_async_reconcile_serves_either_kind_of_effect(mode, far, ledger):
    async def reconcile(entry):
        return far.reconcile(entry)

    node = charge_node(far, ledger, mode, reconcile=reconcile)
    make_doubt(mode, node, far.after)
    assert mode.call(node, ORDER)["receipt"] == "rcpt-1"


@pytest.mark.parametrize("by", ["reconcile", "a person"])
def test_not_applied_waits_out_in_flight_for(by, mode, far, ledger):
    guard = {"reconcile": far.reconcile} if by == "reconcile" else {}
    node = charge_node(far, ledger, mode, in_flight_for=timedelta(seconds=0.4), **guard)
    began = time.monotonic()
    make_doubt(mode, node, far.before)
    if by == "a person":
        ledger.resolve(KEY[0], NotApplied())
    mode.call(node, ORDER)
    assert time.monotonic() - began >= 0.4
    assert far.keys == [KEY[0]]


def test_a_send_that_lands_after_a_person_said_no_is_found_by_reconcile(mode, far, ledger):
    node = charge_node(far, ledger, mode, in_flight_for=timedelta(seconds=0.1), reconcile=far.reconcile)
    make_doubt(mode, node, far.before)
    ledger.resolve(KEY[0], NotApplied())
    far.send("A", KEY[0])
    assert mode.call(node, ORDER)["receipt"] == "rcpt-1"
    assert far.effects == ["A"]


def test_an_early_not_applied_does_not_hold_up_a_re_send(mode, far, ledger):
    node = charge_node(far, ledger, mode, reconcile=far.reconcile, dedupes_for=DAY, in_flight_for=timedelta(hours=1))
    make_doubt(mode, node, far.before)
    mode.call(node, ORDER)
    assert far.keys == [KEY[0]]


def test_a_refused_re_send_proves_nothing(mode, far, ledger):
    node = charge_node(far, ledger, mode, dedupes_for=DAY, not_applied=PermissionError)
    make_doubt(mode, node, far.after)
    far.before.append(PermissionError())
    with pytest.raises(EffectInDoubt, match="re-send was refused"):
        mode.call(node, ORDER)
    assert mode.call(node, ORDER)["receipt"] == "rcpt-1"
    assert far.keys == [KEY[0]]


def test_a_re_send_that_is_always_refused_can_still_be_answered(mode, far, ledger, checkpointer):
    node = charge_node(far, ledger, mode, dedupes_for=DAY, not_applied=PermissionError, on_doubt="interrupt")
    make_doubt(mode, node, far.after)
    far.before.extend([PermissionError()] * 5)
    graph = chain(node, checkpointer=checkpointer)
    (question,) = mode.invoke(graph, ORDER, thread())["__interrupt__"]
    state = mode.invoke(graph, Command(resume=answer(question, Applied({"receipt": "found"}))), thread())
    assert (state["receipt"], far.effects) == ("found", ["A"])


@pytest.mark.parametrize("first", ["done", "in_doubt"])
def test_a_changed_request_is_a_conflict_that_names_the_fields(first, mode, far, ledger):
    node = charge_node(far, ledger, mode, request=("order_id", "amount"), dedupes_for=DAY)
    make_doubt(mode, node, far.after) if first == "in_doubt" else mode.call(node, ORDER)
    with pytest.raises(KeyConflict, match=r"differ in amount\."):
        mode.call(node, {**ORDER, "amount": 6})
    assert only(ledger).attempts == 1


def test_keep_replays_the_first_request_and_never_re_sends_a_changed_one(mode, far, ledger):
    node = charge_node(far, ledger, mode, request="amount", on_change="keep", dedupes_for=DAY)
    make_doubt(mode, node, far.after)
    with pytest.raises(EffectInDoubt):
        mode.call(node, {**ORDER, "amount": 6})
    assert mode.call(node, ORDER) == mode.call(node, {**ORDER, "amount": 7})
    assert (far.effects, only(ledger).request, only(ledger).attempts) == (["A"], {"amount": 5}, 2)


@pytest.mark.parametrize("happened", [True, False])
def test_a_doubt_is_settled_by_an_answer_and_by_nothing_else(happened, mode, far, ledger, checkpointer):
    (far.after if happened else far.before).append(ConnectionError())
    node = charge_node(far, ledger, mode, on_doubt="interrupt", in_flight_for=NOW, request="amount")
    graph = chain(node, checkpointer=checkpointer, retry_policy=RETRY)
    (question,) = mode.invoke(graph, ORDER, thread())["__interrupt__"]
    assert json.loads(json.dumps(question.value)) == question.value
    token = question.value["question"]
    wrong = [True, "yes", {"question": "x", "applied": True}, {"question": token, "applied": "no"}]
    for reply in [*wrong, {"question": token, "applied": True, "update": "r"}]:
        (again,) = mode.invoke(graph, Command(resume=reply), thread())["__interrupt__"]
        assert (again.value["question"], "answer(" in again.value["hint"]) == (token, True)
    verdict = Applied({"receipt": "rcpt-1"}) if happened else NotApplied()
    state = mode.invoke(graph, Command(resume=answer(again.value, verdict)), thread())
    assert (state["receipt"], state["charged"], far.effects) == ("rcpt-1", True, ["A"])


def test_an_old_answer_does_not_settle_the_next_doubt(mode, far, ledger, checkpointer):
    far.before.append(ConnectionError())
    far.after.append(ConnectionError())
    node = charge_node(far, ledger, mode, on_doubt="interrupt", in_flight_for=NOW)
    graph = chain(node, checkpointer=checkpointer, retry_policy=RETRY)
    (first,) = mode.invoke(graph, ORDER, thread())["__interrupt__"]
    (second,) = mode.invoke(graph, Command(resume=answer(first, NotApplied())), thread())["__interrupt__"]
    assert first.value["question"] != second.value["question"]
    assert far.effects == ["A"]


def test_answer_refuses_what_does_not_fit():
    with pytest.raises(GuardConfigError, match="one of the guard's questions"):
        answer("ship it?", True)
    with pytest.raises(GuardConfigError, match="does not answer"):
        answer({"question": "t", "kind": "gate"}, Applied({}))


@pytest.mark.parametrize("declared", [True, False])
def test_an_interrupt_inside_an_effect_is_a_doubt_unless_declared(declared, mode, far, ledger, checkpointer):
    def charge(state):
        interrupt("sure?")
        far.send("A")

    guard = {"not_applied": GraphInterrupt} if declared else {}
    graph = chain(
        guarded_node(mode.fn(charge), name="c", key="order_id", request=(), ledger=ledger, **guard),
        checkpointer=checkpointer,
    )
    mode.invoke(graph, ORDER, thread())
    if declared:
        mode.invoke(graph, Command(resume=True), thread())
    else:
        with pytest.raises(EffectInDoubt, match="ask in the pure half"):
            mode.invoke(graph, Command(resume=True), thread())
    assert far.effects == ["A"] * declared


@pytest.mark.parametrize("level", ["flag", "ledger"])
@pytest.mark.parametrize(("verdict", "reason"), [(False, "False"), (None, "None"), (1, "1"), ("too dear", "too dear")])
def test_only_true_opens_the_gate(verdict, reason, level, mode, far, ledger):
    recovery = Irreversible(check=mode.fn(lambda state: verdict))
    with pytest.raises(GateRefused, match=reason):
        mode.invoke(chain(charge_node(far, ledger if level == "ledger" else None, mode, recovery=recovery)), ORDER)
    assert (far.effects, list(ledger.entries())) == ([], [])


def test_confirm_shows_the_request_and_a_no_stops_it(mode, far, ledger, checkpointer):
    node = charge_node(far, ledger, mode, request="amount", recovery=Irreversible(confirm=True))
    graph = chain(node, checkpointer=checkpointer)
    (question,) = mode.invoke(graph, ORDER, thread())["__interrupt__"]
    assert question.value["request"] == {"amount": 5}
    assert "__interrupt__" in mode.invoke(graph, Command(resume=True), thread())
    with pytest.raises(GateRefused, match="said no"):
        mode.invoke(graph, Command(resume=answer(question, False)), thread())
    with pytest.raises(GateRefused, match="approval"):
        mode.call(node, ORDER)
    assert far.effects == []


def test_sweep_settles_doubts_and_sends_nothing(mode, far, ledger):
    node = charge_node(far, ledger, mode, reconcile=mode.fn(lambda entry: far.reconcile(entry)), dedupes_for=DAY)
    for order, faults in (("A", far.after), ("B", far.before)):
        faults.append(ConnectionError())
        with pytest.raises(ConnectionError):
            mode.call(node, {"order_id": order})
    assert [entry.status for entry in sweep(chain(node))] == ["done", "in_doubt"]  # B could still land
    patient = charge_node(far, ledger, mode, reconcile=far.reconcile, in_flight_for=NOW)
    assert [entry.status for entry in sweep(patient)] == ["failed"]
    assert far.effects == ["A"]


def test_a_re_send_that_waits_for_a_thread_until_dedupes_for_has_run_out_is_not_sent(far, ledger):
    @guarded_tool(name="c", key="order_id", ledger=ledger, dedupes_for=timedelta(seconds=2), in_flight_for=NOW)
    def charge(order_id: str):
        """Charge."""
        return far.send(order_id, current_key(), dedupe=True)

    def forget_the_key():
        eventually(lambda: only(ledger).attempts == 2)
        time.sleep(max(0, only(ledger).first_sent_at.timestamp() + 2 - time.time()))
        far.path.write_text(far.path.read_text().replace(only(ledger).key, "forgotten"))

    async def retry_with_a_busy_pool():
        asyncio.get_running_loop().set_default_executor(pool := ThreadPoolExecutor(1))
        pool.submit(forget_the_key)
        await charge.ainvoke({"order_id": "A"})

    far.after.append(TimeoutError())
    attempt(charge.invoke, {"order_id": "A"})
    assert (type(attempt(asyncio.run, retry_with_a_busy_pool())), far.effects) == (EffectInDoubt, ["A"])
