import pytest
from support.chat import Chat
from support.travel import Travel


@pytest.fixture
def trip(far, ledger, mode):
    return Travel(far, ledger, mode)


@pytest.fixture
def chat(far, ledger, mode):
    return Chat(far, ledger, mode)
