"""A program from a seed.

It leaves out what LangGraph itself gets wrong with no guard in the program:

- A retry numbers a node's own `@task`s and subgraphs afresh, and a resume does not.
- Calls that run side by side in one task race for those numbers, and unguarded ones for its answers.
- A `checkpointer=True` subgraph has one namespace, however often it is run at once or in a loop.
- A `@task`'s side writes are lost if its node ends, and its step does not. `play.py` does not compare those.
- An error in a router, or in an error handler beside other tasks, leaves its step in a state that no resume finishes.
"""

import itertools
import random
from dataclasses import replace

from .spec import Ask, Both, Draft, Effect, Fan, Guarded, InTask, Loop, Plain, Program, Setting, Sub, Tools, among, walk

MOST_PARTS = 10
FAULTS = ["lost"] * 5 + ["dropped", "dropped", "refused", "refused in a group", "drain", "hang"]
KILLS = ["killed before", "killed after", "killed after", "killed on return"]
MOVES = ["answer"] * 2 + ["bare"] * 3 + ["recover"] * 5 + ["resume", "resume", "rival", "rival", "resubmit", "mistype"]
MOVES += ["leave in doubt", "leave in doubt", "fork", "mistype"]
OPENINGS = [("recover",), ("recover",), ("bare", "recover"), ("rival", "bare"), ("rival", "resume")]


def generate(seed):
    return Maker(seed).program()


class Maker:
    """`can` has the kinds of step that may be used at a place: "ask", "task", "sub", "kept", "effect" and "pause"."""

    def __init__(self, seed):
        self.random, self._count = random.Random(seed), itertools.count(1)
        self.has_settings = self.chance(0.2)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self, kind):
        return f"{kind}{next(self._count)}"

    def program(self):
        can = frozenset({"ask", "task", "sub", "kept", "effect", "pause"})
        root, body = self.pick(*["graph"] * 7, "entrypoint", "entrypoint", "agent"), ()
        while not among(body, Effect) or len(list(walk(body))) > MOST_PARTS:
            if root == "graph":
                body = self.nodes(can, 2, self.pick(1, 1, 2, 2, 3), is_root=True)
            else:
                body = self.steps(can, 2, self.pick(2, 3, 4)) if root == "entrypoint" else (self.tools(can, 1, True),)
        names = [effect.name for effect in among(body, Effect)]
        # LangGraph fails a subgraph with no checkpointer under "sync". Under "exit", it forgets one that has ended.
        subs = among(body, Sub)
        durabilities = ["async"] + ["sync"] * 2 * all(it.checkpointer is not False for it in subs)
        durabilities += ["exit"] * all(it in body and root == "graph" for it in subs)
        kinds = FAULTS + KILLS * 3 * self.chance(0.25)
        program = Program(
            body,
            root,
            is_async=self.chance(0.5),
            durability=self.pick(*durabilities),
            settings=self.pick("both", "both", "context", "config") if self.has_settings else "",
            faults=tuple((self.pick(*names), self.pick(*kinds)) for _ in range(self.pick(0, 1, 1, 1, 2, 3))),
            moves=self.pick((), (), *OPENINGS) + tuple(self.pick(*MOVES) for _ in range(self.pick(1, 1, 2, 4))),
            then=self.pick((), (), (), ("again",), ("rival",), ("fork",), ("again", "fork")),
        )
        running_graphs = [effect.name for effect in among(body, Effect) if among(effect, Sub)]
        if running_graphs and self.chance(0.3):
            return replace(program, faults=((self.pick(*running_graphs), self.pick("killed after", "drain")),))
        return program

    def steps(self, can, depth, count):
        """What follows an effect is often of a kind that it uses, since that could be given the effect's."""
        made = []
        for step in filter(None, (self.step(can, depth) for _ in range(count))):
            made.append(step)
            if isinstance(step, Effect) and self.chance(0.6):
                used = {"ask": step.gate is not None or among(step, Ask), "task": among(step, Draft)}
                kinds = can & {kind for kind, found in (used | {"sub": among(step, Sub)}).items() if found}
                made += filter(None, [self.step(kinds, 1) for _ in range(self.pick(1, 1, 2))])
        return tuple(made)

    def step(self, can, depth):
        kinds = ["ask"] * 3 + ["task"] * 2 + ["effect"] * 4 * (depth >= 0) + ["sub", "sub", "in task"] * (depth > 0)
        allowed = [kind for kind in kinds if kind.rpartition(" ")[2] in can] + ["setting"] * 2 * self.has_settings
        kind = self.pick(*allowed) if allowed else None
        if kind == "ask":
            return Ask(self.name("q"), typed=self.chance(0.25))
        if kind == "in task":
            return InTask(self.name("t"), self.steps(can - {"kept"}, depth - 1, self.pick(1, 2)))
        if kind == "sub":
            return self.sub(can, depth)
        if kind == "effect":
            return self.effect(can, depth)
        return kind and (Draft(self.name("d")) if kind == "task" else Setting(self.name("s")))

    def sub(self, can, depth):
        checkpointer = self.pick(None, None, None, True if "kept" in can else None)
        if self.chance(0.1):
            checkpointer, can = False, can - {"ask", "pause", "kept"}
        return Sub(self.name("g"), self.nodes(can, depth - 1, self.pick(1, 1, 2)), checkpointer)

    def effect(self, can, depth, *, may_refuse=True):
        """One that asks through its guard can't ask for itself."""
        effect = Effect(self.name("e"), doubt=self.pick("raise", "raise", "raise", "dedupes", "reconcile"))
        inside = can - {"pause"} - (set() if self.chance(0.2) else {"effect"})
        if "ask" in can and self.chance(0.5):
            gate = self.pick(True, True, None, not may_refuse)
            effect = replace(effect, gate=gate, doubt=self.pick(effect.doubt, "interrupt"))
            inside -= {"ask"}
        steps = self.steps(inside, depth - self.pick(0, 1, 1), self.pick(0, 0, 1, 1, 2)) if depth >= 0 else ()
        return replace(effect, steps=tuple(it for it in steps if not among(it, Setting)), pushes=self.chance(0.2))

    def nodes(self, can, depth, count, *, is_root=False):
        return tuple(self.node(can, depth, is_root) for _ in range(count))

    def node(self, can, depth, is_root):
        kind = self.pick(
            *["plain"] * 4, *["guarded"] * 4, *["sub", "loop", "fan", "both", "both", "tools", "tools"] * is_root
        )
        if kind == "sub":
            return self.sub(can, depth)
        if kind == "loop":
            return Loop(self.simple(can - {"kept"}, depth - 1))
        if kind == "fan":
            node = replace(self.guarded(can - {"kept"}, depth - 1), returns=self.pick("update", "tuple"), router=())
            return Fan(node, self.pick("ab", "ab", "aa"), self.chance(0.5))
        if kind == "both":
            return Both(tuple(self.branch(can, depth) for _ in range(2)))
        if kind == "tools":
            return self.tools(can, depth - 1, self.chance(0.4))
        node = self.simple(can, depth, kind)
        if "pause" in can and self.chance(0.15):
            return replace(node, breakpoint=self.pick("compiled", "passed"))
        if is_root and not node.retries and self.chance(0.2):
            return replace(node, handler=self.pick("fails", "raises it again", "runs" if kind == "plain" else "fails"))
        return node

    def branch(self, can, depth):
        node = self.sub(can, 1) if self.chance(0.3) else self.simple(can, depth - self.pick(1, 2))
        if isinstance(node, Sub) and node.checkpointer is not False and self.chance(0.5):
            paused = replace(node.nodes[-1], breakpoint=self.pick("compiled", "passed"))
            return replace(node, nodes=(*node.nodes[:-1], paused))
        return replace(node, returns="update") if isinstance(node, Guarded) else node

    def simple(self, can, depth, kind=None):
        retries = self.chance(0.2)
        if (kind or self.pick("plain", "guarded")) == "guarded":
            node = self.guarded(can - {"sub"} if retries else can, depth)
            return replace(node, retries=retries, router=() if retries else node.router)
        steps = self.steps(can - {"sub", "task"} if retries else can, depth, self.pick(1, 2, 2, 3))
        return Plain(self.name("n"), steps, retries)

    def guarded(self, can, depth):
        effect = replace(self.effect(can, depth, may_refuse=False), adds=self.chance(0.5))
        router = self.steps(can - {"effect", "sub"}, 0, self.pick(0, 0, 1, 2))
        router = tuple(Ask(it.name) if isinstance(it, Ask) else it for it in router)
        returns = self.pick("update", "update", "state", "command", "tuple", "handle")
        return Guarded(effect, self.pick("", "Flag", "Flags", "Flags"), returns, router)

    def tools(self, can, depth, is_agent):
        count = self.pick(1, 2, 2, 3)
        can = can - {"kept", "pause"} - ({"sub"} if count > 1 and not is_agent else set())
        calls = [replace(self.effect(can, depth), adds=not is_agent and self.chance(0.3)) for _ in range(count)]
        if self.chance(0.5):
            calls[self.random.randrange(count)] = Plain(self.name("u"), self.steps(can, depth, self.pick(1, 2)))
        return Tools(self.name("m"), tuple(calls), is_agent)
