"""The fleet. Each worker has slots, and each job is delivered to two slots, on different workers, until both finish."""

import asyncio
import contextlib
import faulthandler
import logging
import re
import socket
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from support.modes import thread
from support.processes import FORK, start

from guardednodes import EffectUndone, GuardError, RolledBack, open_ledger, recover

from .jobs import LEASE, Graphs, Job

WORKERS, SLOTS = 6, 3
PAIRS = WORKERS * SLOTS // 2


def _is_async(worker):
    return bool(worker % 2)


class Fleet:
    """The queue is in shared memory, which a kill can't damage."""

    def __init__(self, ledger_url, checkpoints_url, books):
        self._ledger_url, self._checkpoints_url, self._books = ledger_url, checkpoints_url, books
        self.finished = FORK.RawArray("i", 2 * PAIRS)  # how many jobs each slot has finished
        self.rounds = FORK.RawArray("i", 2 * PAIRS)  # how many times it has started one afresh
        self.began = FORK.RawArray("d", 2 * PAIRS)  # when its present try began
        self.limits = FORK.RawArray("i", [10**9] * PAIRS)
        with PostgresSaver.from_conn_string(checkpoints_url) as saver:
            saver.setup()
        self.workers = [start(self._work, number) for number in range(WORKERS)]
        self.person = start(self._settle_doubts)

    def restart(self, number):
        self.workers[number].kill()
        self.workers[number].join()
        self.workers[number] = start(self._work, number)

    def replace_the_dead(self):
        """No worker should end by itself while there are jobs."""
        for number, worker in enumerate(self.workers):
            if worker.exitcode is not None:
                self._books.note("crashes", job="any", text=f"exit status {worker.exitcode} in worker {number}")
                self.restart(number)

    def slots_of(self, number):
        return range(number * SLOTS, (number + 1) * SLOTS)

    def take_no_more(self):
        """Gives all the jobs that there will have been."""
        for pair in range(PAIRS):
            self.limits[pair] = max(self.finished[pair], self.finished[pair + PAIRS]) + 2
        return [Job(pair, number) for pair in range(PAIRS) for number in range(self.limits[pair])]

    def stop(self):
        for process in [*self.workers, self.person]:
            process.kill()
            process.join()

    def has_left(self, name, ledger):
        """Whether `recover` finds that this listed thread has left the step that it stopped in."""
        pair, number, slot = map(int, re.findall(r"\d+", name)[:3])
        with PostgresSaver.from_conn_string(self._checkpoints_url) as saver:
            graph = Graphs(ledger, self._books, _is_async(slot // SLOTS)).compile(Job(pair, number), saver)
            (row,) = (row for row in recover(graph, dry_run=True) if row.thread_id == name)
        return row.outcome == "gone_on" or "no longer pending" in row.why  # its run ended in an error

    def _ledger(self):
        logging.disable()
        return open_ledger(self._ledger_url, lease=timedelta(seconds=LEASE))

    def _work(self, number):
        faulthandler.enable(2)
        if number % 3:  # as if on a host of its own, so that only its lease tells of its death
            host = uuid.uuid4().hex
            socket.gethostname = lambda: host
        is_async, slots = _is_async(number), self.slots_of(number)
        graphs = Graphs(self._ledger(), self._books, is_async)

        async def on_a_loop():
            await asyncio.gather(*(self._serve_async(graphs, slot) for slot in slots))

        if is_async:
            return asyncio.run(on_a_loop())
        with ThreadPoolExecutor(SLOTS) as threads:
            list(threads.map(lambda slot: self._serve(graphs, slot), slots))

    def _serve(self, graphs, slot):
        for job, config in self._deliveries(slot):
            with self._trying(slot, job) as succeed, PostgresSaver.from_conn_string(self._checkpoints_url) as saver:
                graph = graphs.compile(job, saver)
                succeed(graph.invoke(None if graph.get_state(config).next else job.input(), config))
            time.sleep(0.05)

    async def _serve_async(self, graphs, slot):
        for job, config in self._deliveries(slot):
            with self._trying(slot, job) as succeed:
                async with AsyncPostgresSaver.from_conn_string(self._checkpoints_url) as saver:
                    graph = graphs.compile(job, saver)
                    succeed(await graph.ainvoke(None if (await graph.aget_state(config)).next else job.input(), config))
            await asyncio.sleep(0.05)

    def _deliveries(self, slot):
        while self.finished[slot] < self.limits[slot % PAIRS]:
            self.began[slot], job = time.monotonic(), Job(slot % PAIRS, self.finished[slot])
            yield job, thread(f"{job} for slot {slot}, round {self.rounds[slot]}")

    @contextlib.contextmanager
    def _trying(self, slot, job):
        def succeed(state):
            self._books.note("successes", job=str(job), receipts=job.receipts(state))
            self.finished[slot] += 1

        try:
            yield succeed
        except (RolledBack, EffectUndone) as error:
            if isinstance(error, RolledBack) and job.kind[0] == "doomed":
                self._books.note("successes", job=str(job), receipts={})
                self.finished[slot] += 1
            self.rounds[slot] += 1
        except (GuardError, psycopg.Error) as error:  # the latter is the checkpointer's
            self._books.note("errors", job=str(job), kind=type(error).__name__, text=str(error))
        except Exception:
            self._books.note("crashes", job=str(job), text=traceback.format_exc())
            self.rounds[slot] += 1

    def _settle_doubts(self):
        """A truthful person, for the doubts that the workers have stopped on."""
        ledger = self._ledger()
        while True:
            with contextlib.suppress(GuardError):
                for entry in ledger.check():
                    has_stopped = ".plain." in entry.name or entry.alert or entry.decision  # a rollback never re-sends
                    if entry.status == "in_doubt" and entry.error and has_stopped:
                        with contextlib.suppress(GuardError):
                            ledger.resolve(entry, self._books.look_up(entry), reason="looked")
            time.sleep(0.3)
