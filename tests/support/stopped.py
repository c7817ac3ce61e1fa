"""Orders that are charged and then emailed, each on a thread of its own, and that stop on the way."""

import asyncio

from guardednodes import Applied, NotApplied, arecover, current_key, guarded_node, recover

from .modes import attempt, thread
from .shop import NOW, chain, charge_node


def stopped(ledger):
    return sorted(thread for entry in ledger.check() for thread in entry.stopped_threads)


def outcomes(rows):
    return {row.thread_id: row.outcome for row in rows}


def recovering(mode, graph, **options):
    return asyncio.run(arecover(graph, **options)) if mode.is_async else recover(graph, **options)


class Orders:
    def __init__(self, far, ledger, mode, checkpointer):
        self.far, self.ledger, self.mode, self.checkpointer = far, ledger, mode, checkpointer

    def charge(self, **guard):
        return charge_node(self.far, self.ledger, self.mode, **{"in_flight_for": NOW, **guard})

    def email(self):
        def email(state):
            self.far.send(f"email {state['order_id']}", current_key())

        return guarded_node(self.mode.fn(email), name="shop.email", key="order_id", request=(), ledger=self.ledger)

    def graph(self, *nodes, **guard):
        return chain(*(nodes or [self.charge(**guard), self.email()]), checkpointer=self.checkpointer)

    def run(self, graph, order="A", on=None, **kwargs):
        return attempt(self.mode.invoke, graph, {"order_id": order}, on or thread(order), **kwargs)

    def resume(self, graph, id="A"):
        return attempt(self.mode.invoke, graph, None, thread(id))

    def lose_a_reply(self, graph, order="A", on=None, *, lands=True, **kwargs):
        (self.far.after if lands else self.far.before).append(ConnectionError("no reply"))
        assert isinstance(self.run(graph, order, on, **kwargs), ConnectionError)

    def settle(self):
        for entry in list(self.ledger.entries(status="in_doubt")):
            verdict = Applied({"receipt": "by hand"}) if entry.key in self.far.keys else NotApplied()
            self.ledger.resolve(entry, verdict, reason="looked")

    def recover(self, graph, **options):
        return recovering(self.mode, graph, **options)


def assert_refused(orders, graph, words, outcome="redeliver", **options):
    effects, state = orders.far.effects, graph.get_state(thread("A"))
    (row,) = orders.recover(graph, **options)
    assert (row.outcome, words in row.why) == (outcome, True), row
    assert (orders.far.effects, graph.get_state(thread("A")), stopped(orders.ledger)) == (effects, state, ["A"])


def assert_asks_next(orders, graph, question, effects, **options):
    (row,) = orders.recover(graph, **options)
    assert row.outcome == "resumed", row
    assert ([it.value for it in graph.get_state(thread("A")).interrupts], orders.far.effects) == ([question], effects)
