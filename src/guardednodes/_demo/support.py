"""What the demos share: claims that can fail, a real kill, and a folder's bytes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

THREAD: RunnableConfig = {"configurable": {"thread_id": "demo"}}
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


class Claims:
    def __init__(self) -> None:
        self.failed: list[str] = []

    def require(self, holds: bool, claim: str) -> bool:
        if not holds:
            self.failed.append(claim)
        return holds

    def show(self, holds: bool, claim: str) -> None:
        say(f"  {'yes' if self.require(holds, claim) else 'NO '}  {claim}")


def stay_offline() -> None:
    """The demos use no network, whatever the shell has set."""
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"


def say(text: str = "") -> None:
    print(text, flush=True)


def checkpointer(folder: Path) -> AbstractContextManager[SqliteSaver]:
    return SqliteSaver.from_conn_string(str(folder / "checkpoints.db"))


def die() -> None:
    os.kill(os.getpid(), _KILL)


def killed_in_child(demo: str, folder: Path, *args: str) -> bool:
    """Run the demo's `doomed` in a new process. True if it died of the kill."""
    child = subprocess.run([sys.executable, "-m", f"{__package__}.main", demo, str(folder), *args], check=False)
    return abs(child.returncode) == _KILL


def contents(folder: Path) -> dict[str, bytes | None]:
    """Every file's bytes, and every folder."""
    return {p.relative_to(folder).as_posix(): p.read_bytes() if p.is_file() else None for p in folder.rglob("*")}
