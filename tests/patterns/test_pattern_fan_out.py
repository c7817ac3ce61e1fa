import pytest
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes import KeyConflict
from guardednodes.testing import crash_test

BATCH = {"batch_id": "B-1", "owed": {"acct-1": 100, "acct-2": 100, "acct-3": 300}}
PAID = [("acct-1", 100), ("acct-2", 100), ("acct-3", 300)]


@pytest.fixture
def pattern():
    return example("send_fan_out", "httpx")


@pytest.fixture
def graph(pattern, api, ledger):
    return pattern.build(api.client(), ledger)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_an_item(pattern, api):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(api.client(), ledger_in(folder), checkpointer),
        {**BATCH, "owed": dict(PAID[:2])},
        observe=lambda folder: api.column("account", "cents"),
        reset=api.reset,
    )
    assert_all_safe(report)
    assert api.column("account", "cents") == PAID[:2]


@pytest.mark.parametrize("fault", ["drop request", "drop reply"])
def test_a_second_run_sends_only_the_item_that_failed(pattern, graph, api, fault):
    api.faults = [None, None, fault]
    with pytest.raises(pattern.httpx.TransportError):
        graph.invoke(BATCH)
    payouts = graph.invoke(BATCH)["payouts"]
    assert (api.column("account", "cents"), api.posts) == (PAID, 4)
    assert sorted(payouts.items()) == api.column("account", "id")


def test_a_batch_that_comes_back_reordered_and_longer_pays_only_the_new_item(graph, api):
    graph.invoke({**BATCH, "owed": dict(PAID[:2])})
    graph.invoke({**BATCH, "owed": dict(reversed(PAID))})
    assert (api.column("account", "cents"), api.posts) == (PAID, 3)


def test_the_next_batch_pays_the_same_accounts_again(graph, api):
    graph.invoke(BATCH)
    graph.invoke({**BATCH, "batch_id": "B-2"})
    assert api.column("account", "cents") == sorted(PAID * 2)


def test_a_changed_amount_is_refused(graph, api):
    graph.invoke(BATCH)
    with pytest.raises(KeyConflict, match="acct-2"):
        graph.invoke({**BATCH, "owed": {"acct-2": 200}})
    assert api.column("account", "cents") == PAID
