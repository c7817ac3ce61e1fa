"""`recover`, `dismiss`, `status` and `sweep`, on orders that an outage has stopped."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from support import ROOT
from support.modes import Mode, attempt
from support.processes import eventually
from support.stopped import Orders, stopped

from guardednodes import SQLiteLedger, idempotency_key

A = idempotency_key("shop.charge", "A")


@pytest.fixture
def orders(far, opener, checkpointer):
    return Orders(far, opener(), Mode("sync"), checkpointer)


@pytest.fixture
def named(monkeypatch):
    """Gives a MODULE:NAME for an object."""

    def named(thing, name="target"):
        monkeypatch.setattr(sys.modules[__name__], name, thing, raising=False)
        return f"{__name__}:{name}"

    return named


def as_each_form(graph):
    async def coroutine():
        return graph

    @contextlib.contextmanager
    def manager():
        yield graph

    @contextlib.asynccontextmanager
    async def async_manager(config):
        yield graph

    return {
        "graph": graph,
        "factory": lambda: graph,
        "async factory": coroutine,
        "context manager": contextlib.nullcontext(graph),
        "factory of a context manager": manager,
        "factory as for LangGraph Server": async_manager,
    }


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
@pytest.mark.parametrize("form", as_each_form(None))
def test_recover_takes_a_graph_or_whatever_gives_one(form, cli, orders, named, far):
    orders.mode = Mode("async" if form in ("async factory", "factory as for LangGraph Server") else "sync")
    orders.lose_a_reply(graph := orders.graph())
    orders.settle()
    assert "1 thread: 1 resumed." in cli("recover", named(as_each_form(graph)[form]))
    assert far.effects == ["A", "email A"]


def test_check_is_clean_only_once_recover_has_run(cli, run, orders, named, far):
    spec = named(graph := orders.graph())
    assert "No thread is stopped" in cli("recover", spec)
    for order in "AB":
        orders.lose_a_reply(graph, order)
    cli("resolve", A, "--applied", "--reason", "looked")
    assert "done, 1 thread stopped" in cli("check", status=1)
    assert "2 threads: 1 ready, 1 waiting." in cli("recover", spec, "--dry-run", status=1)
    assert far.effects == ["A", "B"]
    resumed, waiting = cli("recover", spec, "--json", status=1)
    assert resumed == {"thread_id": "A", "outcome": "resumed", "why": "it has finished", "entries": [A]}
    assert (waiting["outcome"], "2 of 2 threads" in run.err) == ("waiting", True)
    orders.settle()
    assert "has had thread B dismissed" in cli("dismiss", waiting["entries"][0], "--reason", "withdrawn")
    assert (cli("check"), far.effects) == ("Nothing needs attention.\n", ["A", "B", "email A"])


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
def test_recover_names_what_is_wrong_with_its_arguments(cli, orders, named, tmp_path):
    def broken():
        raise ConnectionError("no database")

    graph = orders.graph()
    with SQLiteLedger(tmp_path / "other.db") as other:
        list(other.entries())
    for target, options, words in [
        (graph.builder, [], "a compiled graph, not a StateGraph"),
        (broken, [], "failed: ConnectionError: no database"),
        (graph, ["--every", "0"], "more than zero"),
        (graph, ["--context", "nowhere:at_all"], "can't be loaded"),
        (graph, ["--ledger", tmp_path / "other.db"], "not the one at"),
    ]:
        assert words in cli("recover", named(target), *options, status=2)


@pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
def test_recover_gives_no_all_clear_for_another_ledger_than_the_environments(orders, named, tmp_path, monkeypatch, run):
    monkeypatch.setenv("GUARDEDNODES_LEDGER", str(tmp_path / "other.db"))
    assert (run("recover", named(orders.graph())), "not the one at" in run.err) == (2, True)


def test_resolve_does_not_say_to_resume_a_dismissed_thread(cli, orders):
    for order in "AB":
        orders.lose_a_reply(orders.graph(), order)
    cli("dismiss", A, "--thread", "A", "--reason", "withdrawn")
    assert "Resume" not in cli("resolve", A, "--not-applied", "--reason", "looked")
    assert "Resume thread B" in cli("resolve", idempotency_key("shop.charge", "B"), "--applied", "--reason", "looked")


APP = """
import contextlib, pathlib, time
from langgraph.checkpoint.sqlite import SqliteSaver
from support.far_end import FarEnd
from support.modes import Mode
from support.stopped import Orders
from guardednodes import SQLiteLedger

def pause(state):
    pathlib.Path(f"{state['order_id']} began").touch()
    while pathlib.Path("hold").exists():
        time.sleep(0.01)

@contextlib.contextmanager
def graph():
    if pathlib.Path("outage").exists():
        raise ConnectionError("no checkpointer")
    with SqliteSaver.from_conn_string("threads.db") as saver:
        orders = Orders(FarEnd(pathlib.Path("far-end.jsonl")), SQLiteLedger("effects.db"), Mode("sync"), saver)
        yield orders.graph(orders.charge(), pause, orders.email())
"""


def pause(state):
    """Has the name of the one in `APP`."""


def test_recover_every_outlasts_an_outage_and_lets_its_runs_finish_on_sigterm(tmp_path, far):
    (tmp_path / "app.py").write_text(APP)
    command = [sys.executable, "-m", "guardednodes", "recover", "app:graph", "--every", "0.05s", "--json"]
    out, err = tmp_path / "out", tmp_path / "err"
    with SQLiteLedger(tmp_path / "effects.db") as ledger, contextlib.ExitStack() as stack:
        saver = stack.enter_context(SqliteSaver.from_conn_string(str(tmp_path / "threads.db")))
        orders = Orders(far, ledger, Mode("sync"), saver)
        orders.lose_a_reply(orders.graph(orders.charge(), pause, orders.email()))
        files = {"stdout": stack.enter_context(out.open("w")), "stderr": stack.enter_context(err.open("w"))}
        process = subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": ROOT / "tests"}, **files)
        stack.callback(process.kill)
        eventually(out.read_text)
        (tmp_path / "outage").touch()
        eventually(lambda: "no checkpointer" in err.read_text())
        (tmp_path / "hold").touch()
        (tmp_path / "outage").unlink()
        orders.settle()
        eventually((tmp_path / "A began").exists)
        process.send_signal(signal.SIGTERM)
        eventually(lambda: "stopping once" in err.read_text())
        (tmp_path / "hold").unlink()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert (far.effects, stopped(ledger)) == (["A", "email A"], [])
    told = [json.loads(line) for line in out.read_text().splitlines()]
    assert told[-1]["outcome"] == "resumed" and len({row["why"] for row in told}) == len(told)


def test_status_counts_each_effect_and_gives_the_age_of_what_is_open(cli, orders, far):
    list(orders.ledger.entries())
    assert cli("status") == "The ledger has no entries.\n"
    graph, release = orders.graph(not_applied=PermissionError), threading.Event()
    for order in "AB":
        orders.run(graph, order)
    assert cli("status", "--open") == "Nothing is open.\n"
    far.before.append(PermissionError())
    orders.run(graph, "refused")
    orders.lose_a_reply(graph, "settled")
    orders.settle()
    orders.lose_a_reply(graph, "doubt")
    far.before.append(lambda: release.wait(60))
    (live := threading.Thread(target=orders.run, args=[graph, "live"])).start()
    try:
        eventually(lambda: list(orders.ledger.entries(status="running")))
        whole, only_open, table = cli("status", "--json"), cli("status", "--open", "--json"), cli("status")
    finally:
        release.set()
        live.join()

    assert 0 < whole[0].pop("oldest_open_seconds") < 600 and whole[1].pop("oldest_open_seconds") is None
    assert [{name: value for name, value in row.items() if value} for row in whole] == [
        {"name": "shop.charge", "done": 3, "failed": 1, "in_doubt": 1, "running": 1, "open": 3, "stopped_threads": 2},
        {"name": "shop.email", "done": 2},
    ]
    assert [(row["name"], row["done"], row["failed"], row["open"]) for row in only_open] == [("shop.charge", 1, 0, 3)]
    header, charges, emails = (line.split() for line in table.splitlines())
    assert (charges[header.index("DONE")], charges[-1][-1] in "sm", emails[-1]) == ("3", True, "-")


def test_sweep_works_on_a_ledger_of_60_entries_and_says_why_it_left_each_doubt(cli, orders, named, far):
    def look_up(entry):
        if entry.parts == ("search is down",):
            raise ConnectionError
        return far.reconcile(entry)

    charge, email = orders.charge(reconcile=look_up, in_flight_for=timedelta(hours=1)), orders.email()
    for number in range(56):
        charge({"order_id": str(number)})
    for node, order, faults in [
        (charge, "landed", far.after),
        (charge, "on its way", far.before),
        (charge, "search is down", far.after),
        (email, "A", far.after),
    ]:
        faults.append(ConnectionError())
        attempt(node, {"order_id": order})
    spec = named(orders.graph(charge, email))
    landed, *left = cli("sweep", spec, "--json", status=1)
    assert (landed["status"], landed["why_left"]) == ("done", None)
    reasons = ["could still land for 3", "ConnectionError", "its guard has no reconcile"]
    assert [reason in entry["why_left"] for reason, entry in zip(reasons, left, strict=True)] == [True] * 3
    assert all(reason in cli("sweep", spec, status=1) for reason in reasons)


def test_sweep_wait_waits_out_a_send_that_could_still_land(cli, orders, named, far):
    charge = orders.charge(reconcile=far.reconcile, in_flight_for=timedelta(seconds=1))
    for order in "AB":
        far.before.append(ConnectionError())
        attempt(charge, {"order_id": order})
    assert [entry["status"] for entry in cli("sweep", named(charge), "--wait", "--json")] == ["failed"] * 2
    assert far.effects == []


def test_the_schema_can_come_from_the_environment(run, orders, where, monkeypatch):
    orders.run(orders.graph())
    monkeypatch.setenv("GUARDEDNODES_SCHEMA", where.get("schema", "means nothing to SQLite"))
    assert (run("list", "--ledger", where["path_or_url"]), "shop.charge" in run.out) == (0, True)
    if "schema" in where:
        assert run("list", "--ledger", where["path_or_url"], "--schema", "another") == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_check_with_its_output_full_says_so_in_one_line(tmp_path):
    with SQLiteLedger(tmp_path / "effects.db") as ledger, open("/dev/full", "w") as full:
        list(ledger.entries())
        command = [sys.executable, "-m", "guardednodes", "check", "--ledger", tmp_path / "effects.db"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr.count("\n"), "No space left" in ended.stderr) == (2, 1, True)
