"""What the tests share."""

import os
import uuid
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parents[2]
STORES = ["sqlite", "postgres", "mongodb", "redis"]


def missing(reason):
    """Skip for want of a service, except in CI, where that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def impatience():
    """Within it, a call gives up after two seconds, not eight. A busy MongoDB needs more to make a ledger."""
    return mock.patch("guardednodes._ledger.gateway.DEADLINE", 2.0)


def new_ledger_on(database, request, folder):
    """The arguments for `open_ledger`, on one of `STORES` or through "pgbouncer"."""
    if database == "sqlite":
        return {"path_or_url": folder / "effects.db"}
    return {"path_or_url": request.getfixturevalue(f"{database}_url"), "schema": f"t{uuid.uuid4().hex}"}
