"""The pinned test environment is the one that `pyproject.toml` asks for."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT


def test_every_requirement_has_a_pin_in_its_range_and_the_file_holds_only_pins():
    lines = (ROOT / "tests/requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert all(pin.url is None and [spec.operator for spec in pin.specifier] == ["=="] for pin in pins)
    pinned = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            if wanted.name != project["name"]:
                assert pinned[canonicalize_name(wanted.name)] in wanted.specifier, wanted
