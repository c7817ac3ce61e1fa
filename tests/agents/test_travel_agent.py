"""`examples/travel_agent.py` runs, and passes `crash_test`."""

import runpy
import subprocess
import sys
from collections import Counter
from itertools import product
from types import SimpleNamespace

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from support import ROOT
from support.modes import thread

from guardednodes import SQLiteLedger
from guardednodes.testing import crash_test

SCRIPT = ROOT / "examples/travel_agent.py"
example = SimpleNamespace(**runpy.run_path(str(SCRIPT)))

BOOKED = ["book flight Lisbon", "book hotel Lisbon", "book car Lisbon"]
CANCELLED = ["cancel car Lisbon", "cancel hotel Lisbon", "cancel flight Lisbon"]
ROLLED_BACK = ["book flight Oslo", "book hotel Oslo", "cancel hotel Oslo", "cancel flight Oslo"]

pytestmark = pytest.mark.timeout(900)  # a crash test here forks several hundred workers


class AsyncOnlyModel(example.RuleBasedModel):
    """`crash_test` uses `ainvoke` only on a graph that `invoke` can't run."""

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, *args, **kwargs):
        return super()._generate(*args, **kwargs)


@pytest.fixture
def build(mode):
    def build(folder, checkpointer):
        model = AsyncOnlyModel() if mode.is_async else example.RuleBasedModel()
        agency, ledger = example.Agency(folder / "agency.db"), SQLiteLedger(folder / "effects.db")
        return example.travel_agent(model, agency, ledger, checkpointer)

    return build


def journal(folder):
    return example.Agency(folder / "agency.db").journal()


def standing(folder):
    """Bookings less cancellations, so that a second undo shows as -1."""
    counts = Counter(journal(folder))
    return {kind: counts[f"book {kind} Oslo"] - counts[f"cancel {kind} Oslo"] for kind in example.KINDS}


def say(text):
    """With an id, by which a redelivery is known for the same turn."""
    return {"messages": [HumanMessage(text, id=text)]}


def assert_safe_inside_undos(report, *kinds):
    outcomes = {case.id: case.outcome for case in report.cases}
    faults = ["kill before", "kill after", "lost reply", "redelivery", "two workers"]
    for fault, kind, step in product(faults, kinds, ["intent", "effect", "outcome"]):
        assert outcomes[f"{fault} @ travel.{kind}:undo {step} #1"] == "safe"


@pytest.mark.slow
def test_it_runs_as_a_script():
    run = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True, check=True)
    conversation, agency = run.stdout.split("at the agency:\n")
    assert "Undone: book_hotel(city=Oslo), book_flight(city=Oslo)." in conversation
    assert [line.strip() for line in agency.splitlines()] == [*ROLLED_BACK, *BOOKED, *CANCELLED]
    assert run.stderr == ""


# A case takes half a second, so each conversation is tried in one mode.
@pytest.mark.parametrize("mode", ["async"], indirect=True)
@pytest.mark.slow
def test_no_fault_repeats_or_loses_part_of_a_trip(build):
    report = crash_test(build, say("Book a trip to Lisbon."), observe=journal)
    assert {case.outcome for case in report.cases} == {"safe"}, report


@pytest.mark.parametrize("mode", ["sync"], indirect=True)
@pytest.mark.slow
def test_no_fault_breaks_the_rollback_of_a_trip_whose_car_is_sold_out(build):
    """Undos are netted off: where time travel or a second worker asks the model anew, it tries the trip anew."""
    report = crash_test(build, say("Book a trip to Oslo."), observe=standing)
    report.assert_ok()
    assert_safe_inside_undos(report, "hotel", "flight")
    # If the agency's refusal is lost, its refusal of the re-send does not prove that the first send booked nothing.
    assert all(case.place.startswith("travel.car ") for case in report.cases if case.outcome != "safe"), report


@pytest.mark.parametrize("fault", ["kill after", "redelivery", "two workers"])
@pytest.mark.slow_except("^sync-kill")
def test_a_fault_in_a_cancellation_neither_repeats_nor_loses_it(build, fault):
    only, earlier = f"{fault} @ travel.hotel:undo effect #1", [say("Book a trip to Lisbon.")]
    report = crash_test(build, say("Cancel all that."), observe=journal, earlier=earlier, only=only)
    assert [case.outcome for case in report.cases] == ["safe"], report


def test_the_trip_is_rolled_back_if_the_car_times_out_and_is_then_sold_out(build, mode, tmp_path, monkeypatch):
    book, faults = example.Agency.book, [TimeoutError()]

    def book_or_time_out(agency, kind, *args, **kwargs):
        if kind == "car" and faults:
            raise faults.pop()
        book(agency, kind, *args, **kwargs)

    monkeypatch.setattr(example.Agency, "book", book_or_time_out)
    agent = build(tmp_path, InMemorySaver())
    with pytest.raises(TimeoutError):
        mode.invoke(agent, say("Book a trip to Oslo."), thread())
    mode.invoke(agent, None, thread())
    assert journal(tmp_path) == ROLLED_BACK
