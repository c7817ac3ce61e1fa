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
from itertools import chain
from pathlib import Path
from typing import Any

import psycopg

from guardednodes import LedgerError, guarded_node, idempotency_key, open_ledger
from guardednodes._model import search

from .arms import BATCH, Setting, effect, effects, orders
from .measures import Section, settings
from .timing import Effort, Verdict, at_most, interleave, table

OPEN = 100  # entries, for `check` to find
EACH_OWNER = 10  # entries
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
    """Copy the entry with this id until the table has so many, each a day old, under a key and a thread of its own.

    In the present format each also gets its key's part, the mark that finds it by that, and an owner.
    """
    db: Any = psycopg.connect(location, autocommit=True) if schema else sqlite3.connect(location)
    prefix = f"{schema}." if schema else ""

    def insert(table: str, rows: Iterator[dict[str, Any]]) -> None:
        first = next(rows)
        names, values = ", ".join(f'"{it}"' for it in first), (list(row.values()) for row in chain([first], rows))
        if schema:
            with db.cursor().copy(f"COPY {prefix}{table} ({names}) FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
            db.execute(f"VACUUM ANALYZE {prefix}{table}")
            db.execute("CHECKPOINT")
        else:
            db.execute("PRAGMA cache_size = -200000")
            db.executemany(f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(first))})", values)
            db.commit()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def place(number: int) -> search.Place:
        return search.Place(model["updated_at"] - 86400 + number / 1000, idempotency_key("bench.charge", number))

    def entry(number: int) -> dict[str, Any]:
        at, key = place(number)
        row = {**model, "thread_id": f"thread {number}", "created_at": at, "updated_at": at}
        if "owner" in row:
            row |= {"owner": f"owner {number // EACH_OWNER}", "fields": row["fields"].replace('"0\\"', f'"{number}\\"')}
        return {column: it.replace(id, key) if type(it) is str else it for column, it in row.items()}

    def mark(number: int) -> dict[str, Any]:
        return {"id": search.id_at(search.start_of("key", str(number)), place(number)), "value": "", "updated_at": 0}

    with contextlib.closing(db):
        cursor = db.execute(f"SELECT * FROM {prefix}{name} WHERE id = '{id}'")
        model = dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))
        model.pop("seq", None)
        numbers = range(db.execute(f"SELECT count(*) FROM {prefix}{name}").fetchone()[0], size)
        insert(name, map(entry, numbers))
        if "owner" in model:
            insert("guardednodes_marks_v2", map(mark, numbers))


class Filled:
    """A ledger with this many settled entries, each a copy of a real one."""

    def __init__(self, setting: Setting, size: int, name: str = "scale") -> None:
        self.size, self._setting = size, setting
        location, schema = setting.location(f"{name}-{size}"), f"{name}{size}" if setting.url else None
        self._where = [location, *(["--schema", schema] if schema else [])]
        self.ledger = setting.stack.enter_context(open_ledger(location, schema=schema))
        self.node = guarded_node(effect, name="bench.charge", key="order_id", request=(), ledger=self.ledger)
        self.node({"order_id": 0})
        fill(location, schema, "guardednodes_entries_v2", idempotency_key("bench.charge", 0), size)

    def calls(self) -> tuple[float, float]:
        """The replays are of old entries from anywhere in the ledger."""
        first, before = self._setting.each(self.node, orders()), effects[0]
        replay = self._setting.each(self.node, [{"order_id": random.randrange(self.size)} for _ in range(BATCH)])
        if effects[0] != before:
            raise RuntimeError("a replay acted")
        return first, replay

    def leave_doubts(self) -> None:
        node = guarded_node(lambda state: 1 / 0, name="bench.doubt", key="order_id", request=(), ledger=self.ledger)
        for number in range(OPEN):
            with contextlib.suppress(ZeroDivisionError):
                node({"order_id": number})

    def check(self) -> list[float]:
        began = time.perf_counter()
        if len(list(self.ledger.check())) != OPEN:
            raise RuntimeError("check missed a doubt")
        return [time.perf_counter() - began]

    def command(self, args: list[str]) -> tuple[float, float, float]:
        """Its peak MB, its seconds, and the slowest guarded call that was made meanwhile."""
        command = [sys.executable, "-c", MEASURED, *args, "--ledger", *self._where]
        began, slowest = time.perf_counter(), 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                called = time.perf_counter()
                with contextlib.suppress(*[LedgerError] * (args[0] == "erase")):  # which can lock SQLite for long
                    self.node({"order_id": uuid.uuid4()})
                slowest = max(slowest, time.perf_counter() - called)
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
