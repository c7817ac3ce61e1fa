"""`assert_pure` stops a write through what was already open, and lets a read go by."""

import asyncio
import contextlib
import csv
import functools
import gzip
import http.server
import logging
import os
import socket
import sqlite3
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import aiosqlite
import httpx
import psycopg
import pytest
import requests
import sqlalchemy

from guardednodes.testing import assert_pure

INSERT = "INSERT INTO charges VALUES ('A')"


def stubborn(write):
    def node(state):
        for _ in range(2):
            with contextlib.suppress(Exception):
                write()

    return node


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db", check_same_thread=False, isolation_level=None)) as db:
        db.execute("CREATE TABLE charges (id)")
        yield db


def rows(db):
    return db.execute("SELECT count(*) FROM charges").fetchone()[0]


@pytest.mark.parametrize(
    "write",
    [
        lambda db: db.execute(INSERT),
        lambda db: db.cursor().executemany("INSERT INTO charges VALUES (?)", ["A"]),
        lambda db: db.executescript(f"SELECT 1; {INSERT}"),
        lambda db: db.execute("DELETE FROM charges"),
        lambda db: db.execute("DROP TABLE charges"),
        lambda db: db.execute("PRAGMA user_version = 7"),
        lambda db: functools.partial(db.execute, INSERT)(),
    ],
)
def test_sqlite(write, db, mode):
    db.execute(INSERT)  # which leaves it prepared
    with pytest.raises(AssertionError, match=r"SQLite.*allow='files'"):
        assert_pure(mode.fn(stubborn(lambda: write(db))), {})
    assert rows(db) == 1
    assert_pure(stubborn(lambda: db.execute(INSERT)), {}, allow=["files"])
    assert rows(db) == 5


def test_sqlite_through_an_engine_an_old_pool_and_aiosqlite(db, tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db")

    def on_engine(sql):
        with engine.begin() as connection:
            connection.exec_driver_sql(sql)

    async def connect():
        return await aiosqlite.connect(tmp_path / "db", isolation_level=None)

    async def on_aiosqlite(state):
        async with connection.execute(state["sql"]) as cursor:
            await cursor.fetchall()

    connection = asyncio.run(connect())
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback(lambda: asyncio.run(connection.close()))
        pool.submit(on_engine, "SELECT 1").result()
        for node in (lambda s: on_engine(s["sql"]), lambda s: pool.submit(on_engine, s["sql"]).result(), on_aiosqlite):
            assert_pure(node, {"sql": "SELECT * FROM charges"})
            with pytest.raises(AssertionError, match="SQLite"):
                assert_pure(node, {"sql": INSERT})
    assert rows(db) == 0


def test_sqlite_may_be_read_and_a_database_in_memory_may_be_the_nodes_own(db):
    def node(state):
        with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
            scratch.executescript(f"CREATE TABLE charges (id); {INSERT}")
        db.execute("SELECT * FROM json_each('[1]')").fetchall()
        return {"rows": [rows(db) for _ in db.execute("VALUES (1), (2)")]}

    assert_pure(node, {})


def test_sqlite_through_a_partial_or_on_a_thread(db):
    insert = functools.partial(db.execute, INSERT)

    async def on_a_thread(state):
        await asyncio.to_thread(insert)

    for node in (lambda state: insert() and None, on_a_thread):
        with pytest.raises(AssertionError, match="SQLite"):
            assert_pure(node, {})
    insert()
    assert rows(db) == 1


def test_a_node_may_commit_only_its_own_transaction(db):
    def reads(state):
        db.execute("BEGIN"), db.execute("PRAGMA user_version"), db.execute("PRAGMA table_info(charges)"), db.commit()

    assert_pure(reads, {})
    db.execute("BEGIN"), db.execute(INSERT)
    assert_pure(lambda state: rows(db), {})
    with pytest.raises(AssertionError, match="commits"):
        assert_pure(lambda state: db.commit(), {})
    db.rollback()
    assert rows(db) == 0


def test_aiosqlite_tells_the_nodes_own_database_from_an_open_one(db, tmp_path):
    async def connect():
        return await aiosqlite.connect(tmp_path / "db")

    async def scratch(state):
        async with aiosqlite.connect(":memory:") as own:
            await own.execute("CREATE TABLE charges (id)")
            await (await own.cursor()).execute(INSERT)
            await own.commit()

    async def writes(state):
        await scratch(state)
        await connection.execute(INSERT)

    async def commits(state):
        await connection.commit()

    connection = asyncio.run(connect())
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: asyncio.run(connection.close()))
        assert_pure(scratch, {}), assert_pure(commits, {})
        with pytest.raises(AssertionError, match="SQLite"):
            assert_pure(writes, {})
        asyncio.run(writes({}))
        with pytest.raises(AssertionError, match="commits"):
            assert_pure(commits, {})
    assert rows(db) == 0


@pytest.fixture
def postgres(postgres_url):
    schema = f"pure_{uuid.uuid4().hex}"
    with psycopg.connect(url := psycopg.conninfo.make_conninfo(postgres_url, options=f"-csearch_path={schema}")) as db:
        db.autocommit = True
        db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE charges (id text)")
        db.execute(f"CREATE FUNCTION charge() RETURNS void LANGUAGE sql AS $${INSERT}$$")
        yield url, db


WRITES = [INSERT, f"WITH it AS ({INSERT} RETURNING id) SELECT * FROM it", "SELECT charge()", f"SELECT 1; {INSERT}"]
READS = ["/* insert */ SELECT count(*), 'delete; it' AS update FROM charges", "SELECT * FROM charges FOR UPDATE"]


@pytest.mark.parametrize("autocommit", [True, False])
def test_psycopg(autocommit, postgres):
    url, books = postgres

    def node(state):
        db.execute("SELECT 1")
        found = db.execute(state["sql"]).fetchall()
        db.commit()
        return {"found": found}

    def copy(state):
        with db.cursor().copy("COPY charges FROM STDIN") as rows:
            rows.write_row(["A"])

    with psycopg.connect(url, autocommit=autocommit) as db:
        for sql in READS:
            assert_pure(node, {"sql": sql})
        for write, sql in [*((node, sql) for sql in WRITES), (copy, "")]:
            with pytest.raises(AssertionError, match=r"Postgres.*allow='network'"):
                assert_pure(write, {"sql": sql})
        assert rows(books) == 0
        db.execute(INSERT)
    assert rows(books) == 1


def test_async_psycopg(postgres):
    url, books = postgres
    db = asyncio.run(psycopg.AsyncConnection.connect(url, autocommit=True))

    async def node(state):
        return {"found": await (await db.execute(state["sql"])).fetchall()}

    assert_pure(node, {"sql": READS[0]})
    for sql in WRITES:
        with pytest.raises(AssertionError, match="Postgres"):
            assert_pure(node, {"sql": sql})
    asyncio.run(db.close())
    assert rows(books) == 0


@pytest.mark.parametrize("client", [httpx.Client, requests.Session])
def test_http_that_is_kept_alive(client):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            heard.append(self.command)
            self.send_response(204)
            self.end_headers()

        do_POST = do_GET

    heard = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, client() as session:
        threading.Thread(target=server.handle_request).start()
        session.get(url := f"http://127.0.0.1:{server.server_port}")
        assert_pure(lambda state: session.get(url).status_code, {})
        with pytest.raises(AssertionError, match=r"sends.*allow='network'"):
            assert_pure(lambda state: session.post(url).status_code, {})
    assert heard == ["GET"] * 3


def test_a_plain_socket(mode):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        with pytest.raises(AssertionError, match="sends"):
            assert_pure(mode.fn(stubborn(lambda: client.sendall(b"charge"))), {})
        assert_pure(mode.fn(lambda state: client.send(b"*2\r\n$3\r\nGET\r\n$1\r\nA\r\n")), {})
        with server.accept()[0] as far_end:
            assert far_end.recv(2) == b"*2"


@pytest.mark.parametrize("how", ["write", "print", "csv", "descriptor", "gzip"])
def test_an_open_file(how, mode, tmp_path):
    opener = gzip.open if how == "gzip" else open
    with opener(tmp_path / "books", "wt") as file:
        file.write("before ")
        writer = csv.writer(file)
        write = {
            "print": lambda: print("A", file=file, flush=True),
            "csv": lambda: writer.writerow("A"),
            "descriptor": lambda: os.write(file.fileno(), b"A"),
        }.get(how, lambda: file.write("A"))
        with pytest.raises(AssertionError, match=r"open file.*allow='files'"):
            assert_pure(mode.fn(stubborn(write)), {})
        file.write("after")
    with opener(tmp_path / "books", "rt") as file:
        assert file.read() == "before after"


@pytest.mark.parametrize("delay", [False, True])
def test_a_node_may_log_print_and_read_while_another_thread_writes(delay, mode, tmp_path):
    logger = logging.Logger("shop")
    logger.addHandler(handler := logging.FileHandler(tmp_path / "log", delay=delay))
    with contextlib.closing(handler), open(tmp_path / "books", "w+") as books:
        begun, written = threading.Event(), threading.Event()
        threading.Thread(target=lambda: (begun.wait(), books.write("theirs"), written.set())).start()

        def node(state):
            begun.set(), written.wait()
            logger.warning("priced"), print("priced", flush=True)
            books.seek(0)
            return {"text": books.read()}

        assert_pure(mode.fn(node), {})
    assert [(tmp_path / name).read_text() for name in ("log", "books")] == ["priced\n" * 2, "theirs"]


def test_a_nodes_own_database_keeps_its_authorizer():
    def node(state):
        with contextlib.closing(sqlite3.connect(":memory:")) as own, pytest.raises(sqlite3.DatabaseError):
            own.set_authorizer(lambda *what: sqlite3.SQLITE_DENY)
            own.execute("SELECT 1")

    assert_pure(node, {})
