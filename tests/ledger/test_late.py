"""A ledger that is bound late, and locations as Pydantic's settings hold them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import AnyUrl, PostgresDsn, Secret, SecretStr

from guardednodes import (
    EffectInDoubt,
    GuardConfigError,
    LedgerError,
    PostgresLedger,
    SQLiteLedger,
    current_connection,
    from_context,
    guarded_function,
    open_ledger,
)
from guardednodes.testing import sandbox


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


def charger(far, ledger, **guard):
    return guarded_function(lambda order: far.send(order), name="shop.charge", key="order", ledger=ledger, **guard)


def test_the_environment_is_read_at_first_use(opener, far, monkeypatch, in_an_empty_folder):
    charge = charger(far, ledger := open_ledger())
    with pytest.raises(LedgerError, match="GUARDEDNODES_LEDGER is not set"):
        charge("A")
    assert far.effects == [] and not list(in_an_empty_folder.iterdir())
    monkeypatch.setenv("GUARDEDNODES_LEDGER", f"{opener.where['path_or_url']}\n")
    monkeypatch.setenv("GUARDEDNODES_SCHEMA", opener.where.get("schema", "for Postgres only"))
    with ledger:
        assert charge("A") == charge("A") == charger(far, opener())("A")
    assert far.effects == ["A"]


def test_a_function_is_called_once_by_a_crowd_and_again_after_a_close(far):
    asked = []
    ledger = open_ledger(lambda: asked.append(1) or f"{len(asked)}.db")
    charge = charger(far, ledger)
    assert not asked and "not yet bound" in repr(ledger)
    with ledger, ThreadPoolExecutor(8) as pool:
        list(pool.map(charge, "AAAAAAAA"))
        assert "1.db" in repr(ledger)
    assert (asked, far.effects) == ([1], ["A"])
    assert not list(ledger.entries()) and "2.db" in repr(ledger)


def test_a_function_may_give_a_ledger_but_not_one_whose_owner_the_guards_would_miss(far):
    charger(far, open_ledger(lambda: SQLiteLedger("a.db")))("A")
    with pytest.raises(GuardConfigError, match="pass those to open_ledger"):
        charger(far, open_ledger(lambda: SQLiteLedger("b.db", owner=from_context("user"))))("B")
    assert far.effects == ["A"] and len(list(SQLiteLedger("a.db").entries())) == 1


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda: None, "gave no location"),
        (lambda: SecretStr(""), "gave no location"),
        (lambda: {}["hunter2"], "raised KeyError"),
        (lambda: "mysql://me:hunter2@host/db", "A ledger's location is"),
        (lambda: 7, "needs the path of a file"),
    ],
)
def test_no_location_is_a_ledger_error_and_never_a_default_file(function, message, far, in_an_empty_folder):
    with pytest.raises(LedgerError, match=message) as caught:
        charger(far, open_ledger(function))("A")
    assert "hunter2" not in str(caught.value) and far.effects == [] and not list(in_an_empty_folder.iterdir())


def test_what_can_never_be_a_location_is_refused_at_once():
    async def later():
        return "a.db"

    for location, message in [(None, "needs the path"), (later, "not an async one"), (str(SecretStr("a")), "mask")]:
        with pytest.raises(GuardConfigError, match=message):
            open_ledger(location)


def test_a_doubt_names_the_ledger_that_was_bound(in_an_empty_folder):
    @guarded_function(name="shop.charge", key="order", ledger=open_ledger(lambda: "late.db"))
    def charge(order):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        charge("A")
    with pytest.raises(EffectInDoubt, match=f"--ledger {in_an_empty_folder / 'late.db'}"):
        charge("A")


def test_a_transaction_is_on_the_ledger_that_was_bound():
    @guarded_function(name="shop.table", key="name", ledger=open_ledger(lambda: "late.db"), transaction=True)
    def make(name):
        current_connection().execute(f"CREATE TABLE {name} (x)")

    assert make("once") is make("once") is None


def test_a_sandbox_never_looks_for_the_location(far):
    asked = []
    with sandbox() as box:
        charger(far, open_ledger(lambda: asked.append(1)))("A")
        charger(far, open_ledger())("A")
        assert len(list(box.ledger.entries())) == 1
    assert not asked and far.effects == ["A"]


def test_a_secret_or_a_pydantic_url_is_a_location(postgres_url, far, in_an_empty_folder):
    url = PostgresDsn(postgres_url)
    for location in (url, AnyUrl(postgres_url), SecretStr(postgres_url), Secret[PostgresDsn](url)):
        for make in (open_ledger, PostgresLedger):
            with make(location, schema=f"settings_{id(far)}") as ledger:
                charger(far, ledger)("A")
    for make in (open_ledger, SQLiteLedger):
        charger(far, make(SecretStr("secret.db")))("B")
    assert far.effects == ["A", "B"] and {path.stem for path in in_an_empty_folder.iterdir()} == {"secret"}
