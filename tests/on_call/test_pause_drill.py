"""Three workers are sending, and one effect is paused under them."""

import itertools
import time

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from support import STORES
from support.modes import thread
from support.processes import FORK, eventually, finish, start
from support.shop import chain

from guardednodes import EffectPaused, guarded_node, open_ledger, recover


@pytest.mark.parametrize("opener", STORES, indirect=True)
@pytest.mark.slow_except("sqlite")
def test_a_pause_stops_one_effect_while_the_other_goes_on_and_every_order_is_then_done_once(opener, far, tmp_path):
    ended, counts = FORK.Event(), FORK.Array("i", 3)

    def graph(ledger, saver):
        def node(name):
            def send(state):
                far.send(f"{name} {state['order_id']} {time.time()}")

            send.__name__ = name
            return guarded_node(send, name=name, key="order_id", request=(), ledger=ledger)

        return chain(node("reserve"), node("refund"), checkpointer=saver)

    def work(worker):
        with SqliteSaver.from_conn_string(str(tmp_path / f"{worker}.db")) as saver:
            orders = graph(open_ledger(**opener.where), saver)
            for number in itertools.takewhile(lambda _: not ended.is_set(), itertools.count()):
                counts[worker] += 1
                try:
                    orders.invoke({"order_id": f"{worker}-{number}"}, thread(f"{worker}-{number}"))
                except EffectPaused:
                    time.sleep(0.05)

    def sent(name, since=0.0):
        rows = (what.split() for what in far.effects)
        return [order for effect, order, at in rows if effect == name and float(at) > since]

    def each_worker_has_sent(name, since=0.0):
        return {order[0] for order in sent(name, since)} == set("012")

    ledger = opener()
    assert ledger.pauses() == []
    workers = [start(work, worker) for worker in range(3)]
    eventually(lambda: each_worker_has_sent("refund"))
    running = {entry.parts[0] for entry in ledger.pause("refund", reason="a drill")}
    returned = time.time()
    eventually(lambda: each_worker_has_sent("reserve", returned + 0.3))
    ended.set()
    assert list(map(finish, workers)) == [0, 0, 0]
    assert set(sent("refund", returned)) <= running and len(sent("refund")) < len(sent("reserve"))

    ledger.unpause("refund")
    for worker in range(3):
        with SqliteSaver.from_conn_string(str(tmp_path / f"{worker}.db")) as saver:
            recover(graph(ledger, saver))
    everything = sorted(f"{worker}-{number}" for worker in range(3) for number in range(counts[worker]))
    assert (sorted(sent("reserve")), sorted(sent("refund")), list(ledger.check())) == (everything, everything, [])
