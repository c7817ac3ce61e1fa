"""Finding entries by owner, key, thread and time."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from support.modes import Mode, attempt
from support.shop import DAY, NOW, chain

from guardednodes import (
    GuardConfigError,
    Reversible,
    current_key,
    from_context,
    guarded_function,
    guarded_node,
    rollback_node,
)
from guardednodes._ledger import scans


@pytest.fixture
def ledger(opener):
    return opener(owner=from_context("user"))


@pytest.fixture
def charge(far, ledger):
    def charge(state):
        far.send(state["order_id"], current_key())

    options = {"request": (), "not_applied": LookupError, "recovery": Reversible(lambda entry: None)}
    return guarded_node(charge, name="charge", key=("order_id", "amount"), ledger=ledger, **options)


def run(node, order, user, thread):
    config = {"configurable": {"thread_id": thread, "user": user}}
    return attempt(Mode("sync").invoke, chain(node), {"order_id": order, "amount": 5}, config)


def orders(ledger, **asked):
    return [entry.parts[0] + entry.name.removeprefix("charge") for entry in ledger.entries(**asked)]


def test_by_owner_key_and_thread_alone_or_together(charge, ledger, monkeypatch):
    monkeypatch.setattr(scans, "PAGE", 2)
    for order, user, thread in [
        ("A", "ann", "1"),
        ("B", 7, "2"),
        ("C", "ann", "3"),
        ("D", "ann", "3"),
        ("é", None, "4"),
    ]:
        run(charge, order, user, thread)
    run(rollback_node(charge), "A", "support", "9")
    assert orders(ledger, owner="ann") == ["A", "C", "D", "A:undo"]
    assert orders(ledger, owner=7) == orders(ledger, owner="7") == ["B"]
    assert [entry.owner for entry in ledger.entries(key="B")] == ["7"]
    assert orders(ledger, key=5) == ["A", "B", "C", "D", "é", "A:undo"]
    assert orders(ledger, key="e\u0301") == ["é"]
    assert orders(ledger, key=5, owner="ann", status="done", name="charge") == ["C", "D"]
    assert orders(ledger, key="D", thread_id=3) == ["D"]
    assert orders(ledger, key="B", owner="ann") == orders(ledger, key="b") == orders(ledger, key="\0") == []


def test_by_any_key_that_was_sent(charge, far, ledger):
    keys = []
    far.before += [lambda: keys.append(current_key()) or [][0]] * 2
    for _ in range(3):
        run(charge, "A", "ann", "1")
    assert len({*keys, *far.keys}) == 3
    for key in [*keys, *far.keys]:
        assert orders(ledger, key=uuid.UUID(key)) == orders(ledger, key=key, thread_id="1") == ["A"]


def test_a_thread_finds_what_it_replayed_tried_or_stopped_on(charge, far, ledger):
    run(charge, "A", "ann", "first")
    far.before += [LookupError(), None, TimeoutError()]
    for order, thread in [("B", "t"), ("B", "other"), ("C", "other"), ("C", "t"), ("A", "t"), ("A", "t"), ("D", "t")]:
        run(charge, order, "ann", thread)
    assert (orders(ledger, thread_id="t"), orders(ledger, thread_id="first")) == (list("ABCD"), ["A"])


def test_since_goes_by_the_last_change(charge, ledger):
    for order in "AB":
        run(charge, order, "ann", order)
    between = list(ledger.entries())[-1].updated_at + timedelta(microseconds=5)
    run(rollback_node(charge), "A", "ann", "A")
    assert orders(ledger, since=between) == ["A", "A:undo"]
    assert (len(orders(ledger, since=DAY)), orders(ledger, since=datetime.now(UTC) + DAY)) == (3, [])


def test_a_pruned_entry_is_still_found_by_its_key(far, ledger):
    guarded_function(lambda order: far.send(order), name="charge", key="order", ledger=ledger)("A")
    assert (ledger.prune(NOW), orders(ledger, key="A")) == (1, ["A"])


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
@pytest.mark.parametrize("asked", [{"since": datetime(2026, 1, 1)}, {"since": "1d"}, {"owner": " "}, {"key": ["A"]}])
def test_what_can_match_nothing_is_an_error(asked, ledger):
    with pytest.raises(GuardConfigError, match=f"{next(iter(asked))} must be"):
        ledger.entries(**asked)
