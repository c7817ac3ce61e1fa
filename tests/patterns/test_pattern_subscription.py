import pytest
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes import KeyConflict
from guardednodes.testing import crash_test

MONTHS = JANUARY, FEBRUARY, MARCH = "2026-01", "2026-02", "2026-03"


def job(month, cents=900):
    return {"subscription_id": "S-1", "month": month, "cents": cents}


@pytest.fixture
def pattern():
    return example("subscription", "httpx")


@pytest.fixture
def deliver(pattern, api, ledger, checkpointer, thread_config):
    graph = pattern.build(api.client(), ledger, checkpointer)
    return lambda *args: graph.invoke(job(*args), thread_config)["total"]


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_charge(pattern, api):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(api.client(), ledger_in(folder), checkpointer),
        job(JANUARY),
        observe=lambda folder: api.column("month", "cents"),
        reset=api.reset,
    )
    assert_all_safe(report)
    assert api.column("month", "cents") == [(JANUARY, 900)]


@pytest.mark.parametrize(
    ("months", "totals"),
    [(sorted(MONTHS * 2), [900, 900, 1800, 1800, 2700, 2700]), (MONTHS * 2, [900, 1800, 2700, 2700, 2700, 2700])],
    ids=["at once", "late"],
)
def test_three_months_each_delivered_twice_are_charged_and_counted_once(deliver, api, months, totals):
    assert [deliver(month) for month in months] == totals
    assert (api.column("month", "cents"), api.posts) == ([(month, 900) for month in MONTHS], 3)


def test_a_month_whose_reply_was_lost_is_counted_when_it_comes_again(pattern, deliver, api):
    api.faults = ["drop reply"]
    with pytest.raises(pattern.httpx.TransportError):
        deliver(JANUARY)
    assert [deliver(month) for month in (FEBRUARY, JANUARY, JANUARY)] == [900, 1800, 1800]
    assert api.column("month") == [(JANUARY,), (FEBRUARY,)]


def test_a_new_price_is_refused_for_a_month_that_was_charged(deliver, api):
    deliver(JANUARY)
    with pytest.raises(KeyConflict, match=JANUARY):
        deliver(JANUARY, 1200)
    assert deliver(FEBRUARY, 1200) == 2100
    assert api.column("month", "cents") == [(JANUARY, 900), (FEBRUARY, 1200)]


def test_a_redirect_to_a_login_page_is_not_taken_for_a_charge(pattern, api, ledger, checkpointer, thread_config):
    graph, api.faults = pattern.build(api.client(follow_redirects=True), ledger, checkpointer), [302]
    with pytest.raises(pattern.httpx.HTTPStatusError):
        graph.invoke(job(JANUARY), thread_config)
    assert graph.invoke(job(JANUARY), thread_config)["total"] == 900
    assert api.column("month", "cents") == [(JANUARY, 900)]
