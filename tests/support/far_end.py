"""A far end that keeps its own books, in a file that processes share and that outlives a kill."""

import fcntl
import json

from guardednodes import Applied, NotApplied


class FarEnd:
    def __init__(self, path):
        self.path = path
        path.touch()
        self.before = []  # faults: each send takes the next one, and calls it before it acts
        self.after = []  # ... or after

    def rows(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    @property
    def effects(self):
        return [row["what"] for row in self.rows()]

    @property
    def keys(self):
        return [row["key"] for row in self.rows()]

    def send(self, what, key=None, *, dedupe=False):
        _strike(self.before)
        with self.path.open("a") as books:
            fcntl.flock(books, fcntl.LOCK_EX)
            keys = self.keys
            if not (dedupe and key in keys):
                books.write(json.dumps({"what": what, "key": key}) + "\n")
        _strike(self.after)
        return f"rcpt-{keys.index(key) + 1 if dedupe and key in keys else len(keys) + 1}"

    def reconcile(self, entry):
        keys = self.keys
        return Applied({"receipt": f"rcpt-{keys.index(entry.key) + 1}"}) if entry.key in keys else NotApplied()


def _strike(faults):
    fault = faults.pop(0) if faults else None
    if isinstance(fault, BaseException):
        raise fault
    if fault:
        fault()
