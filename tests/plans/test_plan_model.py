"""Random plans, with a failure and a crash at random points, delivered up to three times at once."""

import logging
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.far_end import FarEnd
from support.modes import attempt, thread
from support.plans import JOB, Job, Refused, World

from guardednodes import Plan, RolledBack, SQLiteLedger
from guardednodes._drivers import run as drivers
from guardednodes._protocol.ops import Read

delivery = ContextVar("delivery", default=None)


class Crash(BaseException):
    """Raised for every op from the crash on, so the delivery records nothing more, as if it had died."""


class Chaos:
    """Shuffles the deliveries' ops with small delays, and stops a delivery for good at its chosen op."""

    def before(self, op):
        if (mine := delivery.get()) is not None:
            stalls = isinstance(op, Read) and mine["stalls"] and mine["stalls"].pop()
            time.sleep(0.2 if stalls else mine["rng"].choice([0, 0, 0, 0.001]))  # long enough to be overtaken
            mine["ops left"] -= 1
            if mine["ops left"] < 0:
                raise Crash

    def after(self, op, failed):
        pass


def ancestors(needs, name):
    return {step for need in needs[name] for step in (need, *ancestors(needs, need))}


def check_journal(journal, needs):
    standing = set()
    for sign, name in journal:
        if sign == "+":
            assert name not in standing, f"{name} was done twice"
            assert ancestors(needs, name) <= standing, f"{name} was done without what it needs"
            standing.add(name)
        else:
            assert name in standing, f"{name} was undone twice"
            standing.remove(name)
            assert not any(name in ancestors(needs, other) for other in standing), f"{name} was undone too early"
    return standing


def play(seed, world, mode):
    rng = random.Random(seed)
    names = "abcde"[: rng.randint(2, 5)]
    needs = {name: [other for other in names[:n] if rng.random() < 0.5] for n, name in enumerate(names)}
    steps = dict(zip(names, world.steps(names), strict=True))
    graph = Plan({steps[n]: [steps[need] for need in needs[n]] for n in names}).compile(
        Job, checkpointer=InMemorySaver()
    )
    faults, error = rng.choice([(world.before, Refused), (world.before, TimeoutError), (world.after, TimeoutError)])
    faults[f"+{rng.choice(names)}"] = [error() for _ in range(rng.choice([0, 1, 1, 1, 2, 9]))]
    crashed_in = set()

    def deliver(number):
        own = random.Random(f"{seed}/{number}")
        stalls = [True, *[False] * own.randint(1, len(names) + 1)] if number == 0 else []
        delivery.set(
            {"rng": own, "stalls": stalls, "ops left": own.randrange(16 * len(names)) if own.random() < 0.5 else 1e9}
        )
        time.sleep(number * own.choice([0, 0.02, 0.04]))
        try:
            return attempt(mode.invoke, graph, JOB, thread(str(number)))
        except Crash:
            crashed_in.add(
                "rollback" if any(entry.decision == "rolling_back" for entry in world.ledger.entries()) else "do"
            )
        delivery.set({"rng": own, "stalls": [], "ops left": 1e9})
        input, id = own.choice([(None, number), (JOB, number), (JOB, f"new {number}")])
        return attempt(mode.invoke, graph, input, thread(str(id)))

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(deliver, range(rng.choice([1, 2, 3, 3]))))
    standing = check_journal(world.far.effects, needs)
    succeeded = any(isinstance(result, dict) for result in results)
    # A step's own error passes on only where another delivery had committed by then.
    assert all(isinstance(result, (dict, RolledBack, error if succeeded else ())) for result in results), results
    assert standing == (set(names) if succeeded else set())
    assert world.contents == {f"{name}-1": b"+" for name in standing}
    abandoned = {str(number) for number in range(3) if graph.get_state(thread(number)).next}
    for listed in list(world.ledger.check()):  # what is left is a thread whose job was given to a new one
        assert set() < set(listed.stopped_threads) <= abandoned
        if (entry := world.ledger.get(listed.id)).stopped_threads:  # or it went with another entry of its step
            world.ledger.dismiss(entry, reason="another thread has finished its job")
    assert list(world.ledger.check()) == []
    return {"done" if succeeded else "restored", *crashed_in}


@pytest.mark.slow
def test_the_world_ends_fully_done_or_restored(mode, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.CRITICAL, "guardednodes")
    monkeypatch.setattr(drivers, "hook", Chaos())
    covered = set()
    for seed in range(60):
        with SQLiteLedger(tmp_path / f"{seed}.db") as ledger:
            try:
                covered |= play(seed, World(FarEnd(tmp_path / f"{seed}.jsonl"), ledger, mode), mode)
            except AssertionError as error:
                error.add_note(f"seed {seed}")
                raise
    assert covered == {"done", "restored", "do", "rollback"}
