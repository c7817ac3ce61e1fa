import httpx
import pytest
from patterns.harness import assert_all_safe, example
from support.processes import free_port

from guardednodes import EffectInDoubt, KeyConflict
from guardednodes.testing import crash_test

ORDER = {"order_id": "A-1", "cents": 4900}


@pytest.fixture
def pattern(api, monkeypatch):
    monkeypatch.setenv("PAYMENTS_URL", f"http://127.0.0.1:{api.server_port}")
    return example("http_charge", "httpx")


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_charge(pattern, api):
    report = crash_test(
        pattern.graph, ORDER, observe=lambda folder: api.column("cents"), reset=api.reset, expect=[(4900,)]
    )
    assert_all_safe(report)


@pytest.mark.parametrize("fault", ["drop request", "drop reply", 500])
def test_a_charge_that_was_sent_and_lost_is_sent_again_under_its_key(pattern, api, sandbox, fault):
    api.faults = [fault]
    assert pattern.graph.invoke(ORDER)["receipt"] == 1
    assert (api.column("cents"), api.posts) == ([(4900,)], 2)


def test_the_amount_can_change_after_a_charge_that_was_never_sent_but_not_after_one_that_was_lost(
    pattern, api, sandbox
):
    address, pattern.api.base_url = pattern.api.base_url, f"http://127.0.0.1:{free_port()}"
    with pytest.raises(httpx.ConnectError):
        pattern.charge(ORDER)
    pattern.api.base_url, api.faults = address, ["drop reply"]
    with pytest.raises(httpx.RemoteProtocolError):
        pattern.charge({**ORDER, "cents": 100})
    with pytest.raises(KeyConflict):
        pattern.charge(ORDER)
    assert api.column("cents") == [(100,)]


def test_a_declined_order_goes_on_with_no_receipt_and_can_be_tried_again(pattern, api, sandbox):
    api.faults = [402]
    assert (pattern.graph.invoke(ORDER)["receipt"], api.records) == (None, [])
    assert pattern.graph.invoke(ORDER)["receipt"] == 1
    assert api.column("cents") == [(4900,)]


def test_a_decline_of_the_second_send_says_nothing_of_the_first(pattern, api, sandbox):
    api.faults = ["drop reply", 402]
    with pytest.raises(EffectInDoubt):
        pattern.graph.invoke(ORDER)
    assert pattern.graph.invoke(ORDER)["receipt"] == 1
    assert api.column("cents") == [(4900,)]
