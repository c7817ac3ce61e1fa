"""A key that another process would make differently is caught, though `crash_test`'s workers are forks."""

import hashlib
import importlib
import os
import sys
import time
import uuid
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from time import time as now
from uuid import uuid4

import pytest
from support.far_end import FarEnd
from support.shop import DAY, ORDER, chain, charge_node

from guardednodes import Idempotent, SQLiteLedger, fingerprint, guarded_node
from guardednodes.testing import check_graph, crash_test

RUN = uuid.uuid4().hex[:8]
STARTED: str = datetime.now().isoformat()
BATCH = f"batch-{int(now())}"
ALIAS = RUN
TODAY, DAY_TEXT = date.today(), datetime.now().strftime("%F")
DEPLOYMENT = os.environ.get("DEPLOYMENT") or str(uuid4())
NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "shop")
SHARDS = {hash(order): f"shard of {order}" for order in "AB"}


def charges(folder):
    return FarEnd(folder / "far.jsonl").effects


class Far:
    def send(self, *args, **kwargs):
        return FarEnd(Path("far.jsonl")).send(*args, **kwargs)


@pytest.fixture
def charge(tmp_path):
    return lambda key: charge_node(Far(), SQLiteLedger(tmp_path / "production.db"), key=key, dedupes_for=DAY)


def short(text):
    digest = abs(hash(text)) % 10**9
    return f"order-{digest}"


def by_closure():
    run = uuid4()
    return lambda state: (run, state["order_id"])


def by_default(state, since=time.time()):  # noqa: B008
    return f"{state['order_id']}-{since}"


def with_an_id_of_its_own(state):
    def id(order):
        return order.lower()

    return id(state["order_id"])


def by_tags(state):
    tags = {state["order_id"], "shop"}
    return ",".join(tags)


def by_sorted_tags(state):
    tags = list({state["order_id"], "shop"})
    tags.sort()
    return ",".join(tags)


def by_length(state):
    length = len(state["order_id"]) + 1
    return state["order_id"], hash(length)


def only_logs(state):
    print(RUN, id(state), hash(state["order_id"]))
    return state["order_id"]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (lambda state: hash(state["order_id"]), "hash()"),
        (lambda state: short(state["order_id"]), "hash()"),
        (lambda state: id(state["order_id"]), "id()"),
        (lambda state: (os.getpid(), state["order_id"]), "getpid()"),
        (lambda state: (RUN, state["order_id"]), "uuid4()"),
        (lambda state: hashlib.sha256((ALIAS + state["order_id"]).encode()).hexdigest(), "uuid4()"),
        (lambda state: fingerprint([STARTED, state["order_id"]]), "now()"),
        (lambda state: "-".join([BATCH, state["order_id"]]), "time()"),
        (lambda state: "-".join({state["order_id"], "shop"}), "a set"),
        (by_tags, "a set"),
        (lambda state: str({state["order_id"], "shop"}), "a set"),
        (lambda state: f"order-{set(state['order_id'])}", "a set"),
        (lambda state: "-".join(list(set(state["order_id"]))), "a set"),
        (lambda state: "-".join(tag.lower() for tag in {state["order_id"], "shop"}), "a set"),
        (lambda state: hash(int(RUN, 16)), "uuid4()"),
        (by_closure(), "uuid4()"),
        (by_default, "time()"),
    ],
)
def test_an_unstable_key_is_found(key, cause, charge):
    [finding] = check_graph(chain(charge(key)))
    assert (finding.code, finding.node, cause in finding.message) == ("unstable-key", "charge", True)


@pytest.mark.parametrize(
    "key",
    [
        lambda state: (TODAY, DAY_TEXT, state["order_id"]),
        lambda state: (DEPLOYMENT, state["order_id"]),
        lambda state: uuid.uuid5(NAMESPACE, state["order_id"]),
        lambda state: hash(state["amount"]),
        lambda state: "-".join(sorted({state["order_id"], "shop"})),
        lambda state: SHARDS[hash(state["order_id"])],
        lambda RUN: RUN["order_id"],
        with_an_id_of_its_own,
        only_logs,
        by_sorted_tags,
        by_length,
        lambda state: f"{state['order_id']}-{hash(len(state['order_id']))}",
        lambda state: str(fingerprint({state["order_id"], "shop"})),
        lambda state: ",".join({state["order_id"]}),
        lambda state: str({state["amount"], 1}),
    ],
)
def test_a_stable_key_is_not(key, charge):
    assert check_graph(chain(charge(key))) == []


def test_a_key_that_an_earlier_node_makes(charge):
    def name_it(state):
        return {"receipt": f"{RUN}/{state['order_id']}"}

    assert [finding.code for finding in check_graph(chain(name_it, charge("receipt")))] == ["unstable-key"]
    assert check_graph(chain(name_it, charge("order_id"))) == []


def test_an_id_that_another_module_makes(charge, tmp_path, monkeypatch):
    (tmp_path / "kit_boot.py").write_text("import secrets\nBOOT = secrets.token_hex()\n")
    (tmp_path / "kit_keys.py").write_text(
        "import kit_boot\nfrom kit_boot import BOOT\none = lambda state: BOOT\nother = lambda state: kit_boot.BOOT\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import kit_keys

    assert [len(check_graph(chain(charge(key)))) for key in (kit_keys.one, kit_keys.other)] == [1, 1]


@pytest.mark.parametrize("key", [lambda state: hash(state["order_id"]), lambda state: (RUN, state["order_id"])])
def test_crash_test_fails_it(key, charge):
    report = crash_test(chain(charge(key)), ORDER, observe=charges, expect=["A"])
    assert not report.ok and "another process" in report.problem


@dataclass(frozen=True)
class Customer:
    name: str

    def __hash__(self):
        return hash(self.name)


TIERS = {Customer("ada"): "gold"}


@pytest.mark.parametrize(
    ("own_id", "outcome"),
    [
        (lambda state: hash(state["order_id"]), "repeated"),
        (lambda state: id(TIERS), "repeated"),
        (lambda state: hash((state["amount"], 1)), "safe"),
        (lambda state: TIERS[Customer("ada")], "safe"),
        (lambda state: SHARDS[hash(state["order_id"])], "safe"),
    ],
)
def test_a_hash_that_is_sent_to_the_far_end_differs_in_each_worker(own_id, outcome):
    @guarded_node(recovery=Idempotent())
    def upsert(state):
        Far().send("A", own_id(state), dedupe=True)

    [case] = crash_test(chain(upsert), ORDER, observe=charges, only="kill after @ upsert #1").cases
    assert case.outcome == outcome


@pytest.mark.parametrize("importer", ["reset", "build"])
def test_so_does_one_in_a_module_that_is_imported_for_each_run(importer, tmp_path, monkeypatch):
    (tmp_path / f"{importer}_ids.py").write_text("def id_of(order):\n    return hash(order)\n")
    monkeypatch.syspath_prepend(tmp_path)

    def reset(folder):
        if importer == "reset":
            sys.modules.pop("reset_ids", None)
            importlib.import_module("reset_ids")

    def build(folder, saver):
        ids = importlib.import_module(f"{importer}_ids")

        @guarded_node(recovery=Idempotent())
        def upsert(state):
            FarEnd(folder / "far.jsonl").send("A", ids.id_of(state["order_id"]), dedupe=True)

        return chain(upsert, checkpointer=saver)

    [case] = crash_test(build, ORDER, observe=charges, reset=reset, only="kill after @ upsert #1").cases
    assert case.outcome == "repeated"
