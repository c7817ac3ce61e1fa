"""A world of files, and plan steps that change it."""

from typing import TypedDict

from guardednodes import Applied, Irreversible, Isolated, NotApplied, Reversible, current_key, guarded_node

from .shop import NOW

JOB = {"order_id": "1"}
Job = TypedDict("Job", {"order_id": str, "amount": int, "log": list, **dict.fromkeys("abcde", bool)}, total=False)


class Refused(Exception):
    """Proves that nothing happened."""


class World:
    """The far end's journal has "+a" for a do, "-a" for an undo and "!a" for a promote. It ignores no repeat."""

    def __init__(self, far, ledger, mode):
        self.far, self.ledger, self.mode = far, ledger, mode
        self.before, self.after = {}, {}  # a change: the faults that strike it, one each time
        self.folder = far.path.parent / f"{far.path.stem}-world"
        self.folder.mkdir(exist_ok=True)

    @property
    def journal(self):
        return " ".join(self.far.effects)

    @property
    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def _change(self, sign, name, order):
        what = sign + name + ("" if order == "1" else order)
        self._strike(self.before, what)
        path = self.folder / f"{name}-{order}"
        path.unlink(missing_ok=True) if sign == "-" else path.write_text(sign)
        self.far.send(what, current_key())
        self._strike(self.after, what)

    def _strike(self, faults, what):
        if faults.get(what):
            fault = faults[what].pop(0)
            if isinstance(fault, BaseException):
                raise fault
            fault()

    def look_up(self, entry):
        return Applied() if entry.key in self.far.keys else NotApplied()

    def step(self, name, kind=Reversible, *, result=None, undo=None, **guard):
        """By default it can be looked up, and so can its undo."""

        def do(state):
            self._change("+", name, state["order_id"])
            return result

        def follow_up(sign):
            return self.mode.fn(lambda entry: self._change(sign, name, entry.parts[0]))

        known = {"reconcile": self.look_up, "in_flight_for": NOW, "not_applied": Refused}
        recovery = kind
        if kind in (Reversible, Isolated):
            recovery = kind(*[follow_up("!")] * (kind is Isolated), follow_up("-"), **{**known, **(undo or {})})
        elif kind is Irreversible:
            recovery = Irreversible()
        do.__name__ = name
        flag = name if name in Job.__annotations__ else None
        defaults = {
            "name": name,
            "flag": flag,
            "key": "order_id",
            "request": (),
            "ledger": self.ledger,
            "recovery": recovery,
        }
        return guarded_node(self.mode.fn(do), **{**defaults, **known, **guard})

    def steps(self, names):
        return [self.step(name) for name in names]
