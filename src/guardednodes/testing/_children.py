"""Telling each new interpreter where the open throwaway is, by a variable in its environment."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
from collections.abc import Iterator
from multiprocessing import spawn
from pathlib import Path
from typing import Any
from unittest import mock

from .._ledger.ledger import SANDBOX_VARIABLE


@contextlib.contextmanager
def passing_on(home: Path) -> Iterator[None]:
    """Set the variable, and add it to any `env=` that is given to a subprocess in place of this process's."""
    _tell_multiprocessing()
    before, start = os.environ.get(SANDBOX_VARIABLE), subprocess.Popen.__init__

    @functools.wraps(start)
    def start_inside(*args: Any, **kwargs: Any) -> None:
        if kwargs.get("env") is not None:
            kwargs["env"] = {SANDBOX_VARIABLE: str(home), **kwargs["env"]}
        start(*args, **kwargs)

    os.environ[SANDBOX_VARIABLE] = str(home)
    try:
        with mock.patch.object(subprocess.Popen, "__init__", start_inside):
            yield
    finally:
        os.environ.pop(SANDBOX_VARIABLE, None)
        os.environ.update({SANDBOX_VARIABLE: before} if before else {})


@functools.cache
def _tell_multiprocessing() -> None:
    """Send the variable along with each new process, for good.

    A fork server's children have the environment in which the server began, and it outlives any sandbox.
    """
    usual = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**usual(name), SANDBOX_VARIABLE: _Variable()}


class _Variable:
    """Sets the variable where it is unpickled. The child's `sys.path` is not ready then, so it uses nothing of ours."""

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (f"import os; os.environ[{SANDBOX_VARIABLE!r}] = {os.environ.get(SANDBOX_VARIABLE, '')!r}", {})
