"""Each delivery runs in a forked process, so that it can be killed, and closures need no pickling."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import pickle
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable
from contextvars import Context
from pathlib import Path

from .._model.text import summary
from ._delivery import Delivery, Ending


class Worker:
    def __init__(self, delivery: Delivery, timeout: float) -> None:
        self._file = delivery.scratch / f"ending-{uuid.uuid4().hex}"
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._status: int | None = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads: the timeout covers a deadlock
            self._pid = os.fork()
        if not self._pid:
            try:
                _be_child(delivery, self._file, timeout)
            finally:
                os._exit(0)
        with contextlib.suppress(OSError):
            os.setpgid(self._pid, self._pid)

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Until the process has ended, its time is up, or the condition holds."""
        while self._status is None and time.monotonic() < self._deadline and not until():
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid:
                self._status = status
            else:
                time.sleep(0.002)

    def ending(self) -> Ending:
        self.wait()
        if self._status is None:
            self.stop()
            return Ending("timed out", f"it had not ended after {self._timeout:g} s")
        self.stop()
        if not self._file.exists():
            return Ending("killed", f"its process ended with status {os.waitstatus_to_exitcode(self._status)}")
        ending: Ending = pickle.loads(self._file.read_bytes())
        return ending

    def stop(self) -> None:
        """Kill the process, and any that it started."""
        if self._pid:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            if self._status is None:
                os.waitpid(self._pid, 0)
                self._status = signal.SIGKILL
            self._pid = 0


def _be_child(delivery: Delivery, file: Path, timeout: float) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(math.ceil(timeout) + 5)  # it ends even if its parent is killed
    sys.stdout = sys.stderr = sink = open(os.devnull, "w")  # noqa: SIM115
    os.dup2(sink.fileno(), 1)
    os.dup2(sink.fileno(), 2)
    logging.disable()

    def deliver() -> None:
        try:
            data = pickle.dumps(delivery.run())
        except BaseException as error:
            data = pickle.dumps(Ending("raised", summary(error)))
        file.write_bytes(data)

    # A new thread has no event loop and no context, as a notebook's cell does.
    thread = threading.Thread(target=Context().run, args=(deliver,))
    thread.start()
    thread.join()
