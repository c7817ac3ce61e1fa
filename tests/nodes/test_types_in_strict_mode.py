"""A replay gets the types that the effect returned. Stored data alone never makes strict mode load a class.

These hold in both of LangGraph's modes. `test_states.py` runs them again with `LANGGRAPH_STRICT_MSGPACK=true`.
"""

import dataclasses
import enum
import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import pydantic
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from support.modes import thread

from guardednodes import Plan, Reversible, SQLiteLedger, guarded_node, rollback_node

IS_STRICT = os.environ.get("LANGGRAPH_STRICT_MSGPACK") == "true"


class Method(enum.Enum):
    CARD = "card"


class Line(pydantic.BaseModel):
    cents: int


@dataclasses.dataclass
class Receipt:
    id: str
    method: Method
    lines: list[Line]


@dataclasses.dataclass
class Stranger:
    """No schema names it, but for in places that a checkpoint does not look."""

    id: str


@dataclasses.dataclass
class Unnamed:
    id: str


class Pair(NamedTuple):
    left: int


class State(TypedDict):
    order_id: str
    receipt: Receipt | None
    anything: Any
    several: Sequence[Stranger]
    pair: Pair


UPDATE = {
    "receipt": Receipt("r-1", Method.CARD, [Line(cents=5)]),
    "anything": Stranger("s"),
    "several": [Stranger("t")],
    "pair": Pair(1),
}


@pytest.fixture(params=["hinted", "bare", "encrypted"])
def charge(request, far, tmp_path, mode):
    def charge(state):
        return UPDATE

    charge.__annotations__ = {"state": State} if request.param == "hinted" else {}
    serde = EncryptedSerializer.from_pycryptodome_aes(JsonPlusSerializer(), key=b"k" * 16)
    ledger = SQLiteLedger(tmp_path / "effects.db", serde=serde if request.param == "encrypted" else None)
    undo = Reversible(lambda entry: far.send(f"refund {entry.update['receipt'].lines[0].cents}") and None)
    return guarded_node(mode.fn(charge), name="charge", key="order_id", request=(), ledger=ledger, recovery=undo)


def alone(node):
    return StateGraph(State).add_node("it", node).add_edge(START, "it").compile(InMemorySaver())


def test_a_replay_gives_what_the_effect_returned(charge, mode):
    first = mode.invoke(graph := alone(charge), {"order_id": "A"}, thread())
    replayed = mode.invoke(graph, {"order_id": "A"}, thread("other"))
    assert repr(replayed) == repr(first) == repr({"order_id": "A", **UPDATE})


def test_a_class_that_only_the_ledger_names_loads_as_from_a_checkpoint(mode, tmp_path):
    def worker(fn):
        return alone(
            guarded_node(
                mode.fn(fn), name="it", key="order_id", request=(), ledger=SQLiteLedger(tmp_path / "effects.db")
            )
        )

    mode.invoke(first := worker(lambda state: {"anything": Unnamed("u")}), {"order_id": "A"}, thread())
    replayed = mode.invoke(worker(lambda state: pytest.fail("repeated")), {"order_id": "A"}, thread())
    assert replayed == first.get_state(thread()).values
    assert replayed["anything"] == ({"id": "u"} if IS_STRICT else Unnamed("u"))


@pytest.mark.parametrize("by", ["rollback", "mirror"])
def test_an_undo_can_read_its_update(charge, mode, far, by):
    mode.invoke(alone(charge), {"order_id": "A"}, thread())
    undo = alone(rollback_node(charge)) if by == "rollback" else Plan([charge]).mirror().compile(State)
    mode.invoke(undo, {"order_id": "A"}, thread())
    assert far.effects == ["refund 5"]
