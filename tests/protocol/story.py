"""A schedule in words."""

from guardednodes._protocol.ops import Act, Call, Sleep, Write

from .system import LAND, STEP


class Counterexample(AssertionError):
    def __init__(self, where, broken, trace, recovery=()):
        lines = [f"{n:4}. {_line(state, move)}" for n, (state, move) in enumerate([*trace, *recovery], 1)]
        if recovery:
            lines.insert(len(trace), "      Faults stop. Doubts are settled, and unfinished jobs are resumed.")
        super().__init__("\n".join([f"{broken}", f"in {where}, by this schedule:", *lines]))
        self.invariant, self.length, self.__cause__ = broken.invariant, len(trace), broken.__cause__


def _line(state, move):
    kind, w, t = move
    at = f"{state.now - 1000:4.0f} s  "
    if kind == LAND:
        return f"{at}the late send of {state.world.flying[t][1].wish.effect} lands"
    if w is None:
        return at + kind.upper()
    worker = state.workers[w]
    node = f" in {worker.checkpoint.nodes[t]}" if worker.tasks and worker.checkpoint.nodes[t] != "run" else ""
    what = _op(worker.tasks[t].point) if worker.tasks else "takes its first step"
    return f"{at}worker {w} ({worker.job.name}{node}) {what}" + ("" if kind == STEP else f": {kind.upper()}")


def _op(point):
    op = point.op
    if type(op) is Write:
        return (
            f"writes {op.step} {', '.join(f'{it.old.name}/{it.events[0]}' for it in op.changes if it.events)}".strip()
        )
    if type(op) in (Act, Call):
        key = point.wish.of_key if type(op) is Call else op.key
        return f"sends {point.wish.verb} {point.wish.effect}, key {key[:4]}"
    if type(op) is Sleep:
        return "waits for the holder" if op.for_holder else f"waits {op.seconds:g} s"
    return {"Read": "reads", "Ask": "asks a person", "LookForPause": "looks for a pause"}.get(
        type(op).__name__
    ) or f"looks for {op.what}"
