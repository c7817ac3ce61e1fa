"""`examples/fastapi_agent.py` runs, and keeps two users apart across a restart."""

import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from support import ROOT

from guardednodes import SQLiteLedger

SCRIPT = ROOT / "examples/fastapi_agent.py"


@pytest.mark.slow
def test_it_runs_as_a_script(tmp_path):
    run = subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True, check=True, cwd=tmp_path)
    sent = [line.strip() for line in run.stdout.split("sent:\n")[1].splitlines()]
    assert sent == ["refund 7 to ann", "refund 7 to bob", "email 7 to bob", "email 7 to bob"]
    assert not list(tmp_path.iterdir())


def test_each_user_is_refunded_once_and_told_only_of_their_own(tmp_path, monkeypatch):
    example = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
    monkeypatch.setenv("DATA_FOLDER", str(tmp_path))

    def ask(chat):
        user = ["ann", "bob"][chat % 2]
        reply = client.post(f"/chats/{chat}", json={"id": "m", "text": "refund 7"}, headers={"X-User": user})
        return reply.json().endswith(f"Refunded order 7 to {user}.")

    for chats in (range(8), range(4, 12)):
        with TestClient(example.app) as client, ThreadPoolExecutor(8) as pool:
            assert all(pool.map(ask, chats))
    assert sorted(example.sent) == ["refund 7 to ann", "refund 7 to bob"]
    assert [entry.name for entry in SQLiteLedger(tmp_path / "effects.db").entries()] == ["tool.refund"] * 2
