"""Guarded graphs under `langgraph dev`, which raises `BlockingError` for I/O on its event loop."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client
from support import ROOT
from support.processes import eventually, free_port, is_listening

from guardednodes import Applied, answer


@pytest.fixture
def client(tmp_path):
    shutil.copy(Path(__file__).with_name("served.py"), tmp_path)
    shutil.copy(ROOT / "examples/travel_agent.py", tmp_path)
    names = ("sync_graph", "async_graph", "flag_alone", "plan", "mirror", "agent")
    graphs = {name: f"./served.py:{name}" for name in names}
    settings = {"dependencies": ["."], "graphs": graphs, "http": {"app": "./served.py:site"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(settings))
    port = free_port()
    command = [Path(sysconfig.get_path("scripts"), "langgraph"), "dev", "--host", "127.0.0.1", "--port", str(port)]
    env = {**os.environ, "LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, "--no-browser", "--no-reload"],
            cwd=tmp_path,
            env=env,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(lambda: is_listening(port) or server.poll() is not None, 120)
        assert server.poll() is None, (tmp_path / "log").read_text()
        yield get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.slow
def test_guards_work_through_the_sdk_and_never_block_the_server(client, tmp_path):
    """One test, so that one server is started however the tests are shared out."""
    a_doubt_is_answered(client, tmp_path)
    a_flag_alone_covers_one_input(client, tmp_path)
    the_travel_agent_rolls_back_and_cancels(client, tmp_path)
    the_page_is_a_custom_route(client)
    assert "BlockingError" not in (tmp_path / "log").read_text()


def a_doubt_is_answered(client, tmp_path):
    for graph in ("async_graph", "sync_graph"):  # async first, so that it is the one to open the ledger
        id = client.threads.create()["thread_id"]
        (question,) = client.runs.wait(id, graph, input={"order_id": graph})["__interrupt__"]
        state = client.runs.wait(id, graph, command={"resume": answer(question, Applied({"receipt": "r"}))})
        assert state == {"order_id": graph, "charged": True, "receipt": "r"}
    for graph in ("plan", "mirror"):
        assert client.runs.wait(None, graph, input={"order_id": "1"}) == {"order_id": "1", "charged": False}
    assert (tmp_path / "books").read_text().split() == ["async_graph", "sync_graph", "reserved", "released"]


def a_flag_alone_covers_one_input(client, tmp_path):
    id = client.threads.create()["thread_id"]

    def order(**given):
        client.runs.wait(id, "flag_alone", input=given)
        assert client.runs.wait(id, "flag_alone", command={"resume": True})["charged"]

    order(order_id="A")
    with pytest.raises(Exception, match="StaleFlag"):
        order(order_id="B")
    order(order_id="B", charged=False)
    assert re.findall(r"alone-(\w)", (tmp_path / "books").read_text()) == ["A", "B"]


def the_travel_agent_rolls_back_and_cancels(client, tmp_path):
    id = client.threads.create()["thread_id"]

    def ask(text):
        """The last thing that a tool told the model."""
        state = client.runs.wait(id, "agent", input={"messages": [{"role": "user", "content": text}]})
        return state["messages"][-2]["content"]

    assert "Undone: book_hotel(city=Oslo), book_flight(city=Oslo)." in ask("Book a trip to Oslo.")
    ask("Book a trip to Lisbon.")
    assert ask("Cancel all that.").startswith("Undone: book_car(city=Lisbon)")
    ask("Book it again.")
    with closing(sqlite3.connect(tmp_path / "agency.db")) as agency:
        journal = [what for (what,) in agency.execute("SELECT what FROM journal ORDER BY rowid")]
    rolled_back = ["book flight Oslo", "book hotel Oslo", "cancel hotel Oslo", "cancel flight Oslo"]
    booked = ["book flight Lisbon", "book hotel Lisbon", "book car Lisbon"]
    cancelled = ["cancel car Lisbon", "cancel hotel Lisbon", "cancel flight Lisbon"]
    assert journal == [*rolled_back, *booked, *cancelled, *booked]


def the_page_is_a_custom_route(client):
    with httpx.Client(base_url=client.http.client.base_url, follow_redirects=True, trust_env=False) as page:
        assert page.get("/on-call/").status_code == 403
        page.cookies["ann"] = "yes"
        entry = re.findall(r'href="(/on-call/entries/.*?)"', page.get("/on-call/search?q=sync_graph").text)[0]
        assert [page.get(path).status_code for path in (entry, "/on-call/style.css", "/on-call/search.csv")] == [
            200
        ] * 3
        assert "c is paused" in page.post("/on-call/do/pause", data={"name": "c", "reason": "a drill"}).text
    with pytest.raises(Exception, match="EffectPaused"):
        client.runs.wait(None, "async_graph", input={"order_id": "new"})
