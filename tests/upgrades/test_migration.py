"""`guardednodes migrate`, and a SQLite file that migrates itself."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg
import pytest
from make_dumps import DUMPS, SCHEMA, as_json
from support.modes import attempt
from support.processes import FORK, die, eventually, finish, start
from support.tables import connected, run_sql
from user_program import Program

from guardednodes import LedgerError, guarded_function, idempotency_key, open_ledger
from guardednodes._cli.main import main

on_sqlite = pytest.mark.parametrize("where", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("where", ["postgres"], indirect=True)
of_the_last_release = pytest.mark.parametrize("release", ["58f53c8"])


@pytest.fixture
def dump(release, where, far):
    """Loads it, with the far end as it was then. Gives what its release made of it."""
    path = DUMPS / f"{release}-{'postgres' if 'schema' in where else 'sqlite'}.sql"
    if "schema" in where:
        with psycopg.connect(where["path_or_url"]) as db:
            db.execute(path.read_text().replace(SCHEMA, where["schema"]))
    else:
        with connected(where) as db:
            db.executescript(f"PRAGMA journal_mode = WAL; {path.read_text()}")
    expected = json.loads(path.with_suffix(".json").read_text())
    far.path.write_text(expected["far end"])
    return expected["survey"]


def command(where, *words):
    return main(
        [*words, "--ledger", str(where["path_or_url"]), *(["--schema", where["schema"]] if "schema" in where else [])]
    )


def format_of(where):
    return run_sql(where, "SELECT version FROM guardednodes_format")[0][0]


def everything_in(where):
    return [sorted(run_sql(where, f"SELECT * FROM guardednodes_{it}")) for it in ("entries", "marks", "format")]


def assert_whole(where, folder, survey):
    """But for the late success, which the first release took for a failure."""
    with contextlib.closing(Program(folder, where)) as program:
        found = as_json(program.survey())["entries"]
    assert len(found) == len(survey["entries"]) > 20
    for ours, theirs in zip(found, survey["entries"], strict=True):
        if ours["id"] == idempotency_key("a", "1") and theirs["status"] == "failed":
            ours = ours | {"status": "failed", "history": ours["history"][:-1]}
        assert ours == theirs


@pytest.mark.slow_except("58f53c8")  # in the other, a holder's lease has to be waited out
def test_each_dump_migrates_whole_and_its_work_is_carried_on(dump, where, far, today, tmp_path, capsys):
    assert command(where, "migrate") == command(where, "migrate") == 0
    assert re.search(r"(?s)Migrated 2\d entries.*no longer be re-sent.*: \d.*already", capsys.readouterr().out)
    assert_whole(where, tmp_path, dump)
    before = len(far.effects)
    for graph, order, ending in [
        ("plain", "pruned", "LedgerError"),
        ("plain", "done", dict),
        ("plain", "redone", dict),
        ("plain", "refused", dict),
        ("plain", "denied", dict),
        ("plain", "doubt", "EffectInDoubt"),
        ("plain", "settled", dict),
        ("looks up", "killed", dict),
        ("plan", "undoing", "RolledBack"),
        ("staging plan", "staged", dict),
        ("plan", "mirrored", "EffectUndone"),
        ("plain", "tried often", dict),
    ]:
        ended = today.deliver(graph, f"{order} today", order_id=order)
        assert ending in (ended, type(ended)), order
    assert today.ask_to_pay("turn-2", "call-2") == "EffectInDoubt"
    sent = ["+aredone", "+arefused", "+adenied", "-aundoing", "!bstaged", "+cstaged", "+atried often"]
    assert far.effects[before:] == sent


def test_what_is_migrated_can_be_searched_and_erased(dump, where):
    assert command(where, "migrate") == 0
    with open_ledger(**where) as ledger:
        entries = list(ledger.entries())
        for entry in entries:
            for key in (*entry.parts, entry.key):
                assert entry.id in [it.id for it in ledger.entries(key=key)]
        threads = {entry.thread_id for entry in entries} - {None}
        left = {it.id for thread in threads for it in ledger.erase(thread_id=thread).left}
        assert {it.id for it in ledger.entries() if it.thread_id} <= left < {it.id for it in entries}
    journals = run_sql(where, "SELECT value FROM guardednodes_marks_v2 WHERE value LIKE '[%,{%'")
    labels = {listed[0] for (value,) in journals for listed in json.loads(value)[1].values()}
    assert labels == ({"a call that has been erased"} if journals else set())


def test_what_only_reads_changes_nothing_and_gives_the_command(dump, where, capsys):
    stored = everything_in(where)
    for words in (["list"], ["check"], ["status"], ["show", "a"], ["prune", "--older-than", "0", "--dry-run"]):
        assert command(where, *words) == 2
        assert "run `guardednodes migrate --ledger " in capsys.readouterr().err
    assert command(where, "migrate", "--dry-run", "--json") == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["entries"], said["dry_run"], said["not_resent"] >= 5) == (len(dump["entries"]), True, True)
    assert everything_in(where) == stored


def refund(far, ledger):
    return guarded_function(lambda id: far.send(id), name="refund", key="id", ledger=ledger)


@on_sqlite
def test_a_file_migrates_itself_once_though_several_new_workers_start_together(dump, where, far, tmp_path):
    ready, before = FORK.Barrier(4), far.effects
    workers = [start(lambda: (ready.wait(), refund(far, open_ledger(**where))("R"))) for _ in range(4)]
    assert ([finish(worker) for worker in workers], far.effects) == ([0] * 4, [*before, "R"])
    run_sql(where, "DELETE FROM guardednodes_entries_v2 WHERE name = 'refund'")
    assert_whole(where, tmp_path, dump)


@of_the_last_release
@on_sqlite
def test_a_file_that_migrates_itself_says_what_the_command_would(dump, where, far, caplog):
    with open_ledger(**where) as ledger:
        refund(far, ledger)("R")
    assert "can no longer be re-sent" in caplog.text


@of_the_last_release
def test_a_ledger_that_others_may_be_using_is_not_migrated_by_a_guard(dump, where, far, monkeypatch):
    monkeypatch.setattr("guardednodes._ledger.gateway.DEADLINE", 1.0)
    before = far.effects
    with connected(where) as other, open_ledger(**where) as ledger:
        other.execute("SELECT * FROM guardednodes_format").fetchall()
        with pytest.raises(LedgerError, match="guardednodes migrate") as refusal:
            refund(far, ledger)("R")
    assert (format_of(where), far.effects) == (1, before)
    typed = re.search("`guardednodes (.*?)`", str(refusal.value))[1]
    environment = {**os.environ, "GUARDEDNODES_LEDGER": str(where["path_or_url"])}
    subprocess.run(f"{sys.executable} -m guardednodes {typed}", shell=True, check=True, env=environment)
    with ledger:
        refund(far, ledger)("R")
    assert far.effects == [*before, "R"]


@of_the_last_release
@pytest.mark.slow
def test_a_migration_that_is_killed_at_any_point_leaves_a_ledger_that_opens(dump, where, tmp_path):
    stored = everything_in(where)

    def killed_at(number):
        steps = count()

        def step(*_):
            if next(steps) == number:
                die()

        def connect(*args, real=sqlite3.connect, **kwargs):
            (connection := real(*args, **kwargs)).set_trace_callback(step)
            return connection

        wait, sqlite3.connect = psycopg.Connection.wait, connect
        psycopg.Connection.wait = lambda *args, **kwargs: (step(), wait(*args, **kwargs), step())[1]
        sys.exit(command(where, "migrate"))

    for kills in count():
        assert (status := finish(start(killed_at, kills))) in (0, -signal.SIGKILL)
        if format_of(where) == 2:
            break
        assert (status, everything_in(where)) == (-signal.SIGKILL, stored)
    assert (kills > 30, status) == (True, -signal.SIGKILL)
    assert_whole(where, tmp_path, dump)


def test_it_refuses_while_a_holder_is_alive(released, where, tmp_path, far, capsys):
    with ThreadPoolExecutor() as pool:
        holder = pool.submit(released.deliver, "plain", before={"+a": "hold"})
        try:
            eventually((tmp_path / "held").exists)
            assert (command(where, "migrate", "--dry-run"), "under way: 1." in capsys.readouterr().out) == (0, True)
            assert (command(where, "migrate"), format_of(where)) == (2, 1)
        finally:
            (tmp_path / "let-go").touch()
    assert "may still be doing a['1']" in capsys.readouterr().err
    assert (holder.result()["receipts"], command(where, "migrate"), far.effects) == (["rcpt-1"], 0, ["+a"])


def test_it_refuses_while_a_holder_on_this_host_is_alive_past_its_lease(released, where, tmp_path, capsys):
    with ThreadPoolExecutor() as pool:
        pool.submit(released.deliver, "plain", before={"+a": "hold"})
        try:
            eventually((tmp_path / "held").exists)
            run_sql(where, "UPDATE guardednodes_entries SET lease_until = 1")
            assert (command(where, "migrate"), format_of(where)) == (2, 1)
        finally:
            (tmp_path / "let-go").touch()
    assert "its process is alive on this host" in capsys.readouterr().err


@of_the_last_release
def test_a_holder_elsewhere_has_a_second_lease_to_show_life_and_is_then_counted(dump, where, capsys):
    lapse = "UPDATE guardednodes_entries SET holder = 'far 1 1 0/30.0', lease_until = {} WHERE status = 'running'"
    run_sql(where, lapse.format(time.time() - 1))
    assert (command(where, "migrate"), format_of(where)) == (2, 1)
    run_sql(where, lapse.format(time.time() - 31))
    assert command(where, "migrate") == 0
    assert "can no longer report" in capsys.readouterr().out


@of_the_last_release
@on_postgres
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_what_would_stop_it_is_named_before_anything_is_copied(dump, where, dry_run, capsys):
    role = schema = where["schema"]
    rights = f"GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {role}"
    run_sql(where, f"CREATE ROLE {role} LOGIN PASSWORD 'x'; {rights}")
    url = psycopg.conninfo.make_conninfo(where["path_or_url"], user=role, password="x")
    assert command({**where, "path_or_url": url}, "migrate", *dry_run) == 2
    assert "as the role that owns its tables" in capsys.readouterr().err
    run_sql(where, "CREATE VIEW refunds AS SELECT name FROM guardednodes_entries")
    assert (command(where, "migrate", *dry_run), format_of(where)) == (2, 1)
    assert f"{schema}.refunds" in capsys.readouterr().err


@of_the_last_release
@pytest.mark.slow
def test_it_gives_up_on_tables_that_another_session_keeps_locked(dump, where, capsys):
    with connected(where) as other:
        other.execute("UPDATE guardednodes_entries SET name = name")
        assert command(where, "migrate") == 2
    assert (format_of(where), "Another connection" in capsys.readouterr().err) == (1, True)


def test_an_old_worker_that_is_running_or_restarted_sends_nothing_afterwards(released, where, tmp_path, far):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(released.keep_working)
        try:
            eventually((tmp_path / "held").exists)
            assert command(where, "migrate") == 0
        finally:
            (tmp_path / "let-go").touch()
    assert [running.result(), released.deliver("plain"), released.deliver("plain", order_id="2")] == ["LedgerError"] * 3
    assert (far.effects, format_of(where)) == (["+a"], 2)


def test_an_old_worker_sends_nothing_on_a_new_ledger(released, today, far):
    today.deliver("plain")
    assert (released.deliver("plain", "other"), far.effects) == ("LedgerError", ["+a"])


def test_a_migrated_ledger_is_older_than_a_step_that_failed_before_it_had_an_entry(released, upgraded, far):
    assert released.deliver("plan", "other", order_id="2")["c"]
    assert released.deliver("flaky", "failed") == "ConnectionError"
    assert (upgraded.resume("plain", thread="failed")["receipts"], far.effects[3:]) == (["rcpt-4"], ["+a"])


@of_the_last_release
def test_it_needs_no_encryption_key(dump, where, monkeypatch):
    sealed = "x'6d73677061636b2b61657300ff'" if "schema" not in where else r"'\x6d73677061636b2b61657300ff'"
    run_sql(where, f"UPDATE guardednodes_entries SET result = {sealed}")
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "too short")
    assert command(where, "migrate") == 0
    assert {bytes(it) for (it,) in run_sql(where, "SELECT result FROM guardednodes_entries_v2")} == {
        b"msgpack+aes\0\xff"
    }


@of_the_last_release
def test_a_damaged_entry_is_named_and_nothing_is_migrated(dump, where, capsys):
    run_sql(where, f"UPDATE guardednodes_entries SET history = '{{' WHERE id = '{dump['entries'][3]['id']}'")
    assert (command(where, "migrate"), format_of(where)) == (2, 1)
    assert f"Entry {dump['entries'][3]['id']} of the ledger" in capsys.readouterr().err


@of_the_last_release
@on_postgres
def test_the_workers_role_keeps_its_rights_when_another_migrates(dump, where, far):
    role = schema = where["schema"]
    rights = f"""GRANT USAGE ON SCHEMA {schema} TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}"""
    run_sql(where, f"CREATE ROLE {role} LOGIN PASSWORD 'x'; {rights}")
    assert command(where, "migrate") == 0
    with open_ledger(
        psycopg.conninfo.make_conninfo(where["path_or_url"], user=role, password="x"), schema=schema
    ) as it:
        assert (attempt(refund(far, it), "R"), far.effects[-1]) == (f"rcpt-{len(far.effects)}", "R")


@of_the_last_release
@on_sqlite
@pytest.mark.parametrize("is_shared", [False, True])
def test_what_was_pruned_leaves_the_file_and_the_programs_own_rows_keep_their_numbers(is_shared, dump, where):
    with connected(where) as db:
        db.executescript("""PRAGMA secure_delete = OFF; CREATE TABLE theirs (text);
            INSERT INTO theirs VALUES (replace(hex(zeroblob(200000)), '00', 'an address')), ('kept');
            DELETE FROM theirs WHERE text <> 'kept';""")
        db.execute("SELECT 1" if is_shared else "DROP TABLE theirs")
    assert command(where, "migrate") == 0
    if is_shared:
        assert run_sql(where, "SELECT rowid, text FROM theirs") == [(2, "kept")]
    else:
        assert b"an address" not in where["path_or_url"].read_bytes()


def test_there_is_nothing_to_migrate_where_there_is_no_ledger(where, capsys):
    assert (command(where, "migrate"), "no ledger" in capsys.readouterr().err) == (2, True)
    assert "schema" in where or not where["path_or_url"].exists()
