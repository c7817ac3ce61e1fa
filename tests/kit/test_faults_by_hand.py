"""Each of `crash_test`'s faults leaves the world that the same fault leaves when it is made without the kit.

Each is tried on a graph that it breaks and on one that it does not, so that agreeing means something.
"""

import contextlib
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from support.far_end import FarEnd
from support.shop import DAY, NOW, ORDER, RETRY, Order

from guardednodes import EffectInDoubt, SQLiteLedger, StaleFlag, current_key, guarded_node
from guardednodes.testing import crash_test

THREAD = {"configurable": {"thread_id": "t"}}
LATE = 0.3  # seconds


def far_in(folder):
    return FarEnd(folder / "far.jsonl")


def shop(kind, folder, far, saver):
    def charge(state):
        if kind == "looks first" and far.effects:
            return {}
        if kind in ("bare", "retried", "handled", "looks first"):
            return {"receipt": far.send("A"), "charged": True}
        return {"receipt": far.send("A", current_key(), dedupe=kind == "dedupes")}

    options = {
        "dedupes": {"dedupes_for": DAY},
        "claims to dedupe": {"dedupes_for": DAY},
        "ledger": {},
        "patient": {"reconcile": far.reconcile, "in_flight_for": timedelta(seconds=6 * LATE)},
        "hasty": {"reconcile": far.reconcile, "in_flight_for": NOW},
    }.get(kind)
    if options is not None:
        charge = guarded_node(
            charge, name="pay", key="order_id", request=(), ledger=SQLiteLedger(folder / "l.db"), **options
        )
    elif kind == "flag":
        charge = guarded_node(lambda state: {"receipt": far.send("A")}, flag="charged")

    def handler(state):
        return {} if state["charged"] else {"receipt": far.send("A")}

    how = {"retried": {"retry_policy": RETRY}, "handled": {"error_handler": handler}}.get(kind, {})
    return StateGraph(Order).add_node("charge", charge, **how).add_edge(START, "charge").compile(saver)


class Hand:
    """Runs the graph as an app would, with faults at its far end."""

    def __init__(self, kind, folder):
        self.kind, self.folder = kind, folder

    @contextlib.contextmanager
    def graph(self, far=None):
        with contextlib.closing(sqlite3.connect(self.folder / "saved.db", check_same_thread=False)) as connection:
            yield shop(self.kind, self.folder, far or far_in(self.folder), SqliteSaver(connection))

    def run(self, input, *, before=None, after=None, far=None):
        far = far or far_in(self.folder)
        far.before, far.after = [before], [after]
        with self.graph(far) as graph, contextlib.suppress(ConnectionError, TimeoutError, EffectInDoubt, StaleFlag):
            graph.invoke(input, THREAD, durability="sync")

    def killed(self, input, when):
        if not (pid := os.fork()):
            try:
                self.run(input, **{when: lambda: os.kill(os.getpid(), signal.SIGKILL)})
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL


def kill_before(hand):
    hand.killed(ORDER, "before")
    hand.run(None)


def kill_after(hand):
    hand.killed(ORDER, "after")
    hand.run(None)


def lost_reply(hand):
    hand.run(ORDER, after=ConnectionError())
    hand.run(None)


def late_landing(hand):
    class Slow(FarEnd):
        def send(self, *args, **kwargs):
            self.timer = threading.Timer(LATE, super().send, args, kwargs)
            raise TimeoutError

    hand.run(ORDER, far=(slow := Slow(far_in(hand.folder).path)))
    if hand.kind == "hasty":  # however slow this machine is, the retry comes first
        hand.run(None)
    slow.timer.start()
    hand.run(None)
    slow.timer.join()


def redelivery(hand):
    hand.killed(ORDER, "after")
    hand.run(ORDER)


def redelivery_at_the_end(hand):
    hand.run(ORDER)
    hand.run(ORDER)


def two_workers(hand):
    """The first has sent, or has only looked, when the second takes the thread up."""
    with ThreadPoolExecutor(1) as pool:
        second = []

        def overtaken():
            second.append(pool.submit(hand.run, None))
            if hand.kind != "dedupes":  # or else the second waits for the first
                second[0].result()

        hand.run(ORDER, **{"before" if hand.kind == "looks first" else "after": overtaken})
        second[0].result()


def time_travel(hand):
    with hand.graph() as graph:
        graph.invoke(ORDER, THREAD)
        graph.invoke(None, next(it.config for it in graph.get_state_history(THREAD) if it.next == ("charge",)))


def two_kills(hand):
    hand.killed(ORDER, "after")
    hand.killed(None, "after")
    hand.run(None)


def kill_and_lost_reply(hand):
    hand.killed(ORDER, "before")
    hand.run(None, after=ConnectionError())
    hand.run(None)


@pytest.mark.parametrize(
    ("by_hand", "case", "kind", "charges"),
    [
        (kill_before, "kill before @ charge #1", "bare", 1),
        (kill_before, "kill before @ pay effect #1", "ledger", 0),
        (kill_after, "kill after @ charge #1", "bare", 2),
        (kill_after, "kill after @ pay effect #1", "dedupes", 1),
        (lost_reply, "lost reply @ charge #1", "bare", 2),
        (lost_reply, "lost reply @ charge #1", "retried", 2),
        (lost_reply, "lost reply @ charge #1", "handled", 2),
        (lost_reply, "lost reply @ pay effect #1", "claims to dedupe", 2),
        (lost_reply, "lost reply @ pay effect #1", "ledger", 1),
        (late_landing, "late landing @ pay effect #1", "hasty", 2),
        (late_landing, "late landing @ pay effect #1", "patient", 1),
        (late_landing, "late landing @ pay effect #1", "dedupes", 1),
        (redelivery, "redelivery @ charge #1", "flag", 2),
        (redelivery, "redelivery @ pay effect #1", "dedupes", 1),
        (redelivery_at_the_end, "redelivery @ end of the run", "bare", 2),
        (redelivery_at_the_end, "redelivery @ end of the run", "flag", 1),
        (two_workers, "two workers @ charge #1", "flag", 2),
        (two_workers, "two workers @ charge #1", "looks first", 2),
        (two_workers, "two workers @ pay effect #1", "dedupes", 1),
        (time_travel, "time travel @ charge #1", "flag", 2),
        (time_travel, "time travel @ charge #1", "ledger", 1),
        (two_kills, "kill after @ charge #1, then kill after @ charge #1", "bare", 3),
        (two_kills, "kill after @ pay effect #1, then kill after @ pay effect #1", "dedupes", 1),
        (kill_and_lost_reply, "kill before @ charge #1, then lost reply @ charge #1", "bare", 2),
    ],
)
@pytest.mark.slow
def test_the_kits_fault_leaves_what_the_hand_made_one_does(by_hand, case, kind, charges, tmp_path):
    by_hand(Hand(kind, tmp_path))
    assert len(far_in(tmp_path).effects) == charges
    seen = []

    def observe(folder):
        seen.append(len(far_in(folder).effects))
        return seen[-1]

    def build(folder, saver):
        return shop(kind, folder, far_in(folder), saver)

    [tried] = crash_test(build, ORDER, observe=observe, only=case, lands_after=timedelta(seconds=LATE)).cases
    assert (seen[-1], tried.outcome == "repeated") == (charges, charges > 1)
