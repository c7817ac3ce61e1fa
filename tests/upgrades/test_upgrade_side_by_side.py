"""Both versions at work on one ledger at the same moment."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import eventually


@pytest.fixture
def race(released, today, tmp_path):
    """Gives each version's results. They also race to create the ledger."""
    there, back = tmp_path / "there", tmp_path / "back"
    os.mkfifo(there)
    os.mkfifo(back)

    def race(graph, order_ids, **faults):
        with ThreadPoolExecutor() as pool:
            rival = pool.submit(released.race, graph, order_ids, [(there, "wb"), (back, "rb")], **faults)
            return today.race(graph, order_ids, [(there, "rb"), (back, "wb")], **faults), rival.result()

    return race


def test_racing_over_the_same_keys_makes_each_effect_once(race, final_journal):
    order_ids = [f"#{number}" for number in range(300)]
    receipts = [[f"rcpt-{number + 1}"] for number in range(300)]
    assert race(None, order_ids) == (receipts, receipts)
    assert final_journal().split() == [f"+a{id}" for id in order_ids]


def test_racing_over_the_same_plans_makes_each_step_and_promote_once(race, final_journal):
    order_ids = [f"#{number}" for number in range(10)]
    todays, releaseds = race("staging plan", order_ids)
    assert todays == releaseds
    assert final_journal().split() == [change + id for id in order_ids for change in ("+a", "+b", "!b", "+c")]


def test_racing_over_plans_that_fail_undoes_each_step_once(race, far, final_journal):
    order_ids = [f"#{number}" for number in range(10)]
    assert race("plan", order_ids, before={f"+c{id}": "refuse" for id in order_ids}) == (["RolledBack"] * 10,) * 2
    journal = final_journal().split()
    assert len(set(far.keys)) == len(journal)
    for step in [name + id for id in order_ids for name in "ab"]:
        # A delivery that starts after the other's rollback has ended is a new try.
        assert "".join(change[0] for change in journal if change[1:] == step) in ("+-", "+-+-")


def test_a_live_holder_is_waited_for(first, second, tmp_path, final_journal):
    with ThreadPoolExecutor() as pool:
        holder = pool.submit(first.deliver, "looks up", before={"+a": "hold"})
        try:
            eventually((tmp_path / "held").exists)
            assert second.wait_for_holder(0.05) == "EffectRunning"
            assert second.wait_for_holder(60, let_go=True) == {"receipts": ["rcpt-1"], "a": True}
        finally:
            (tmp_path / "let-go").touch()
    assert holder.result()["receipts"] == ["rcpt-1"]
    assert final_journal() == "+a"
