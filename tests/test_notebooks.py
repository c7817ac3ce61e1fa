"""The notebooks run, their exercises can be solved, and what is committed is fit to read.

Each notebook asserts its own claims, by counting at the far end.
"""

import base64
import os
import re
import shutil

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

FOLDER = ROOT / "notebooks"
PICTURES = {
    "01_three_cycles_one_charge.ipynb": 3,
    "02_five_kinds_of_effect.ipynb": 1,
    "03_the_mirror_plan.ipynb": 4,
    "04_crash_test_your_graph.ipynb": 1,
    "05_an_agent_that_takes_it_back.ipynb": 1,
}
each_notebook = pytest.mark.parametrize("name", PICTURES)

NO_NETWORK = """
import sys

def _refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("the notebook used the network", file=sys.stderr)
        raise RuntimeError("the notebook used the network")

sys.addaudithook(_refuse_network)
"""


def read(name):
    return nbformat.read(FOLDER / name, as_version=4)


def tagged(notebook, tag):
    [cell] = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


def pictures(notebook):
    return [base64.b64decode(out.data["image/png"]) for out in outputs(notebook) if "image/png" in out.get("data", ())]


def test_every_notebook_is_tested():
    assert sorted(path.name for path in FOLDER.glob("*.ipynb")) == list(PICTURES)


@each_notebook
@pytest.mark.slow_except("^02")
def test_it_runs_offline_and_only_the_solution_passes_the_check_and_no_files_are_left(name, tmp_path):
    notebook = read(name)
    check = tagged(notebook, "check")
    [solution] = re.findall(r"```python\n(.*?)```", tagged(notebook, "solution").source, re.DOTALL)
    # As a reader does it: run everything, then solve the exercise and run its check again.
    check_again = nbformat.v4.new_code_cell(check.source)
    notebook.cells = [
        nbformat.v4.new_code_cell(NO_NETWORK),
        *notebook.cells,
        nbformat.v4.new_code_cell(solution),
        check_again,
    ]
    copy = shutil.copytree(FOLDER, tmp_path / "notebooks", ignore=shutil.ignore_patterns("__pycache__"))
    files = set(copy.iterdir())
    (scratch := tmp_path / "scratch").mkdir()
    env = {**os.environ, "TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}

    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(copy)}}).execute(env=env)

    assert printed(check).startswith("Not yet")
    assert printed(check_again).startswith("Solved")
    assert len(pictures(notebook)) == PICTURES[name]
    assert not any("used the network" in output.get("text", "") for output in outputs(notebook))
    assert set(copy.iterdir()) == files
    assert list(scratch.iterdir()) == []


@each_notebook
def test_it_is_committed_after_one_clean_run_from_the_top(name):
    notebook = read(name)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [output for output in outputs(notebook) if output.output_type == "error"]
    assert printed(tagged(notebook, "check")).startswith("Not yet")
    assert tagged(notebook, "solution").source.startswith("<details>")


@each_notebook
def test_its_pictures_are_committed_as_png(name):
    assert [picture[:4] for picture in pictures(read(name))] == [b"\x89PNG"] * PICTURES[name]


@each_notebook
def test_it_holds_no_local_paths_or_timestamps(name):
    notebook = read(name)
    for output in outputs(notebook):
        texts = [text for kind, text in output.get("data", {}).items() if kind != "image/png"]
        for text in [output.get("text", ""), *texts]:
            assert not re.search(r"/(tmp|home|root|work|var|Users)/|site-packages", text)
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert all(set(cell.metadata) <= {"tags"} for cell in notebook.cells)
