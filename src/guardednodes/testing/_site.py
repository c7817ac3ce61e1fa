"""Where one case runs: a fresh folder, and a fresh ledger in place of the real ones."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._drivers.run import Hook
from ._job import Job
from ._sandbox import diverted
from ._throwaway import Throwaway, is_url
from ._worlds import Tally, settled, tally


@dataclass
class Site:
    job: Job
    folder: Path  # the user's
    scratch: Path  # the kit's
    throwaway: Throwaway

    @contextlib.contextmanager
    def entered(self, hook: Hook | None = None) -> Iterator[None]:
        """Around any of the user's code."""
        with (
            contextlib.chdir(self.folder) if self.job.runs_in_folder else contextlib.nullcontext(),
            diverted(self.throwaway, hook),
        ):
            yield

    def observe(self) -> Any:
        with self.entered():
            return settled(self.job.observe(self.folder))

    def glimpse(self) -> Tally | None:
        """None if it can't be read, as a world that is half made may not be."""
        with contextlib.suppress(Exception):
            return tally(self.observe())
        return None


@contextlib.contextmanager
def fresh_site(job: Job) -> Iterator[Site]:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crash-test-"))).resolve()
        (folder := root / "world").mkdir()
        database = job.database if is_url(job.database) else job.database and folder / job.database
        throwaway = stack.enter_context(contextlib.closing(Throwaway.create(root, database, spared=folder)))
        site = Site(job, folder, root, throwaway)
        if job.reset:
            with site.entered():
                job.reset(folder)
        yield site
