"""What is a secret does not reach the ledger's file, a checkpoint or a message."""

import dataclasses
import pickle

import pytest
from pydantic import BaseModel, SecretBytes, SecretStr
from support.agents import asks, call, tool_node
from support.modes import attempt, thread
from support.shop import only

from guardednodes import (
    GuardConfigError,
    Irreversible,
    KeyConflict,
    LedgerError,
    Reversible,
    SQLiteLedger,
    guarded_function,
    guarded_node,
    guarded_tool,
    rollback_node,
)
from guardednodes._cli.main import main

SECRET = "made-up-key-123"


class Login(BaseModel):
    user: str
    key: SecretStr


@dataclasses.dataclass(frozen=True)
class Account:
    user: str
    password: str


@pytest.fixture
def ledger(tmp_path):
    with SQLiteLedger(tmp_path / "effects.db") as ledger:
        yield ledger


@pytest.fixture
def stored(tmp_path):
    return lambda: b"".join(file.read_bytes() for file in tmp_path.glob("effects.db*")).decode("latin-1")


@pytest.mark.parametrize(
    ("name", "wrap", "read"),
    [
        ("api_key", str, lambda request: request["api_key"]),
        ("stripeApiKey", str.encode, lambda request: request.get("stripeApiKey")),
        ("db_password", str, lambda request: dict(**request)),
        ("value", SecretStr, lambda request: request["value"]),
        ("value", lambda it: [SecretBytes(it.encode())], lambda request: request["value"][0].get_secret_value()),
        ("value", lambda it: Login(user="ada", key=it), lambda request: request["value"].key.get_secret_value()),
        ("value", lambda it: Account("ada", it), lambda request: f"{request['value'].password}"),
        ("value", lambda it: {"Authorization": it}, lambda request: str(request["value"]["Authorization"])),
    ],
)
def test_a_secret_is_stored_as_a_digest_that_still_tells_requests_apart(name, wrap, read, ledger, stored, far, capsys):
    def pay(order_id, **more):
        far.send(order_id)

    exec(f"def typed(order_id, {name}): pay(order_id)", code := {"pay": pay})
    guarded = guarded_function(code["typed"], name="pay", key="order_id", ledger=ledger)
    for _ in range(2):
        guarded("A", wrap(SECRET))
    with pytest.raises(KeyConflict, match=f"differ in {name}"):
        guarded("A", wrap("another"))
    entry = pickle.loads(pickle.dumps(only(ledger)))
    with pytest.raises(GuardConfigError, match="request="):
        read(entry.request)
    assert main(["show", entry.id, "--ledger", ledger._own.where]) == 0
    assert "digest" in capsys.readouterr().out
    assert (entry.request["order_id"], far.effects, SECRET in stored()) == ("A", ["A"], False)


def test_what_only_looks_like_one_is_kept(ledger):
    def ask(key, max_tokens, page_token, is_secret, author): ...

    guarded_function(ask, name="ask", key="key", ledger=ledger)("k", 5, "next", True, "Ada")
    assert list(only(ledger).request.values()) == ["k", 5, "next", True, "Ada"]


@pytest.mark.parametrize("wrap", [str, SecretStr])
def test_an_undo_reads_one_that_the_request_names(wrap, ledger):
    read = []
    recovery = Reversible(lambda entry: read.append(entry.request["api_key"]))
    guard = {"name": "pay", "key": "order_id", "ledger": ledger, "recovery": recovery}
    pay = guarded_function(lambda order_id, api_key: None, request="api_key", **guard)
    pay("A", wrap(SECRET))
    rollback_node(pay)({"order_id": "A"})
    assert read == [wrap(SECRET)]


def test_one_inside_a_field_that_a_node_names_is_a_digest(ledger, stored):
    node = guarded_node(lambda state: {}, name="c", key="id", request="login", ledger=ledger)
    node({"id": "A", "login": Login(user="ada", key=SECRET)})
    assert (only(ledger).request["login"].user, SECRET in stored()) == ("ada", False)


def test_a_question_does_not_show_it(ledger, checkpointer):
    @guarded_tool(name="reset", key="user", ledger=ledger, recovery=Irreversible(confirm=True))
    def reset(user: str, password: str) -> None:
        """Set a password."""

    message = asks(call(name="reset", user="ada", password=SECRET))
    [question] = tool_node([reset], checkpointer).invoke({"messages": [message]}, thread())["__interrupt__"]
    assert ("ada" in str(question), SECRET in str(question)) == (True, False)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"500 for url: https://bank.invalid/pay?a=1&key={SECRET}", "https://bank.invalid/pay?a=***&key=***"),
        (f"Max retries exceeded with url: /pay?sig={SECRET} (Caused by x)", "/pay?sig=*** (Caused by x)"),
        (f"can't reach 'amqp://ada:{SECRET}@queue.invalid/1'", "'amqp://***@queue.invalid/1'"),
        ("Invalid API key: the-callers-own", "Invalid API key: ***"),
        ("Is ada@shop.invalid right? a=1", "Is ada@shop.invalid right? a=1"),
    ],
)
def test_an_errors_text_is_masked(text, kept, ledger, stored):
    def pay(order_id, api_key):
        raise OSError(text)

    pay = guarded_function(pay, name="pay", key="order_id", ledger=ledger)
    own, doubt = (attempt(pay, "A", "the-callers-own") for _ in range(2))
    assert (str(own), kept in only(ledger).error, kept in str(doubt), SECRET in stored()) == (text, True, True, False)


def test_the_aes_key_encrypts_payloads_and_earlier_ones_still_open(tmp_path, stored, monkeypatch, far):
    def worker():
        ledger = SQLiteLedger(tmp_path / "effects.db")
        return guarded_function(lambda id, text: far.send(id) and text.upper(), name="book", key="id", ledger=ledger)

    worker()("A", "from before")
    book = worker()
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "0123456789abcdef")
    assert [book(*it) for it in [("A", "from before"), *[("B", "a rash")] * 2]] == ["FROM BEFORE", "A RASH", "A RASH"]
    assert "a rash" not in stored().lower()
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "too short")
    with pytest.raises(GuardConfigError, match="LANGGRAPH_AES_KEY"):
        worker()("C", "")
    monkeypatch.delenv("LANGGRAPH_AES_KEY")
    with pytest.raises(LedgerError, match="LANGGRAPH_AES_KEY"):
        worker()("B", "a rash")
    assert far.effects == ["A", "B"]


def test_an_argument_outside_the_request_is_masked_in_an_error_and_a_number_is_a_digest_too(ledger, stored):
    def send(to, api_key, cvv):
        raise ValueError(f"{api_key} is not valid")

    for name, request in (("a", {"request": "to"}), ("b", {})):
        with pytest.raises(ValueError, match="not valid"):
            guarded_function(send, name=name, key="to", ledger=ledger, **request)("Sam", "sk-live-12345", 987)
    assert "is not valid" in stored() and "sk-live" not in stored()
    with pytest.raises(GuardConfigError, match="request="):
        next(ledger.entries(name="b")).request["cvv"]
