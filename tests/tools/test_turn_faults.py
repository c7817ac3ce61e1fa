"""`PER_TURN` when calls race, and when the ledger fails."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from langchain_core.messages import AIMessage, HumanMessage
from support.agents import asks, call, refund_tool, tool_node
from support.frozen import LEASE
from support.modes import Mode, attempt, thread
from support.shop import DAY, NOW

from guardednodes import PER_TURN, NotApplied, PostgresLedger, SQLiteLedger, sweep
from guardednodes._drivers import run as drivers

SYNC = Mode("sync")


def turn(tool, number, before=(), id="c"):
    """Gives the conversation afterwards."""
    messages = [*before, HumanMessage("pay", id=f"turn {number}"), asks(call(f"{id}{number}"))]
    return [*tool_node([tool]).invoke({"messages": messages}, thread())["messages"], AIMessage("paid")]


def test_twin_calls_race_while_the_last_turns_doubt_is_settled_as_not_applied(far, opener, monkeypatch):
    tool = refund_tool(far, opener(), SYNC, key=PER_TURN, reconcile=lambda entry: NotApplied(), in_flight_for=NOW)
    far.before.append(TimeoutError())
    attempt(turn, tool, 1)

    class OvertakeOnce:
        """The first call has chosen the last turn's entry, and is about to write that down."""

        def before(self, op):
            if getattr(op, "step", None) == "mark":
                monkeypatch.setattr(drivers, "hook", None)
                with ThreadPoolExecutor() as pool:
                    pool.submit(lambda: (sweep(tool), turn(tool, 2, id="twin"))).result()

        def after(self, op, failed): ...

    monkeypatch.setattr(drivers, "hook", OvertakeOnce())
    turn(tool, 2)
    assert far.effects == ["A:5"]


@pytest.mark.parametrize("history", ["kept", "trimmed"])
@pytest.mark.slow
def test_postgres_crashes_just_after_the_model_is_told_and_the_next_turn_pays_again(history, far, own_postgres):
    with psycopg.connect(own_postgres.url, autocommit=True) as admin:  # so that what is not synced is surely lost
        admin.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
    own_postgres.crash()
    own_postgres.start()
    with PostgresLedger(own_postgres.url) as ledger:
        tool = refund_tool(far, ledger, SYNC, key=PER_TURN, dedupes_for=DAY)
        told = turn(tool, 1)
        own_postgres.crash()
        own_postgres.start()
        turn(tool, 2, told if history == "kept" else ())
    assert far.effects == ["A:5", "A:5"]


def test_the_ledger_is_down_as_the_model_is_told_and_the_next_turn_pays_again(far, tmp_path, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 2.0)
    tool = refund_tool(far, SQLiteLedger(tmp_path / "l.db"), SYNC, key=PER_TURN, dedupes_for=DAY)
    with contextlib.closing(sqlite3.connect(tmp_path / "l.db", check_same_thread=False)) as rival:
        far.after.append(lambda: rival.execute("BEGIN IMMEDIATE"))
        told = turn(tool, 1)
    turn(tool, 2, told)
    assert far.effects == ["A:5", "A:5"]


def test_trying_again_sends_the_key_that_a_frozen_worker_can_still_send(far, tmp_path, frozen):
    ledger = SQLiteLedger(tmp_path / "l.db", lease=LEASE)
    known = {"dedupes_for": DAY, "reconcile": lambda entry: NotApplied(), "in_flight_for": NOW}
    tool = refund_tool(far, ledger, SYNC, key=PER_TURN, **known)
    worker = frozen(ledger, far.before, lambda: len(turn(tool, 1)))
    sweep(tool)
    turn(tool, 2)
    worker.wake()
    assert far.effects == ["A:5"]
