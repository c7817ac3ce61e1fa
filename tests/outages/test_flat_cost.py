"""Cost stays flat as an entry is retried, and as payloads grow."""

import gc
import os
import resource
import subprocess
import sys

import pytest
from support import new_ledger_on
from support.modes import attempt
from support.processes import eventually, finish, start
from support.shop import DAY, NOW, ORDER, charge_node, only
from support.tables import run_sql

from guardednodes import (
    Applied,
    LedgerError,
    NotApplied,
    Reversible,
    commit_node,
    guarded_function,
    guarded_node,
    open_ledger,
    rollback_node,
)
from guardednodes._stores.sql import steps_of

MB = 1_000_000


@pytest.fixture
def written(opener, monkeypatch):
    """A ledger, and the size of each write that it is sent."""
    ledger, sizes = opener(), []
    store = ledger._backend.store
    commit = store.commit

    def measured(commits, attempt):
        sizes.extend(sum(len(str(value)) for step in steps_of(it) for value in step) for it in commits)
        return commit(commits, attempt)

    monkeypatch.setattr(store, "commit", measured)
    return ledger, sizes


def events(entry):
    return [event["event"] for event in entry.history]


@pytest.mark.parametrize("opener", ["sqlite", "postgres"], indirect=True)
@pytest.mark.slow
def test_the_five_thousandth_try_writes_no_more_than_the_hundredth(far, written):
    ledger, sizes = written
    node = charge_node(far, ledger, not_applied=PermissionError, in_flight_for=NOW)
    far.before.extend([ConnectionError(), *(PermissionError("declined") for _ in range(4999))])
    attempt(node, ORDER)
    ledger.resolve(only(ledger).id, NotApplied(), reason="not in the dashboard")
    for _ in range(5000):
        attempt(node, ORDER)
    entry = only(ledger)
    assert (far.effects, entry.attempts, max(sizes) < 1.2 * max(sizes[:200])) == (["A"], 5001, True)
    assert [event["reason"] for event in entry.history if "reason" in event] == ["not in the dashboard"]
    assert (events(entry)[:2], events(entry)[-2:]) == (["intent", "folded"], ["intent", "succeeded"])
    assert len(entry.history) - 1 + entry.history[1]["dropped"] == 2 * 5001 + 1


@pytest.mark.slow_except("sqlite")
@pytest.mark.parametrize("opener", ["sqlite", "postgres", "pgbouncer"], indirect=True)
def test_every_verdict_and_decision_stays_however_many_there_are_until_a_prune(far, written, opener):
    ledger, sizes = written
    recovery = Reversible(lambda entry: far.send("undo") and None)
    node = charge_node(far, ledger, reconcile=far.reconcile, in_flight_for=NOW, recovery=recovery)
    for _ in range(100):
        far.before.append(ConnectionError())
        attempt(node, ORDER)
        node(ORDER)
        rollback_node(node)(ORDER)
    node(ORDER)
    commit_node(node)(ORDER)
    entry = next(ledger.entries())
    lasting = [event for event in events(entry) if event not in ("intent", "lost", "succeeded", "folded")]
    assert lasting == ["not_applied", "rolling_back", "undo", "undone", "rolled_back"] * 100 + ["committed"]
    assert (far.effects, ledger.get(entry.id)) == (["A", "undo"] * 100 + ["A"], entry)
    assert max(sizes) < 1.5 * max(sizes[: len(sizes) // 5])

    pages = "SELECT count(*) FROM guardednodes_marks_v2 WHERE substr(id, 1, 8) = 'history/'"
    assert (ledger.prune(DAY), run_sql(opener.where, pages) > [(0,)]) == (0, True)
    assert (ledger.prune(NOW), run_sql(opener.where, pages), ledger.get(entry.id).history) == (101, [(0,)], ())


PEAK = """
import sys, guardednodes._cli.main as cli, psycopg
def rss(name):
    return int(next(line for line in open("/proc/self/status") if line.startswith(name)).split()[1]) * 1000
before = rss("VmRSS")
{code}
print(rss("VmHWM") - before, file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.slow
def test_listing_large_entries_holds_none_of_their_payloads_and_the_library_one_at_a_time(database, request, tmp_path):
    where, blob, count = new_ledger_on(database, request, tmp_path), bytes(4 * MB), 25

    def growth(code):
        ended = subprocess.run([sys.executable, "-c", PEAK.format(code=code)], capture_output=True, text=True)
        return len(ended.stdout.splitlines()), int(ended.stderr)

    with open_ledger(**where) as ledger:
        done = guarded_node(lambda state: {"blob": blob}, name="done", key="n", request=(), ledger=ledger)
        undo = Reversible(print, snapshot=lambda state: blob)
        doubted = guarded_node(lambda state: 1 / 0, name="doubted", key="n", request=(), ledger=ledger, recovery=undo)
        for n in range(count):
            done({"n": n}), attempt(doubted, {"n": n})
        location, schema = str(where["path_or_url"]), where.get("schema")
        options = ["--json", "--ledger", location, *(["--schema", schema] if schema else [])]
        for command, lines in [("list", 2 * count), ("check", count)]:
            listed, grown = growth(f"cli.main({[command, *options]})")
            assert (listed, grown < count * len(blob) / 4) == (lines, True), grown
        scan = f"sys.modules['guardednodes'].open_ledger({location!r}, schema={schema!r}).entries()"
        listed, grown = growth(f"for it in {scan}: print(len(it.snapshot or it.update['blob']))")
        assert (listed, grown < count * len(blob)) == (2 * count, True), grown
        assert ledger.prune(NOW) == count


def test_a_listing_gives_the_token_that_resolve_takes_though_it_read_no_payload(far, opener):
    ledger, bare = opener(), opener()
    bare._lists_payloads = False
    far.after.append(ConnectionError())
    attempt(charge_node(far, ledger, request=lambda state: "x" * 100_000), ORDER)
    for receipt in ("a" * 100_000, "b" * 100_000):
        seen = only(bare)
        assert (seen.request, seen.seen) == (None, only(ledger).seen)
        ledger.resolve(seen, Applied({"receipt": receipt}))
        with pytest.raises(LedgerError, match="moved on"):
            ledger.resolve(seen, Applied({"receipt": "stale"}))
    assert (only(ledger).request, only(ledger).update) == ("x" * 100_000, {"receipt": "b" * 100_000})


def test_a_payload_over_the_limit_gets_an_error_that_says_so_and_no_effect_is_repeated(mode, far, tmp_path):
    ledger, blob = open_ledger(tmp_path / "l.db"), bytes(100 * MB + 1)
    with pytest.raises(LedgerError, match=r"did not start: its snapshot is 100,000,\d+ bytes.* at most 100,000,000"):
        mode.call(charge_node(far, ledger, mode, recovery=Reversible(print, snapshot=lambda state: blob)), ORDER)
    assert (far.effects, list(ledger.entries())) == ([], [])

    node = guarded_node(
        mode.fn(lambda state: {"r": far.send("A"), "b": blob}), name="n", key="order_id", request=(), ledger=ledger
    )
    for message in ("happened, but its result is 100,000,", "already done"):
        with pytest.raises(LedgerError, match=message):
            mode.call(node, ORDER)
    assert far.effects == ["A"]


def test_a_result_that_is_amended_is_not_kept_in_the_history(far, opener):
    ledger = opener()
    far.after.append(ConnectionError())
    attempt(charge_node(far, ledger), ORDER)
    for receipt in ("a" * 3 * MB, "b"):
        ledger.resolve(only(ledger), Applied({"receipt": receipt}))
    assert (only(ledger).update, len(repr(only(ledger).history)) < 2000) == ({"receipt": "b"}, True)


@pytest.mark.parametrize("where", ["a node's update", "a function's result", "a snapshot"])
def test_a_value_with_many_shared_references_gets_the_size_limits_error(where, far, ledger):
    def effect(state):
        far.send("A")
        return {"tree": tree}

    def work():
        resource.setrlimit(resource.RLIMIT_AS, (8000 * MB, 8000 * MB))  # so that a failure ends soon
        for _ in range(2):
            with pytest.raises(LedgerError, match=r"at most 100,000,000|already done"):
                call(ORDER)

    tree, options = (1,), {"name": "n", "key": lambda _: "A", "ledger": ledger}
    for _ in range(60):
        tree = (tree, tree)
    options |= {"recovery": Reversible(print, snapshot=lambda state: tree)} if where == "a snapshot" else {}
    call = guarded_function(effect, **options) if "function" in where else guarded_node(effect, request=(), **options)
    assert (finish(start(work)), far.effects) == (0, [] if where == "a snapshot" else ["A"])


def test_ledgers_that_are_dropped_unclosed_let_go_of_their_descriptors_with_no_collection(opener):
    def count():
        return len(os.listdir("/dev/fd"))

    opener().get("0")
    gc.disable()
    try:
        before = count()
        for _ in range(50 if "schema" in opener.where else 500):
            open_ledger(**opener.where).get("0")
        eventually(lambda: count() <= before + 5, 10)
    finally:
        gc.enable()
