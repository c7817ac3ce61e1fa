"""A real worker that freezes, loses its lease, and is woken later."""

import logging
import os
import signal
from datetime import timedelta

from .modes import attempt
from .processes import FORK, eventually, finish, start

LEASE = timedelta(seconds=1)


def freeze():
    signal.raise_signal(signal.SIGSTOP)  # on this thread: one sent to the process may let it run on for a moment


class Frozen:
    """Runs `job` in a process of its own, which stops at the next of these `faults` and then raises `error`, if any."""

    def __init__(self, ledger, faults, job, error=None):
        self._pipe, theirs = FORK.Pipe()

        def stop():
            freeze()
            if error:
                raise error

        def work():
            errors, handler = [], logging.Handler(logging.ERROR)
            handler.emit = lambda record: errors.append(record.decision)
            logging.getLogger("guardednodes").addHandler(handler)
            faults[:] = [stop]
            theirs.send((attempt(job), errors))

        doubts = len(list(ledger.entries(status="in_doubt")))
        self._process = start(work)
        eventually(lambda: len(list(ledger.entries(status="in_doubt"))) > doubts)

    def wake(self):
        """Gives what the job returned or raised, and the decisions that it logged as errors."""
        os.kill(self._process.pid, signal.SIGCONT)
        assert finish(self._process) == 0
        return self._pipe.recv()

    def kill(self):
        self._process.kill()
        self._process.join()
