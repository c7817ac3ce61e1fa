"""The README and the docs are true: their code runs, and prints what they show."""

import ast
import json
import os
import random
import re
import subprocess
import sys
from collections import Counter

import pytest
from protocol import diagrams
from support import ROOT

import guardednodes

from .pages import PAGES, blocks, examples

EXAMPLES = [example for page in PAGES for example in examples(page)]


def is_shown(example, printed):
    if example.runs.startswith("test_"):
        return f"\n{example.files[example.runs].count('def test_')} passed" in printed
    return re.fullmatch(".*".join(map(re.escape, example.shown.split("..."))), printed, re.DOTALL) is not None


@pytest.mark.parametrize("which", ["quick", pytest.param("all", marks=pytest.mark.slow)])
def test_every_example_runs_twice_in_one_folder_and_prints_what_its_page_says(which, tmp_path, postgres_url):
    chosen = [it for it in EXAMPLES if which == "all" or "crash_test" not in str(it.files)]
    order = [it for seed in (1, 2) for it in random.Random(f"{which} {seed}").sample(chosen, len(chosen))]
    needed = {"DATABASE_URL": postgres_url, "PAYMENTS_URL": "http://127.0.0.1"}
    done = subprocess.run(
        [sys.executable, "-m", "manual.reader"],
        input=json.dumps([vars(it) for it in order]),
        cwd=tmp_path,
        env=os.environ | needed | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    runs, writers = list(zip(order, json.loads(done.stdout), strict=True)), Counter()

    for example in chosen:
        first, second = (run for it, run in runs if it is example)
        assert first["status"] == 0 and is_shown(example, first["out"]), f"{example.name}: {first['out']}{first['err']}"
        is_same = second["status"] == 0 and is_shown(example, second["out"])
        assert is_same != bool(example.of_second_run), f"{example.name}, again: {second['out']}{second['err']}"
        if not is_same:
            news = set(second["out"].splitlines()) - set(first["out"].splitlines())
            raised = re.findall(r"^(?:\w+\.)*(\w+): ", second["err"], re.MULTILINE)[-1:] if second["status"] else []
            assert all(f"`{it}`" in example.of_second_run for it in (*news, *raised)), (example.name, news, raised)
        writers.update({*first["wrote"], *second["wrote"]})
    assert writers and max(writers.values()) == 1, "Two examples share a file, so their order would matter."


def test_each_of_the_readmes_examples_prints_something():
    assert [bool(example.shown) for example in examples(ROOT / "README.md")] == [True] * 3


def test_the_first_pattern_is_shown_as_its_file_has_it():
    (shown,) = blocks(ROOT / "docs/patterns.md", "python")
    assert (ROOT / "examples/http_charge.py").read_text().endswith(f'"""\n\n{shown}')


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_each_file_to_copy_says_how_to_run_it_or_what_it_needs(path):
    assert ast.get_docstring(ast.parse(path.read_text())).splitlines()[2].startswith(("Needs ", "Run it with "))


def test_troubleshooting_has_a_section_for_every_error():
    headings = " ".join(re.findall(r"^### .*", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE))
    errors = {error.__name__ for error in guardednodes.GuardError.__subclasses__()} & set(guardednodes.__all__)
    assert set(re.findall(r"`(\w+)`", headings)) == errors


def test_the_diagrams_are_the_tables():
    assert diagrams.PAGE.read_text() == diagrams.redrawn(), "Run python -m tests.protocol diagrams."


def test_links_lead_somewhere_and_every_page_has_one():
    reached = set()
    for page in [*PAGES, *ROOT.glob("notebooks/*.ipynb")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            reached.add(target)
            if anchor:
                prose = re.sub(r"```.*?```", "", target.read_text(), flags=re.DOTALL)
                headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
    assert set(PAGES) <= reached
