"""Random visits, crashes, lost replies and expired leases, against a model of the far end.

Workers run the real protocol on a real ledger, one op at a time, in a seeded order, on a clock that the test moves.
"""

import logging
import random
import time
from datetime import timedelta
from unittest.mock import patch

import pytest
from support.modes import attempt

from guardednodes import Applied, GuardError, NotApplied, SQLiteLedger, current_key, guarded_node
from guardednodes._drivers.run import Run
from guardednodes._protocol.ops import Act, Sleep, Write

IN_FLIGHT, LEASE = 30, 20
KINDS = {
    "no keys": {},
    "keys for ever": {"window": 1e9},
    "keys for a while": {"window": 100},
    "look-up": {"looks_up": True},
    "both": {"window": 100, "looks_up": True},
}


class Refused(Exception):
    pass


class Simulation:
    def __init__(self, seed, ledger, window=None, looks_up=False):
        self.rng, self.ledger, self.window = random.Random(seed), ledger, window
        self.now = 1e6
        ledger._backend.clock = ledger._backend.leases.clock = lambda: self.now
        self.name = f"effect-{seed}"
        self.applied = {order: [] for order in "AB"}  # the far end's books
        self.remembered = {}  # key: when it was first seen, and the reply
        self.in_flight, self.workers, self.crashed_at = [], [], set()
        self.faulty = True
        # A process that freezes just before it sends is outside the promise, unless keys outlast the freeze.
        self.may_freeze_before_send = window == 1e9
        self.node = guarded_node(
            lambda state: None,
            name=self.name,
            key="order",
            request=(),
            ledger=ledger,
            not_applied=Refused,
            dedupes_for=window and timedelta(seconds=window),
            reconcile=(lambda entry: self.truth(entry.parts[0])) if looks_up else None,
        )

    def truth(self, order):
        return Applied({"receipt": self.applied[order][0]}) if self.applied[order] else NotApplied()

    def land(self, order, key):
        if not (self.window and key in self.remembered and self.now - self.remembered[key][0] < self.window):
            self.applied[order].append(f"{order}-{self.rng.random()}")
            self.remembered[key] = (self.now, self.applied[order][-1])
        assert len(self.applied[order]) == 1, "an effect was repeated"
        return {"receipt": self.remembered[key][1]}

    def send(self, order, key):
        fate = self.rng.choice(["fine", "reply lost", "dropped", "late", "refused"]) if self.faulty else "fine"
        if fate == "refused":
            raise Refused
        if fate == "late":
            self.in_flight.append((self.now + self.rng.uniform(0, IN_FLIGHT - 0.01), order, key))
        reply = self.land(order, key) if fate in ("fine", "reply lost") else None
        if fate != "fine":
            raise TimeoutError
        return reply

    def arrive(self, order):
        steps = self.node.__guardednodes__.run({"order": order}, lambda: self.send(order, current_key()))
        self.workers.append({"order": order, "run": Run(steps, self.ledger._backend, None), "wakes": None})

    def step(self, worker):
        run = worker["run"]
        if not isinstance(run.pending, Sleep):
            run.step()
        elif worker["wakes"] is None:
            worker["wakes"] = self.now + run.pending.seconds
        elif self.now >= worker["wakes"]:
            worker["wakes"] = None
            run.resume(None)
        if run.pending is None:
            self.workers.remove(worker)
            try:
                assert [run.outcome()["receipt"]] == self.applied[worker["order"]], "reported, but not done"
            except (GuardError, Refused, TimeoutError):
                return False
            return True

    def crash(self, worker):
        op = worker["run"].pending
        self.crashed_at.add(op.step if isinstance(op, Write) else type(op).__name__)
        worker["run"].release()
        self.workers.remove(worker)

    def about_to_send(self, worker):
        op = worker["run"].pending
        return (isinstance(op, Write) and op.step == "intent") or isinstance(op, Act)

    def pass_time(self, seconds):
        """No lease is renewed, so a long step expires them all."""
        for worker in list(self.workers):
            while self.about_to_send(worker) and not self.may_freeze_before_send:
                self.step(worker)
        end = self.now + seconds
        for send in sorted(self.in_flight):
            if send[0] <= end:
                self.now = send[0]
                self.in_flight.remove(send)
                self.land(*send[1:])
        self.now = end

    def person_looks(self):
        """They tell the truth, once nothing is on its way."""
        if not self.in_flight and not any(map(self.about_to_send, self.workers)):
            for entry in self.ledger.entries(name=self.name, status="in_doubt"):
                with patch("guardednodes._drivers.run.time", wraps=time, sleep=self.pass_time):  # for its watch
                    refusal = attempt(self.ledger.resolve, entry, self.truth(entry.parts[0]))
                assert not isinstance(refusal, Exception) or "has moved on" in str(refusal)  # during the watch

    def run(self):
        for _ in range(120):
            roll = self.rng.random()
            if not self.workers or (roll < 0.12 and len(self.workers) < 4):
                self.arrive(self.rng.choice("AAB"))
            elif roll < 0.8:
                self.step(self.rng.choice(self.workers))
            elif roll < 0.87:
                self.crash(self.rng.choice(self.workers))
            elif roll < 0.98:
                self.pass_time(self.rng.choice([0.3, 5, LEASE + 1, 75]))
            else:
                self.person_looks()
        for entry in self.ledger.entries(name=self.name, status="done"):
            assert [entry.update["receipt"]] == self.applied[entry.parts[0]], "recorded, but not done"

        self.faulty = False  # from here on, each order must get done
        self.drain()
        self.pass_time(IN_FLIGHT)
        self.person_looks()
        for order in self.applied:
            self.arrive(order)
            assert self.drain(), "an effect was lost"

    def drain(self):
        succeeded = None
        while self.workers:
            for worker in list(self.workers):
                succeeded = self.step(worker)
            if self.workers and all(worker["wakes"] for worker in self.workers):
                self.pass_time(2)
        return succeeded


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("as_other_processes")
@pytest.mark.slow
def test_no_effect_is_repeated_or_falsely_reported(kind, tmp_path, caplog):
    caplog.set_level(logging.CRITICAL, "guardednodes")
    crashed_at, events = set(), set()
    ledger = SQLiteLedger(tmp_path / "l.db", lease=timedelta(seconds=LEASE))
    ledger._backend.leases.renew = lambda lease, record: None
    for seed in range(300):
        simulation = Simulation(seed, ledger, **KINDS[kind])
        simulation.run()
        assert [len(receipts) for receipts in simulation.applied.values()] == [1, 1], f"seed {seed}"
        crashed_at |= simulation.crashed_at
    for entry in ledger.entries():
        events |= {event["event"] for event in entry.history}
    assert crashed_at >= {"Read", "intent", "Act", "outcome", "doubt", "Sleep"}
    assert events >= {"lost", "refused", "applied", "not_applied"}
