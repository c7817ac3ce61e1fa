"""The store's contract, on each database, behind PgBouncer, and in the checker's memory."""

import random
from itertools import count, product
from typing import get_args

import pytest
from support import new_ledger_on
from support.memory import MemoryStore
from support.shop import DAY, NOW

from guardednodes import Ledger, open_ledger
from guardednodes._ledger import scans, upkeep
from guardednodes._ledger.scans import Selection
from guardednodes._ledger.store import LARGE, Commit, Index, Outcome, Swap, Try
from guardednodes._model.changes import Mark
from guardednodes._model.record import Decision, Record, Status, Stop
from guardednodes._protocol.ops import UNREAD

versions = count(1)
TRY = Try(30)
STOP = Stop('é, "2"', "c", "t", "c", "t", since=1.5, is_reported=True)
DATABASES = ["sqlite", "postgres", "pgbouncer", "mongodb", "redis"]


@pytest.fixture(params=["memory", *DATABASES])
def ledger(request, tmp_path):
    if request.param == "memory":
        yield Ledger(MemoryStore(), DAY, None)
        return
    with open_ledger(**new_ledger_on(request.param, request, tmp_path)) as ledger:
        yield ledger


@pytest.fixture
def store(ledger):
    return ledger._backend.store


def blank(id):
    return Record(id, "effect", '["1"]', "reversible", id)


def changed(record, **fields):
    return Swap(record, record._replace(version=next(versions), **fields))


def put(store, *swaps, marks=()):
    return store.commit([Commit(swaps, marks, sync=False)], TRY) == [Outcome.MADE]


def add(store, id, **fields):
    swap = changed(blank(id), **fields)
    assert put(store, swap)
    return swap.new


def read(store, ids, marks=(), payloads=True):
    return store.read(list(ids), list(marks), TRY, payloads=payloads)[:2]


def test_every_field_comes_back_and_can_be_cleared_again(store):
    samples = {int: 7, float: 1.25, str: "é text", tuple: (1, 3), type(None): "some"}
    fields = {name: samples[type(default)] for name, default in Record._field_defaults.items() if name != "version"}
    fields |= {"request": b"\0r", "result": b"\xff", "snapshot": b"", "stops": (STOP,), "holder_at": STOP}
    full = add(store, "a", **fields | {"error": "\0 \ud800"})
    assert read(store, "a")[0] == {"a": full}
    emptied = Swap(full, blank("a")._replace(version=next(versions), created_at=full.created_at))
    assert put(store, emptied) and read(store, "a")[0] == {"a": emptied.new}


@pytest.mark.parametrize("stale", ["insert", "update", "check", "absence", "removal", "new mark", "old mark"])
def test_one_stale_part_calls_off_its_whole_write_and_no_other(stale, store):
    fresh, old = add(store, "a"), add(store, "b")
    assert put(store, changed(old, attempts=1), marks=[Mark("m", "now")])
    before = read(store, "abc", "lm")
    swaps = {"insert": changed(blank("b")), "update": changed(old), "check": Swap(old, old), "removal": Swap(old, None)}
    swaps["absence"] = Swap(blank("b"), blank("b"))
    marks = {"new mark": Mark("m", "x", None, True), "old mark": Mark("m", "x", None, True, old="before")}
    spoilt = Commit(
        [changed(fresh, alert="suspected"), changed(blank("c")), *([swaps[stale]] if stale in swaps else [])],
        [Mark("l", "x"), *([marks[stale]] if stale in marks else [])],
    )
    outcomes = store.commit([Commit(marks=[Mark("x", "1")]), spoilt, Commit(marks=[Mark("y", "1")])], TRY)
    assert (outcomes, read(store, "abc", "lm")) == ([Outcome.MADE, Outcome.STALE, Outcome.MADE], before)
    assert (read(store, "", "xy")[1], store.scan(Index("open"), None, 9, TRY)) == ({"x": "1", "y": "1"}, [])


def test_a_write_keeps_a_lease_that_was_renewed_and_payloads_that_it_did_not_read(store):
    whole = add(store, "a", status="running", lease_until=1.0, request=b"r" * (LARGE + 1), snapshot=b"small")
    glanced = read(store, "a", payloads=False)[0]["a"]
    assert (glanced.request, glanced.snapshot) == (UNREAD, b"small")
    assert put(store, Swap(whole, whole._replace(lease_until=2.0)))
    assert put(store, noted := changed(glanced, decision="rolling_back"))
    assert read(store, "a")[0] == {"a": noted.new._replace(lease_until=2.0, request=whole.request)}


class RandomUser:
    """Its writes rest on whatever it has read lately, so many are stale."""

    IDS, THREADS = ("a", "ab", "ac", "b", "c", "d"), (None, "t", "é'", "long" * 2000, "long" * 2000 + "er")

    def __init__(self, seed):
        self.rng, self.versions = random.Random(seed), count(1)
        self.known = {id: [blank(id)] for id in self.IDS}

    def some(self, items, most=3):
        return self.rng.sample(items, self.rng.randint(0, most))

    def swap(self, id):
        rng = self.rng
        old = rng.choice([*self.known[id][-1:] * 5, *self.known[id][-3:], blank(id)])
        fields = {
            "status": rng.choice(get_args(Status)),
            "stops": rng.choice([(), (STOP,), (STOP._replace(state="none"),)]),
            "pruned": rng.randrange(2),
            "history": rng.choice(["", "{}\n"]),
            "lease_until": rng.random(),
            "updated_at": rng.random(),
            **{name: rng.choice(self.THREADS) for name in ("thread_id", "owner")},
            **{
                name: rng.choice([None, b"", b"\0\1", b"x" * (LARGE + 1)]) for name in ("request", "result", "snapshot")
            },
        }
        fields = {name: fields[name] for name in self.some(sorted(fields), 6)}
        fields |= {} if old.version else {"created_at": float(rng.randrange(3))}
        renewed = old._replace(lease_until=rng.random()) if old.version else old
        return Swap(old, rng.choice([old, None, renewed, *[old._replace(version=next(self.versions), **fields)] * 5]))

    def mark(self, id):
        value, old = self.rng.choices([None, "", "1", 'é"'], k=2)
        return Mark(id, value, self.rng.choice(self.THREADS), self.rng.random() < 0.4, old)

    def next_call(self, reference):
        rng, marks = self.rng, ["m", "ma", "mb", "a"]
        if (kind := rng.random()) < 0.45:
            commits = [
                Commit(
                    list(map(self.swap, self.some(self.IDS, 2))), list(map(self.mark, self.some(marks, 2))), False, 1.5
                )
                for _ in range(rng.randint(1, 3))
            ]
            return lambda store: store.commit(commits, TRY)
        if kind < 0.85:
            ids, marks, payloads = self.some(self.IDS, 6), self.some(marks), rng.random() < 0.5
            for id in ids:
                self.known[id].append(read(reference, [id], payloads=payloads)[0].get(id, blank(id)))
            return lambda store: read(store, ids, marks, payloads)
        if kind < 0.9:
            by, after, limit = rng.choice(["id", "thread"]), rng.choice([None, *marks]), rng.randint(1, 4)
            index = Index(by, rng.choice(["a", "m", "ma"] if by == "id" else self.THREADS[1:]), rng.random() < 0.3)
            return lambda store: store.scan_marks(index, after, limit, TRY)
        by = rng.choice(["age", "open", "thread", "owner", "id"])
        index = Index(by, rng.choice(["", "a"] if by == "id" else self.THREADS[1:]), rng.random() < 0.3)
        after, limit = rng.choice([None, *reference.scan(Index("age"), None, 9, TRY)]), rng.randint(1, 6)
        return lambda store: store.scan(index, after, limit, TRY)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("seed", range(2))
def test_every_store_gives_the_same_answers_to_the_same_random_operations(database, seed, request, tmp_path):
    user, reference, answers = RandomUser(seed), MemoryStore(), []
    with open_ledger(**new_ledger_on(database, request, tmp_path)) as ledger:
        for step in range(1000):
            call = user.next_call(reference)
            answers.append(call(reference))
            assert call(ledger._backend.store) == answers[-1], f"seed {seed}, step {step}"
    outcomes = [it for answer in answers for it in answer if type(it) is Outcome]
    assert min(outcomes.count(Outcome.MADE), outcomes.count(Outcome.STALE)) > 200


def every_state():
    extras = [{}, {"alert": "outlived"}, {"may_repeat": 1}, {"unconfirmed": 1}, {"kind": "tool"}, {"pruned": 1}]
    extras += [{"stops": (STOP,)}, {"stops": (STOP._replace(state="none"),)}]
    for n, (status, decision, extra) in enumerate(product(get_args(Status), get_args(Decision), extras)):
        times = {"started_at": float(n % 3), "updated_at": float(n % 5), "created_at": n // 7 / 1000}
        payloads = {"request": b"r" * (1 if n % 9 else LARGE + 1), "error": "e", "history": "{}\n" * (n % 3)}
        fields = {"status": status, "decision": decision, "thread_id": f"t{n % 2}", **times, **payloads, **extra}
        yield changed(blank(f"{n:04}"), **fields)
        undo = {"name": "undo", "kind": "undo", "status": "done", "parent": f"{n:04}", **times, **payloads}
        yield changed(blank(f"{n:04}:undo"), **undo)


def test_a_scan_selects_as_the_selection_says_oldest_first(ledger, store, monkeypatch):
    monkeypatch.setattr(scans, "PAGE", 50)
    swaps = list(every_state())
    assert put(store, *swaps)
    for selection in [
        Selection(),
        Selection(name="undo"),
        Selection(thread_id="t1", statuses=["none", "failed"]),
        Selection(unchanged_since=2.0),
        Selection(open_since=1.0),
        Selection(open_since=9.0, name="effect"),
    ]:
        found = [record.id for record, _ in scans.scan(ledger._backend, selection)]
        assert (
            found
            == [new.id for _, new in swaps if selection.matches(new) and selection.thread_id in (None, new.thread_id)]
            != []
        )


def test_a_scan_ends_though_its_reader_makes_an_entry_for_each(ledger, store, monkeypatch):
    monkeypatch.setattr(scans, "PAGE", 5)
    times = map(float, count())
    for at in range(20):
        add(store, str(at), created_at=next(times))
    for seen, _ in enumerate(scans.scan(ledger._backend, Selection())):
        add(store, f"new {seen}", created_at=next(times))
        assert seen < 30


def test_a_prune_drops_what_is_settled_and_nothing_that_may_be_needed(ledger, store, monkeypatch):
    monkeypatch.setattr(scans, "PAGE", 51)
    swaps = list(every_state())
    assert put(store, *swaps)
    before = {new.id: new for _, new in swaps}

    def is_needed(record):
        return (
            record.status in ("running", "in_doubt", "undoing")
            or before[record.parent or record.id].decision in ("committing", "rolling_back", "mirroring")
            or (record.status, record.decision, record.kind) == ("done", "", "reversible")
            or (record.status, record.unconfirmed) == ("failed", 1)
            or bool(record.alert or record.may_repeat or record.stops == (STOP,))
        )

    old = [record for record in before.values() if record.updated_at < 4 and (record.history or not record.pruned)]
    dropped = {"request": None, "error": None, "history": "", "pruned": 1, "stops": ()}
    after = {record.id: record._replace(**dropped) for record in old if not is_needed(record)}
    for dry_run, expected, left in [(True, len(after), before), (False, len(after), before | after), (False, 0, None)]:
        counts, shares = zip(*upkeep.prune(ledger._backend, 4.0, dry_run=dry_run), strict=True)
        assert (sum(counts), shares[-1], list(shares)) == (expected, 1.0, sorted(shares))
        stored = {id: it._replace(version=before[id].version, earlier=()) for id, it in read(store, before)[0].items()}
        assert stored == (left or before | after)
    assert ledger.prune(NOW) > 0, "those that had changed later"
