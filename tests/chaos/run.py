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

from support import postgres
from support.processes import eventually

from guardednodes import open_ledger
from guardednodes._model.predicates import UNFINISHED, UNSETTLED

from .far_end import Books
from .jobs import LEASE, SHAPES
from .stores import STORES
from .workers import WORKERS, Fleet

OF_WORKERS = {"kill": 20, "freeze": 12}


class Result(NamedTuple):
    faults: Counter
    jobs: int
    landings: int
    doubts: int  # entries whose holder was lost
    excused: list  # jobs that a holder frozen past its lease put wrong, and that `check` lists
    reopened: list  # jobs whose commit or rollback lost its last, unsynced write to a crash, and that `check` lists
    # Jobs with a thread that went on unknown to the ledger, and that `check` still lists.
    # The ledger was out of reach just then, or the thread's resume never came back to the undo that it had died in.
    passed: list
    problems: list


class Faults:
    """Those of the workers. It gives False if it found nothing to strike."""

    def __init__(self, rng, fleet):
        self._rng, self._fleet = rng, fleet
        self._thaws = [0.0] * WORKERS
        self._frozen = set()
        self.long_freezes = []  # (pid, when it ended)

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


def run(store_name, count, seed, progress=lambda faults: None):
    """The seed fixes the order of the faults, though not what they hit. Every kind comes first, once."""
    rng, struck = random.Random(seed), Counter()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(postgres.server())
        store = STORES[store_name](rng, lambda seconds: faults.wait(seconds))
        store.start(stack, server)
        books = Books(Path(stack.enter_context(tempfile.TemporaryDirectory()), "books"))
        ledger = stack.enter_context(open_ledger(store.own_url))
        ledger.get("0")
        stack.callback((fleet := Fleet(store.url, server.url, books)).stop)
        faults, weights = Faults(rng, fleet), OF_WORKERS | store.weights
        eventually(lambda: any(fleet.finished))
        while struck.total() < count or len(struck) < len(weights):
            fleet.replace_the_dead()
            untried = [kind for kind in weights if kind not in struck]
            kind = rng.choice(untried) if untried else rng.choices(list(weights), list(weights.values()))[0]
            if getattr(faults if kind in OF_WORKERS else store, kind.replace(" ", "_"))() is not False:
                struck[kind] += 1
                progress(struck)
            faults.wait(rng.uniform(0, 0.5))
        store.heal()
        jobs, deadline = fleet.take_no_more(), time.monotonic() + 180
        while any(worker.is_alive() for worker in fleet.workers) and time.monotonic() < deadline:
            faults.wait(0.1)
        return _audit(struck, jobs, fleet, books, ledger, faults, store.crashes)


def _audit(struck, jobs, fleet, books, ledger, faults, crashes):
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
    passed = set()
    for entry in ledger.check():
        id = entry.parts[0]
        if entry.alert:
            continue
        if entry.decision and any(abs(ended.get(id, 0) - crash) < 1 for crash in crashes):
            reopened.add(id)
        elif _lists_only_threads_that_left(entry, fleet, ledger):
            passed.add(id)
        else:
            left = f"{entry.status}, {entry.decision}, with threads {entry.stopped_threads}"
            problems.append(f"{entry.name}{entry.parts} is left {left}: {entry.history}")
    doubts = sum(any(event["event"] == "lost" for event in entry.history) for entry in ledger.entries())
    return Result(struck, len(jobs), landings, doubts, excused, sorted(reopened), sorted(passed), problems)


def _lists_only_threads_that_left(entry, fleet, ledger):
    is_settled = entry.status not in UNSETTLED and entry.decision not in UNFINISHED
    return is_settled and all(fleet.has_left(thread, ledger) for thread in entry.stopped_threads)


def _is_right(rows, *, stands):
    """Dos and undos take turns, and the effect ends up standing or not."""
    standing = [0, *accumulate(1 if row["verb"] == "do" else -1 for row in rows)]
    return set(standing) <= {0, 1} and standing[-1] == stands


def _had_a_stray(starts, long_freezes):
    """One of the job's sends began in a worker that was frozen past its lease before it could have landed."""
    longest = 2.5 * LEASE + 2 * LEASE + 1
    return any(pid == it["pid"] and -1 < thawed - it["at"] < longest for it in starts for pid, thawed in long_freezes)
