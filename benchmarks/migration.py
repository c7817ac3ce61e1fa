"""`guardednodes migrate` on a large ledger: a dump of the last release's, with a settled entry copied many times."""

from __future__ import annotations

import contextlib
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import psycopg

from guardednodes import idempotency_key

from .measures import Section
from .scale import MEASURED, fill
from .timing import Effort, Verdict, table

DUMPS = Path(__file__).parents[1] / "tests/upgrades/dumps"


def _migrate(folder: Path, url: str | None, size: int) -> tuple[float, float]:
    """Its seconds, and its peak MB."""
    location, schema = url or str(folder / f"old-{size}.db"), f"old{size}" if url else None
    if schema:
        with psycopg.connect(location) as connection:
            connection.execute((DUMPS / "58f53c8-postgres.sql").read_text().replace("dumped_ledger", schema).encode())
    else:
        with contextlib.closing(sqlite3.connect(location)) as db:
            db.executescript(f"PRAGMA journal_mode = WAL; {(DUMPS / '58f53c8-sqlite.sql').read_text()}")
    fill(location, schema, "guardednodes_entries", idempotency_key("a", "done"), size)
    command = [
        sys.executable,
        "-c",
        MEASURED,
        "migrate",
        "--ledger",
        location,
        *(["--schema", schema] if schema else []),
    ]
    began = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True)
    if f"Migrated {size:,} entries" not in ended.stdout:
        raise RuntimeError(ended.stderr)
    return time.perf_counter() - began, int(ended.stderr.split()[-1]) / 1024


def migration(folder: Path, postgres: str, effort: Effort) -> Section:
    rows, verdicts, sizes = [], [], (effort.entries // 10, effort.entries)
    for label, url in (("SQLite", None), ("Postgres", postgres)):
        (_, before), (took, peak) = (_migrate(folder, url, size) for size in sizes)
        rows.append([label, f"{before:.0f}", f"{peak:.0f}", f"{took:.0f}"])
        result = f"{peak:.0f} MB, {peak - before:+.1f}"
        verdicts.append(Verdict(f"`migrate`: {label}", "no growth (5 MB)", result, peak - before < 5))
    return table(["`migrate`", *(f"MB at {size:,}" for size in sizes), f"seconds at {sizes[1]:,}"], rows), verdicts
