import _thread
import contextlib
import cProfile
import itertools
import os
import pstats
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from langgraph.runtime import Runtime
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from support.shop import charge_node

from guardednodes import GuardConfigError
from guardednodes.testing import assert_pure

STATE = {"order_id": "A", "items": [1]}


@pytest.fixture
def offences(tmp_path):
    def swallowed(state):
        with contextlib.suppress(OSError):
            (tmp_path / "x").write_text("x")

    def on_a_thread(state):
        (thread := threading.Thread(target=swallowed, args=[state])).start()
        thread.join()

    counter = itertools.count()
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield {
            "mutates": (lambda state: state["items"].append(2), "changes its input", "mutation"),
            "writes": (lambda state: (tmp_path / "x").write_text(""), "writes the file", "files"),
            "swallows": (swallowed, "writes the file", "files"),
            "on a thread": (on_a_thread, "writes the file", "files"),
            "makes a folder": (lambda state: os.makedirs(tmp_path / "d", exist_ok=True), "mkdir", "files"),
            "opens a database": (lambda state: sqlite3.connect(tmp_path / "db").close(), "database", "files"),
            "connects": (
                lambda state: socket.create_connection(server.getsockname()).close(),
                "opens a connection",
                "network",
            ),
            "spawns": (lambda state: subprocess.run(["true"]).returncode, "starts a process", "processes"),
            "varies": (lambda state: {"n": next(counter)}, "different results", "variation"),
        }


@pytest.mark.parametrize(
    "name",
    [
        "mutates",
        "writes",
        "swallows",
        "on a thread",
        "makes a folder",
        "opens a database",
        "connects",
        "spawns",
        "varies",
    ],
)
def test_each_cause_is_named_stopped_and_can_be_allowed(name, offences, mode, tmp_path):
    node, cause, allowance = offences[name]
    with pytest.raises(AssertionError, match=f"{cause}.*allow='{allowance}'"):
        assert_pure(mode.fn(node), STATE)
    assert (list(tmp_path.iterdir()), STATE["items"]) == ([], [1])
    assert_pure(mode.fn(node), STATE, allow=[allowance])


def test_a_pure_node_may_read_files_and_hold_objects_with_no_equality(mode):
    class Client: ...

    calls = []

    def node(state, config):
        calls.append(config)
        with open(__file__) as source:
            return {"text": source.read(10), "client": Client()}

    assert_pure(mode.fn(node), {"client": Client()}, config={})
    assert calls == [{}, {}]


def test_a_guarded_effect_is_not_pure(far, ledger):
    with pytest.raises(AssertionError, match="guarded effect"):
        assert_pure(charge_node(far, ledger), STATE, allow=["files"])
    assert far.effects == []


def test_the_nodes_own_error_and_a_wrong_allowance_pass_on():
    with pytest.raises(KeyError):
        assert_pure(lambda state: state["absent"], STATE)
    with pytest.raises(GuardConfigError, match="'network'"):
        assert_pure(lambda state: None, STATE, allow=["sockets"])


def test_a_postgres_connection_and_work_handed_to_an_old_pool_are_seen(mode, postgres_url, tmp_path):
    with pytest.raises(AssertionError, match="connection to 'Postgres'"):
        assert_pure(mode.fn(lambda state: psycopg.connect(postgres_url).close()), STATE)
    with ThreadPoolExecutor(1, "shop") as pool, pytest.raises(AssertionError, match="writes the file"):
        pool.submit(int).result()
        assert_pure(lambda state: pool.submit((tmp_path / "x").write_text, "").result(), STATE)


def test_a_store_that_it_is_given_may_only_be_read():
    async def puts(state, store):
        await store.aput(("shop",), "B", {})

    (store := InMemoryStore()).put(("shop",), "A", {"n": 1})
    assert_pure(lambda state, store: store.get(("shop",), "A").value, STATE, store=store)
    for node, given in [
        (lambda state, store: store.put(("shop",), "B", {}), {"store": store}),
        (lambda state, store: store.batch([PutOp(("shop",), "B", {})]), {"store": store}),
        (lambda state, runtime: runtime.store.delete(("shop",), "A"), {"runtime": Runtime(store=store)}),
        (puts, {"store": store}),
    ]:
        with pytest.raises(AssertionError, match=r"store.*allow='mutation'"):
            assert_pure(node, STATE, **given)
    assert [item.key for item in store.search(("shop",))] == ["A"]
    assert_pure(puts, STATE, allow=["mutation"], store=store)


def test_a_profiler_goes_on_afterwards():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        assert_pure(lambda state: {}, STATE)
        afterwards()
    assert "afterwards" in pstats.Stats(profile).get_stats_profile().func_profiles


def test_watching_loses_no_write_to_a_variable_that_threads_share():
    def node(state):
        total, lock = 0, threading.Lock()

        def add(_):
            nonlocal total
            with lock:
                total += 1

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: list(map(add, range(2000))), range(4)))
        assert total == 8000

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert_pure(node, STATE)
    finally:
        sys.setswitchinterval(usual)


def test_a_thread_that_python_does_not_list_may_write_meanwhile_as_a_test_runners_does(tmp_path):
    ready, go, done = threading.Event(), threading.Event(), threading.Event()

    def bystander():
        ready.set(), go.wait(60)
        with contextlib.suppress(PermissionError):
            (tmp_path / "report").write_text("written")
        done.set()

    _thread.start_new_thread(bystander, ())
    ready.wait(60)
    assert_pure(lambda state: go.set() or {"waited": done.wait(60)}, {})
    assert (tmp_path / "report").read_text() == "written"
