"""Makes the files in `dumps`: each release leaves work in many states, on each database.

Run it as `PYTHONPATH=tests python tests/upgrades/make_dumps.py`, and only to add a release. A dump is never edited.
"""

import contextlib
import json
import re
import sqlite3
import subprocess
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from support import postgres
from versions import RELEASES, Version, Worker, released_source

from guardednodes import idempotency_key

DUMPS = Path(__file__).with_name("dumps")
SCHEMA = "dumped_ledger"


def as_json(survey):
    return json.loads(json.dumps(survey, default=repr))


def leave_work(worker):
    """Each order has a thread of its own name."""

    def deliver(graph, order, thread=None, **faults):
        faults = {side: {f"{change}{order}": it for change, it in fault.items()} for side, fault in faults.items()}
        return worker.deliver(graph, thread or order, order_id=order, **faults)

    deliver("plain", "pruned")
    worker.prune()
    worker.succeed_late()
    for order in ("done", "redone"):
        deliver("plain", order)
    worker.redo(idempotency_key("a", "redone"))
    deliver("plain", "refused", before={"+a": "refuse"})
    deliver("plain", "denied", before={"+a": "disconnect"})
    worker.say_not_applied(idempotency_key("a", "denied"))
    for order in ("doubt", "settled"):
        deliver("plain", order, after={"+a": "disconnect"})
        deliver("plain", order, f"{order} again")
    worker.say_applied(idempotency_key("a", "settled"), {"receipts": ["by hand"]})
    deliver("looks up", "killed", after={"+a": "kill"})
    deliver("plan", "undoing", before={"+c": "refuse"}, after={"-b": "kill"})
    deliver("staging plan", "staged", before={"!b": "kill"})
    deliver("plan", "mirrored")
    deliver("mirror", "mirrored", "mirror")
    for _ in range(45):  # enough for a history to be folded
        deliver("plain", "tried often", before={"+a": "refuse"})
    worker.ask_to_pay("turn-1", "call-1", after={"+pay": "disconnect"})


def dump_of(where):
    if "schema" not in where:
        with contextlib.closing(sqlite3.connect(where["path_or_url"])) as db:
            return "\n".join(db.iterdump()) + "\n"
    command = [postgres.find("pg_dump"), "--inserts", "--no-owner", "--schema", SCHEMA, where["path_or_url"]]
    return re.sub(
        r"(?m)^(--.*|SET .*|\\.*|SELECT pg_catalog.set_config.*|)\n", "", subprocess.check_output(command, text=True)
    )


def main():
    for release in RELEASES:
        for database in ("sqlite", "postgres"):
            with tempfile.TemporaryDirectory() as name, postgres.server() as server:
                folder, version = Path(name), Version(released_source(release, Path(name)))
                where = {"path_or_url": server.url, "schema": SCHEMA}
                where = {"path_or_url": folder / "effects.db"} if database == "sqlite" else where
                leave_work(worker := Worker(version, folder, where, lease=timedelta(seconds=2)))
                time.sleep(2)
                sent = (folder / "far-end.jsonl").read_text()
                expected = json.dumps({"survey": as_json(worker.survey()), "far end": sent})
                (DUMPS / f"{release}-{database}.json").write_text(f"{expected}\n")
                (DUMPS / f"{release}-{database}.sql").write_text(dump_of(where))
                version.close()


if __name__ == "__main__":
    main()
