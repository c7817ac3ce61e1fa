"""The far end and the people of one program. It keeps its books in a file, which outlives a kill."""

import json
import os
import sqlite3

from langgraph.checkpoint.sqlite import SqliteSaver
from support.savers import OnThreads


class Refused(Exception):
    """The far end did nothing."""


def answer_to(question):
    """Each question has an answer of its own, so one that goes astray is seen."""
    return {"text": f"answer to {question}"}


class World:
    """`by` is who is running the graph: "a person" or "recover". `setting` is what a person's last run was given."""

    def __init__(self, path, faults=()):
        self._path, self._faults = path, faults
        self.by, self.setting, self.control = "a person", None, None
        self.order = ""  # tells a second order on a thread from the first
        path.write_text("")

    def note(self, kind, *facts):
        with self._path.open("a") as books:
            books.write(json.dumps([kind, *facts]) + "\n")

    def rows(self, kind):
        return [row[1:] for row in map(json.loads, self._path.read_text().splitlines()) if row[0] == kind]

    def faults_left(self):
        struck = [number for number, _ in self.rows("fault")]
        return [(number, *fault) for number, fault in enumerate(self._faults) if number not in struck]

    def fault_for(self, name):
        """The effect's next fault, which is spent from now on."""
        for number, of, kind in self.faults_left():
            if of == name:
                self.note("fault", number, name)
                return kind
        return None

    def send(self, name, key, text, *, dedupes):
        if not (dedupes and self.sent_under(key)):
            self.note("sent", name, key, text)

    def sent_under(self, key):
        return next(((name, text) for name, sent, text in self.rows("sent") if sent == key), None)

    def effects(self):
        return sorted((name, text) for name, _, text in self.rows("sent"))


class DiskSaver(OnThreads, SqliteSaver):
    """For a program that is killed. After `close`, its process can fork."""

    def __init__(self, path):
        self._path, self._connections = path, {}
        super().__init__(None)

    @property
    def conn(self):
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = sqlite3.connect(self._path, check_same_thread=False)
        return self._connections[os.getpid()]

    @conn.setter
    def conn(self, value):
        pass

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()
