"""mypy and pyright each find an error on the lines of `program.py.txt` that are marked wrong, and on no other."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import missing

HERE = Path(__file__).parent
PROGRAM = (HERE / "program.py.txt").read_text()
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


@pytest.fixture
def check(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return lambda *command: (
        subprocess.run([*command, "program.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    )


@pytest.mark.slow
def test_mypy(check):
    found = check(sys.executable, "-m", "mypy", "--strict")
    assert {int(line.split(":")[1]) for line in found.splitlines() if ": error:" in line} == WRONG, found


@pytest.mark.slow
def test_pyright(check):
    if not (shutil.which("node") and (pyright := HERE / "node_modules/.bin/pyright").exists()):
        missing("pyright is not installed. Run npm install --prefix tests/types.")
    found = json.loads(check(pyright, "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    errors = {it["range"]["start"]["line"] + 1: it["message"] for it in found if it["severity"] == "error"}
    assert errors.keys() == WRONG, {line: errors.get(line) for line in errors.keys() ^ WRONG}
