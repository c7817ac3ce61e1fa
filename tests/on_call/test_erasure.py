"""After `erase`, the database has nothing of that person, and nothing of theirs is sent again."""

import contextlib
import random
import sqlite3
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import pymongo
import pytest
import redis
import sqlalchemy
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from support import STORES, postgres, servers
from support.chat import Chat, script
from support.modes import Mode, attempt
from support.shop import NOW, ORDER, Order, chain, charge_node, only

from guardednodes import (
    PER_TURN,
    Applied,
    GuardConfigError,
    Isolated,
    LedgerError,
    NotApplied,
    Plan,
    Reversible,
    commit_node,
    from_context,
    guarded_function,
    guarded_node,
    guarded_tool,
    recover,
    rollback_node,
    undo_tool,
)
from guardednodes._ledger import erasure, gateway
from guardednodes.agents import GuardMiddleware

pytestmark = pytest.mark.parametrize("opener", STORES, indirect=True)


@pytest.fixture
def ledger(opener):
    return opener(owner=from_context("user"))


@pytest.fixture
def redis_url():
    """One for each test, whose log has nothing of another's, and is not compressed."""
    with servers.redis(settings={**servers.DURABLE, "rdbcompression": "no"}) as server:
        yield server.url


def stored(opener):
    """The bytes of the file and its log, read by another process, Redis's log, or a dump with its payloads decoded."""
    where, url = opener.where, str(opener.where["path_or_url"])
    if url.startswith("mongodb"):
        with pymongo.MongoClient(url) as client:
            return b"".join(client.shop[f"guardednodes_{where['schema']}"].find_raw_batches())
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            return b"".join(it.read_bytes() for it in Path(client.config_get("dir")["dir"]).glob("appendonlydir/*"))
    if "schema" not in where:
        return subprocess.check_output(["cat", *Path(where["path_or_url"]).parent.glob("effects.db*")])
    command = [postgres.find("pg_dump"), "--schema", where["schema"], where["path_or_url"]]
    return subprocess.check_output(command, env={"PGOPTIONS": "-c bytea_output=escape"})


def on(thread, user):
    return {"configurable": {"thread_id": thread, "user": user}}


class Shop:
    """Everything that it is given of a user has their name in it."""

    def __init__(self, far, ledger):
        self.far, self.ledger, self.chat = far, ledger, Chat(far, ledger, Mode("sync"))
        self.undo = Reversible(lambda entry: far.send(f"undo {entry.parts[0]}") and None)

        def charge(state):
            return {"receipt": f"{far.send(state['order_id'])} for {state['order_id']}"}

        recovery = Reversible(self.undo.undo, lambda state: f"before {state['order_id']}")
        options = {"key": "order_id", "request": "order_id", "not_applied": LookupError, "in_flight_for": NOW}
        self.charge = guarded_node(charge, name="charge", flag="charged", recovery=recovery, ledger=ledger, **options)
        self.graph = chain(self.charge, checkpointer=InMemorySaver())

    def order(self, order, thread, user):
        return attempt(self.graph.invoke, {"order_id": order, "charged": False}, on(thread, user))

    def orders(self, user):
        far, ledger = self.far, self.ledger
        self.order(f"{user}-1", f"{user}'s first", user)
        self.order(f"{user}-1", f"{user}'s replay", user)
        for _ in range(25):  # so many verdicts that some move to a page
            far.before.append(TimeoutError(f"no answer for {user}"))
            self.order(f"{user}-2", f"{user}'s second", user)
            ledger.resolve(next(ledger.check()), NotApplied(), reason=f"asked {user}", by=f"{user}'s friend")
            far.before.append(LookupError(f"{user} has no money"))
            self.order(f"{user}-2", f"{user}'s second", user)
        self.order(f"{user}-2", f"{user}'s third", user)
        chain(rollback_node(self.charge)).invoke({"order_id": f"{user}-1"}, on(f"{user}'s cancellation", user))

    def agent(self):
        chat = self.chat

        def book(command: str):
            return self.far.send(command)

        def fail(command: str):
            raise LookupError(f"can't {command}")

        def task(command: str):
            return helper.invoke({"messages": script(command)})["messages"][-1].text

        tools = {"book": {"key": "command", "recovery": self.undo}, "pay": {"key": PER_TURN}}
        guard = GuardMiddleware(
            ledger=self.ledger, unguarded=["task"], tools=tools, rollback_on=LookupError, not_applied=LookupError
        )
        helper = create_agent(chat.model, [chat.shell()], middleware=[guard])
        every = [chat.shell(), chat.shell("pay"), *map(chat.tool, (book, fail, task))]
        chat.graph = create_agent(chat.model, every, middleware=[guard], checkpointer=chat.saver)

    def calls(self, user, *tools):
        return [(tool, {"command": f"{tool} for {user}"}) for tool in tools]

    def chats(self, user):
        self.agent()
        self.chat.say(*self.calls(user, "sh", "pay", "book", "task"), id="m1", config=on(f"{user}'s chat", user))
        self.chat.say(*self.calls(f"{user} again", "book", "fail"), id="m2", config=on(f"{user}'s chat", user))
        self.chat.say(id="m3", config=on(f"{user}'s small talk", user))


@pytest.fixture
def shop(far, ledger):
    return Shop(far, ledger)


@pytest.mark.slow_except("sqlite")
def test_nothing_of_an_owner_is_left_and_a_late_redelivery_sends_nothing(shop, opener, far, ledger):
    for user in ("zelda", "quinn"):
        shop.orders(user)
        shop.chats(user)
    theirs, others = [it.id for it in ledger.entries(owner="zelda")], list(ledger.entries(owner="quinn"))
    before = stored(opener)
    assert sorted(ledger.erase(owner="zelda", dry_run=True).erased) == sorted(theirs) and len(theirs) == 10
    assert b"zelda" in before and before.count(b"zelda") == stored(opener).count(b"zelda")

    erased, left = ledger.erase(owner="zelda", reason="zelda asked, in ticket 7", by="ann")
    assert (sorted(erased), left, b"zelda" in stored(opener)) == (sorted(theirs), [], False)
    assert list(ledger.entries(owner="quinn")) == others and list(ledger.entries(key="zelda-2")) == []
    (line,) = ledger.get(erased[0]).history
    assert (line["event"], line["by"], line["reason"]) == ("erased", "ann", "[erased] asked, in ticket 7")

    effects = far.effects
    for thread in ("zelda's third", "zelda's new one"):
        assert "its result was erased" in str(shop.order("zelda-2", thread, "zelda"))
    assert (b"zelda" in stored(opener), list(ledger.check())) == (False, [])
    for call in shop.calls("zelda", "sh", "pay", "book", "task"):
        shop.chat.saver.delete_thread("zelda's chat")
        assert "its result was erased" in shop.chat.say(call, id="m1", config=on("zelda's chat", "zelda"))[-1].text
    assert far.effects == effects


@pytest.mark.slow
def test_nothing_is_left_in_a_file_whose_pages_have_been_split_and_merged(opener, ledger):
    """Rows move between pages as a table grows, and may leave copies behind."""
    if "schema" in opener.where:
        pytest.skip("only SQLite's pages are read")
    rng, users = random.Random(0), [f"<user {n:02}>" for n in range(40)]
    node = guarded_node(
        lambda state: {"receipt": state["order_id"] * rng.randrange(1, 60)},
        name="n",
        key="order_id",
        request="order_id",
        flag="charged",
        ledger=ledger,
    )
    graph = chain(node)
    for number in range(1500):
        user = rng.choice(users)
        graph.invoke({"order_id": f"{user}{number}"}, on(f"{user}{rng.random()}", user))
    for user in users[:30]:
        ledger.erase(owner=user)
        assert user.encode() not in stored(opener)
    assert all(user.encode() in stored(opener) for user in users[30:])


def test_open_entries_are_left_and_reported_and_a_second_run_takes_them(shop, opener, far, ledger):
    shop.order("zelda-1", "zelda's first thread", "zelda")
    far.after.append(TimeoutError("no answer for zelda"))
    shop.order("zelda-2", "zelda's thread", "zelda")
    erased, (doubt,) = ledger.erase(owner="zelda")
    assert (len(erased), doubt.request) == (1, {"order_id": "zelda-2"})
    ledger.resolve(doubt, Applied({"receipt": "zelda's"}))
    assert ledger.erase(owner="zelda") == ([], [ledger.get(doubt.id)]), "its thread has yet to be resumed"
    recover(shop.graph)
    assert ledger.erase(owner="zelda") == ([doubt.id], [])
    assert (b"zelda" in stored(opener), far.effects) == (False, ["zelda-1", "zelda-2"])


def test_a_thread_is_erased_with_what_it_left_in_the_entries_of_others(shop, opener, far, ledger):
    far.before.append(LookupError("zelda has no money"))
    shop.order("shared", "zelda's thread", None)
    shop.order("shared", "quinn's thread", None)
    shop.order("zelda-1", "zelda's thread", None)
    assert len(ledger.erase(thread_id="zelda's thread").erased) == 1 and b"zelda" not in stored(opener)
    assert shop.order("shared", "again", None)["receipt"] == "rcpt-1 for shared"


def test_one_entry_is_erased_with_its_undo_and_its_labels_and_the_rest_of_its_thread_stays(shop, opener, ledger):
    shop.agent()
    calls = [*shop.calls("quinn", "sh"), *shop.calls("zelda", "book"), *shop.calls("quinn", "fail")]
    shop.chat.say(*calls, config=on("t", "ann"))
    (undo,) = ledger.entries(name="tool.book:undo")
    assert sorted(ledger.erase(id=undo.id[:13]).erased) == sorted([undo.id, undo.parent])
    assert (b"zelda" in stored(opener), b"sh(command=sh for quinn" in stored(opener)) == (False, True)
    assert len(list(ledger.entries(thread_id="t"))) == 2


def test_in_a_shared_thread_only_the_owners_part_goes(shop, opener, ledger):
    shop.agent()
    for user in ("zelda", "quinn"):
        shop.chat.say(*shop.calls(user, "book", "sh"), config=on("group", user))
    ledger.erase(owner="zelda")
    assert b"zelda" not in stored(opener) and len(list(ledger.entries(thread_id="group"))) == 2
    ledger.erase(owner="quinn")
    assert b"quinn" not in stored(opener) and b"group" not in stored(opener)


def test_a_user_whose_id_is_also_a_threads_is_not_erased_with_that_thread(shop, ledger):
    shop.agent()
    shop.chat.say("ls", config=on("8", "7"))
    assert ledger.erase(thread_id=7) == ([], [])


def test_an_erased_effect_is_not_undone_and_one_that_never_happened_can_be_done(shop, far, ledger):
    def book(command: str):
        return far.send(command)

    tool = guarded_tool(shop.chat.tool(book), name="book", key="command", ledger=ledger, recovery=shop.undo)
    shop.chat.agent([tool, undo_tool(tool)])
    shop.chat.say(("book", {"command": "x"}), config=on("t", "zelda"))
    far.before.append(LookupError())
    shop.order("A", "u", "zelda")
    ledger.erase(owner="zelda")
    assert "Still stands" in shop.chat.say(("undo", {"command": "x"}), config=on("v", "quinn"))[-1].text
    shop.order("A", "u", "zelda")
    assert (far.effects, list(ledger.check())) == (["x", "A"], [])
    assert [(it.parts, it.owner, it.erased) for it in ledger.entries(key="A")] == [(("A",), "zelda", False)]


@pytest.mark.slow_except("sqlite")
def test_an_erasure_that_is_cut_short_at_any_write_is_finished_by_another(shop, opener, ledger, monkeypatch):
    for number in range(100):
        user, writes, real = f"<user {number}>", iter(range(number)), erasure.gently
        shop.chats(user)
        with monkeypatch.context() as patch:
            patch.setattr(erasure, "gently", lambda *args, writes=writes, real=real: (next(writes), real(*args))[1])
            was_cut = isinstance(attempt(ledger.erase, owner=user), Exception)
        ledger.erase(owner=user)
        assert user.encode() not in stored(opener)
        if not was_cut:
            break
    assert 2 < number < 99


def test_it_says_so_if_a_reader_keeps_the_old_bytes_in_sqlites_log(shop, opener, ledger, monkeypatch):
    if "schema" in opener.where:
        pytest.skip("only SQLite has such a log")
    monkeypatch.setattr(gateway, "DEADLINE", 1.0)
    shop.order("zelda-1", "t", "zelda")
    with contextlib.closing(sqlite3.connect(opener.where["path_or_url"], isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM guardednodes_entries_v2")
        with pytest.raises(LedgerError, match="still holds the old data"):
            ledger.erase(owner="zelda")
    ledger.erase(owner="zelda")
    assert b"zelda" not in stored(opener)


def test_what_a_programs_own_sqlite_connection_wrote_is_erased_too(opener, ledger):
    if "schema" in opener.where:
        pytest.skip("only SQLite keeps old bytes")
    engine = sqlalchemy.create_engine(f"sqlite:///{opener.where['path_or_url']}")
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA secure_delete = 0"))
    pay = guarded_function(lambda order: order * 900, name="pay", key="order", ledger=ledger, transaction=engine)
    for order in ("zelda" * 500, "quinn"):
        pay(order)
    ledger.erase(id=next(ledger.entries()).id)
    assert b"zelda" not in stored(opener)
    engine.dispose()


@pytest.mark.parametrize(
    "asked", [{}, {"owner": None}, {"owner": "a", "thread_id": "t"}, {"owner": ""}, {"thread_id": ""}]
)
def test_it_needs_exactly_one_subject(asked, ledger):
    with pytest.raises(GuardConfigError):
        ledger.erase(**asked)


def test_reconcile_still_finds_an_erased_effect_that_landed_after_a_person_said_that_it_had_not(far, ledger):
    def look(entry):
        return Applied("found") if entry.parts == (entry.request["order"],) == tuple(far.effects) else NotApplied()

    options = {"name": "pay", "key": "order", "ledger": ledger, "reconcile": look, "in_flight_for": NOW}
    pay = guarded_function(lambda order: far.send(order), **options)
    far.before.append(TimeoutError())
    attempt(pay, "A")
    ledger.erase(id=ledger.resolve(only(ledger), NotApplied()).id)
    far.send("A")
    assert (pay("A"), far.effects) == ("found", ["A"])


def test_a_stage_is_left_until_it_has_been_promoted(far, ledger):
    node = charge_node(far, ledger, recovery=Isolated(lambda entry: far.send(entry.parts) and None, print))
    chain(node).invoke(ORDER, on("t", "zelda"))
    assert ledger.erase(owner="zelda") == ([], [only(ledger)])
    chain(commit_node(node)).invoke(ORDER, on("t", "zelda"))
    assert (len(ledger.erase(owner="zelda").erased), far.effects) == (2, ["A", ["A"]])


def test_an_effect_that_has_expired_stays_so(far, ledger):
    graph = chain(charge_node(far, ledger, expires_after=timedelta(seconds=0.3)))
    graph.invoke(ORDER, on("t", "zelda"))
    time.sleep(0.3)
    ledger.erase(owner="zelda")
    graph.invoke(ORDER, on("u", "quinn"))
    assert far.effects == ["A", "A"]


def test_another_owners_verdict_keeps_its_reason(shop, opener, far, ledger):
    far.after.append(TimeoutError("the bank was slow"))
    shop.order("shared", "quinn's thread", "quinn"), shop.order("shared", "zelda's thread", "zelda")
    ledger.resolve(only(ledger), Applied({"receipt": "r"}), reason="ticket 9")
    recover(shop.graph)
    history = only(ledger).history
    ledger.erase(owner="zelda")
    assert (only(ledger).history, b"zelda" in stored(opener)) == (history, False)


@pytest.mark.parametrize("thread", [None, "group"])
def test_an_owners_failed_try_is_erased_from_an_entry_that_another_has_taken_over(thread, shop, opener, far, ledger):
    far.before.append(LookupError("zelda has no money"))
    for user in ("zelda", "quinn"):
        attempt(chain(shop.charge).invoke, ORDER, on(thread, user))
    ledger.erase(owner="zelda")
    assert (only(ledger).owner, b"zelda" in stored(opener)) == ("quinn", False)


def test_an_entry_keeps_its_owner_when_its_thread_is_resumed_with_none(shop, far, ledger):
    far.before.append(LookupError())
    shop.order("A", "t", "zelda")
    shop.graph.invoke(None, on("t", None))
    assert (only(ledger).status, only(ledger).owner) == ("done", "zelda")


@pytest.mark.parametrize("options", [{}, {"owner": from_context("user")}])
def test_a_thread_takes_its_own_calls_from_a_sub_agent_that_has_a_thread_of_its_own(options, opener, far):
    chat = Chat(far, ledger := opener(**options), Mode("sync"))

    def task(command: str):
        return helper.invoke({"messages": script(command)}, on("helper", "ann"))["messages"][-1].text

    helper = create_agent(chat.model, [chat.shell()], middleware=[GuardMiddleware(ledger=ledger)])
    chat.agent([chat.tool(task)], unguarded=["task"])
    for name in ("zelda", "quinn"):
        chat.say(("task", {"command": name}), config=on(f"{name}'s", "ann"))
    ledger.erase(thread_id="zelda's")
    assert ([it.erased for it in ledger.entries()], b"zelda" in stored(opener)) == ([True, False], False)


@pytest.mark.parametrize("key", [{}, {"key": PER_TURN}])
def test_a_chat_that_goes_on_is_told_once_of_an_erased_result_and_can_then_ask_afresh(key, chat, far, ledger):
    chat.agent(tools={"sh": key} if key else None)
    far.after.append(TimeoutError())
    chat.say("pay", config=on("t", "zelda"))
    ledger.resolve(only(ledger), Applied("ok"))
    ledger.erase(owner="zelda")
    assert "its result was erased" in chat.say("pay", config=on("t", "zelda"))[-1].text and far.effects == ["pay"]
    chat.say("pay", config=on("t", "zelda"))
    assert far.effects == ["pay", "pay"]


def test_a_job_that_is_stopped_keeps_what_it_needs_to_roll_back(shop, far, ledger):
    def pay(state):
        raise LookupError

    options = {"key": "order_id", "request": (), "not_applied": LookupError, "recovery": shop.undo}
    plan = Plan([shop.charge, guarded_node(pay, name="pay", ledger=ledger, **options)])
    graph = plan.compile(Order, checkpointer=InMemorySaver())
    ledger.pause("pay")
    attempt(graph.invoke, ORDER, on("t", "zelda"))
    assert (ledger.erase(owner="zelda").erased, ledger.erase(id=next(ledger.entries()).id).erased) == ([], [])
    ledger.unpause("pay")
    recover(graph)
    assert (far.effects, ledger.erase(owner="zelda").left) == (["A", "undo A"], [])


def test_a_turn_that_fails_after_its_booking_was_erased_is_told_that_it_stands(shop, chat, far, ledger):
    def fail(command: str):
        assert ledger.erase(owner="zelda").erased
        raise LookupError

    undo = {"sh": {"key": "command", "recovery": shop.undo}}
    chat.agent([chat.shell(), chat.tool(fail)], tools=undo, unguarded=["fail"], rollback_on=LookupError)
    report = chat.say("book", ("fail", {"command": ""}), config=on("t", "zelda"))[-1].text
    assert ("Still stands" in report, far.effects) == (True, ["book"]), report
