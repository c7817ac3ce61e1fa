"""A guard's own stops are shown as stops, and a fresh case's ledger is never taken for a lost one."""

import operator
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from support.far_end import FarEnd
from support.shop import DAY, ORDER, RETRY, chain, charge_node

from guardednodes import Flag, NotApplied, SQLiteLedger, current_key, guarded_node
from guardednodes.testing import crash_test


def far(folder=Path()):
    return FarEnd(folder / "far.jsonl")


def case_of(graph, only, input=ORDER):
    [case] = crash_test(graph, input, observe=lambda folder: far(folder).effects, expect=["A"], only=only).cases
    return case


@pytest.mark.parametrize(
    ("only", "error"),
    [("redelivery @ end of the run", "StaleFlag"), ("lost reply @ charge effect #1", "EffectInDoubt")],
)
def test_a_flag_alone_stops_a_redelivery_and_a_retry(only, error):
    @guarded_node(flag="charged")
    def charge(state):
        far().send("A")

    case = case_of(chain(charge, retry_policy=RETRY), only)
    assert (case.outcome, case.detail.partition(":")[0]) == ("stopped in doubt", error)
    assert all(argument in case.fix for argument in ("ledger=", "request="))


def test_a_ledgers_stale_flag_is_stuck_since_the_job_can_never_finish(tmp_path):
    class State(TypedDict):
        order_id: str
        total: Annotated[int, operator.add]
        charged: Flag

    @guarded_node(name="charge", key="order_id", request=(), ledger=SQLiteLedger(tmp_path / "production.db"))
    def charge(state):
        far().send("A")
        return {"total": 1}

    case = case_of(chain(charge, schema=State), "redelivery @ end of the run", {"order_id": "A", "total": 5})
    assert (case.outcome, case.detail.split()[4]) == ("stuck", "StaleFlag:")


@pytest.mark.parametrize(("sends_key", "outcome"), [(True, "safe"), (False, "stopped in doubt")])
def test_a_late_send_has_read_its_key_if_it_does_in_a_clean_run(sends_key, outcome, tmp_path):
    @guarded_node(name="pay", key="order_id", request=(), ledger=SQLiteLedger(tmp_path / "real.db"), dedupes_for=DAY)
    def charge(state):
        far().send("A", current_key() if sends_key else None, dedupe=sends_key)

    case = case_of(chain(charge), "late landing @ pay effect #1")
    assert case.outcome == outcome
    assert "real.db" not in case.detail  # a command for the real ledger would settle nothing


def test_a_ledger_that_each_worker_names_anew_is_as_old_as_its_case():
    def build(folder, saver):
        return chain(charge_node(far(folder), SQLiteLedger(folder / "effects.db")), checkpointer=saver)

    assert case_of(build, "kill before @ charge #1").outcome == "safe"


def test_a_decline_whose_reply_is_lost_is_not_answered_with_the_option_that_the_guard_has(tmp_path):
    def ship(state):
        far().send("A")

    @guarded_node(name="pay", key="order_id", request=(), ledger=SQLiteLedger(tmp_path / "real.db"), dedupes_for=DAY)
    def charge(state):
        return NotApplied({"receipt": f"declined {current_key()}"})

    case = case_of(chain(charge, ship), "kill after @ pay effect #1")
    assert case.outcome == "stopped in doubt"
    assert "reconcile=" in case.fix and "add dedupes_for=" not in case.fix


def test_a_re_send_that_worked_is_not_blamed_for_another_guards_doubt(tmp_path):
    ledger = SQLiteLedger(tmp_path / "real.db")

    @guarded_node(name="pay", key="order_id", request=(), ledger=ledger, dedupes_for=DAY)
    def charge(state):
        far().send("A", current_key(), dedupe=True)

    @guarded_node(name="mail", key="order_id", request=(), ledger=ledger)
    def mail(state): ...

    case = case_of(chain(charge, mail), "kill after @ pay effect #1, then kill after @ mail effect #1")
    assert case.outcome == "stopped in doubt"
    assert "add dedupes_for=" in case.fix and "sent again" not in case.fix
