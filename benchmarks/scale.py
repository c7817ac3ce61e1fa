"""A large ledger: the cost of a call, and the memory of the commands that scan it."""

from __future__ import annotations

import contextlib
import logging
import random
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

from guardednodes import guarded_node, idempotency_key, open_ledger

from .arms import BATCH, Setting, effect, effects, orders
from .measures import Section, settings
from .timing import Effort, Verdict, at_most, interleave, table

OPEN = 100  # entries, for `check` to find
COMMANDS = {"list": ["list"], "check": ["check"], "prune": ["prune", "--older-than", "1h"]}
# The kernel's own high-water mark. getrusage would include this process, from before the exec.
MEASURED = """
import re, sys
from guardednodes._cli.main import main
status = main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
sys.exit(status)
"""


def fill(location: str, schema: str | None, name: str, id: str, size: int) -> None:
    """Copy the entry with this id until the table has so many, each a day old, under a key and a thread of its own."""
    db: Any = psycopg.connect(location) if schema else sqlite3.connect(location)
    entries = f"{schema}.{name}" if schema else name
    with contextlib.closing(db):
        cursor = db.execute(f"SELECT * FROM {entries} WHERE id = '{id}'")
        model = dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))
        model.pop("seq", None)
        names = ", ".join(f'"{name}"' for name in model)

        def rows() -> Iterator[list[Any]]:
            for number in range(db_size, size):
                key, at = idempotency_key("bench.charge", number), model["updated_at"] - 86400 + number / 1000
                row = {**model, "thread_id": f"thread {number}", "created_at": at, "updated_at": at}
                yield [it.replace(id, key) if type(it) is str else it for it in row.values()]

        (db_size,) = db.execute(f"SELECT count(*) FROM {entries}").fetchone()
        if schema:
            with db.cursor().copy(f"COPY {entries} ({names}) FROM STDIN") as copy:
                for row in rows():
                    copy.write_row(row)
            db.commit()
            db.autocommit = True
            db.execute(f"VACUUM ANALYZE {entries}")
            db.execute("CHECKPOINT")
        else:
            db.execute("PRAGMA cache_size = -200000")
            db.executemany(f"INSERT INTO {entries} ({names}) VALUES ({', '.join('?' * len(model))})", rows())
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Filled:
    """A ledger with this many settled entries, each a copy of a real one."""

    def __init__(self, setting: Setting, size: int) -> None:
        self.size, self._setting = size, setting
        self._where = [setting.location(f"scale-{size}"), *(["--schema", f"s{size}"] if setting.url else [])]
        ledger = setting.stack.enter_context(open_ledger(self._where[0], schema=f"s{size}" if setting.url else None))
        self._ledger = ledger
        self.node = guarded_node(effect, name="bench.charge", key="order_id", request=(), ledger=ledger)
        self.node({"order_id": 0})
        fill(
            self._where[0],
            f"s{size}" if setting.url else None,
            "guardednodes_entries_v2",
            idempotency_key("bench.charge", 0),
            size,
        )

    def calls(self) -> tuple[float, float]:
        """The replays are of old entries from anywhere in the ledger."""
        first, before = self._setting.each(self.node, orders()), effects[0]
        replay = self._setting.each(self.node, [{"order_id": random.randrange(self.size)} for _ in range(BATCH)])
        if effects[0] != before:
            raise RuntimeError("a replay acted")
        return first, replay

    def leave_doubts(self) -> None:
        node = guarded_node(lambda state: 1 / 0, name="bench.doubt", key="order_id", request=(), ledger=self._ledger)
        for number in range(OPEN):
            with contextlib.suppress(ZeroDivisionError):
                node({"order_id": number})

    def check(self) -> list[float]:
        began = time.perf_counter()
        if len(list(self._ledger.check())) != OPEN:
            raise RuntimeError("check missed a doubt")
        return [time.perf_counter() - began]

    def command(self, args: list[str]) -> tuple[float, float, float]:
        """Its peak MB, its seconds, and the slowest guarded call that was made meanwhile."""
        command = [sys.executable, "-c", MEASURED, *args, "--ledger", *self._where]
        began, slowest = time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                slowest = max(slowest, self._setting.each(self.node, [{"order_id": uuid.uuid4()}]))
                time.sleep(0.02)
            said = process.communicate()[1]
        if process.returncode != (args == COMMANDS["check"]):  # which finds the doubts
            raise RuntimeError(said)
        return int(said.split()[-1]) / 1024, time.perf_counter() - began, slowest


def scale(folder: Path, postgres: str, effort: Effort) -> Section:
    call_rows, command_rows, verdicts = [], [], []
    logging.getLogger("guardednodes").setLevel(logging.ERROR)  # or each doubt that it plants is logged
    for url in (None, postgres):
        with settings(folder, url, False) as (label, setting):
            label = label.partition(",")[0]
            small, middle, large = (Filled(setting, size) for size in (1000, effort.entries // 10, effort.entries))
            # A short warm-up, so that the small ledger stays small.
            brief = effort._replace(warm_up=0.2)
            for ledger in (small, middle, large):
                ledger.leave_doubts()
            checks = interleave({"small": small.check, "large": large.check}, brief)
            found = interleave({"small": small.calls, "large": large.calls}, brief)
            limits = {"first call": 1.25, "replay": 1.25, f"`check` with {OPEN} open": 2}
            for column, (what, limit) in enumerate(limits.items()):
                few, many = ((found[size] + checks[size])[column] for size in ("small", "large"))
                call_rows.append([f"{what}, {label}", few.micros(), many.micros()])
                verdicts.append(at_most(f"{what} at {large.size:,} entries, against 1,000: {label}", limit, many, few))
            peaks = []
            for name, args in COMMANDS.items():
                (before, _, _), (peak, took, slowest) = middle.command(args), large.command(args)
                peaks.append((peak, peak - before))
                command_rows.append(
                    [f"`{name}`, {label}", f"{before:.0f}", f"{peak:.0f}", f"{took:.0f}", f"{slowest * 1e3:.0f}"]
                )
            peak, growth = map(max, zip(*peaks, strict=True))
            target, result = "under 200 MB, no growth (2 MB)", f"{peak:.0f} MB, {growth:+.1f}"
            verdicts.append(Verdict(f"`list`, `check` and `prune`: {label}", target, result, peak < 200 and growth < 2))
    sizes = [f"MB at {ledger.size:,}" for ledger in (middle, large)]
    tables = [
        table(["µs", "from 1,000 entries", f"from {large.size:,}"], call_rows),
        table(["command", *sizes, "seconds", "slowest guarded call meanwhile, ms"], command_rows),
    ]
    return "\n\n".join(tables), verdicts
