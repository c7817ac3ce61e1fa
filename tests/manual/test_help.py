"""What an editor and `--help` show, and the reference that is made from it."""

import inspect
import pydoc
import re
import shlex
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from IPython.core.oinspect import getdoc
from langgraph.checkpoint.memory import InMemorySaver
from support import ROOT
from support.far_end import FarEnd
from support.shop import chain, charge_node

from guardednodes import (
    PER_CALL,
    Applied,
    GuardConfigError,
    from_context,
    guarded_function,
    guarded_node,
    guarded_tool,
    open_ledger,
    split_node,
)
from guardednodes._cli.main import main
from guardednodes.agents import GuardMiddleware

from . import reference


def effect(order_id: str):
    """Act."""


GUARDS = {
    guarded_node: [effect],
    split_node: [effect, effect],
    guarded_function: [effect],
    guarded_tool: [effect],
    GuardMiddleware: [],
}
each_guard = pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.__name__)


def test_the_reference_is_the_docstrings():
    assert reference.PAGE.read_text() == reference.written(), "Run python -m tests.manual.reference."


def test_the_reference_has_every_export():
    assert {*" ".join(reference.SECTIONS.values()).split(), *reference.ERRORS} == set(reference.PUBLIC)


@each_guard
def test_help_and_jupyter_show_a_guards_arguments_with_types_and_defaults_and_an_example(guard):
    for text in (pydoc.render_doc(guard), getdoc(guard)):
        assert "dedupes_for: timedelta | None = None" in text and "How long the far end ignores a repeat" in text
        assert "wait: timedelta = datetime.timedelta(seconds=30)" in text
        assert f"{guard.__name__}(" in text.partition("Example:")[2]


@each_guard
def test_a_signature_has_every_argument_that_the_guard_takes_and_each_default_can_be_passed(guard, ledger):
    parameters = inspect.signature(guard).parameters
    given = {name: it.default for name, it in parameters.items() if it.kind == it.KEYWORD_ONLY}
    given |= {"name": "shop.charge", "key": "order_id", "request": (), "ledger": ledger}
    guard(*GUARDS[guard], **given)
    with pytest.raises(GuardConfigError) as refusal:
        guard(*GUARDS[guard], **given, zzz=1)
    assert set(str(refusal.value).partition("It takes ")[2].rstrip(".").split(", ")) <= set(parameters)


def test_the_one_line_shows_its_own_defaults():
    shown = {name: it.default for name, it in inspect.signature(GuardMiddleware).parameters.items()}
    assert (shown["key"], shown["on_doubt"], shown["wait"]) == (PER_CALL, "reply", timedelta(seconds=30))


def help_of(capsys, *command):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    return capsys.readouterr().out


def test_each_commands_help_has_an_example_that_works_and_the_manual_lists_it(capsys, tmp_path, monkeypatch):
    commands = re.findall(r"^    (\w+) ", help_of(capsys), re.MULTILINE)
    assert len(commands) > 15
    assert [it for it in commands if f"`{it}" not in (ROOT / "docs/cli.md").read_text()] == []
    for command in commands:
        lines = re.findall(rf"^  guardednodes ({command} .*)", help_of(capsys, command), re.MULTILINE)
        assert lines, command
        for number, line in enumerate(lines):
            if command in ("ui", "demo"):  # which serve, or take a while, and have tests of their own
                assert "usage:" in help_of(capsys, *shlex.split(line))
                continue
            (folder := tmp_path / f"{command}-{number}").mkdir()
            monkeypatch.chdir(folder)
            prepare_for(command, folder, monkeypatch)
            assert main(shlex.split(line)) == 0, (line, capsys.readouterr())


def prepare_for(command, folder, monkeypatch):
    """A ledger with a doubt about order A-1, whose thread has stopped."""
    with open_ledger("effects.db", owner=from_context("user")) as ledger:
        far = FarEnd(folder / "far-end.jsonl")
        far.before.append(TimeoutError())
        with pytest.raises(TimeoutError):
            graph = chain(charge_node(far, ledger), checkpointer=InMemorySaver())
            graph.invoke({"order_id": "A-1"}, {"configurable": {"thread_id": "order-A-1", "user": "ann"}})
        (folder / "doubts.csv").write_text("id,verdict\nc685595d,applied\n")
        if command in ("redo", "erase", "sweep", "recover"):
            ledger.resolve("c685595d", Applied())
            ledger.dismiss("c685595d")
        if command == "unpause":
            ledger.pause("shop.charge")
        monkeypatch.setitem(sys.modules, "shop", SimpleNamespace(graph=graph))


def test_the_demos_help_describes_each_demo(capsys):
    text = help_of(capsys, "demo")
    assert re.findall(r"^  (\w+) {2,}\w.{30,}", text, re.MULTILINE) == ["charge", "release", "mirror", "agent"]
