"""Nothing that a test starts touches the real ledger."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from support.far_end import FarEnd
from support.shop import DAY, ORDER, chain, charge_node

from guardednodes import SQLiteLedger, current_key, guarded_function
from guardednodes.testing import crash_test, sandbox

FOLDERS = [str(Path(__file__).parent), *sys.path]


def pay(ledger, books):
    """What the other interpreter runs."""

    @guarded_function(name="pay", key="order", ledger=SQLiteLedger(ledger), expires_after=DAY)
    def send(order):
        FarEnd(Path(books)).send(order, current_key())

    send("A")


def command(*args):
    code = f"import sys; sys.path[:0] = {FOLDERS!r}; from {Path(__file__).stem} import pay; pay(*sys.argv[1:])"
    return [sys.executable, "-c", code, *args]


def in_a_pool(method):
    def start(*args):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            pool.submit(pay, *args).result()

    return start


STARTS = {
    "subprocess": lambda *args: subprocess.run(command(*args), check=True),
    "own environment": lambda *args: subprocess.run(command(*args), check=True, env={"LANG": "C"}),
    "spawn": in_a_pool("spawn"),
    "forkserver": in_a_pool("forkserver"),
}


@pytest.mark.parametrize("how", STARTS)
@pytest.mark.slow_except("own")
def test_a_new_interpreter_shares_the_sandbox(how, far, tmp_path):
    real, before = tmp_path / "production.db", dict(os.environ)
    with sandbox() as box:
        STARTS[how](real, far.path)
        pay(real, far.path)
        assert (far.effects, [entry.status for entry in box.ledger.entries()]) == (["A"], ["done"])
    assert (real.exists(), dict(os.environ)) == (False, before)


@pytest.mark.slow
def test_a_fork_server_follows_sandboxes_as_they_open_and_close(far, tmp_path):
    start, real = STARTS["forkserver"], tmp_path / "production.db"
    start(tmp_path / "other.db", far.path)
    with sandbox() as box:
        start(real, far.path)
        box.advance(DAY + timedelta(hours=1))
        start(real, far.path)
    assert (far.effects, real.exists()) == (["A"] * 3, False)
    start(real, far.path)
    assert (far.effects, real.exists()) == (["A"] * 4, True)


@pytest.mark.slow
def test_an_interpreter_that_outlives_the_sandbox_is_refused(far, tmp_path):
    with sandbox():
        env = dict(os.environ)
    done = subprocess.run(command(tmp_path / "production.db", far.path), env=env, capture_output=True, text=True)
    assert "sandbox has ended" in done.stderr
    assert (far.effects, (tmp_path / "production.db").exists()) == ([], False)


def charges(folder):
    return FarEnd(folder / "far.jsonl").effects


@pytest.mark.slow
def test_a_new_interpreter_shares_its_cases_ledger(tmp_path):
    def charge(state):
        STARTS["subprocess"](tmp_path / "production.db", "far.jsonl")

    crash_test(chain(charge), ORDER, observe=charges, expect=["A"], only="kill after @ charge #1").assert_ok()
    assert list(tmp_path.iterdir()) == []


def test_a_built_graph_does_not_write_to_its_modules_ledger(tmp_path):
    real = SQLiteLedger(tmp_path / "production.db")

    def build(folder, saver):
        return chain(charge_node(FarEnd(folder / "far.jsonl"), real, dedupes_for=DAY), checkpointer=saver)

    report = crash_test(build, ORDER, observe=charges, expect=["A"], only="kill after @ shop.charge effect #1")
    assert list(tmp_path.iterdir()) == []
    report.assert_ok()
