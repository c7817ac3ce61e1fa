"""Three cycles, one charge. Then six real faults, against a hand-written flag and against the guard."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy

from guardednodes import SQLiteLedger, current_key, guarded_node, split_node

from .payments import Payments
from .support import THREAD, Claims, checkpointer, die, killed_in_child, say

PRICE = 4900


class State(TypedDict):
    order_id: str
    validated: bool
    charged: bool
    receipt: str
    attempts: int


ORDER: State = {"order_id": "A-1", "validated": False, "charged": False, "receipt": "", "attempts": 0}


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
        return {"receipt": payments.charge(PRICE)}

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
    """One arm's graph, with a payment service and a checkpointer of its own."""

    def __init__(self, folder: Path, arm: str, saver: Any, ledger: SQLiteLedger) -> None:
        self.folder, self.arm = folder, arm
        self.payments = payments = Payments(folder)

        def by_hand(state: State) -> dict[str, Any]:
            return {} if state["charged"] else {"receipt": payments.charge(PRICE), "charged": True}

        @guarded_node(
            flag="charged",
            name="shop.charge",
            key="order_id",
            request=(),
            ledger=ledger,
            dedupes_for=timedelta(hours=24),
        )
        def guarded(state: State) -> dict[str, Any]:
            return {"receipt": payments.charge(PRICE, idempotency_key=current_key())}

        self.graph = loop(prepare, guarded if arm == "guard" else by_hand).compile(saver)

    def run(self, input: Any, config: Any = THREAD) -> None:
        self.state = self.graph.invoke(input, config, durability="sync")


@contextlib.contextmanager
def trial(folder: Path, arm: str) -> Iterator[Trial]:
    folder.mkdir(parents=True, exist_ok=True)
    with checkpointer(folder) as saver, SQLiteLedger(folder / "effects.db") as ledger:
        yield Trial(folder, arm, saver, ledger)


def doomed(folder: Path, arm: str) -> None:
    with trial(folder, arm) as it:
        it.payments.after_charging = die
        it.run(ORDER)


def no_fault(it: Trial) -> None:
    it.run(ORDER)


def killed(it: Trial) -> None:
    if not killed_in_child("charge", it.folder, it.arm):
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
    it.run({"order_id": "A-2", "attempts": 0})


FAULTS: list[tuple[str, int, Callable[[Trial], None]]] = [
    ("three cycles", 1, no_fault),
    ("process killed after the charge, then resumed", 1, killed),
    ("the reply is lost, and RetryPolicy retries", 1, lost_reply),
    ("the same job is delivered again to its thread", 1, redelivered),
    ("time travel to before the charge", 1, time_travel),
    ("a second order on the same thread", 2, second_order),
]


def demo(folder: Path, claims: Claims) -> None:
    say("Over a plain dict:\n")
    three_cycles(folder / "dict", claims, as_graph=False)
    say("As a looping graph:\n")
    three_cycles(folder / "graph", claims, as_graph=True)
    say("A flag is saved after its charge, and much can go wrong in between. Charges made:\n")
    say(f"{'fault':<47}{'wanted':<8}{'hand-written flag':<19}guard")
    right = {"hand": 0, "guard": 0}
    for name, wanted, fault in FAULTS:
        cells = {}
        for arm in right:
            with trial(folder / fault.__name__ / arm, arm) as it:
                fault(it)
            made = it.payments.charges
            correct = made == wanted and it.state["receipt"] == f"rcpt-{wanted:03}"
            right[arm] += correct
            cells[arm] = f"{made} {'ok' if correct else 'WRONG'}"
            claims.require(correct or arm == "hand", f"the guard gets this right: {name}")
        say(f"{name:<47}{wanted:<8}{cells['hand']:<19}{cells['guard']}")
    say(f"\nhand-written flag: {right['hand']} of {len(FAULTS)} right. guard: {right['guard']} of {len(FAULTS)} right.")
