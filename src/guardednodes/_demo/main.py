"""Running a demo in a temporary folder. As a module, it is the child process that a demo kills."""

from __future__ import annotations

import importlib
import logging
import sys
import tempfile
from pathlib import Path

from .support import Claims, stay_offline


def run(which: str) -> int:
    stay_offline()
    logging.getLogger("guardednodes").setLevel(logging.ERROR)
    claims = Claims()
    with tempfile.TemporaryDirectory(prefix="guardednodes-demo-") as folder:
        importlib.import_module(f"{__package__}.{which}").demo(Path(folder), claims)
    for claim in claims.failed:
        print(f"FAILED: {claim}", file=sys.stderr)
    return int(bool(claims.failed))


if __name__ == "__main__":
    importlib.import_module(f"{__package__}.{sys.argv[1]}").doomed(Path(sys.argv[2]), *sys.argv[3:])
