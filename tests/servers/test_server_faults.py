"""MongoDB and Redis when they are killed, frozen or cut off, and a graph whose checkpoints are beside its ledger."""

import uuid

import pymongo
import pytest
from langgraph.checkpoint.mongodb import MongoDBSaver
from support import impatience, new_ledger_on
from support.modes import attempt, thread
from support.processes import die, eventually, run_until_killed
from support.proxy import Proxy
from support.shop import DAY, ORDER, chain, charge_node, only
from support.stopped import recovering

from guardednodes import LedgerError, open_ledger
from guardednodes._ledger.store import Commit, Outcome, Try
from guardednodes._model.changes import Mark


def test_an_intent_outlives_a_kill_of_the_server(server, at, far):
    far.after.append(lambda: (server.crash(), die()))
    run_until_killed(lambda: charge_node(far, open_ledger(server.url))(ORDER))
    server.crash(), server.start()
    assert eventually(lambda: type(attempt(charge_node(far, at(server.url)), ORDER)).__name__ == "EffectInDoubt")
    assert far.effects == ["A"]


def test_a_frozen_server_sends_nothing_and_an_intent_that_lands_late_leaves_no_doubt(server, at, far):
    node = charge_node(far, ledger := at(server.url))
    node({"order_id": "first"})
    server.freeze()
    with impatience(), pytest.raises(LedgerError):
        node(ORDER)
    assert far.effects == ["first"]
    server.thaw()
    assert (node(ORDER)["receipt"], list(ledger.check())) == ("rcpt-2", [])


@pytest.mark.parametrize("how", ["cut", "silence"])
@pytest.mark.parametrize(
    ("database", "marker"),
    [
        ("redis", b"intent"),
        ("redis", b"succeeded"),
        *(("mongodb", it) for it in (b"intent", b"commitTr", b"succeeded")),
    ],
)
@pytest.mark.slow_except("cut")
def test_a_write_whose_reply_is_lost_is_made_once(database, marker, how, request, at, far, tmp_path):
    where = new_ledger_on(database, request, tmp_path)
    with Proxy(where["path_or_url"]) as proxy:
        (ledger := at(proxy.url, schema=where["schema"])).pauses()
        proxy.lose_reply(marker, how)
        assert charge_node(far, ledger)(ORDER)["receipt"] == "rcpt-1"
        assert (proxy.count("dropped"), far.effects) == (1, ["A"])
        assert [line["event"] for line in only(ledger).history] == ["intent", "succeeded"]


def test_a_document_that_an_open_transaction_holds_fails_only_its_own_write(mongodb_url, at):
    store = at(mongodb_url, schema=(name := uuid.uuid4().hex))._backend.store
    assert store.commit([Commit(marks=[Mark("b", "0")])], Try(30)) == [Outcome.MADE]
    with pymongo.MongoClient(mongodb_url) as client, client.start_session() as session, session.start_transaction():
        client.shop[f"guardednodes_{name}"].update_one({"_id": "m/b"}, {"$inc": {"n": 1}}, session=session)
        writes = [Commit(marks=[Mark(it, "1"), Mark(it * 2, "1")]) for it in "abc"]
        assert store.commit(writes, Try(30)) == [Outcome.MADE, Outcome.LOCKED, Outcome.MADE]
    assert store.read([], ["a", "b", "bb", "c"], Try(30), payloads=False).marks == {"a": "1", "b": "0", "c": "1"}


def test_a_graph_on_langgraphs_mongodb_checkpointer_is_killed_and_then_resumed(mongodb_url, far, mode, at):
    name = f"t{uuid.uuid4().hex}"

    def ship(state):
        far.send("shipped")

    def graph(saver):
        return chain(charge_node(far, at(mongodb_url, schema=name), mode, dedupes_for=DAY), ship, checkpointer=saver)

    def killed():
        far.after.append(die)
        with MongoDBSaver.from_conn_string(mongodb_url, db_name=name) as saver:
            mode.invoke(graph(saver), ORDER, thread(), durability="sync")

    run_until_killed(killed)
    with MongoDBSaver.from_conn_string(mongodb_url, db_name=name) as saver:
        assert [row.outcome for row in recovering(mode, graph(saver))] == ["resumed"]
        assert graph(saver).get_state(thread()).values["receipt"] == "rcpt-1"
    assert (far.effects, list(at(mongodb_url, schema=name).check())) == (["A", "shipped"], [])
