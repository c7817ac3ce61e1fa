import pytest
from support import servers

from guardednodes import open_ledger


@pytest.fixture(params=["redis", "valkey", "mongodb"])
def server(request):
    """One that the test may harm."""
    with servers.mongodb() if request.param == "mongodb" else servers.redis(f"{request.param}-server") as found:
        yield found[0] if request.param == "mongodb" else found


@pytest.fixture
def at():
    """Opens ledgers, and closes them afterwards."""
    opened = []
    yield lambda url, **options: opened.append(open_ledger(url, **options)) or opened[-1]
    for ledger in opened:
        ledger.close()
