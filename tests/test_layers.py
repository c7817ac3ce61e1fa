"""Imports point down only."""

import ast
import graphlib
import importlib.util
import subprocess
import sys

from support import ROOT

LAYERS = [
    {"_model"},
    {"_protocol"},
    {"_drivers"},
    {"_ledger"},
    {"_stores"},
    {"_guard"},
    {"_langgraph"},
    {"__init__"},
    {"agents"},
    {"_cli", "_demo", "testing", "ui", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports():
    for path in (ROOT / "src/guardednodes").rglob("*.py"):
        parts = path.relative_to(ROOT / "src").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield parts, importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
            elif isinstance(node, ast.Import):
                yield from ((parts, alias.name) for alias in node.names)


def test_no_layer_imports_one_above_it_or_a_private_module_of_langgraph():
    for (_, owner, *_), module in imports():
        package, layer, *_ = [*module.split("."), "__init__"]
        if package == "guardednodes":
            assert HEIGHT[layer] <= HEIGHT[owner], f"{owner} imports {module}"
        elif package.startswith("lang"):
            is_serializer = owner in ("_ledger", "_stores") and module.startswith("langgraph.checkpoint.serde")
            assert is_serializer or HEIGHT[owner] >= HEIGHT["_langgraph"], f"{owner} imports {module}"
            assert "._" not in module, f"{owner} imports {module}"


def test_no_modules_import_each_other_in_a_circle():
    graph = graphlib.TopologicalSorter()
    for parts, module in imports():
        graph.add(".".join(parts), module)
    assert "guardednodes._model.entry" in graph.static_order()  # which raises CycleError for a circle


def test_the_rules_have_no_clock_no_randomness_and_no_database():
    impure = {"time", "random", "secrets", "os", "threading", "asyncio", "socket", "sqlite3", "psycopg"}
    for (_, owner, *_), module in imports():
        assert owner not in ("_model", "_protocol") or module not in impure, f"{owner} imports {module}"
        assert owner != "_protocol" or module not in ("uuid", "datetime"), f"{owner} imports {module}"


def test_importing_the_package_loads_no_extra():
    extras = {"psycopg", "pytest", "langchain", "PIL", "uvicorn"}
    code = f"import sys, guardednodes.testing; print({extras} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
