"""A server that could lose a write is refused before any effect, and the steps in the message mend it."""

import re
import uuid

import pymongo
import pytest
from support import ROOT, impatience, servers
from support.processes import eventually
from support.shop import ORDER, charge_node

from guardednodes import LedgerError
from guardednodes._cli.main import main

on_redis = pytest.mark.parametrize("server", ["redis", "valkey"], indirect=True)


def refusal(far, ledger):
    with pytest.raises(LedgerError) as error:
        charge_node(far, ledger)(ORDER)
    assert far.effects == [] and servers.PASSWORD not in str(error.value)
    return str(error.value)


def assert_works(far, ledger):
    assert [charge_node(far, ledger)(ORDER)["receipt"] for _ in range(2)] == ["rcpt-1"] * 2


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"appendonly": "yes"},
        {**servers.DURABLE, "no-appendfsync-on-rewrite": "yes"},
        *({**servers.DURABLE, "maxmemory-policy": f"allkeys-{it}"} for it in ("lru", "random")),
    ],
    ids=lambda settings: "-".join(settings.values()) or "as shipped",
)
def test_a_redis_that_does_not_sync_or_may_evict(program, settings, at, far):
    with servers.redis(program, settings) as server:
        said = refusal(far, ledger := at(server.url))
        assert server.command("DBSIZE") == 0
        for command in re.search(r"Run (CONFIG SET .*), and then (CONFIG REWRITE)", said).groups():
            server.command(*command.split())
        assert_works(far, ledger)


@on_redis
def test_a_redis_that_comes_back_with_other_settings_is_checked_again(server, at, far):
    (ledger := at(server.url)).pauses()
    server.crash()
    server.settings = {"appendonly": "yes"}
    server.start()
    assert "appendfsync always" in refusal(far, ledger)


@pytest.mark.parametrize("hidden", ["renamed", "-config", "-info"])
def test_a_redis_that_hides_its_settings_needs_a_word_for_it(hidden, at, far, capsys):
    with servers.redis(settings={"rename-command": 'CONFIG ""'} if hidden == "renamed" else {}) as server:
        if hidden != "renamed":
            server.command("ACL", "SETUSER", "default", hidden)
        assert "assume_durable=True" in refusal(far, at(server.url))
        assert_works(far, ledger := at(server.url, assume_durable=True))
        assert [main(["check", "--ledger", server.url, *more]) for more in ([], ["--assume-durable"])] == [2, 0]
        assert "--assume-durable" in capsys.readouterr().err
        assert len(ledger.erase(id=next(ledger.entries()).id).erased) == 1


@on_redis
def test_no_word_makes_up_for_eviction_that_can_be_seen_but_keys_with_no_expiry_are_safe(server, at, far):
    server.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    assert "noeviction" in refusal(far, at(server.url, assume_durable=True))
    server.command("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    assert_works(far, at(server.url))
    assert server.command("INFO", "keyspace")["db0"]["expires"] == 0


@pytest.mark.usefixtures("impatient")
def test_a_redis_replica_or_cluster(at, far):
    with servers.redis(
        settings={**servers.DURABLE, "cluster-enabled": "yes", "cluster-port": servers.free_port()}
    ) as it:
        assert "it is a cluster" in refusal(far, at(it.url))
    with servers.redis() as primary, servers.redis() as replica:
        replica.command("REPLICAOF", "127.0.0.1", primary.port)
        assert "it is a replica" in refusal(far, at(replica.url))


@on_redis
def test_a_full_redis_sends_nothing_and_still_replays(server, at, far):
    node = charge_node(far, ledger := at(server.url))
    node({"order_id": "first"})
    server.command("CONFIG", "SET", "maxmemory", "1")
    with pytest.raises(LedgerError, match="it is full"):
        node(ORDER)
    assert (len(list(ledger.entries())), far.effects) == (1, ["first"])
    assert charge_node(far, at(server.url))({"order_id": "first"})["receipt"] == "rcpt-1"


@pytest.mark.parametrize("server", ["redis", "valkey"], indirect=True)
@pytest.mark.parametrize("how", ["flushed", "restarted empty", "made anew by another worker"])
def test_a_redis_that_has_forgotten_is_noticed(how, server, at, far):
    node = charge_node(far, ledger := at(server.url))
    node(ORDER)
    if how == "restarted empty":
        server.crash()
        (server.folder / "appendonlydir").rename(server.folder / "lost")
        server.start()
    else:
        server.command("FLUSHALL")
    if how == "made anew by another worker":
        at(server.url).pauses()
    for _ in range(2):
        with pytest.raises(LedgerError, match="may have forgotten effects"):
            node(ORDER)
        ledger.close()
    assert far.effects == ["A"]


@pytest.mark.slow
def test_a_standalone_mongodb_and_then_a_set_that_has_not_been_initiated(at, far):
    with servers.mongodb(is_a_set=False) as (server,):
        said = refusal(far, ledger := at(server.url, assume_durable=True))
        server.crash()
        server.options = re.search(r"Restart mongod with (.*?),", said)[1].split()
        server.start()
        with impatience():
            assert "rs.initiate()" in said and "initiate" in refusal(far, ledger)
        servers.initiate([server])
        assert_works(far, ledger)


@pytest.fixture
def collection(mongodb_url):
    with pymongo.MongoClient(mongodb_url) as client:
        yield client.shop[f"guardednodes_t{uuid.uuid4().hex}"]


def schema_of(collection):
    return collection.name.removeprefix("guardednodes_")


@pytest.mark.parametrize(
    "options", [{"capped": True, "size": 10**6}, {"collation": {"locale": "en", "strength": 2}}], ids=list
)
def test_a_collection_that_drops_or_mixes_entries(options, collection, mongodb_url, at, far):
    collection.database.create_collection(collection.name, **options)
    said = refusal(far, ledger := at(mongodb_url, schema=schema_of(collection), assume_durable=True))
    assert f"has {next(iter(options))} set" in said
    collection.drop()
    assert_works(far, ledger)


def test_a_ttl_index(collection, mongodb_url, at, far):
    collection.create_index("at", expireAfterSeconds=60)
    said = refusal(far, ledger := at(mongodb_url, schema=schema_of(collection)))
    collection.drop_index(re.search(r"dropIndex\('(.*)'\)", said)[1])
    assert_works(far, ledger)


def test_a_dropped_collection_is_noticed(collection, mongodb_url, at, far):
    node = charge_node(far, at(mongodb_url, schema=schema_of(collection)))
    node(ORDER)  # so that the next call goes straight to its intent
    collection.drop()
    with pytest.raises(LedgerError, match="may have forgotten effects"):
        node(ORDER)
    assert far.effects == ["A"]


def test_a_url_can_not_weaken_a_write_or_a_read(collection, mongodb_url, at, far, monkeypatch):
    class Listener(pymongo.monitoring.CommandListener):
        succeeded = failed = lambda self, event: None

        def started(self, event):
            commands.append(event.command)

    commands, real = [], pymongo.MongoClient
    monkeypatch.setattr(pymongo, "MongoClient", lambda *args, **more: real(*args, **more, event_listeners=[Listener()]))
    weak = "?w=0&journal=false&readPreference=secondary&readConcernLevel=local"
    assert_works(far, at(mongodb_url + weak, schema=schema_of(collection)))
    writes = [it for it in commands if "commitTransaction" in it or ("update" in it and "autocommit" not in it)]
    assert {(it["writeConcern"]["w"], it["writeConcern"]["j"]) for it in writes} == {("majority", True)}
    assert {it["readConcern"]["level"] for it in commands if "aggregate" in it} == {"snapshot"}


@pytest.mark.usefixtures("impatient")
def test_a_redis_is_not_used_until_its_first_log_has_been_written(at, far):
    with servers.redis(settings={"rdb-key-save-delay": 4_000_000}) as server:
        server.command("SET", "slow", "to save")
        server.command("CONFIG", "SET", "appendonly", "yes", "appendfsync", "always")
        said = refusal(far, ledger := at(server.url))
        assert "first append-only file" in said
        eventually(lambda: not server.command("INFO")["aof_rewrite_in_progress"])
        assert_works(far, ledger)


def test_a_redis_that_comes_back_from_a_snapshot_is_never_trusted_again(at, far):
    with servers.redis() as server:
        node = charge_node(far, ledger := at(server.url))
        ledger.pauses(), server.command("SAVE"), node(ORDER), server.crash()
        server.settings = {}
        server.start()
        for _ in range(2):
            with pytest.raises(LedgerError, match="may have forgotten effects"):
                node(ORDER)
            server.command("CONFIG", "SET", "appendonly", "yes", "appendfsync", "always")
    assert far.effects == ["A"]


def test_a_redis_with_no_file_of_settings_is_given_steps_that_outlast_a_restart(at, far):
    with servers.redis(settings={}) as server:
        server.crash()
        options = ["--bind", "127.0.0.1", "--port", str(server.port), "--requirepass", servers.PASSWORD]
        server.arguments = lambda: options
        server.start()
        command, more = re.search(r"Run (CONFIG SET .*), and add (.*) to the", refusal(far, at(server.url))).groups()
        server.command(*command.split())
        assert_works(far, ledger := at(server.url))
        server.crash(), options.extend(more.split()), server.start()
        assert_works(far, ledger)


@on_redis
def test_the_rights_in_the_manual_are_enough_and_a_missing_one_is_named(server, at, far):
    (rule,) = re.findall(r"^ACL SETUSER .*", (ROOT / "docs/production.md").read_text(), re.MULTILINE)
    server.command(*rule.split())
    assert_works(far, ledger := at(f"redis://ledger:PASSWORD@127.0.0.1:{server.port}?max_connections=20"))
    assert len(ledger.erase(id=next(ledger.entries()).id).erased) == 1
    server.command("ACL", "SETUSER", "ledger", "-time")
    with pytest.raises(LedgerError, match="that user's rights"):
        ledger.pauses()


def test_a_ledger_that_was_emptied_while_it_was_closed_is_noticed(server, at, far):
    with at(server.url) as ledger:
        charge_node(far, ledger)(ORDER)
    server.empty()
    with pytest.raises(LedgerError, match="may have forgotten effects"):
        charge_node(far, ledger)(ORDER)
    assert far.effects == ["A"]


def test_a_missing_index_is_made_again(collection, mongodb_url, at):
    at(mongodb_url, schema=schema_of(collection)).pauses()
    collection.drop_index("open")
    assert list(at(mongodb_url, schema=schema_of(collection)).check()) == []


@pytest.mark.slow
def test_a_mongodb_secondary_is_not_read(at):
    with servers.mongodb(2) as members:
        at(members[0].url).pauses()
        (secondary,) = (it for it in members if not it.is_primary())
        with impatience(), pytest.raises(LedgerError, match="not the primary"):
            at(f"mongodb://{secondary.address}/shop?directConnection=true").pauses()
