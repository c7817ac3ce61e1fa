"""The changelog is whole: its steps carry the previous release's README and docs over, and errors ask for them."""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import pytest
from manual.pages import blocks
from support import ROOT, missing

import guardednodes

DOCS_COMMIT = "58f53c8"
PAGES = [
    "README",
    "agents",
    "flags",
    "functions",
    "guarantees",
    "keys",
    "migrating",
    "plans",
    "production",
    "queues",
    "recovery",
    "runbook",
    "stopped",
    "testing",
    "tools",
    "transactions",
    "turns",
]
each_page = pytest.mark.parametrize("name", PAGES)


class Step(NamedTuple):
    """An argument that the changelog says to add, and the calls that need it."""

    argument: str
    is_needed: Callable[[str, set[str]], bool]  # given the function's name, and its arguments' names


STEPS = [
    Step("request=()", lambda function, given: function in ("guarded_node", "split_node") and "ledger" in given),
    Step("shared=True", lambda function, given: function == "guarded_tool"),
]


def argument_names(call, module):
    """Those that the call spells out, and those in a dict of the module's that it unpacks."""
    unpacked = {ast.unparse(it.value) for it in call.keywords if it.arg is None}
    dicts = [it.value for it in module.body if isinstance(it, ast.Assign) and ast.unparse(it.targets[0]) in unpacked]
    return {it.arg for it in call.keywords if it.arg} | {key.value for it in dicts for key in it.keys}


def upgraded(code):
    module = ast.parse(code)
    for call in [node for node in ast.walk(module) if isinstance(node, ast.Call)]:
        given = argument_names(call, module)
        for step in STEPS:
            [keyword] = ast.parse(f"call({step.argument})", mode="eval").body.keywords
            if keyword.arg not in given and step.is_needed(ast.unparse(call.func), given):
                call.keywords.append(keyword)
    return ast.unparse(module)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The old pages that have Python code, by name."""
    folder = tmp_path_factory.mktemp("pages")
    try:
        command = ["git", "archive", DOCS_COMMIT, "README.md", "docs"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        missing(f"The old docs are taken from commit {DOCS_COMMIT}, which needs git and a full clone.")
    subprocess.run(["tar", "-xf", "-"], cwd=folder, input=archive.stdout, check=True)
    return {page.stem: page for page in folder.rglob("*.md") if blocks(page, "python")}


@pytest.fixture
def run(tmp_path, request):
    def run(code, *options):
        (tmp_path / "page.py").write_text(code)
        env = {"DATABASE_URL": request.getfixturevalue("postgres_url")} if "DATABASE_URL" in code else {}
        command = [sys.executable, *options, "page.py"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    return run


def test_every_old_page_with_code_is_tried(pages):
    assert sorted(pages) == PAGES


def test_each_step_is_in_the_changelog():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert [step.argument for step in STEPS if f"`{step.argument}`" not in changelog] == []


@each_page
@pytest.mark.slow_except("plans")
def test_with_the_steps_an_old_page_prints_what_it_showed(name, pages, run):
    code = upgraded("\n".join(blocks(pages[name], "python")))
    done = run(code)
    assert (done.returncode, done.stdout) == (0, "".join(blocks(pages[name], "text"))), done.stderr
    if "def test_" in code:
        tested = run(code, "-m", "pytest")
        assert (tested.returncode, f"{code.count('def test_')} passed" in tested.stdout) == (0, True), tested.stdout


@each_page
@pytest.mark.slow_except("plans")
def test_without_them_it_prints_the_same_or_stops_and_names_a_step(name, pages, run):
    done, shown = run("\n".join(blocks(pages[name], "python"))), "".join(blocks(pages[name], "text"))
    if done.returncode == 0:
        assert done.stdout == shown
        return
    assert shown.startswith(done.stdout)
    *_, (kind, message) = re.findall(r"^(\S+): (.*)", done.stderr, re.MULTILINE)
    assert kind.startswith("guardednodes.") and kind.rpartition(".")[2] in guardednodes.__all__, done.stderr
    assert any(step.argument in message for step in STEPS), message
