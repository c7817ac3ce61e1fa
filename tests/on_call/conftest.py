import pytest
from support.chat import Chat
from support.stopped import Orders


@pytest.fixture
def orders(far, ledger, mode, checkpointer):
    return Orders(far, ledger, mode, checkpointer)


@pytest.fixture
def chat(far, ledger, mode):
    return Chat(far, ledger, mode)


@pytest.fixture
def short_notice(monkeypatch):
    """So that a test need not wait a second for each pause."""
    for module in ("_protocol.pausing", "_ledger.pause_watch"):
        monkeypatch.setattr(f"guardednodes.{module}.NOTICE", 0.1)
