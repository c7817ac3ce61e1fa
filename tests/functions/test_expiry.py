"""`expires_after`, on nodes, tools and functions alike."""

import time
from datetime import timedelta

import pytest
from support.agents import call

from guardednodes import (
    Applied,
    EffectInDoubt,
    GuardConfigError,
    Irreversible,
    Plan,
    PlanError,
    current_key,
    guarded_function,
    guarded_node,
    guarded_tool,
)

DAY, NOW = timedelta(days=1), timedelta(0)


@pytest.fixture
def make(far, ledger, mode):
    def pay(order_id: str, cents: int = 5, *, note: str = "") -> str:
        """Pay for an order."""
        return far.send(f"{order_id}:{cents}", current_key(), dedupe=True)

    def make(**options):
        return guarded_function(mode.fn(pay), **{"name": "shop.pay", "key": "order_id", "ledger": ledger, **options})

    return make


@pytest.fixture
def later(monkeypatch):
    """Moves the clock of a SQLite ledger."""
    real, ahead = time.time, [0.0]
    monkeypatch.setattr(time, "time", lambda: real() + ahead[0])
    return lambda days: ahead.__setitem__(0, ahead[0] + days * 86400)


@pytest.mark.parametrize("surface", ["node", "tool", "function"])
def test_an_effect_that_has_expired_acts_again_under_a_new_key_whatever_its_request_and_flag(
    surface, far, ledger, mode, later
):
    def alert(host: str, text: str):
        """Alert."""
        far.send(text, current_key())

    options = {"name": "alert", "key": "host", "request": "text", "ledger": ledger, "expires_after": DAY}
    node = guarded_node(mode.fn(lambda state: alert(state["host"], state["text"])), flag="sent", **options)
    send = {
        "node": lambda text: mode.call(node, {"host": "a", "text": text, "sent": bool(far.effects)}),
        "tool": lambda text: mode.invoke(
            guarded_tool(mode.fn(alert), **options), call(text, "alert", host="a", text=text)
        ),
        "function": lambda text: mode.call(guarded_function(mode.fn(alert), **options), "a", text),
    }[surface]
    for days, text in [(0, "x"), (0.9, "x"), (0.2, "y"), (0.9, "y"), (0.2, "y")]:
        later(days), send(text)
    assert far.effects == ["x", "y", "y"] and len(set(far.keys)) == 3


def test_a_doubt_never_expires_and_its_verdict_starts_the_clock(make, mode, far, ledger, later):
    pay = make(expires_after=DAY)
    far.after.append(TimeoutError())
    with pytest.raises(TimeoutError):
        mode.call(pay, "A")
    later(5)
    with pytest.raises(EffectInDoubt) as doubt:
        mode.call(pay, "A")
    ledger.resolve(doubt.value.entry, Applied("found"))
    assert mode.call(pay, "A") == "found"
    later(1)
    assert mode.call(pay, "A") == "rcpt-2"


def test_an_entry_that_has_expired_for_years_stays_small_and_can_be_pruned(make, mode, far, ledger, later):
    pay = make(expires_after=DAY)
    for _ in range(150):
        later(1), mode.call(pay, "A")
    (entry,) = ledger.entries()
    assert entry.generation == 149 and len(entry.history) < 90
    later(1), ledger.prune(NOW)
    assert mode.call(pay, "A") == "rcpt-151"


def test_expiry_needs_a_ledger_and_has_no_place_in_a_plan(ledger):
    def alert(state): ...

    with pytest.raises(GuardConfigError, match="needs ledger="):
        guarded_node(alert, flag="sent", expires_after=DAY)
    with pytest.raises(PlanError, match="expires_after"):
        Plan(
            [
                guarded_node(
                    alert, name="a", key="id", request=(), ledger=ledger, expires_after=DAY, recovery=Irreversible()
                )
            ]
        )
