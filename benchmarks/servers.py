"""MongoDB and Redis: a call beside its floor, many calls at once, and `check` as the ledger grows."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pymongo
import redis
from exactly_once import Store, once

from guardednodes import Ledger, guarded_node, idempotency_key, open_ledger
from guardednodes._ledger.scans import batches
from guardednodes._ledger.store import Commit, Swap, Try
from tests.support import servers
from tests.support.proxy import Proxy

from . import crowd
from .arms import Arm, Setting, counted, effect, guard
from .measures import Section, settings
from .scale import OPEN
from .timing import Effort, Verdict, at_most, interleave, table


def _floor(setting: Setting, insert: Callable[[str], object], update: Callable[[str], object], find: Any) -> Arm:
    def first(state: Any) -> None:
        insert(state["order_id"])
        effect(state)
        update(state["order_id"])

    return setting.twice(first, lambda state: find(state["order_id"]))


def _on_mongodb(setting: Setting) -> dict[str, Arm]:
    client: Any = setting.stack.enter_context(pymongo.MongoClient(setting.url, w="majority", journal=True))
    floor = client.shop.floor

    def update(id: str) -> None:
        floor.update_one({"_id": id}, {"$set": {"result": "rcpt-001"}})

    return {"floor": _floor(setting, lambda id: floor.insert_one({"_id": id}), update, floor.find_one)}


def _on_redis(setting: Setting) -> dict[str, Arm]:
    client = setting.stack.enter_context(redis.Redis.from_url(setting.url or ""))
    store: Any = Store.redis(setting.url or "")
    call = once(store, key=lambda state: state["order_id"])(effect)
    floor = _floor(setting, partial(client.set, value="", nx=True), partial(client.set, value="rcpt-001"), client.get)
    return {"floor": floor, "exactly-once": setting.twice(call, call)}


def _with_doubts(setting: Setting, size: int) -> Ledger:
    """Copies of one settled entry, and then some doubts."""
    ledger = setting.stack.enter_context(open_ledger(setting.url or "", schema=f"size{size}"))
    guarded_node(effect, name="bench.charge", key="order_id", request=(), ledger=ledger)({"order_id": 0})
    store, id = ledger._backend.store, idempotency_key("bench.charge", 0)
    model = store.read([id], [], Try(60), payloads=True).records[id]
    for numbers in batches(range(1, size), 1000):
        ids = [idempotency_key("bench.charge", number) for number in numbers]
        copies = [model._replace(id=id, key=id, thread_id=id) for id in ids]
        store.commit([Commit([Swap(it._replace(version=0), it) for it in copies])], Try(60))
    node = guarded_node(lambda state: 1 / 0, name="bench.doubt", key="order_id", request=(), ledger=ledger)
    for number in range(OPEN):
        with contextlib.suppress(ZeroDivisionError):
            node({"order_id": number})
    return ledger


def _check(ledger: Ledger) -> list[float]:
    began = time.perf_counter()
    if len(list(ledger.check())) != OPEN:
        raise RuntimeError("check missed a doubt")
    return [time.perf_counter() - began]


def _measure(
    name: str, setting: Setting, others: dict[str, Arm], effort: Effort
) -> tuple[dict[str, str], list[Verdict]]:
    arms = {"guardednodes": guard(setting), **others}
    calls = interleave({arm: counted(arm, it) for arm, it in arms.items()}, effort)
    cells = {
        f"{what}, µs: {arm}": calls[arm][column].micros() if arm in calls else ""
        for column, what in enumerate(["first call", "replay"])
        for arm in ("floor", "guardednodes", "exactly-once")
    }
    proxy, widths = setting.stack.enter_context(Proxy(setting.url)), {}
    proxy.set_delay(0.001)
    for where, url in (("on this host", setting.url), ("1 ms away", proxy.url)):
        ledger = setting.stack.enter_context(open_ledger(url or "", schema="crowd"))
        node = guarded_node(crowd.effect, name="bench.crowd", key="order_id", request=(), ledger=ledger)
        widths[f"one at a time, {where}"] = crowd.arm_of(setting, crowd.in_turn(setting, node), 1, each=50)
        widths[f"64 at once, {where}"] = crowd.arm_of(setting, crowd.in_turn(setting, node), 64)
    rates = interleave(widths, Effort(0.01, max(2, effort.rounds // 4), 0))
    cells |= {f"first calls a second, {how}": f"{1 / it.median:,.0f}" for how, (it,) in rates.items()}
    sizes = {f"{size:,}": partial(_check, _with_doubts(setting, size)) for size in (1000, effort.entries // 10)}
    checks = interleave(sizes, effort._replace(warm_up=0.2))
    cells |= {f"`check` with {OPEN} open of {size}, µs": it.micros() for size, (it,) in checks.items()}
    (one,), (many,), (one_away,), (many_away,), (few,), (large,) = *rates.values(), *checks.values()
    return cells, [
        at_most(f"first call against floor: {name}", 2.5, calls["guardednodes"][0], calls["floor"][0]),
        crowd.at_least(f"64 at once against one at a time, on this host: {name}", 3, many, one),
        crowd.at_least(f"64 at once against one at a time, 1 ms away: {name}", 3, many_away, one_away),
        at_most(f"`check` at {effort.entries // 10:,} entries, against 1,000: {name}", 2, large, few),
    ]


def on_servers(folder: Path, effort: Effort) -> Section:
    logging.getLogger("guardednodes").setLevel(logging.ERROR)
    with servers.mongodb() as (mongodb,), settings(folder, mongodb.url, False) as (_, setting):
        first, verdicts = _measure("MongoDB", setting, _on_mongodb(setting), effort)
        names = [f"MongoDB {mongodb.command('buildInfo')['version']}"]
    with servers.redis() as server, settings(folder, server.url, False) as (_, setting):
        second, more = _measure("Redis", setting, _on_redis(setting), effort)
        names.append(f"Redis {server.command('INFO')['redis_version']}")
    return table(["", *names], [[row, first[row], second[row]] for row in first]), [*verdicts, *more]
