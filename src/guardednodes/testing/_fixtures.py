"""pytest fixtures. pytest finds them through the package's entry point."""

from __future__ import annotations

import uuid
from collections.abc import Iterator

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from guardednodes import SQLiteLedger


@pytest.fixture
def ledger(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SQLiteLedger]:
    """An empty ledger, outside the test's own `tmp_path`."""
    with SQLiteLedger(tmp_path_factory.mktemp("ledger") / "effects.db") as fresh:
        yield fresh


@pytest.fixture
def checkpointer() -> InMemorySaver:
    """An empty checkpointer, for `invoke` and `ainvoke`."""
    return InMemorySaver()


@pytest.fixture
def thread_config() -> RunnableConfig:
    """A config that names a new thread."""
    return {"configurable": {"thread_id": str(uuid.uuid4())}}
