"""The released code and today's, each in an interpreter of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from support import ROOT, missing

RELEASES = ["18bcd07", "58f53c8"]  # both wrote format 1


def released_source(commit, folder):
    try:
        archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        missing(f"The released code is taken from commit {commit}, which needs git and a full clone.")
    subprocess.run(["tar", "-xf", "-"], cwd=folder, input=archive.stdout, check=True)
    return folder / "src"


class Version:
    """Runs one job at a time, and opens the ledger anew for each, as a restarted worker does."""

    def __init__(self, source):
        self._source = source.resolve()
        self._server = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("job_server.py")],
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(self._source), str(ROOT / "tests")])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self, setting, job, args, kwargs):
        pickle.dump((setting, job, args, kwargs), self._server.stdin)
        self._server.stdin.flush()
        outcome, files = pickle.load(self._server.stdout)
        strangers = [file for file in files if not Path(file).is_relative_to(self._source)]
        assert files and not strangers, f"guardednodes was not imported from {self._source}"
        return outcome

    def close(self):
        """The server and its worker end when their input does."""
        self._server.communicate(timeout=150)


class Worker:
    """One version on one ledger. Its methods are the jobs of `user_program.Program`, and also take its faults."""

    def __init__(self, version, folder, where, **more):
        self._version, self._setting = version, {"folder": folder, "where": where, **more}

    def __getattr__(self, job):
        if job.startswith("_"):
            raise AttributeError(job)

        def run(*args, before=None, after=None, **kwargs):
            return self._version.run({**self._setting, "before": before, "after": after}, job, args, kwargs)

        return run
