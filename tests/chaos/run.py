"""The faults, and the audit of the far end's books that follows them."""

import contextlib
import os
import random
import signal
import tempfile
import time
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import psycopg
from support import postgres
from support.processes import eventually
from support.proxy import Proxy, line_of

from guardednodes import PostgresLedger

from .far_end import Books
from .jobs import LEASE, SHAPES
from .workers import WORKERS, Fleet

WEIGHTS = {
    "kill": 20,
    "freeze": 12,
    "lost reply": 25,
    "silence": 12,
    "reset": 12,
    "delay": 10,
    "outage": 3,
    "lock": 3,
    "postgres crash": 3,
}


class Result(NamedTuple):
    faults: Counter
    jobs: int
    landings: int
    doubts: int  # entries whose holder was lost
    excused: list  # jobs that a holder frozen past its lease put wrong, and that `check` lists
    reopened: list  # jobs whose commit or rollback lost its last, unsynced write to a crash, and that `check` lists
    problems: list


class Faults:
    """Each method is one. It gives False if it found nothing to strike."""

    def __init__(self, rng, fleet, server, proxy):
        self._rng, self._fleet, self._server, self._proxy = rng, fleet, server, proxy
        self._thaws = [0.0] * WORKERS
        self._frozen = set()
        self.long_freezes = []  # (pid, when it ended)
        self.crashes = []

    def wait(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for number in [number for number in self._frozen if self._thaws[number] <= time.monotonic()]:
                os.kill(self._fleet.workers[number].pid, signal.SIGCONT)
                self._frozen.remove(number)
            time.sleep(0.01)

    def kill(self):
        """A worker that has been frozen is first left to report, since no ledger can list what it is never told."""
        fleet = self._fleet
        free = [n for n in range(WORKERS) if all(fleet.began[slot] >= self._thaws[n] for slot in fleet.slots_of(n))]
        return bool(free) and fleet.restart(self._rng.choice(free))

    def freeze(self):
        if len(self._frozen) >= 2:
            return False
        number = self._rng.choice([number for number in range(WORKERS) if number not in self._frozen])
        seconds, pid = self._rng.choice([0.1, 0.1, 2.5]) * LEASE, self._fleet.workers[number].pid
        os.kill(pid, signal.SIGSTOP)
        self._frozen.add(number)
        self._thaws[number] = time.monotonic() + seconds
        if seconds > LEASE:
            self.long_freezes.append((pid, self._thaws[number]))

    def lost_reply(self):
        dropped = self._proxy.count("dropped")
        marker = self._rng.choice([line_of("intent"), line_of("succeeded"), rb"\"event\":"])
        self._proxy.lose_reply(marker, self._rng.choice(["cut", "cut", "silence"]))
        for _ in range(20):
            self.wait(0.05)
            if self._proxy.count("dropped") > dropped:
                return True
        return False

    def silence(self):
        self._proxy.silence()

    def reset(self):
        self._proxy.heal(deliver=self._rng.random() < 0.5)  # what silent connections were holding may yet arrive
        self._proxy.cut()

    def delay(self):
        self._proxy.set_delay(self._rng.uniform(0.003, 0.04))
        self.wait(0.3)
        self._proxy.set_delay(0)

    def outage(self):
        self._proxy.silence(new_too=True)
        self.wait(self._rng.uniform(1.1, 1.6) * LEASE)
        self._proxy.heal(deliver=self._rng.random() < 0.5)

    def lock(self):
        with psycopg.connect(self._server.url) as connection:
            connection.execute("SET lock_timeout = '200ms'")  # a frozen worker may be in a transaction
            try:
                connection.execute("LOCK TABLE guardednodes_entries_v2 IN EXCLUSIVE MODE")
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return False
            self.wait(1.2 * LEASE)

    def postgres_crash(self):
        self._thaw_short_freezes()
        self.crashes.append(time.monotonic())
        self._server.crash()
        self._server.start()

    def _thaw_short_freezes(self):
        """Or the time that a restart takes would make long ones of them."""
        self.wait(0.1 * LEASE + 0.02)


def run(count, seed, progress=lambda faults: None):
    """The seed fixes the order of the faults, though not what they hit. Every kind comes first, once."""
    rng, struck = random.Random(seed), Counter()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(postgres.server())
        proxy = stack.enter_context(Proxy(server.url))
        books = Books(Path(stack.enter_context(tempfile.TemporaryDirectory()), "books"))
        ledger = stack.enter_context(PostgresLedger(server.url))
        ledger.get("0")
        stack.callback((fleet := Fleet(proxy.url, server.url, books)).stop)
        faults = Faults(rng, fleet, server, proxy)
        eventually(lambda: any(fleet.finished))
        while struck.total() < count or len(struck) < len(WEIGHTS):
            fleet.replace_the_dead()
            untried = [kind for kind in WEIGHTS if kind not in struck]
            kind = rng.choice(untried) if untried else rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
            if getattr(faults, kind.replace(" ", "_"))() is not False:
                struck[kind] += 1
                progress(struck)
            faults.wait(rng.uniform(0, 0.5))
        proxy.heal()
        jobs, deadline = fleet.take_no_more(), time.monotonic() + 180
        while any(worker.is_alive() for worker in fleet.workers) and time.monotonic() < deadline:
            faults.wait(0.1)
        return _audit(struck, jobs, fleet, books, ledger, faults)


def _audit(struck, jobs, fleet, books, ledger, faults):
    problems = [f"job {note['job']} raised {note['text']}" for note in books.notes("crashes")]
    errors = {note["job"]: note["text"] for note in books.notes("errors")}
    listed = {entry.parts[0] for entry in ledger.check()}
    starts, reported, excused, landings = {}, {}, [], 0
    for note in books.notes("starts"):
        starts.setdefault(note["job"], []).append(note)
    for note in books.notes("successes"):
        reported.setdefault(note["job"], set()).update(note["receipts"].values())
    for job in jobs:
        (shape, far), id = job.kind, str(job)
        rows = {effect: books.rows(id, effect) for effect in SHAPES[shape]}
        landings += sum(map(len, rows.values()))
        if min(fleet.finished[job.pair :: len(fleet.limits)]) == job.number:
            problems.append(f"job {id} ({shape}, {far}) never finished: {errors.get(id)}")
        if false := reported.get(id, set()) - {row["receipt"] for found in rows.values() for row in found}:
            problems.append(f"job {id} reported {false}, which never happened")
        if wrong := [found for found in rows.values() if not _is_right(found, stands=shape != "doomed")]:
            is_covered = far == "dedupes" and shape in ("node", "tool")  # with no undo, it keeps one key
            if is_covered or not _had_a_stray(starts.get(id, []), faults.long_freezes):
                problems.append(f"job {id} ({shape}, {far}) has {wrong}")
            elif id not in listed:
                problems.append(f"job {id} ({shape}, {far}) has {wrong} from a frozen worker, and check is silent")
            else:
                excused.append(id)
    ended, reopened = {note["job"]: note["at"] for note in books.notes("successes")}, set()
    for entry in ledger.check():
        id = entry.parts[0]
        if entry.alert:
            continue
        if entry.decision and any(abs(ended.get(id, 0) - crash) < 1 for crash in faults.crashes):
            reopened.add(id)
        else:
            problems.append(f"{entry.name}{entry.parts} is left {entry.status}, {entry.decision}: {entry.history}")
    doubts = sum(any(event["event"] == "lost" for event in entry.history) for entry in ledger.entries())
    return Result(struck, len(jobs), landings, doubts, excused, sorted(reopened), problems)


def _is_right(rows, *, stands):
    """Dos and undos take turns, and the effect ends up standing or not."""
    standing = [0, *accumulate(1 if row["verb"] == "do" else -1 for row in rows)]
    return set(standing) <= {0, 1} and standing[-1] == stands


def _had_a_stray(starts, long_freezes):
    """One of the job's sends began in a worker that was frozen past its lease before it could have landed."""
    longest = 2.5 * LEASE + 2 * LEASE + 1
    return any(pid == it["pid"] and -1 < thawed - it["at"] < longest for it in starts for pid, thawed in long_freezes)
