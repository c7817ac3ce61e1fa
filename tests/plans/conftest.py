import pytest
from support.plans import World


@pytest.fixture
def world(far, ledger, mode):
    return World(far, ledger, mode)
