"""Every command, on a ledger with thousands of entries in every state.

The ledger is built once for each database. A test that changes it takes `restored`, which puts it back.
"""

import contextlib
import re
import sqlite3
import sys
import threading
import time
import uuid
from collections import Counter
from typing import NamedTuple

import psycopg
import pytest
from support.modes import attempt, thread
from support.processes import FORK, die, run_until_killed, start
from support.shop import DAY, NOW, Order, chain

from guardednodes import (
    Applied,
    EffectInDoubt,
    Isolated,
    LedgerError,
    NotApplied,
    Plan,
    Reversible,
    RollbackStuck,
    commit_node,
    current_key,
    guarded_node,
    guarded_tool,
    idempotency_key,
    open_ledger,
    rollback_node,
)

pytestmark = pytest.mark.slow

ROUNDS = 100  # each makes one job of every kind, so that every state is spread over the whole ledger
WORKERS = 20  # entries of each kind that has a live or a dead holder

# Each kind of job, and the entries that it leaves: their names, and their states as `list` shows them.
PRUNED = {
    "pruned": {"charge": "done, pruned"},
    "pruned-refusal": {"charge": "failed, pruned"},
}
ENDED = {
    "done": {"charge": "done"},
    "refused": {"charge": "failed"},
    "reply-lost": {"charge": "in_doubt"},
    "request-lost": {"charge": "in_doubt"},
    "unknowable": {"charge": "in_doubt"},
    "denied": {"charge": "failed"},
    "redo": {"charge": "done, redo permitted"},
    "emailed": {"email": "done"},
    "email-lost": {"email": "in_doubt"},
    "refunded": {"refund": "done"},
    "refund-lost": {"refund": "in_doubt"},
    "reserved": {"reserve": "done"},
    "committed": {"reserve": "done, committed"},
    "undone": {"reserve": "undone", "reserve:undo": "done"},
    "mirrored": {"reserve": "undone, mirrored", "reserve:undo": "done"},
    "undo-lost": {"reserve": "undoing, rollback unfinished", "reserve:undo": "in_doubt"},
    "undo-refused": {"reserve": "undoing, rollback unfinished", "reserve:undo": "failed"},
    "promoted": {"stage": "done, committed", "stage:promote": "done"},
    "promote-lost": {"stage": "done, commit unfinished", "stage:promote": "in_doubt"},
}
HELD = {
    "killed-before": {"charge": "in_doubt"},
    "killed-after": {"charge": "in_doubt"},
    "live": {"charge": "running"},
}
KINDS = PRUNED | ENDED | HELD
OPEN = {
    *("reply-lost", "request-lost", "unknowable", "email-lost", "refund-lost", "killed-before", "killed-after"),
    *("undo-lost", "undo-refused", "promote-lost"),
}
PRUNABLE = {"done", "refused", "emailed", "refunded", "committed", "undone", "mirrored", "promoted"}


class Refused(Exception):
    """Proves that nothing happened."""


class Books:
    """A far end in memory. It ignores no repeat."""

    def __init__(self):
        self.effects = []  # (name, order, key)
        self.last_key = {}  # (name, order): the key that it was last tried under, whatever came of that
        self.before, self.after = {}, {}  # a name: the fault that strikes its next send

    def send(self, name, order):
        key = self.last_key[name, order] = current_key()
        if name in self.before:
            raise self.before.pop(name)
        self.effects.append((name, order, key))
        if name in self.after:
            raise self.after.pop(name)
        return f"rcpt-{order}"

    def look_up(self, entry):
        (order,) = entry.parts
        if order.startswith("unknowable"):
            raise ConnectionError("the search is down")
        if (entry.name, order, entry.key) not in self.effects:
            return NotApplied()
        return Applied(f"rcpt-{order}" if entry.name == "refund" else {"receipt": f"rcpt-{order}"})

    def keys(self, name, order):
        return [key for *what, key in self.effects if what == [name, order]]


class Row(NamedTuple):
    """An entry that the ledger should hold."""

    id: str
    kind: str
    name: str
    order: str
    state: str
    thread: str | None
    parent: str | None

    @property
    def status(self):
        return self.state.split(",")[0]


class Shop:
    """The guards, their far end, and a row for each entry that their jobs have left, oldest first."""

    def __init__(self, where, ledger):
        self.where, self.ledger, self.far, self.rows = where, ledger, Books(), []
        known = {"not_applied": Refused, "in_flight_for": NOW}
        asks = {**known, "reconcile": self.far.look_up}

        def follow_up(name):
            return lambda entry: self.far.send(name, entry.parts[0])

        def refund(order_id: str) -> str:
            """Refund an order."""
            return self.far.send("refund", order_id)

        self.charge = self._node("charge", **asks)
        self.email = self._node("email", **known)
        self.reserve = self._node("reserve", recovery=Reversible(follow_up("reserve:undo"), **asks))
        self.stage = self._node(
            "stage", recovery=Isolated(follow_up("stage:promote"), follow_up("stage:discard"), **asks)
        )
        self.refund = guarded_tool(refund, name="refund", key="order_id", ledger=ledger, **asks)
        self.guards = [self.charge, self.email, self.reserve, self.stage, self.refund]
        self.checkout, self.mirror = chain(self.charge), Plan([self.reserve]).mirror().compile(Order)
        self.roll_back, self.keep = rollback_node(self.reserve), commit_node(self.reserve)
        self.promote = commit_node(self.stage)

    def _node(self, name, send=None, **guard):
        def effect(state):
            return {"receipt": (send or self.far.send)(name, state["order_id"])}

        effect.__name__ = name
        return guarded_node(effect, name=name, key="order_id", request="order_id", ledger=self.ledger, **guard)

    def run(self, kind, number):
        order = f"{kind}-{number}"
        job, id = {"order_id": order}, idempotency_key("charge", order)
        on_thread = f"customer-{number % 7}" if kind in ("done", "reply-lost") else None
        *_, name = KINDS[kind]
        if kind in ("refused", "pruned-refusal", "undo-refused"):
            self.far.before[name] = Refused()
        elif kind in ("request-lost", "denied"):
            self.far.before[name] = ConnectionError("no route")
        elif kind in OPEN:
            self.far.after[name] = ConnectionError("no reply")
        faulty = bool(self.far.before or self.far.after)

        with pytest.raises((Refused, ConnectionError, RollbackStuck)) if faulty else contextlib.nullcontext():
            if on_thread:
                self.checkout.invoke(job, thread(on_thread))
            elif name == "refund":
                self.refund.invoke(job)
            else:
                getattr(self, name.partition(":")[0])(job)
            match kind:
                case "committed":
                    self.keep(job)
                case "undone" | "undo-lost" | "undo-refused":
                    self.roll_back(job)
                case "mirrored":
                    self.mirror.invoke(job)
                case "promoted" | "promote-lost":
                    self.promote(job)
        if kind == "denied":
            self.ledger.resolve(id, NotApplied(), reason="not in the dashboard")
        elif kind == "redo":
            self.ledger.redo(id, reason="asked for")
        self._expect(kind, order, on_thread)

    def _expect(self, kind, order, on_thread=None):
        parent = None
        for name, state in KINDS[kind].items():
            id = self.far.last_key[name, order] if parent else idempotency_key(name, order)
            self.rows.append(Row(id, kind, name, order, state, on_thread, parent))
            parent = id

    def _hold(self, kind, sent, then):
        """In another process: start charges one after another, and call `then` with all of them under way."""
        started = threading.Semaphore(0)

        def send(name, order):
            if kind == "killed-after":
                sent.put((name, order, current_key()))
            started.release()
            threading.Event().wait()

        charge = self._node("charge", send)
        for number in range(WORKERS):
            threading.Thread(target=charge, args=[{"order_id": f"{kind}-{number}"}], daemon=True).start()
            assert started.acquire(timeout=60)
        then()

    @contextlib.contextmanager
    def workers(self):
        """Two workers that are killed in mid-charge, and one that is in mid-charge until the block ends."""
        sent, ready = FORK.SimpleQueue(), FORK.Event()
        run_until_killed(self._hold, "killed-before", sent, die)
        run_until_killed(self._hold, "killed-after", sent, die)
        self.far.effects.extend(sent.get() for _ in range(WORKERS))
        for kind in HELD:
            for number in range(WORKERS):
                self._expect(kind, f"{kind}-{number}")
        live = start(self._hold, "live", sent, lambda: (ready.set(), time.sleep(3600)))
        try:
            assert ready.wait(60)
            yield
        finally:
            live.kill()
            live.join()

    def of(self, *kinds):
        return [row for row in self.rows if row.kind in kinds]

    def last(self, kind):
        """The newest entry of this kind of job: its undo or promote, if it has one."""
        return self.of(kind)[-1]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shop(request, tmp_path_factory):
    where = {"path_or_url": tmp_path_factory.mktemp("at-size") / "effects.db"}
    if request.param == "postgres":
        where = {"path_or_url": request.getfixturevalue("postgres_url"), "schema": f"t{uuid.uuid4().hex}"}
    with open_ledger(**where, lease=DAY) as ledger:
        shop = Shop(where, ledger)

        def run(kinds, numbers):
            for number in numbers:
                for kind in kinds:
                    shop.run(kind, number)

        run(PRUNED, range(3 * ROUNDS))
        ledger.prune(NOW)
        run(ENDED, range(ROUNDS // 2))
        shop.old, shop.pause_began = list(shop.rows), time.monotonic()
        time.sleep(1)
        with shop.workers():
            run(ENDED, range(ROUNDS // 2, ROUNDS))
            assert len(shop.rows) > 3000
            yield shop


@pytest.fixture
def where(shop):
    return shop.where


@contextlib.contextmanager
def _sqlite_backup(path_or_url):
    with (
        contextlib.closing(sqlite3.connect(path_or_url)) as ledger,
        contextlib.closing(sqlite3.connect(":memory:")) as backup,
    ):
        ledger.backup(backup)
        yield
        backup.backup(ledger)


@contextlib.contextmanager
def _postgres_backup(path_or_url, schema):
    with psycopg.connect(path_or_url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall()
        for (table,) in tables:
            connection.execute(f"CREATE TEMP TABLE old_{table} ON COMMIT DROP AS TABLE {schema}.{table}")
        yield
        for (table,) in tables:
            connection.execute(f"DELETE FROM {schema}.{table}")
            connection.execute(f"INSERT INTO {schema}.{table} OVERRIDING SYSTEM VALUE TABLE old_{table}")


@pytest.fixture
def restored(shop):
    effects = list(shop.far.effects)
    with (_postgres_backup if "schema" in shop.where else _sqlite_backup)(**shop.where):
        yield
    shop.far.effects = effects


@pytest.fixture
def guards(shop, monkeypatch):
    """The MODULE:NAME under which `sweep` finds the shop."""
    monkeypatch.setattr(sys.modules[__name__], "swept", shop, raising=False)
    return f"{__name__}:swept"


def ids(found):
    return [item.id if isinstance(item, Row) else item["id"] for item in found]


def statuses(found):
    return [(item.id, item.status) if isinstance(item, Row) else (item["id"], item["status"]) for item in found]


def statuses_after(changes, rows):
    return [(row.id, changes.get(row.id, row.status)) for row in rows]


def table(text):
    """Each line as a dict, by the header's words."""
    header, *lines = (re.split(r" {2,}", line) for line in text.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines]


def assert_table_shows(text, rows):
    shown = table(text)
    assert [(line["STATUS"], line["NAME"], line["KEY PARTS"], line["THREAD"]) for line in shown] == [
        (row.state, row.name, row.order, row.thread or "-") for row in rows
    ]
    assert all(row.id.startswith(line["ID"]) for row, line in zip(rows, shown, strict=True))
    assert len({line["ID"] for line in shown}) == len(rows)


def assert_in_pause(shop, expected, ask):
    """`ask(age)` gives `expected` for an age that reaches back to the pause halfway through the build.

    A command that is slow to start misses the pause, so it gets more tries.
    """
    for _ in range(10):
        if (found := ask(f"{time.monotonic() - shop.pause_began - 0.1:.3f}s")) == expected:
            break
    assert found == expected


def test_list_shows_every_entry_once_oldest_first(cli, shop):
    assert_table_shows(cli("list"), shop.rows)
    listed = cli("list", "--json")
    assert [(e["id"], e["status"], e["name"], e["parts"], e["thread_id"], e["parent"]) for e in listed] == [
        (row.id, row.status, row.name, [row.order], row.thread, row.parent) for row in shop.rows
    ]
    assert "rcpt-" not in str(listed)


@pytest.mark.parametrize("status", ["running", "in_doubt", "done", "failed", "undoing", "undone"])
def test_list_by_status(status, cli, shop):
    expected = [row for row in shop.rows if row.status == status]
    assert expected and statuses(cli("list", "--status", status, "--json")) == statuses(expected)


def test_list_by_name_keeps_an_effect_apart_from_its_undos_and_promotes(cli, shop):
    for name in {row.name for row in shop.rows}:
        assert ids(cli("list", "--name", name, "--json")) == ids(row for row in shop.rows if row.name == name)


def test_list_by_thread(cli, shop):
    assert_table_shows(cli("list", "--thread", "customer-3"), [row for row in shop.rows if row.thread == "customer-3"])
    assert "No entries match" in cli("list", "--thread", "customer")


def test_list_by_age(cli, shop):
    assert_in_pause(shop, ids(shop.old), lambda age: ids(cli("list", "--older-than", age, "--json")))
    assert cli("list", "--older-than", "1d", "--json") == []


def test_list_filters_narrow_each_other(cli, shop):
    filters = ["--name", "charge", "--status", "in_doubt", "--thread", "customer-3"]
    expected = [row for row in shop.old if (row.kind, row.thread) == ("reply-lost", "customer-3")]
    assert_in_pause(shop, ids(expected), lambda age: ids(cli("list", *filters, "--older-than", age, "--json")))


def test_show_finds_an_entry_in_each_state_by_the_start_of_its_id(cli, shop):
    for row in {(row.kind, row.name): row for row in shop.rows}.values():
        text, (shown,) = cli("show", row.id[:13]), cli("show", row.id, "--json")
        assert row.id in text and re.search(rf"^status +{row.state}$", text, re.MULTILINE)
        assert (shown["id"], shown["status"], shown["parent"]) == (row.id, row.status, row.parent)
        assert bool(shown["history"]) == (row.kind not in PRUNED)
        if not row.parent:
            assert shown["request"] == (None if row.kind in PRUNED else {"order_id": row.order})


@pytest.mark.parametrize("command", ["show", "resolve --not-applied --reason x", "redo --reason x"])
def test_a_start_that_two_ids_share_is_refused_and_both_are_named(command, cli, shop, restored):
    starts = Counter(row.id[:4] for row in shop.rows)
    shared = next(row.id[:4] for row in shop.of("reply-lost", "done") if starts[row.id[:4]] == 2)
    pair = [row for row in shop.rows if row.id.startswith(shared)]
    before = [cli("show", row.id, "--json") for row in pair]
    verb, *options = command.split()
    message = cli(verb, shared, *options, status=2)
    assert "several ids" in message and all(row.id in message for row in pair)
    assert [cli("show", row.id, "--json") for row in pair] == before
    assert "no entry" in cli(verb, idempotency_key("charge", "never ordered"), *options, status=2)


def test_check_lists_the_open_work_and_nothing_else(cli, shop):
    expected = [row for row in shop.of(*OPEN) if (row.kind, row.status) != ("undo-refused", "failed")]
    assert_table_shows(cli("check", status=1), expected)
    old = ids(row for row in shop.old if row in expected)
    assert_in_pause(shop, old, lambda age: ids(cli("check", "--older-than", age, "--json", status=1)))
    assert "Nothing needs attention" in cli("check", "--older-than", "1d")


def test_resolve_settles_only_its_entry_and_the_job_then_ends_with_one_effect(cli, shop, restored):
    applied = ["--applied", '{"receipt": "by hand"}']
    cases = [
        ("reply-lost", applied, shop.charge),
        ("request-lost", ["--not-applied"], shop.charge),
        ("killed-after", applied, shop.charge),
        ("killed-before", ["--not-applied"], shop.charge),
        ("email-lost", applied, shop.email),
        ("refund-lost", ["--applied", '"by hand"'], shop.refund.invoke),
        ("undo-lost", ["--applied"], shop.roll_back),
        ("promote-lost", ["--applied"], shop.promote),
    ]
    sent, changes = len(shop.far.effects), {}
    for kind, verdict, _ in cases:
        row = shop.last(kind)
        changes[row.id] = "failed" if verdict == ["--not-applied"] else "done"
        settled = cli("resolve", row.id[:13], *verdict, "--reason", "looked", "--json")
        assert statuses(settled) == [(row.id, changes[row.id])]
    assert statuses(cli("list", "--json")) == statuses_after(changes, shop.rows)
    assert len(shop.far.effects) == sent

    for kind, verdict, job in cases:
        row = shop.last(kind)
        order = {"order_id": row.order}
        result = shop.checkout.invoke(order, thread(row.thread)) if row.thread else job(order)
        assert len(shop.far.keys(row.name, row.order)) == 1
        assert ("by hand" in str(result)) == (len(verdict) == 2)
    assert len(shop.far.effects) == sent + 2
    finished = {shop.last(kind).order for kind, _, _ in cases}
    assert not finished & {entry["parts"][0] for entry in cli("check", "--json", status=1)}


def test_resolve_and_redo_refuse_what_they_are_not_for_and_change_nothing(cli, shop, restored):
    before = cli("list", "--json")
    assert "holder is alive" in cli("resolve", shop.last("live").id, "--not-applied", "--reason", "x", status=2)
    for kind in ("done", "refused", "pruned", "committed", "undone", "promoted"):
        assert "no doubt" in cli("resolve", shop.last(kind).id, "--not-applied", "--reason", "x", status=2)
    for row in (shop.of(kind)[0] for kind in (*OPEN, "live", "undone")):
        assert "can't be redone" in cli("redo", row.id, "--reason", "x", status=2)
    assert cli("list", "--json") == before


def test_redo_permits_one_repeat_of_only_its_entry(cli, shop, restored):
    sent = len(shop.far.effects)
    chosen = [shop.last("done"), shop.last("pruned")]
    for row in chosen:
        assert "once more" in cli("redo", row.id[:13], "--reason", "asked for")
    permitted = {line["KEY PARTS"] for line in table(cli("list")) if "redo permitted" in line["STATUS"]}
    assert permitted == {row.order for row in (*chosen, *shop.of("redo"))}
    assert len(shop.far.effects) == sent

    for row in [*chosen, *shop.of("done")]:
        shop.charge({"order_id": row.order})
        shop.charge({"order_id": row.order})
    assert shop.far.effects[sent:] == [
        ("charge", row.order, idempotency_key("charge", row.order, generation=1)) for row in chosen
    ]


def test_sweep_settles_what_the_far_end_knows_and_sends_nothing(cli, shop, guards, restored):
    effects = list(shop.far.effects)
    verdicts = {
        **dict.fromkeys(["reply-lost", "killed-after", "refund-lost", "undo-lost", "promote-lost"], "done"),
        **dict.fromkeys(["request-lost", "killed-before"], "failed"),
        **dict.fromkeys(["unknowable", "email-lost"], "in_doubt"),
    }
    changes = {row.id: verdicts[row.kind] for row in shop.of(*verdicts) if row.status == "in_doubt"}

    swept = cli("sweep", f"{guards}.guards", "--json", status=1)
    assert sorted(statuses(swept)) == sorted(changes.items())
    assert statuses(cli("list", "--json")) == statuses_after(changes, shop.rows)
    assert_table_shows(cli("sweep", f"{guards}.guards", status=1), shop.of("unknowable", "email-lost"))
    assert shop.far.effects == effects

    for row in shop.of("reply-lost", "killed-after"):
        assert shop.charge({"order_id": row.order}) == {"receipt": f"rcpt-{row.order}"}
    assert shop.far.effects == effects


def test_sweep_covers_only_the_guards_that_it_is_given(cli, shop, guards, restored):
    changes = {row.id: "done" for row in shop.of("refund-lost", "undo-lost") if row.status == "in_doubt"}
    specs = [f"{guards}.refund", f"{guards}.reserve"]
    assert sorted(statuses(cli("sweep", *specs, "--json"))) == sorted(changes.items())
    assert statuses(cli("list", "--json")) == statuses_after(changes, shop.rows)
    assert "no doubts" in cli("sweep", *specs)


def test_a_dry_run_of_prune_counts_and_changes_nothing(cli, shop, restored):
    def count(age):
        (result,) = cli("prune", "--older-than", age, "--dry-run", "--json")
        return result["pruned"]

    before = cli("list", "--json")
    assert f"Would prune {len(shop.of(*PRUNABLE)):,} entries" in cli("prune", "--older-than", "0", "--dry-run")
    assert_in_pause(shop, sum(row.kind in PRUNABLE for row in shop.old), count)
    assert count("1d") == 0
    assert cli("list", "--json") == before


def test_prune_drops_only_settled_payloads_and_repeats_are_still_stopped(cli, shop, restored):
    effects, still_open = list(shop.far.effects), cli("check", "--json", status=1)
    assert "Pruned 0 entries" in cli("prune", "--older-than", "1d")
    text = cli("prune", "--older-than", "0")
    assert f"Pruned {len(shop.of(*PRUNABLE)):,} entries" in text and "100%" in text
    assert "Pruned 0 entries" in cli("prune", "--older-than", "0")

    listed = cli("list", "--json")
    assert statuses(listed) == statuses(shop.rows)
    assert ids(entry for entry in listed if entry["pruned"]) == ids(shop.of(*PRUNED, *PRUNABLE))
    assert cli("check", "--json", status=1) == still_open
    for kind, node, error in (("done", shop.charge, LedgerError), ("email-lost", shop.email, EffectInDoubt)):
        assert {type(attempt(node, {"order_id": row.order})) for row in shop.of(kind)} == {error}
    assert shop.far.effects == effects

    row = shop.last("reserved")
    shop.roll_back({"order_id": row.order})
    assert [effect[:2] for effect in shop.far.effects[len(effects) :]] == [("reserve:undo", row.order)]
