"""Run the measures, print them, and with --write put them into docs/performance.md."""

from __future__ import annotations

import argparse
import os
import platform
import re
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

import psycopg

from tests.support import postgres

from . import chart, measures
from .agents import agents
from .crowd import crowd
from .migration import migration
from .on_call import on_call
from .profile import profile
from .scale import scale
from .servers import on_servers
from .timing import Effort, table
from .transactions import transactions

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = (
    "calls",
    "crowd",
    "transactions",
    "steps",
    "agents",
    "profile",
    "scale",
    "on-call",
    "servers",
    "migration",
    "plans",
    "import",
)


def hardware(url: str) -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    with psycopg.connect(url) as connection:
        server = (connection.info.parameter_status("server_version") or "").split()[0]
    packages = ", ".join(f"{name} {version(name)}" for name in ("langgraph", "dbos", "exactly-once", "psycopg"))
    return (
        f"Measured on {os.cpu_count()} cores ({cpu[1] if cpu else platform.machine()}), {platform.system()}, with "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, Postgres {server} on loopback, "
        f"{packages}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--quick", action="store_true", help="too short to trust: it only shows that all of it runs")
    parser.add_argument("--write", action="store_true", help="replace the figures in docs/performance.md")
    args = parser.parse_args()
    if args.write and args.quick:
        parser.error("a quick run is not fit to write down")
    if not postgres.find("initdb"):
        parser.error("the benchmarks start their own Postgres, and it is not installed")
    os.environ["LANGSMITH_TRACING"] = "false"
    effort = Effort(0.01, 2, 20_000) if args.quick else Effort(5, 40, 1_000_000)
    blocks, verdicts = {}, []
    with tempfile.TemporaryDirectory() as name, postgres.server() as server:
        folder, url = Path(name), server.url
        with psycopg.connect(url, autocommit=True) as connection:
            # If a table is analysed while nearly empty, whichever arm owns it scans it until the next analysis.
            connection.execute("ALTER DATABASE postgres SET enable_seqscan = off")
        blocks["hardware"] = hardware(url)
        found = measures.time_calls(folder, url, effort) if "calls" in args.only else {}
        sections = {
            "calls": lambda: measures.calls(found),
            "steps": lambda: measures.graph_steps(folder, effort),
            "agents": lambda: agents(folder, effort),
            "profile": lambda: profile(folder, url, effort),
            "crowd": lambda: crowd(folder, url, effort),
            "transactions": lambda: transactions(folder, url, effort),
            "plans": lambda: measures.plans(folder, effort),
            "import": lambda: measures.imports(folder, effort),
            "scale": lambda: scale(folder, url, effort),
            "on-call": lambda: on_call(folder, url, effort),
            "servers": lambda: on_servers(folder, effort),
            "migration": lambda: migration(folder, url, effort),
        }
        for section in (name for name in sections if name in args.only):
            blocks[section], judged = sections[section]()
            verdicts += judged
            print(blocks[section], end="\n\n", flush=True)
    rows = [[*verdict[:3], "met" if verdict.met else "**missed**"] for verdict in verdicts]
    print(table(["measure", "target", "result", ""], rows), blocks["hardware"], sep="\n\n")
    if args.write:
        page = (DOCS / "performance.md").read_text()
        for section, text in blocks.items():
            if f"<!-- {section} -->" not in page:
                continue
            before, rest = page.split(f"<!-- {section} -->\n")
            page = f"{before}<!-- {section} -->\n{text}\n{rest[rest.index('<!-- end -->') :]}"
        (DOCS / "performance.md").write_text(page)
        if found:
            chart.draw(found, DOCS / "performance.png")


main()
