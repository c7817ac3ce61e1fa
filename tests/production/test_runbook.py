"""The runbook's commands for a single entry. `test_drill.py` runs those for an outage."""

import re
import shlex

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from manual.pages import blocks
from support import ROOT
from support.modes import thread
from support.shop import ORDER, chain, charge_node

from guardednodes import Applied, EffectInDoubt, SQLiteLedger, from_context


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GUARDEDNODES_LEDGER", "effects.db")


def test_the_practice_doubt_is_settled(run, monkeypatch):
    (code,), (script,) = (blocks(ROOT / "docs/runbook.md", language, "One doubt") for language in ("python", "sh"))
    exec(code, {})
    export, *commands = script.splitlines()
    monkeypatch.setenv(*export.removeprefix("export ").split("="))
    assert run("check") == 1
    for command in commands:
        assert run(*shlex.split(command.removeprefix("guardednodes "))) == 0, run.err
    assert run.out == "Nothing needs attention.\n"


def test_a_customer_is_found_and_erased(run, far):
    with SQLiteLedger("effects.db", owner=from_context("user")) as ledger:
        chain(charge_node(far, ledger, request="amount")).invoke(ORDER, {"configurable": {"user": "ann"}})
        sections, said = ("Pause an effect", "Erase a customer"), []
        for command in "".join(blocks(ROOT / "docs/runbook.md", "sh", it)[0] for it in sections).splitlines():
            assert run(*shlex.split(command, comments=True)[1:]) == 0, run.err
            said.append(run.out)
        assert "the prices are wrong" in said[1] and '{"amount": 5}' in said[3]
        assert ([entry.erased for entry in ledger.entries()], ledger.pauses()) == ([True], [])


IN_TABLES = re.findall(r"`guardednodes (\w+ ID [^`]*)`", (ROOT / "docs/runbook.md").read_text())


@pytest.mark.parametrize("command", IN_TABLES)
def test_a_command_in_a_table_works_on_a_thread_whose_doubt_was_wrongly_settled(command, run, far):
    with SQLiteLedger("effects.db") as ledger:
        graph = chain(charge_node(far, ledger), checkpointer=InMemorySaver())
        far.before.append(TimeoutError())
        for error in (TimeoutError, EffectInDoubt):
            with pytest.raises(error):
                graph.invoke({"order_id": "A-1"}, thread("t"))
        (doubt,) = ledger.check()
        ledger.resolve(doubt, Applied({"receipt": "r"}), reason="a mistake")

        words = {"ID": doubt.id, "TOKEN": ledger.get(doubt.id).seen, "THREAD": "t", "...": "why"}
        assert run(*(words.get(word, word) for word in command.split())) == 0, run.err
        if is_redo := command.startswith("redo"):
            graph.invoke({"order_id": "A-1"}, thread("t"))
        assert far.effects == (["A-1"] if is_redo else [])
        assert run("check") == 0, run.out
