"""The pytest fixtures of guardednodes.

pytest imports this before any `conftest.py`, in every run in the environment. So it lives outside the package, and
imports nothing until a fixture is used: LangGraph is slow to load, and reads its settings as it does.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig
    from langgraph.checkpoint.memory import InMemorySaver

    from guardednodes import SQLiteLedger
    from guardednodes.testing._sandbox import Sandbox


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    """Sends every guard to a throwaway ledger, `sandbox.ledger`."""
    from guardednodes import testing

    with testing.sandbox() as box:
        yield box


@pytest.fixture
def ledger(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SQLiteLedger]:
    """An empty ledger, outside the test's own `tmp_path`."""
    from guardednodes import SQLiteLedger

    with SQLiteLedger(tmp_path_factory.mktemp("ledger") / "effects.db") as fresh:
        yield fresh


@pytest.fixture
def checkpointer() -> InMemorySaver:
    """An empty checkpointer, for `invoke` and `ainvoke`."""
    from langgraph.checkpoint.memory import InMemorySaver

    return InMemorySaver()


@pytest.fixture
def thread_config() -> RunnableConfig:
    """A config that names a new thread."""
    return {"configurable": {"thread_id": str(uuid.uuid4())}}
