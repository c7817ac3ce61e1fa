"""The command line, for the person on call."""

import dataclasses
import re
import sys

import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Command
from support.frozen import LEASE
from support.modes import attempt, thread
from support.processes import free_port
from support.shop import DAY, NOW, ORDER, RETRY, chain, charge_node

from guardednodes import (
    Reversible,
    RollbackStuck,
    SQLiteLedger,
    commit_node,
    guarded_node,
    idempotency_key,
    rollback_node,
)

A, B = (idempotency_key("shop.charge", order) for order in "AB")


@pytest.fixture
def ledger(opener):
    return opener()


@pytest.mark.parametrize("on_doubt", ["raise", "interrupt"])
@pytest.mark.parametrize("happened", [True, False])
def test_a_doubt_is_found_shown_and_resolved_and_its_thread_resumes(happened, on_doubt, cli, far, ledger, checkpointer):
    node = charge_node(far, ledger, request="amount", on_doubt=on_doubt, in_flight_for=NOW)
    graph = chain(node, checkpointer=checkpointer, retry_policy=RETRY)
    (far.after if happened else far.before).append(ConnectionError("no reply"))
    attempt(graph.invoke, ORDER, thread())

    assert "Nothing needs attention" in cli("check", "--older-than", "15m")
    assert A[:8] in cli("check", "--older-than", "0s", status=1)
    assert all(text in cli("show", A[:5]) for text in (A, '{"amount": 5}', "ConnectionError: no reply", "intent"))
    verdict = ["--applied", '{"receipt": "rcpt-1"}'] if happened else ["--not-applied"]
    assert "Resume thread t" in cli("resolve", A[:5], *verdict, "--reason", "looked")
    assert "1 thread stopped" in cli("check", status=1)
    (shown,) = cli("show", A, "--json")
    assert (shown["history"][-1]["reason"], "@" in shown["history"][-1]["by"]) == ("looked", True)
    assert (graph.invoke(None, thread())["receipt"], far.effects) == ("rcpt-1", ["A"])
    cli("check")
    if happened:
        said = cli("resolve", A, "--applied", '{"receipt": "rcpt-9"}', "--reason", "a typo")
        assert "keeps the old result" in said and "Resume" not in said


def test_list_redo_and_prune(cli, far, ledger):
    graph = chain(charge_node(far, ledger))
    far.after.extend([None, ConnectionError()])
    for order in "AB":
        attempt(graph.invoke, {"order_id": order}, thread(order))

    def ids(*filters):
        return [entry["id"] for entry in cli("list", "--json", *filters)]

    assert [ids(), ids("--status", "in-doubt"), ids("--thread", "A")] == [[A, B], [B], [A]]
    assert ids("--name", "other") == ids("--older-than", "1h30m") == []
    assert [line.split()[:3] for line in cli("list").splitlines()[1:]] == [
        [A[:13], "done", "shop.charge"],
        [B[:13], "in_doubt", "shop.charge"],
    ]
    cli("redo", A, "--reason", "asked for")
    graph.invoke(ORDER)
    assert "Would prune 1 entry" in (shown := cli("prune", "--older-than", "0", "--dry-run")) and "100%" in shown
    assert cli("prune", "--older-than", "0", "--json") == [{"pruned": 1, "dry_run": False}]
    assert "pruned" in str(attempt(graph.invoke, ORDER))
    assert far.effects == ["A", "B", "A"]


def test_resolve_refuses_a_live_holder_and_unsticks_a_rollback(cli, far, ledger):
    far.before.append(lambda: far.send(cli("resolve", A, "--not-applied", "--reason", "x", status=2)))
    node = charge_node(far, ledger, recovery=Reversible(lambda entry: 1 / 0))
    node(ORDER)
    assert "holder is alive" in far.effects[0]
    assert isinstance(attempt(rollback_node(node), ORDER), RollbackStuck)
    assert "rollback unfinished" in cli("check", status=1)
    cli("resolve", A, "--applied", "--reason", "refunded by hand")
    assert rollback_node(node)(ORDER) == {"charged": False}


def test_sweep(cli, far, ledger, monkeypatch):
    node = charge_node(far, ledger, reconcile=far.reconcile)
    monkeypatch.setattr(sys.modules[__name__], "guards", [node], raising=False)
    for order, faults in (("A", far.after), ("B", far.before)):
        faults.append(ConnectionError())
        attempt(node, {"order_id": order})
    assert [entry["status"] for entry in cli("sweep", f"{__name__}:guards", "--json", status=1)] == ["done", "in_doubt"]
    for spec in ("guards", "nowhere:guards", f"{__name__}:absent", f"{__name__}:A"):
        cli("sweep", spec, status=2)
    assert far.effects == ["A"]


@dataclasses.dataclass
class Trap:
    text: str

    def __post_init__(self):
        sprung.append(self)


sprung = []


def test_stored_text_stays_text_and_stored_classes_are_not_loaded(cli, ledger):
    nasty = "\x1b[2J\r\n\x9b\u202e"
    result = Command(update={"receipt": Trap(nasty), nasty: b"\x1b"})
    node = guarded_node(lambda state: result, name="c", key="order_id", request="order_id", ledger=ledger)
    chain(node).invoke({"order_id": nasty}, thread(nasty))
    sprung.clear()
    id = idempotency_key("c", nasty)
    shown = cli("list") + cli("show", id) + cli("redo", id, "--reason", nasty) + cli("show", id)
    assert all(line.isprintable() for line in shown.split("\n"))
    assert ("Trap" in shown, cli("show", id, "--json")[0]["parts"], sprung) == (True, [nasty], [])


def test_an_encrypted_ledger_is_shown_sealed_until_its_key_is_in_the_environment(run, far, tmp_path, monkeypatch):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    charge_node(far, SQLiteLedger(tmp_path / "l.db", serde=serde))(ORDER)
    assert (run("show", A, "--ledger", tmp_path / "l.db"), "bytes of msgpack+aes" in run.out) == (0, True)
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "k" * 16)
    assert (run("show", A, "--ledger", tmp_path / "l.db"), "rcpt-1" in run.out) == (0, True)


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "check",
        "show a",
        "resolve a --applied --reason x",
        "redo a --reason x",
        "dismiss a --reason x",
        "prune --older-than 1d",
        "sweep a:b",
    ],
)
def test_a_mistyped_path_is_an_error_and_creates_no_ledger(command, run, tmp_path):
    assert run(*command.split(), "--ledger", tmp_path / "typo" / "l.db") == 2
    assert ("no ledger" in run.err, list(tmp_path.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("list", "--ledger"),
        ("check --older-than 15", "not a duration"),
        ("resolve a --applied {receipt} --reason x", "not JSON"),
        ("resolve a --applied", "--reason"),
        ("list postgresql://u:hunter2@127.0.0.1/db", "unrecognized"),
        ("list --ledger postgresql://u:hunter2@127.0.0.1:PORT/db", "database is up"),
    ],
)
def test_bad_input_names_its_cause_and_no_password(command, message, run):
    assert run(*command.replace("PORT", str(free_port())).split()) == 2
    assert message in run.err and "hunter2" not in run.err


def test_an_ambiguous_prefix_is_refused(run, far, tmp_path):
    for order in range(17):
        charge_node(far, SQLiteLedger(tmp_path / "l.db"))({"order_id": order})
    firsts = [key[0] for key in far.keys]
    assert (run("show", max(firsts, key=firsts.count), "--ledger", tmp_path / "l.db"), "several ids" in run.err) == (
        2,
        True,
    )


def test_a_verdict_with_the_token_from_show_is_refused_once_the_entry_has_moved_on(cli, far, ledger):
    node = charge_node(far, ledger, dedupes_for=DAY)
    far.before.append(ConnectionError())
    attempt(node, ORDER)
    token = re.search(r"^seen +(\w+)$", cli("show", A), re.MULTILINE)[1]
    far.after.extend([ConnectionError()])
    attempt(node, ORDER)
    assert "moved on" in cli("resolve", A, "--not-applied", "--seen", token, "--reason", "not there", status=2)
    (listed,) = cli("list", "--json")
    cli("resolve", A[:6], "--applied", '{"receipt": "r"}', "--seen", listed["seen"].upper(), "--reason", "there")
    assert (node(ORDER)["receipt"], far.effects) == ("r", ["A"])


def test_an_alert_is_listed_shown_and_dismissed(cli, far, opener, frozen):
    ledger = opener(lease=LEASE)
    node = charge_node(far, ledger, reconcile=far.reconcile, in_flight_for=NOW)
    worker = frozen(ledger, far.before, lambda: node(ORDER))
    assert "lost its lease" in cli("show", A)
    node(ORDER)
    worker.wake()
    assert ("done, alert" in cli("check", status=1), "twice" in cli("show", A)) == (True, True)
    assert "moved on" in cli("dismiss", A, "--seen", "0", "--reason", "x", status=2)
    cli("dismiss", A, "--reason", "refunded the second charge")
    assert ("Nothing needs attention" in cli("check"), "refunded the second" in cli("show", A)) == (True, True)


def test_a_permitted_redo_is_still_shown_after_a_commit(cli, far, ledger):
    (node := charge_node(far, ledger, recovery=Reversible(print)))(ORDER)
    cli("redo", A, "--reason", "asked for")
    commit_node(node)(ORDER)
    assert "redo permitted" in cli("list")
