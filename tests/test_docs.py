"""The README and the docs are true: their code runs, and prints what they show."""

import os
import re
import subprocess
import sys
import sysconfig
import textwrap

import pytest
from protocol import diagrams
from support import ROOT
from support.agents import Model, asks, call, say
from support.chat import Chat, outcomes
from support.modes import thread

import guardednodes
import guardednodes.testing
from guardednodes._guard.options import NodeOptions, ToolOptions

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in found]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
@pytest.mark.slow_except("^(?!testing)")
def test_a_pages_code_runs_and_prints_what_the_page_shows(page, tmp_path, request):
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code)
    env = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    if "DATABASE_URL" in code:
        env["DATABASE_URL"] = request.getfixturevalue("postgres_url")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert run(sys.executable, "page.py") == "".join(blocks(page, "text"))
    if "def test_" in code:
        assert f"{code.count('def test_')} passed" in run(sys.executable, "-m", "pytest", "page.py")


def test_the_readmes_agent_books_once_and_cancels_for_its_own_thread(tmp_path, monkeypatch, checkpointer):
    monkeypatch.chdir(tmp_path)
    (code,) = [block for block in blocks(ROOT / "README.md", "python") if "travel_agent" in block]
    exec(code, page := {})
    turns = [("ann", ["book_hotel"] * 2, {"T"}), ("bob", ["cancel_trip"], {"T"}), ("ann", ["cancel_trip"], set())]
    for user, names, rooms in turns:
        model = Model(messages=iter([*(asks(call(name=name, trip="T")) for name in names), "Done."]))
        page["travel_agent"](model, checkpointer).invoke(say(), thread(user))
        assert page["rooms"] == rooms


def test_the_readmes_one_line_replays_a_message_that_comes_again(tmp_path, monkeypatch, far, mode):
    (code,) = [block for block in blocks(ROOT / "README.md", "python") if "guarded_agent" in block]
    exec(code, page := {})
    monkeypatch.setenv("GUARDEDNODES_LEDGER", str(tmp_path / "effects.db"))
    chat = Chat(far, None, mode)
    chat.graph = page["guarded_agent"](chat.model, [chat.shell()])
    assert [outcomes(chat.say("ls", id="m1")) for _ in range(2)] == [["acted"], ["replayed"]]


def test_the_diagrams_are_the_tables():
    assert diagrams.PAGE.read_text() == diagrams.redrawn(), "Run python -m tests.protocol diagrams."


def test_the_reference_names_every_export_and_argument():
    for page, names in (
        ("api", [*guardednodes.__all__, *NodeOptions.__annotations__, *ToolOptions.__annotations__]),
        ("testing", guardednodes.testing.__all__),
    ):
        text = (ROOT / f"docs/{page}.md").read_text()
        assert [name for name in names if not re.search(rf"`{name}\b", text)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / path).exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {anchor}"
