import uuid

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from support.savers import OnThreads
from support.stopped import Orders


class Sqlite(OnThreads, SqliteSaver): ...


class Postgres(OnThreads, PostgresSaver): ...


@pytest.fixture(scope="session")
def threads_url(postgres_url):
    """A schema that has the checkpointer's tables."""
    schema = f"t{uuid.uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    url = psycopg.conninfo.make_conninfo(postgres_url, options=f"-c search_path={schema}")
    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
    return url


@pytest.fixture(params=["memory", *(pytest.param(it, marks=pytest.mark.slow) for it in ("sqlite", "postgres"))])
def checkpointer(request, tmp_path):
    if request.param == "memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        with Sqlite.from_conn_string(str(tmp_path / "checkpoints.db")) as saver:
            yield saver
    else:
        with Postgres.from_conn_string(request.getfixturevalue("threads_url")) as saver:
            saver.conn.execute("TRUNCATE checkpoints, checkpoint_blobs, checkpoint_writes")
            yield saver


@pytest.fixture
def orders(far, ledger, mode, checkpointer):
    return Orders(far, ledger, mode, checkpointer)
