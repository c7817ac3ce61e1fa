"""Long histories from fixed seeds, and the command that runs fresh ones."""

import os
import subprocess
import sys
from collections import Counter

import pytest
from support import ROOT

from .simulation import simulate
from .system import FAULTS


def test_fixed_seeds_break_no_invariant_and_inject_every_kind_of_fault():
    assert set(sum((simulate(seed).faults for seed in range(150)), Counter())) == set(FAULTS)


def test_a_seed_replays_exactly():
    assert simulate(3).trace == simulate(3).trace != simulate(4).trace


@pytest.mark.slow
def test_the_command_gives_the_same_run_in_any_process():
    def run(hash_seed):
        command = [sys.executable, "-m", "tests.protocol", "--jobs=1", "simulate", "--seed=1000", "--faults=1"]
        return subprocess.Popen(
            command, cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": hash_seed}, stdout=-1, text=True
        )

    first, second = (process.communicate()[0] for process in [run("1"), run("2")])
    assert "No invariant is broken" in first and first == second
