"""Running a demo in a temporary folder. As a module, it is the child process that a demo kills."""

from __future__ import annotations

import importlib
import logging
import os
import sys
import tempfile
from pathlib import Path

from .support import Claims


def run(which: str) -> int:
    for prefix in ("LANGSMITH", "LANGCHAIN"):  # the demos use no network, whatever the shell has set
        os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"
    logging.getLogger("guardednodes").setLevel(logging.ERROR)
    claims = Claims()
    with tempfile.TemporaryDirectory(prefix="guardednodes-demo-") as folder:
        importlib.import_module(f"{__package__}.{which}").demo(Path(folder), claims)
    for claim in claims.failed:
        print(f"FAILED: {claim}", file=sys.stderr)
    return int(bool(claims.failed))


if __name__ == "__main__":
    importlib.import_module(f"{__package__}.{sys.argv[1]}").doomed(Path(sys.argv[2]), *sys.argv[3:])
