import json

import pytest

from guardednodes._cli.main import main


@pytest.fixture
def run(capsys):
    def run(*args):
        try:
            status = main(list(map(str, args)))
        except SystemExit as exit:
            status = exit.code
        run.out, run.err = capsys.readouterr()
        return status

    return run


@pytest.fixture
def where(opener):
    """The ledger that `cli` works on."""
    return opener.where


@pytest.fixture
def cli(run, where, monkeypatch):
    monkeypatch.setenv("GUARDEDNODES_LEDGER", str(where["path_or_url"]))
    schema = ["--schema", where["schema"]] if "schema" in where else []

    def cli(*args, status=0):
        assert run(*args, *schema) == status, run.err
        return [json.loads(line) for line in run.out.splitlines()] if "--json" in args else run.out + run.err

    return cli
