"""The mirror plan: a plan that fails, or is cancelled, puts the world back byte for byte."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

from guardednodes import Plan, RolledBack, SQLiteLedger

from .shop import Order, Shop, steps
from .support import THREAD, Claims, checkpointer, contents, killed_in_child, say

ORDER: Order = {"order_id": "A-1", "cents": 4900}
ROLLED_BACK = ["reserve", "charge", "refund", "release"]


class Scene:
    def __init__(self, folder: Path, *, fails: bool = False) -> None:
        self.folder = folder
        self.shop = Shop(folder)
        self.shop.rejects_listings = fails
        self._ledger = SQLiteLedger(folder / "effects.db")
        self.email, self.steps = steps(self.shop, self._ledger)
        self.plan = Plan(self.steps)
        self._before = contents(self.shop.root)

    def rolls_back(self, plan: Plan, input: Any = ORDER) -> bool:
        with checkpointer(self.folder) as saver, self._ledger:
            try:
                plan.compile(Order, checkpointer=saver).invoke(input, THREAD, durability="sync")
            except RolledBack:
                return True
        return False

    def show_restored(self, claims: Claims) -> None:
        say(f"       changes: {', '.join(self.shop.changes())}")
        claims.show(contents(self.shop.root) == self._before, "the world is restored byte for byte")


def doomed(folder: Path) -> None:
    scene = Scene(folder, fails=True)
    scene.shop.dies_after = "refund"
    scene.rolls_back(scene.plan)


def demo(folder: Path, claims: Claims) -> None:
    scene = Scene(folder / "1")
    say(f"{scene.plan}\n\n1. The plan changes the world, and its mirror changes it back")
    done = not scene.rolls_back(scene.plan)
    counts = len(scene.shop.read("stock")), len(scene.shop.read("payments"))
    claims.show(done and counts == (2, 1), "two lamps are left, and there is one payment")
    scene.rolls_back(scene.plan.mirror())
    scene.show_restored(claims)

    say("\n2. The plan fails at its third step")
    scene = Scene(folder / "2", fails=True)
    undone = scene.rolls_back(scene.plan) and scene.shop.changes() == ROLLED_BACK
    claims.show(undone, "the charge and then the reservation are undone")
    scene.show_restored(claims)

    say("\n3. The mirror of the mirror")
    claims.show(scene.plan.mirror().mirror() == scene.plan != scene.plan.mirror(), "it equals the plan")

    say("\n4. An email, which has no undo, is listed first")
    scene = Scene(folder / "4", fails=True)
    plan = Plan([scene.email, *scene.steps])
    say(textwrap.indent(str(plan), " " * 7))
    claims.show(plan.steps[-1] is scene.email, "it runs last")
    claims.show(scene.rolls_back(plan) and not scene.shop.read("mail"), "the same failure sends nothing")

    say("\n5. The process is killed in the middle of the rollback")
    scene = Scene(folder / "5", fails=True)
    killed = killed_in_child("mirror", scene.folder)
    claims.show(killed and scene.shop.changes() == ROLLED_BACK[:3], "SIGKILL struck just after the refund")
    claims.show(scene.rolls_back(scene.plan, None), "a resume in another process finishes the rollback")
    claims.show(scene.shop.changes() == ROLLED_BACK, "nothing is undone twice")
    scene.show_restored(claims)
