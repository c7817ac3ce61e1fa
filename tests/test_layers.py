"""Imports point down only."""

import ast
import importlib.util
import subprocess
import sys

from support import ROOT

LAYERS = [
    {"_model"},
    {"_protocol"},
    {"_ledger"},
    {"_drivers"},
    {"_guard", "_langgraph"},
    {"__init__"},
    {"_cli", "_demo", "testing", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports():
    for path in (ROOT / "src/guardednodes").rglob("*.py"):
        parts = path.relative_to(ROOT / "src").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield (
                    parts[1],
                    importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])),
                )
            elif isinstance(node, ast.Import):
                yield from ((parts[1], alias.name) for alias in node.names)


def test_no_layer_imports_one_above_it_or_a_private_module_of_langgraph():
    for owner, module in imports():
        package, layer, *_ = [*module.split("."), "__init__"]
        if package == "guardednodes":
            assert HEIGHT[layer] <= HEIGHT[owner], f"{owner} imports {module}"
        elif package.startswith("lang"):
            assert owner not in ("_model", "_protocol") and "._" not in module, f"{owner} imports {module}"


def test_importing_the_package_loads_no_extra():
    code = "import sys, guardednodes.testing; print({'psycopg', 'pytest', 'langchain', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
