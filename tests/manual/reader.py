"""A reader, who runs the examples on standard input one after another, in the working directory.

Each is a process of its own, forked from this one so that LangGraph is imported only once.
"""

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import langchain.agents  # noqa: F401
import pytest
from support.processes import FORK, finish


def run(name, out, err):
    os.dup2(out.fileno(), 1)
    os.dup2(err.fileno(), 2)
    sys.path.insert(0, os.getcwd())
    if name.startswith("test_"):
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", name]))
    runpy.run_path(name, run_name="__main__")


def files():
    return {(path.name, path.stat().st_mtime_ns) for path in Path().iterdir()}


def try_out(example):
    for name, code in example["files"].items():
        Path(name).write_text(code)
    before = files()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        (process := FORK.Process(target=run, args=(example["runs"], out, err))).start()
        status = finish(process)
        out.seek(0)
        err.seek(0)
        return {"status": status, "out": out.read(), "err": err.read(), "wrote": [it for it, _ in files() - before]}


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    print(json.dumps([try_out(example) for example in json.load(sys.stdin)]))
