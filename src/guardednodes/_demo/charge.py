"""Three cycles, one charge. Then six real faults, against a hand-written flag and against two guards."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy

from guardednodes import EffectInDoubt, SQLiteLedger, StaleFlag, current_key, guarded_node, split_node

from .payments import Payments
from .support import THREAD, Claims, checkpointer, die, killed_in_child, say

BY_HAND, FLAG_ALONE, WITH_LEDGER = "by hand", "flag alone", "with ledger"
COLUMNS = {
    BY_HAND: 'if not state["charged"]: ...',
    FLAG_ALONE: "guarded_node(flag=)",
    WITH_LEDGER: "guarded_node(flag=, name=, key=, request=, ledger=, dedupes_for=), sending current_key()",
}
RIGHT, STOPPED, WRONG = "right", "stopped", "WRONG"


class State(TypedDict):
    order_id: str
    cents: int
    validated: bool
    charged: bool
    receipt: str
    attempts: int


ORDER: State = {"order_id": "A-1", "cents": 4900, "validated": False, "charged": False, "receipt": "", "attempts": 0}


def prepare(state: State) -> dict[str, Any]:
    return {"validated": True, "attempts": state["attempts"] + 1}


def loop(first: Any, charge: Any) -> Any:
    builder = StateGraph(State)
    builder.add_node("prepare", first)
    builder.add_node("charge", charge, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
    builder.add_edge(START, "prepare").add_edge("prepare", "charge")
    builder.add_conditional_edges("charge", lambda state: "prepare" if state["attempts"] < 3 else END)
    return builder


def three_cycles(folder: Path, claims: Claims, *, as_graph: bool) -> None:
    folder.mkdir()
    payments = Payments(folder)

    def charge(state: State) -> dict[str, Any]:
        return {"receipt": payments.charge(state["cents"])}

    nodes = split_node(prepare, charge, flag="charged")
    states: list[Any] = []
    if as_graph:
        for mode, chunk in loop(*nodes).compile().stream(ORDER, stream_mode=["updates", "values"]):
            if mode == "updates" and "prepare" in chunk:
                states.append(None)
            elif mode == "values" and states:
                states[-1] = chunk
    else:
        state: Any = ORDER
        for _ in range(3):
            for node in nodes:
                state = {**state, **node(state)}
            states.append(state)
    for cycle, state in enumerate(states, 1):
        say(f"cycle {cycle}: attempts={state['attempts']} charged={state['charged']} receipt={state['receipt']}")
    once = claims.require(payments.charges == 1 and len(states) == 3, "three cycles make one charge")
    say("\nthree cycles, one charge\n" if once else f"\n{len(states)} cycles, {payments.charges} charges\n")


class Trial:
    """One column's graph, with a payment service and a checkpointer of its own."""

    def __init__(self, folder: Path, column: str, saver: Any, ledger: SQLiteLedger) -> None:
        self.folder, self.column = folder, column
        self.payments = payments = Payments(folder)

        def by_hand(state: State) -> dict[str, Any]:
            return {} if state["charged"] else {"receipt": payments.charge(state["cents"]), "charged": True}

        @guarded_node(flag="charged")
        def flag_alone(state: State) -> dict[str, Any]:
            return {"receipt": payments.charge(state["cents"])}

        @guarded_node(
            flag="charged",
            name="shop.charge",
            key="order_id",
            request="cents",
            ledger=ledger,
            dedupes_for=timedelta(hours=24),
        )
        def with_ledger(state: State) -> dict[str, Any]:
            return {"receipt": payments.charge(state["cents"], idempotency_key=current_key())}

        charge = {BY_HAND: by_hand, FLAG_ALONE: flag_alone, WITH_LEDGER: with_ledger}[column]
        self.graph = loop(prepare, charge).compile(saver)

    def run(self, input: Any, config: Any = THREAD) -> None:
        self.state = self.graph.invoke(input, config, durability="sync")


@contextlib.contextmanager
def trial(folder: Path, column: str) -> Iterator[Trial]:
    folder.mkdir(parents=True, exist_ok=True)
    with checkpointer(folder) as saver, SQLiteLedger(folder / "effects.db") as ledger:
        yield Trial(folder, column, saver, ledger)


def doomed(folder: Path, column: str) -> None:
    with trial(folder, column) as it:
        it.payments.after_charging = die
        it.run(ORDER)


def no_fault(it: Trial) -> None:
    it.run(ORDER)


def killed(it: Trial) -> None:
    if not killed_in_child("charge", it.folder, it.column):
        raise SystemExit("The child process ended before it could be killed.")
    it.run(None)


def lost_reply(it: Trial) -> None:
    def lose() -> None:
        raise ConnectionError("the reply was lost")

    it.payments.after_charging = lose
    it.run(ORDER)


def redelivered(it: Trial) -> None:
    it.run(ORDER)
    it.run(ORDER)


def time_travel(it: Trial) -> None:
    it.run(ORDER)
    before = [past for past in it.graph.get_state_history(THREAD) if past.next == ("charge",)][-1]
    it.run(None, before.config)


def second_order(it: Trial) -> None:
    it.run(ORDER)
    it.run({"order_id": "A-2", "cents": 1500, "attempts": 0})


FAULTS: list[tuple[str, int, Callable[[Trial], None]]] = [
    ("three cycles", 1, no_fault),
    ("process killed after the charge, then resumed", 1, killed),
    ("the reply is lost, and RetryPolicy retries", 1, lost_reply),
    ("the job comes again, with charged=False in it", 1, redelivered),
    ("time travel to before the charge", 1, time_travel),
    ("a second order on the same thread", 2, second_order),
]


def outcome(folder: Path, column: str, fault: Callable[[Trial], None], wanted: int) -> tuple[int, str]:
    """Run one fault, and give the charges at the far end with a word for them. No stop excuses a charge too many."""
    with trial(folder, column) as it:
        try:
            fault(it)
        except (EffectInDoubt, StaleFlag):
            return it.payments.charges, STOPPED if it.payments.charges <= wanted else WRONG
    is_right = it.payments.charges == wanted and it.state["receipt"] == f"rcpt-{wanted:03}"
    return it.payments.charges, RIGHT if is_right else WRONG


def say_row(fault: str, wanted: object, cells: Iterable[str]) -> None:
    say(f"{fault:<47}{wanted:<8}{''.join(f'{cell:<12}' for cell in cells)}".rstrip())


def demo(folder: Path, claims: Claims) -> None:
    say("Over a plain dict:\n")
    three_cycles(folder / "dict", claims, as_graph=False)
    say("As a looping graph:\n")
    three_cycles(folder / "graph", claims, as_graph=True)
    say("A flag is saved after its charge, and much can go wrong in between. Here are three ways to guard it:\n")
    for column, meaning in COLUMNS.items():
        say(f"  {column:<13}{meaning}")
    say("\nCharges made:\n")
    say_row("fault", "wanted", COLUMNS)
    words: dict[str, list[str]] = {column: [] for column in COLUMNS}
    for name, wanted, fault in FAULTS:
        cells = []
        for column in COLUMNS:
            made, word = outcome(folder / fault.__name__ / column, column, fault, wanted)
            words[column].append(word)
            cells.append(f"{made} {word}")
        claims.require(words[WITH_LEDGER][-1] == RIGHT, f"the guard with a ledger gets this right: {name}")
        say_row(name, wanted, cells)
    say()
    for word in (RIGHT, STOPPED, WRONG):
        say_row(word, "", (str(words[column].count(word)) for column in COLUMNS))
    say(f"\n{STOPPED}: the guard raised an error that names the fix, and nobody was charged twice.")
