import pytest
from patterns.harness import assert_all_safe, example, ledger_in

from guardednodes import KeyConflict
from guardednodes.testing import crash_test

ORDER = {"order_id": "A-1", "items": {"bulb": 2, "lamp": 1, "shade": 1}}
SHIPPED = [("bulb", 2), ("lamp", 1), ("shade", 1)]


@pytest.fixture
def pattern():
    return example("calls_in_a_loop", "httpx")


@pytest.fixture
def graph(pattern, api, ledger):
    return pattern.build(api.client(), ledger)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_an_item(pattern, api):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(api.client(), ledger_in(folder), checkpointer),
        {**ORDER, "items": dict(SHIPPED[:2])},
        observe=lambda folder: api.column("sku", "quantity"),
        reset=api.reset,
    )
    assert_all_safe(report)
    assert api.column("sku", "quantity") == SHIPPED[:2]


@pytest.mark.parametrize("fault", ["drop request", "drop reply"])
def test_a_second_run_carries_on_from_the_item_that_failed(pattern, graph, api, fault):
    api.faults = [None, fault]
    with pytest.raises(pattern.httpx.TransportError):
        graph.invoke(ORDER)
    assert api.posts == 2
    shipments = graph.invoke(ORDER)["shipments"]
    assert (api.column("sku", "quantity"), api.posts) == (SHIPPED, 4)
    assert sorted(shipments.items()) == api.column("sku", "id")


def test_a_reordered_list_ships_nothing_and_the_next_order_ships_everything(graph, api):
    graph.invoke(ORDER)
    graph.invoke({**ORDER, "items": dict(reversed(SHIPPED))})
    assert api.posts == 3
    graph.invoke({**ORDER, "order_id": "A-2"})
    assert api.column("sku", "quantity") == sorted(SHIPPED * 2)


def test_a_changed_quantity_is_refused(graph, api):
    graph.invoke(ORDER)
    with pytest.raises(KeyConflict, match="lamp"):
        graph.invoke({**ORDER, "items": {"lamp": 5}})
    assert api.column("sku", "quantity") == SHIPPED
