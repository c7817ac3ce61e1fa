"""Long histories from fixed seeds, and the command that runs fresh ones."""

import os
import subprocess
import sys
from collections import Counter

import pytest
from support import ROOT

from guardednodes._model.history import events
from guardednodes._model.record import Record
from guardednodes._stores.format_1 import fields_in_history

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


@pytest.mark.slow
def test_the_migration_works_out_from_a_history_the_fields_that_the_protocol_keeps():
    differing = set()
    for seed in range(150):
        records = {it for snapshot in simulate(seed).ledgers for it in snapshot.records.values()}
        for record in records:
            lines = events(record)
            if record.revision != len(lines):  # it has been pruned or folded
                continue
            derived = fields_in_history(record._replace(pruned=0), lines)
            if record.status != "in_doubt" or not record.error or record.error.startswith("attempt"):
                del derived["cause"]
            if derived["holder_at"]:  # it is of the look, and its line is of the write
                derived["holder_at"] = derived["holder_at"]._replace(since=record.holder_at.since)
            assert derived == {name: getattr(record, name) for name in derived}, f"seed {seed}: {record}"
            differing |= {name for name, value in derived.items() if value != Record._field_defaults[name]}
    assert differing >= {"cause", "doubts", "holder_at", "applied_by", "repeated_in", "undone_in", "rolled_back_in"}
