"""The demos, as a newcomer runs them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT

from guardednodes._cli.main import main

CYCLES = "".join(f"cycle {n}: attempts={n} charged=True receipt=rcpt-001\n" for n in (1, 2, 3))
CYCLES += "\nthree cycles, one charge\n"


def demo(folder, *command, **env):
    folder.mkdir()
    run = subprocess.run(
        command, cwd=folder, env={**os.environ, "TMPDIR": str(folder), **env}, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr, list(folder.iterdir())) == (0, "", []), run.stdout
    return run.stdout


@pytest.mark.slow
def test_the_charge_demo_from_a_built_wheel_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True, capture_output=True
    )
    (wheel,) = (source / "dist").iterdir()
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    assert (tmp_path / "site/guardednodes/py.typed").exists()
    shown = demo(tmp_path / "run", sys.executable, "-m", "guardednodes", "demo", PYTHONPATH=str(tmp_path / "site"))
    assert shown.count(CYCLES) == 2
    assert "guarded_node(flag=, name=, key=, request=, ledger=, dedupes_for=)" in shown
    assert [re.split(" {2,}", line)[1:] for line in shown.splitlines() if line.endswith(" right")] == [
        ["1", "1 right", "1 right", "1 right"],
        ["1", "2 WRONG", "2 WRONG", "1 right"],
        ["1", "2 WRONG", "1 stopped", "1 right"],
        ["1", "2 WRONG", "2 WRONG", "1 right"],
        ["1", "2 WRONG", "2 WRONG", "1 right"],
        ["2", "1 WRONG", "1 stopped", "2 right"],
    ]


@pytest.mark.parametrize(("which", "claims"), [("release", 20), ("mirror", 11), ("agent", 10)])
@pytest.mark.slow_except("release")
def test_the_other_demos_through_the_script(which, claims, tmp_path):
    shown = demo(tmp_path / "run", os.path.join(sysconfig.get_path("scripts"), "guardednodes"), "demo", which)
    assert (shown.count("\n  yes  "), shown.count("\n  NO ")) == (claims, 0)


def test_the_agent_demo_says_what_to_install_if_langchain_is_missing():
    code = "import runpy, sys; sys.modules['langchain'] = None; runpy.run_module('guardednodes', run_name='__main__')"
    run = subprocess.run([sys.executable, "-c", code, "demo", "agent"], capture_output=True, text=True)
    (line,) = run.stderr.splitlines()
    assert (run.returncode, run.stdout) == (2, "")
    assert 'pip install ".[agents]"' in line


@pytest.mark.parametrize(
    ("which", "broken"),
    [
        ("charge", "guardednodes._demo.charge.current_key"),
        ("release", "guardednodes._demo.bulletin.World.append"),
        ("mirror", "guardednodes._demo.shop.Shop.change"),
        ("agent", "guardednodes._demo.travel.Agency.send"),
    ],
)
@pytest.mark.slow_except("release")
def test_a_demo_fails_if_a_claim_does(which, broken, monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "guardednodes")  # puts back the level that the demo sets
    monkeypatch.setattr(broken, lambda *args: None)
    assert main(["demo", which]) == 1
    assert "FAILED: " in capsys.readouterr().err
