"""Shutting down is clean: signals, a closed event loop, and the interpreter's exit."""

import asyncio
import gc
import itertools
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from psycopg_pool import ConnectionPool
from support import ROOT
from support.modes import attempt
from support.processes import eventually, finish, start
from support.shop import NOW, ORDER, charge_node

from guardednodes import EffectInDoubt, PostgresLedger, SQLiteLedger, guarded_node, guarded_tool

PROGRAM = """
import asyncio, atexit, itertools, pathlib, signal, sys, threading, time, guardednodes
from support import far_end, modes, shop
far = far_end.FarEnd(pathlib.Path(sys.argv[1]))
ledger = guardednodes.open_ledger(sys.argv[2], schema=(sys.argv[3:] or [None])[0])
mode = modes.Mode({mode!r})
"""


def program(code, mode, far, opener):
    where = [str(opener.where["path_or_url"]), *filter(None, [opener.where.get("schema")])]
    source = PROGRAM.format(mode="async" if mode.is_async else "sync") + code
    command = [sys.executable, "-c", source, far.path, *where]
    return subprocess.Popen(command, cwd=ROOT / "tests", stdout=-1, stderr=-1, text=True)


def warm(ledger):
    ledger.get("0")
    return ledger


def statuses(ledger):
    return [entry.status for entry in ledger.entries()]


@pytest.mark.parametrize("is_kept", [True, False], ids=["task kept", "task dropped"])
@pytest.mark.slow_except("postgres")
def test_an_effect_on_a_loop_that_is_closed_becomes_a_doubt_and_is_renewed_no_more(is_kept, opener, monkeypatch):
    ledger, loop, complaints = opener(lease=timedelta(seconds=0.5)), asyncio.new_event_loop(), []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger, wait=NOW)
    async def charge(state):
        loop.stop()
        await asyncio.sleep(60)

    tasks = [loop.create_task(charge(ORDER))]
    tasks[0].add_done_callback(lambda _: loop.stop())
    loop.run_forever()
    assert statuses(ledger) == ["running"]
    loop.close()
    if not is_kept:
        tasks.clear()
        gc.collect()
    assert [entry.status for entry in ledger.check()] == ["in_doubt"]
    assert finish(start(lambda: eventually(lambda: list(opener().check())))) == 0, "another process sees it too"
    assert type(attempt(asyncio.run, charge(ORDER))) is EffectInDoubt
    tasks.clear()
    gc.collect()
    assert complaints == []


@pytest.mark.parametrize("after", [0, 1.5], ids=["at once", "after some tries"])
@pytest.mark.parametrize("is_kept", [True, False], ids=["task kept", "task dropped"])
@pytest.mark.slow_except("dropped")
def test_calls_that_wait_for_the_ledger_when_their_loop_closes_end_as_they_really_did(
    after, is_kept, far, opener, locked
):
    ledger, loop = warm(opener(lease=timedelta(seconds=4))), asyncio.new_event_loop()

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger)
    async def charge(state):
        far.send(state["order_id"])
        if state["order_id"] == "sent":
            lock.__enter__()
            loop.create_task(charge({"order_id": "unsent"}))
            loop.call_later(after, loop.stop)

    lock = locked()
    tasks = [loop.create_task(charge({"order_id": "sent"}))]
    loop.run_forever()
    loop.close()
    assert not tasks[0].done()
    if not is_kept:
        tasks.clear()
        gc.collect()
    lock.__exit__(None, None, None)
    eventually(lambda: statuses(ledger) in (["done"], ["done", "failed"]))
    asyncio.run(charge({"order_id": "unsent"}))
    assert (far.effects, list(ledger.check())) == (["sent", "unsent"], [])


@pytest.mark.slow_except("postgres")
def test_a_refusal_whose_loop_closes_just_after_leaves_no_doubt(opener):
    ledger, loop = warm(opener(lease=timedelta(seconds=4))), asyncio.new_event_loop()

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger, not_applied=KeyError)
    async def charge(state):
        loop.stop()
        raise KeyError

    task = loop.create_task(charge(ORDER))
    loop.run_forever()
    loop.close()
    assert not task.done()
    eventually(lambda: statuses(ledger) == ["failed"])


@pytest.mark.parametrize("pause", [0, 1.2], ids=["at once", "after a beat"])
@pytest.mark.slow_except("postgres-at once")
def test_a_refusal_leaves_no_doubt_at_whichever_turn_its_loop_is_closed_and_its_task_dropped(pause, opener):
    ledger, refused = warm(opener(lease=timedelta(seconds=4))), set()

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger, not_applied=KeyError)
    async def charge(state):
        refused.add(state["order_id"])
        raise KeyError

    for turns in itertools.count(1):
        loop = asyncio.new_event_loop()
        task = loop.create_task(charge({"order_id": str(turns)}))
        for _ in range(turns):
            loop.call_soon(loop.stop)
            loop.run_forever()
            time.sleep(0.02)
        time.sleep(pause)
        loop.close()
        if task.done():
            assert type(task.exception()) is KeyError
            break
        del loop, task
        gc.collect()
    eventually(lambda: refused <= {entry.parts[0] for entry in ledger.entries() if entry.status == "failed"})


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_call_whose_loop_is_dropped_unclosed_becomes_a_doubt_and_holds_nothing_for_ever(opener, monkeypatch):
    monkeypatch.setattr("guardednodes._drivers.run.KEPT_FOR", 0.5)
    ledger, loop = warm(opener(lease=timedelta(seconds=1))), asyncio.new_event_loop()

    @guarded_node(name="shop.charge", key="order_id", request=(), ledger=ledger, not_applied=KeyError)
    async def charge(state):
        asyncio.get_running_loop().stop()
        raise KeyError

    task = loop.create_task(charge(ORDER))
    loop.run_forever()
    assert not task.done()
    del loop, task

    def is_given_up():
        gc.collect()
        return [entry.status for entry in ledger.check()] == ["in_doubt"] or statuses(ledger) == ["failed"]

    eventually(is_given_up)


@pytest.mark.slow_except("async-postgres")
def test_a_call_on_another_thread_is_recorded_though_the_interpreter_is_exiting(mode, far, opener):
    code = """
async def asynchronous(state):
    return sync(state)

def sync(state):
    sending.set()
    threading.main_thread().join()
    return {"receipt": far.send(state["order_id"])}

effect = asynchronous if mode.is_async else sync
node = guardednodes.guarded_node(effect, name="n", key="order_id", request=(), ledger=ledger)
sending = threading.Event()
threading.Thread(target=lambda: [mode.call(node, {"order_id": order}) for order in "AB"]).start()
sending.wait()
"""
    with program(code, mode, far, opener) as worker:
        assert worker.communicate(timeout=60) == ("", "")
    assert (worker.returncode, far.effects, statuses(opener())) == (0, ["A", "B"], ["done", "done"])


@pytest.mark.slow_except("^sync-sqlite")
def test_an_effect_on_a_daemon_thread_does_not_hold_the_exit_up_and_becomes_a_doubt(mode, far, opener):
    code = """
async def asynchronous(state):
    sending.set()
    await asyncio.sleep(600)

def sync(state):
    sending.set()
    time.sleep(600)

effect = asynchronous if mode.is_async else sync
node = guardednodes.guarded_node(effect, name="n", key="order_id", request=(), ledger=ledger)
sending = threading.Event()
threading.Thread(target=mode.call, args=(node, shop.ORDER), daemon=True).start()
sending.wait()
"""
    with program(code, mode, far, opener) as worker:
        assert worker.communicate(timeout=60) == ("", "")
    assert (worker.returncode, [entry.status for entry in opener().check()]) == (0, ["in_doubt"])


@pytest.mark.slow_except("^sync-sqlite")
def test_a_sigterm_handler_can_close_the_ledger_in_the_middle_of_a_call(mode, far, opener, locked):
    code = """
signal.signal(signal.SIGTERM, lambda *_: (ledger.close(), print("closed", flush=True), sys.exit(0)))
ledger.get("0")
print(flush=True)
mode.call(shop.charge_node(far, ledger, mode), shop.ORDER)
"""
    with locked():
        worker = program(code, mode, far, opener)
        worker.stdout.readline()
        time.sleep(0.3)
        worker.terminate()
        assert worker.stdout.readline() == "closed\n"
    assert (worker.communicate(timeout=60), worker.returncode, far.effects) == (("", ""), 0, [])


def interrupt_often(far, ledger, handler, calls=300):
    """A signal strikes that many calls, each at a random moment. Afterwards the ledger must be as good as new."""
    node, rng, number = charge_node(far, ledger, reconcile=far.reconcile, in_flight_for=NOW), random.Random(1), 0
    signal.signal(signal.SIGALRM, handler)
    kept = []
    sys.unraisablehook = lambda _: None  # some strike inside a finalizer
    node({"order_id": 0})
    for _ in range(calls):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.00001, 0.004))
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                node({"order_id": (number := number + 1)})
            time.sleep(0)
        except KeyboardInterrupt as error:
            kept.append(error)  # as a notebook does, with every frame that it passed through
    for order in range(number + 1):
        node({"order_id": order})
    assert (sorted(far.effects), list(ledger.check())) == (list(range(number + 1)), [])


@pytest.mark.parametrize("handler", ["raises", "closes"])
@pytest.mark.slow_except("raises")
def test_signals_at_any_moment_lose_no_connection_and_repeat_nothing(handler, far, opener):
    ledger = opener()
    handle = signal.default_int_handler if handler == "raises" else lambda *_: ledger.close()
    calls = 100 if "mongodb" in str(opener.where["path_or_url"]) else 300  # its client is slow to connect anew
    assert finish(start(interrupt_often, far, ledger, handle, calls)) == 0


@pytest.mark.slow
def test_interrupts_do_not_drain_the_users_pool(far, postgres_url):
    def work():
        with ConnectionPool(postgres_url, min_size=2) as pool:
            interrupt_often(far, PostgresLedger(pool, schema=f"t{time.time_ns()}"), signal.default_int_handler)
            eventually(lambda: pool.get_stats()["pool_available"] == 2, 10)

    assert finish(start(work)) == 0


def test_an_interrupt_just_after_the_intent_is_written_makes_no_doubt(far, opener, monkeypatch):
    assert finish(start(interrupt_an_intent, far, opener(), monkeypatch)) == 0


def interrupt_an_intent(far, ledger, monkeypatch):
    commit = ledger._backend.store.commit

    def interrupted(*args):
        monkeypatch.undo()
        outcomes = commit(*args)
        time.sleep(0.1)  # the caller is waiting by now
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return outcomes

    monkeypatch.setattr(ledger._backend.store, "commit", interrupted)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        charge_node(far, ledger)(ORDER)
    charge_node(far, ledger)(ORDER)
    assert far.effects == ["A"]


def test_a_sync_effect_runs_once_when_its_pool_keeps_the_job_but_can_start_no_thread_for_it(far, tmp_path):
    @guarded_tool(name="refund", key="order_id", ledger=SQLiteLedger(tmp_path / "l.db"))
    def refund(order_id: str) -> str:
        """Refund an order."""
        time.sleep(0.3)
        return far.send(order_id)

    class AtItsLimit(ThreadPoolExecutor):
        def submit(self, *args):
            super().submit(*args)
            raise RuntimeError("can't start new thread")

    async def main():
        asyncio.get_running_loop().set_default_executor(AtItsLimit())
        return await refund.ainvoke({"order_id": "A"})

    assert (asyncio.run(main()), far.effects) == ("rcpt-1", ["A"])
