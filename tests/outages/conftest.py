import contextlib
import sqlite3
import uuid

import psycopg
import pytest
from support.proxy import Proxy

from guardednodes import PostgresLedger


@pytest.fixture(params=["postgres", "pgbouncer"])
def proxy(request):
    """`open` gives a ledger that is reached through it, and `direct` the same one around it."""
    url, schema = request.getfixturevalue(f"{request.param}_url"), f"t{uuid.uuid4().hex}"
    with Proxy(url) as proxy, contextlib.ExitStack() as stack:
        proxy.schema = schema
        proxy.open = lambda **options: stack.enter_context(PostgresLedger(proxy.url, schema=schema, **options))
        proxy.direct = lambda **options: stack.enter_context(PostgresLedger(url, schema=schema, **options))
        yield proxy


@pytest.fixture
def locked(opener, request):
    """Within `locked()`, the ledger of `opener` can be read, and not written."""

    @contextlib.contextmanager
    def locked(how="LOCK TABLE {} IN EXCLUSIVE MODE"):
        if "schema" not in opener.where:
            with contextlib.closing(sqlite3.connect(opener.where["path_or_url"], timeout=60)) as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
            return
        with psycopg.connect(request.getfixturevalue("postgres_url")) as connection:
            connection.execute(how.format(f"{opener.where['schema']}.guardednodes_entries_v2"))
            yield

    opener().get("0")
    return locked
