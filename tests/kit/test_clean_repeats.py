"""With no `expect`, a clean run that does one thing twice is not believed."""

import contextlib
import threading
from pathlib import Path

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from support.far_end import FarEnd
from support.shop import ORDER, Order, chain

from guardednodes import SQLiteLedger, guarded_node
from guardednodes.testing import crash_test

CLEAN = "no fault @ clean run"


def charges(folder):
    return FarEnd(folder / "far.jsonl").effects


def count(folder):
    return len(charges(folder))


@pytest.fixture
def two_passes(tmp_path):
    def make(request):
        ledger = SQLiteLedger(tmp_path / "production.db")

        @guarded_node(name="shop.charge", key=("order_id", "attempts"), request=request, ledger=ledger)
        def charge(state):
            FarEnd(Path("far.jsonl")).send("-".join(str(state[field]) for field in request))

        graph = StateGraph(Order).add_sequence([("prepare", lambda s: {"attempts": s.get("attempts", 0) + 1}), charge])
        graph.add_conditional_edges("charge", lambda state: "prepare" if state["attempts"] < 2 else END)
        return graph.add_edge(START, "prepare")

    return make


@pytest.mark.parametrize(("observe", "meant"), [(charges, ["A", "A"]), (count, 2)])
def test_a_double_charge_fails_until_it_is_expected(observe, meant, two_passes):
    graph = two_passes(["order_id"])
    report = crash_test(graph, ORDER, observe=observe)
    assert [(case.id, case.outcome) for case in report.failures] == [(CLEAN, "repeated")]
    assert report.failures[0].fix.startswith("charge (shop.charge) has a key= that changed")
    assert f"expect={meant!r}" in report.failures[0].fix
    assert crash_test(graph, ORDER, observe=observe, expect=meant, only=CLEAN).ok


@pytest.mark.parametrize("observe", [charges, count])
def test_two_different_charges_need_no_expect(observe, two_passes):
    assert crash_test(two_passes(["order_id", "attempts"]), ORDER, observe=observe, only=CLEAN).ok


def test_the_blank_lines_and_brackets_of_a_text_are_no_repeats():
    graph = chain(lambda state: {"amount": Path("letter").write_text("Dear Ada\n\n}\n\n}\n")})
    assert crash_test(graph, ORDER, observe=lambda folder: (folder / "letter").read_text(), only=CLEAN).ok


def lines(folder):
    return (folder / "out").read_text().splitlines() if (folder / "out").exists() else []


def writes(text):
    def node(state):
        with open("out", "a") as file:
            file.write(text)

    return node


@pytest.mark.parametrize("text", ["Hi\n\nbody\n\nbye\n", '"a"\n"qty": 1\n"b"\n"qty": 1\n'])
def test_what_one_call_adds_twice_is_no_repeat(text, ledger):
    mail = guarded_node(writes(text), name="mail", key="order_id", request=(), ledger=ledger)
    assert crash_test(chain(mail), ORDER, observe=lines, only=CLEAN).ok


@pytest.mark.parametrize(("second", "ok"), [("B\n\n", True), ("A\n", False)])
def test_two_visits_may_share_only_a_blank_line(second, ok):
    graph = StateGraph(Order).add_sequence([("a", writes("A\n\n")), ("b", writes(second))]).add_edge(START, "a")
    assert crash_test(graph, ORDER, observe=lines, only=CLEAN).ok == ok


def test_two_visits_at_once_are_not_taken_for_one_call():
    both = threading.Barrier(2, timeout=0.5)

    def charge(state):
        for step in (both.wait, lambda: writes("A\n")(state), both.wait):
            with contextlib.suppress(threading.BrokenBarrierError):
                step()

    graph = StateGraph(Order).add_node(charge).add_conditional_edges(START, lambda s: [Send("charge", s)] * 2)
    assert [case.outcome for case in crash_test(graph, ORDER, observe=lines, only=CLEAN).failures] == ["repeated"]


def test_two_visits_that_observe_cannot_see_between_are_not_taken_for_one_call():
    def observe(folder):
        first, second = lines(folder)
        return [first, second]

    graph = StateGraph(Order).add_sequence([("a", writes("A\n")), ("b", writes("A\n"))]).add_edge(START, "a")
    assert [case.outcome for case in crash_test(graph, ORDER, observe=observe, only=CLEAN).failures] == ["repeated"]


def test_an_empty_request_does_not_show_that_two_charges_differ(two_passes):
    [case] = crash_test(two_passes(()), ORDER, observe=count, only=CLEAN).failures
    assert "expect=2" in case.fix
    assert crash_test(two_passes(()), ORDER, observe=count, expect=2, only=CLEAN).ok
