"""The six faults, on a checkpointer on disk, under each durability mode."""

import pytest
from langgraph.errors import EmptyInputError
from langgraph.graph import END, START, StateGraph
from support.modes import history, thread
from support.processes import die, run_until_killed
from support.shop import DAY, NOW, RETRY, Order, charge_node

from guardednodes import pure_node

pytestmark = pytest.mark.also_on_servers

JOB = {"order_id": "A", "charged": False, "receipt": "", "attempts": 0}


class Trial:
    def __init__(self, charge, mode, path, durability):
        self.charge, self.mode, self.path, self.durability = charge, mode, path, durability

    def build(self, saver):
        def prepare(state):
            return {"attempts": state["attempts"] + 1}

        builder = StateGraph(Order).add_node(pure_node(self.mode.fn(prepare)))
        builder.add_node(self.charge, retry_policy=RETRY).add_edge(START, "prepare").add_edge("prepare", "charge")
        builder.add_conditional_edges("charge", lambda state: "prepare" if state["attempts"] < 3 else END)
        return builder.compile(saver)

    def run(self, input, config=None, **options):
        options = {"durability": self.durability, **options}
        return self.mode.on_disk(self.path, self.build, input, config or thread(), **options)


def three_cycles(trial, far):
    return trial.run(JOB)


def killed_after_the_charge(trial, far):
    run_until_killed(lambda: (far.after.append(die), trial.run(JOB)))
    try:
        return trial.run(None)
    except EmptyInputError:  # it died before its first checkpoint
        return trial.run(JOB)


def reply_lost(trial, far):
    far.after.append(ConnectionError())
    return trial.run(JOB)


def delivered_again(trial, far):
    trial.run(JOB)
    return trial.run(JOB)


def time_travel(trial, far):
    trial.run(JOB, interrupt_before=["charge"])  # so that "exit" has a checkpoint to go back to
    before = history(trial.path, trial.build, thread())[0]
    trial.run(None)
    return trial.run(None, before.config)


def second_order(trial, far):
    trial.run(JOB)
    return trial.run({"order_id": "B", "attempts": 0})


FAULTS = [three_cycles, killed_after_the_charge, reply_lost, delivered_again, time_travel, second_order]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("closed_by", ["dedupes_for", "reconcile"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_guard_gets_it_right(fault, closed_by, durability, mode, far, ledger, tmp_path):
    guard = {"dedupes_for": DAY} if closed_by == "dedupes_for" else {"reconcile": far.reconcile, "in_flight_for": NOW}
    state = fault(Trial(charge_node(far, ledger, mode, **guard), mode, tmp_path / "saver.db", durability), far)
    wanted = ["A", "B"] if fault is second_order else ["A"]
    assert far.effects == wanted
    assert (state["receipt"], state["charged"], state["attempts"]) == (f"rcpt-{len(wanted)}", True, 3)


@pytest.mark.parametrize(("fault", "charges"), list(zip(FAULTS, [1, 2, 2, 2, 2, 1], strict=True)))
def test_the_faults_are_real_for_a_hand_written_flag(fault, charges, mode, far, tmp_path):
    def charge(state):
        return {} if state["charged"] else {"receipt": far.send(state["order_id"]), "charged": True}

    fault(Trial(mode.fn(charge), mode, tmp_path / "saver.db", "sync"), far)
    assert len(far.effects) == charges
