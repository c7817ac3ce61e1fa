from datetime import timedelta

import pytest
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes import EffectInDoubt
from guardednodes.testing import crash_test

INCIDENT = {"incident_id": "I-1", "title": "Disk full"}


@pytest.fixture
def pattern():
    return example("lookup_api", "httpx")


@pytest.fixture
def graph(pattern, api, ledger):
    pattern.IN_FLIGHT_FOR = timedelta(milliseconds=50)
    return pattern.build(api.client(), ledger)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_ticket(pattern, api):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(api.client(), ledger_in(folder), checkpointer),
        INCIDENT,
        observe=lambda folder: api.column("title"),
        reset=api.reset,
    )
    assert_all_safe(report)
    assert api.column("title") == [("Disk full",)]


@pytest.mark.parametrize(("fault", "posts"), [("drop reply", 1), (500, 1), ("drop request", 2)])
def test_the_look_up_decides_whether_to_send_again(graph, api, fault, posts):
    graph.invoke({"incident_id": "I-0", "title": "Another"})
    api.faults, api.posts = [fault], 0
    assert graph.invoke(INCIDENT)["ticket_id"] == 2
    assert (api.column("title"), api.posts) == ([("Another",), ("Disk full",)], posts)


def test_a_look_up_that_lags_is_asked_again_before_it_is_believed(pattern, api, ledger):
    pattern.IN_FLIGHT_FOR = timedelta(seconds=3)  # longer than the retry's pause
    api.faults, api.blind_for = ["drop reply"], 1
    assert pattern.build(api.client(), ledger).invoke(INCIDENT)["ticket_id"] == 1
    assert (api.blind_for, api.posts) == (0, 1)


def test_a_broken_look_up_leaves_the_doubt_until_it_works(graph, api):
    api.faults, api.look_up_status = ["drop reply"], 503
    with pytest.raises(EffectInDoubt):
        graph.invoke(INCIDENT)
    api.look_up_status = 200
    assert graph.invoke(INCIDENT)["ticket_id"] == 1
    assert api.posts == 1


def test_a_refused_ticket_can_be_corrected(pattern, graph, api):
    api.faults = [422]
    with pytest.raises(pattern.httpx.HTTPStatusError):
        graph.invoke({**INCIDENT, "title": ""})
    graph.invoke(INCIDENT)
    assert api.column("title") == [("Disk full",)]


def test_a_refusal_of_the_page_after_a_redirect_is_no_refusal_of_the_ticket(pattern, api, ledger):
    graph, api.faults = pattern.build(api.client(follow_redirects=True), ledger), [303]
    with pytest.raises(pattern.httpx.HTTPStatusError):
        graph.invoke(INCIDENT)
    assert graph.invoke(INCIDENT)["ticket_id"] == 1
    assert api.column("title") == [("Disk full",)]


def test_another_ticket_in_the_look_up_is_not_taken_for_this_one(graph, api):
    graph.invoke({"incident_id": "I-0", "title": "Another"})
    api.faults, api.ignores_filter = ["drop request"], True
    with pytest.raises(EffectInDoubt):
        graph.invoke(INCIDENT)
    api.ignores_filter = False
    graph.invoke(INCIDENT)
    assert api.column("title") == [("Another",), ("Disk full",)]
