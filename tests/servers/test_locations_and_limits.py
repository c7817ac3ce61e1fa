"""What can be typed as a location, and what is too much for a store."""

import subprocess
import sys
import traceback
from pathlib import Path

import pydantic
import pytest
from support import missing, servers
from support.modes import attempt
from support.processes import free_port
from support.shop import ORDER, Order, charge_node, only

from guardednodes import (
    Applied,
    GuardConfigError,
    GuardError,
    LedgerError,
    Plan,
    Reversible,
    RolledBack,
    guarded_node,
    open_ledger,
)
from guardednodes._ledger.store import Commit, Try, Unfit
from guardednodes._model.changes import Mark

on_both = pytest.mark.parametrize("opener", ["mongodb", "redis"], indirect=True)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://ann:horse@127.0.0.1:1", "redis://127.0.0.1:1/0"),
        (" REDISS://:horse@127.0.0.1:1/2?ssl_cert_reqs=none\n", "rediss://127.0.0.1:1/2"),
        ("redis://127.0.0.1:1/?db=3&password=horse", "redis://127.0.0.1:1/3"),
        (
            "mongodb://ann:horse@127.0.0.1:1,127.0.0.1:2/?replicaSet=rs",
            "mongodb://127.0.0.1:1,127.0.0.1:2/guardednodes",
        ),
        ("mongodb+srv://ann:hor%40se@db.example.invalid/shop", "mongodb+srv://db.example.invalid/shop"),
        (pydantic.RedisDsn("redis://:horse@127.0.0.1:1/1"), "redis://127.0.0.1:1/1"),
        (pydantic.SecretStr("mongodb://ann:horse@127.0.0.1:1/shop?tls=true"), "mongodb://127.0.0.1:1/shop"),
    ],
)
def test_a_url_is_taken_without_connecting_and_only_its_place_is_shown(url, shown):
    assert repr(open_ledger(url)) == f"<Ledger {shown} (schema public)>"


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("scheme", ["redis", "mongodb"])
@pytest.mark.parametrize(
    "rest",
    [
        *(f"ann:red{odd}horse@HERE/0" for odd in ("@", "/", "?", "#", " ", "%40", "%")),
        "ann:red/horse@HERE",
        "ann:horse",
        "ann:horse@HERE/0?pasword=horse",
    ],
)
@pytest.mark.slow_except("redis|@horse")
def test_no_error_shows_a_password(scheme, rest, recwarn):
    url = f"{scheme}://{rest}".replace("HERE", f"127.0.0.1:{free_port()}")
    for location in (url, Path(url)):
        error = attempt(lambda location=location: open_ledger(location, create=False).pauses())
        assert isinstance(error, GuardError), error
        while error:
            assert "horse" not in "".join(traceback.format_exception_only(error))
            error = error.__cause__ or error.__context__
    assert not any("horse" in str(it.message) for it in recwarn)


def test_a_wrong_password_is_named_as_such(mongodb_url, redis_url, at):
    for url in (mongodb_url.replace("//", "//ann:wrong-horse@"), redis_url.replace(servers.PASSWORD, "wrong-horse")):
        with pytest.raises(LedgerError, match="Check the URL's user") as error:
            at(url).pauses()
        assert "horse" not in str(error.value) and error.value.__context__ is None


def test_a_redis_database_that_is_no_number_is_not_taken_for_the_first():
    with pytest.raises(GuardConfigError, match="not a Redis URL"):
        open_ledger("redis://127.0.0.1:1/effects")


def test_redis_over_tls(tmp_path, at, far):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    if subprocess.run(f"{request} -keyout {key} -out {certificate}", shell=True, capture_output=True).returncode:
        missing("openssl is not installed.")
    tls = {"tls-port": port, "tls-key-file": key, "tls-cert-file": certificate, "tls-auth-clients": "no"}
    with servers.redis(settings=servers.DURABLE | tls):
        node = charge_node(far, at(f"rediss://:{servers.PASSWORD}@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"))
        assert [node(ORDER)["receipt"] for _ in range(2)] == ["rcpt-1"] * 2


@pytest.mark.parametrize(("scheme", "module"), [("mongodb", "pymongo"), ("redis", "redis")])
def test_a_missing_driver_names_its_extra(scheme, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"guardednodes._stores.{scheme}", raising=False)
    with pytest.raises(LedgerError, match=rf'pip install "\.\[{scheme}\]"'):
        open_ledger(f"{scheme}://127.0.0.1:1")


@on_both
def test_a_transaction_is_refused_when_its_guard_is_made(opener, far):
    with pytest.raises(GuardConfigError, match="drop transaction="):
        charge_node(far, opener(), transaction=True)


@on_both
def test_payloads_at_the_limit_are_kept_and_one_past_it_is_a_clear_error(opener, far):
    ledger = opener()
    largest = ledger._backend.store.largest_payload

    def node(name, request=0, snapshot=0, result=0):
        def act(state):
            return {"receipt": far.send(name) and b"r" * result}

        options = {"request": lambda state: "q" * request, "recovery": Reversible(print, lambda state: b"s" * snapshot)}
        return guarded_node(act, name=name, key="order_id", ledger=ledger, **options)

    for name in ("request", "snapshot", "result"):
        with pytest.raises(LedgerError, match=f"stores at most {largest:,}"):
            node(name, **{name: largest + 1})(ORDER)
    assert (far.effects, only(ledger).status) == (["result"], "done")
    assert ledger.resolve(only(ledger), Applied({"receipt": "r"})).update == {"receipt": "r"}
    full = node("full", *[largest - 100] * 3)
    assert (full(ORDER) == full(ORDER), far.effects) == (True, ["result", "full"])


@pytest.mark.slow
@on_both
def test_a_plan_of_a_thousand_steps_is_rolled_back(opener, far):
    def step(number):
        def act(state):
            far.send(number) if number < 1000 else 1 / 0

        act.__name__, undo = f"s{number}", Reversible(lambda entry: far.send(-number) and None)
        options = {"key": "order_id", "request": (), "recovery": undo, "not_applied": ZeroDivisionError}
        return guarded_node(act, name=act.__name__, ledger=ledger, **options)

    ledger = opener()
    with pytest.raises(RolledBack):
        Plan(list(map(step, range(1, 1001)))).compile(Order).invoke(ORDER)
    assert far.effects == [*range(1, 1000), *range(-999, 0)]


@on_both
def test_one_write_can_have_more_records_than_lua_can_unpack(opener):
    store, marks = opener()._backend.store, [Mark(str(number), "x") for number in range(10_000)]
    store.commit([Commit(marks=marks)], Try(60))
    assert len(store.read([], [it.id for it in marks], Try(60), payloads=False).marks) == 10_000


@pytest.mark.parametrize("opener", ["mongodb"], indirect=True)
@pytest.mark.parametrize(("count", "size"), [(1, 17_000_000), pytest.param(40, 10_000_000, marks=pytest.mark.slow)])
def test_a_record_or_a_write_that_mongodb_can_not_take_is_a_clear_error_and_nothing_of_it_is_kept(count, size, opener):
    store = opener()._backend.store
    marks = [Mark("small", "x"), *(Mark(str(number), "x" * size) for number in range(count))]
    with pytest.raises(Unfit, match="split the plan"):
        store.commit([Commit(marks=marks)], Try(120))
    assert store.read([], ["small"], Try(60), payloads=False).marks == {}
