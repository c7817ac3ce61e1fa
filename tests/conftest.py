import gc
import os
import re

import pytest
from support import STORES, impatience, missing, new_ledger_on, postgres, servers
from support.far_end import FarEnd
from support.frozen import Frozen
from support.modes import Mode

from guardednodes import open_ledger

# No test reaches out, whatever the shell has set.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", AWS_EC2_METADATA_DISABLED="true")
os.environ.pop("GUARDEDNODES_LEDGER", None)
os.environ.pop("GUARDEDNODES_SCHEMA", None)
os.environ.pop("LANGGRAPH_AES_KEY", None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More than there are cores, since many tests mostly wait, for a lease or a deadline."""
    return min((os.cpu_count() or 1) + 2, 12)


def pytest_collection_finish():
    """What has been imported and collected lasts. Scanning it again and again would slow every test and fork."""
    gc.collect()
    gc.freeze()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("also_on_servers") and "ledger" in metafunc.fixturenames:
        metafunc.parametrize("ledger", ["sqlite", "mongodb", "redis"], indirect=True)


def _is_left_out(item):
    """MongoDB and Redis have no SQL locks to take. And no store can tell a sync call from an async one, so an
    `also_on_servers` test that has both modes runs one on each server."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if (given.get("ledger"), given.get("mode")) in [("mongodb", "sync"), ("redis", "async")]:
        return True
    return "locked" in item.fixturenames and re.search("mongodb|redis", item.name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A run through PgBouncer or on MongoDB counts as slow too. So does one on Redis, outside its own folders."""
    items[:] = [item for item in items if not _is_left_out(item)]
    for item in items:
        parameters, marker = item.name.partition("[")[2], item.get_closest_marker("slow_except")
        extras = "pgbouncer|mongodb" if item.path.parent.name in ("ledger", "servers") else "pgbouncer|mongodb|redis"
        uses_extra = re.search(extras, parameters) or "mongodb_url" in item.fixturenames
        if uses_extra or (marker and not re.search(marker.args[0], parameters)):
            item.add_marker("slow")


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return Mode(request.param)


@pytest.fixture
def far(tmp_path):
    return FarEnd(tmp_path / "far-end.jsonl")


@pytest.fixture
def as_other_processes(monkeypatch):
    """A process trusts its own holders whatever their leases say. With this, only the lease speaks for them."""
    monkeypatch.setattr("guardednodes._ledger.holders.is_ours", lambda holder: False)


def _require_postgres():
    if not postgres.find("initdb"):
        missing("Postgres is not installed. Install it, or set GUARDEDNODES_TEST_POSTGRES to a URL.")


@pytest.fixture
def own_postgres():
    """A server that the test may crash."""
    _require_postgres()
    with postgres.server() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url():
    if url := os.environ.get("GUARDEDNODES_TEST_POSTGRES"):
        yield url
        return
    _require_postgres()
    with postgres.server() as server:
        yield server.url


@pytest.fixture(scope="session")
def pgbouncer_url(postgres_url):
    if not postgres.find("pgbouncer"):
        missing("PgBouncer is not installed.")
    with postgres.pgbouncer(postgres_url) as url:
        yield url


@pytest.fixture(scope="session")
def mongodb_url():
    with servers.mongodb() as (server,):
        yield server.url


@pytest.fixture(scope="session")
def redis_url():
    with servers.redis() as server:
        yield server.url


@pytest.fixture(params=[*STORES, "pgbouncer"])
def opener(request, tmp_path):
    """Opens one new ledger, any number of times, on each database in turn."""
    where = new_ledger_on(request.param, request, tmp_path)
    opened = []

    def open_one(**options):
        opened.append(open_ledger(**where, **options))
        return opened[-1]

    open_one.where = where
    yield open_one
    for ledger in opened:
        ledger.close()


@pytest.fixture
def ledger(request, ledger, tmp_path):
    """The testing kit's, on SQLite, but for a test that is marked `also_on_servers`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        yield ledger
        return
    with open_ledger(**new_ledger_on(request.param, request, tmp_path)) as on_a_server:
        yield on_a_server


@pytest.fixture
def impatient():
    with impatience():
        yield


@pytest.fixture
def frozen():
    """Makes `Frozen` workers, and kills those that the test leaves."""
    made = []
    yield lambda *args, **kwargs: made.append(Frozen(*args, **kwargs)) or made[-1]
    for worker in made:
        worker.kill()
