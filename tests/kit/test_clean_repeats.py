"""With no `expect`, a clean run that does one thing twice is not believed."""

from pathlib import Path

import pytest
from langgraph.graph import END, START, StateGraph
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
