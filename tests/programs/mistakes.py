"""Programs with one mistake that a newcomer makes. Each must end as its reference does, or stop with no harm done.

They leave out what no guard can know: a resume after an error with no ledger, a killed send that never read its key,
two functions with one name in different runs, and an input that is submitted again to a new ledger.
"""

import dataclasses
import random
import uuid
from collections import Counter
from dataclasses import replace
from datetime import timedelta

from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import CachePolicy
from support.processes import eventually

from guardednodes import SQLiteLedger

from .build import Builder
from .generate import Maker
from .play import STOPS, Difference, Play
from .spec import Ask, Effect, Fan, Guarded, Loop, Plain, Sub, Tools, among
from .world import World

# Each mistake, and the errors with which it may be stopped.
MISTAKES = {
    "a flag alone": ("StaleFlag", *STOPS),
    "a key that is too broad": ("KeyConflict",),
    "a key that changes": ("InvalidKey",),
    "a key that is not sent": (),
    "dedupes_for added over a doubt": (),
    "a cache": ("GuardConfigError",),
    "one name for two": ("GuardConfigError",),
    "a tool for everyone": (),
    "a lost ledger": ("LedgerError",),
}


def generate_mistake(seed):
    """The seed's first program in which its kind of mistake can be made."""
    kind, maker, choose = list(MISTAKES)[seed % len(MISTAKES)], Maker(seed), random.Random(seed).choice
    while True:
        program = maker.program()
        effect = choose(among(program, Effect))
        has_handler = any(it.handler for it in among(program, Plain, Guarded))  # it would hide which error it was
        if not has_handler and (made := _with_mistake(program, kind, effect, choose)):
            return replace(made, mistake=(kind, effect.name))


def _with_mistake(program, kind, effect, choose):
    node = next((it for it in among(program, Guarded) if it.effect == effect), None)
    unkilled = tuple(it for it in program.faults if not it[1].startswith("killed"))
    answers = tuple(it for it in program.moves if it in ("answer", "bare", "mistype"))
    lost = ((effect.name, "lost"),)
    asks = among(program, Ask) or any(it.gate is not None for it in among(program, Effect))
    pauses = asks or any(it.breakpoint for it in among(program, Plain, Guarded))
    is_kept = any(it.checkpointer for it in among(program, Sub))
    if is_kept and asks and kind in ("a flag alone", "a key that is too broad", "a cache"):
        return None  # in a second order, LangGraph resumes such a subgraph from the end of the first
    if kind == "a flag alone":
        if not node or among(node.router, Ask) or any(it.checkpointer is False for it in among(program, Sub)):
            return None  # the node would be run again before its flag had been saved
        has_keys = node.flag == "Flags" or node in among(tuple(among(program, Loop, Fan)), Guarded)
        plain = replace(effect, gate=None, doubt="dedupes" if has_keys and effect.doubt == "dedupes" else "raise")
        alone = replace(node, effect=plain, flag="Flags" if has_keys else "Flag")
        faults = choose([(), lost, ((effect.name, "refused"),)]) if node.retries else ()
        return replace(_swapped(program, node, alone), faults=faults, moves=(), then=("second order",))
    if kind == "a key that is too broad" or (kind == "a cache" and node in program.body):
        return replace(program, moves=answers, then=("second order",))
    if kind == "a key that changes":
        return replace(program, faults=lost)
    if kind in ("a key that is not sent", "dedupes_for added over a doubt"):
        is_added = "added" in kind
        program = _swapped(program, effect, replace(effect, doubt="raise" if is_added else "dedupes"))
        faults = ((effect.name, choose(["lost", "killed after"])), *program.faults) if is_added else lost + unkilled
        return replace(program, faults=faults, moves=("leave in doubt", *program.moves))
    if kind == "one name for two":
        return None if pauses or len(among(program, Effect)) < 2 else replace(program, faults=(), then=())
    if kind == "a tool for everyone" and any(effect in it.calls for it in among(program, Tools)):
        return replace(program, moves=answers, then=("rival",))
    if kind == "a lost ledger":
        may_kill = program.durability == "sync" and not pauses  # or the step may look as if it had only paused
        fault = choose(["lost", "killed after", "killed on return"] if may_kill else ["lost"])
        return replace(program, faults=((effect.name, fault),), moves=(), then=())
    return None


def _swapped(value, old, new):
    if value == old:
        return new
    if isinstance(value, tuple):
        return tuple(_swapped(item, old, new) for item in value)
    if dataclasses.is_dataclass(value):
        return replace(value, **{name: _swapped(part, old, new) for name, part in vars(value).items()})
    return value


class MistakenBuilder(Builder):
    def __init__(self, program, world, ledger, *, is_mended=False):
        super().__init__(program, world, ledger)
        self.kind, self.of, self.is_mended = *program.mistake, is_mended

    def _kind_in(self, effect):
        return self.kind if self.ledger and effect.name == self.of else None

    def compile(self, checkpointer):
        graph, options = super().compile(checkpointer)
        if self.kind == "a cache":
            graph.cache = InMemoryCache()
        return graph, options

    def node_options(self, node):
        is_cached = self._kind_in(node) == "a cache"
        return super().node_options(node) | ({"cache_policy": CachePolicy(key_func=lambda _: "")} if is_cached else {})

    def send(self, effect, name, text):
        kind = self._kind_in(effect)
        if kind == "dedupes_for added over a doubt" and self.is_mended:
            return super().send(replace(effect, doubt="dedupes"), name, text)
        is_alone = kind == "a flag alone" and effect.doubt != "dedupes"
        if is_alone or kind in ("a key that is not sent", "dedupes_for added over a doubt"):
            return self.world.send(name, name, text, dedupes=False)
        return super().send(effect, name, text)

    def guard_options(self, effect, options):
        kind = self._kind_in(effect)
        if kind == "a flag alone":
            kept = ["flag", "not_applied", *(["name", "key"] if options["flag"] == "done" else [])]
            return {name: options[name] for name in kept}
        other = next((it.name for it in among(self.program, Effect) if it != effect), None)
        return options | {
            "a key that is too broad": {
                "key": lambda given: f"job {given.get('item', '')}",
                "request": lambda given: self.world.order,
            },
            "a key that changes": {"key": lambda given: uuid.uuid4()},
            "dedupes_for added over a doubt": {"dedupes_for": timedelta(days=1)} if self.is_mended else {},
            "one name for two": {"name": other},
            "a tool for everyone": {"shared": False},
        }.get(kind, {})


class SafeStop(Exception):
    """The guard has stopped the job, or told the model why it did nothing."""


class MistakenPlay(Play):
    builds = MistakenBuilder

    def __init__(self, program, folder, ledger):
        super().__init__(program, folder, ledger)
        (self.kind, self.of), self._folder, self._is_rebuilt = program.mistake, folder, False

    def all(self):
        try:
            super().all()
            self.counts[f"{self.kind}: right"] += 1
        except SafeStop:
            self.counts[f"{self.kind}: stopped"] += 1
            eventually(lambda: not list(self.ledger.entries(status="running")), 20)
            if extra := Counter(self.world.effects()) - Counter(self.effects):
                raise Difference("effects", list(extra), self.effects) from None
        finally:
            self.ledger.close()

    def afterwards(self, thread, move):
        if move != "second order":
            return super().afterwards(thread, move)
        plain = World(self._folder / "reference")
        graph, _ = Builder(self.program, plain, None).compile(InMemorySaver())
        for plain.order in ("", " again"):
            self.reference = self._invoke(graph, self._input("ann"), {"configurable": {"thread_id": "plain"}})
        self.effects, self.world.order = plain.effects(), plain.order
        return self.finish(thread, self.submit(thread))

    def submit(self, thread):
        if self.kind == "a lost ledger" and self._is_rebuilt:
            raise SafeStop
        return super().submit(thread)

    def _judge(self, ending):
        if ending.error in MISTAKES[self.kind]:
            has_cause = self.world.rows("fault") or self.world.order or self.counts["mistype"]
            if self.kind in ("a flag alone", "a key that is too broad", "a lost ledger") and not has_cause:
                raise Difference("needless stop", ending.error, ending.text)
            raise SafeStop
        super()._judge(ending)

    def _move(self, thread, ending, move):
        if ending.error and self.world.rows("fault") and not self._is_rebuilt:
            self._is_rebuilt = True
            if self.kind == "a lost ledger":
                self.ledger = SQLiteLedger(self._folder / "another.db")
            if self.kind in ("a lost ledger", "dedupes_for added over a doubt"):
                self.builder = MistakenBuilder(self.program, self.world, self.ledger, is_mended=True)
                self.graph, _ = self.builder.compile(self.saver)
        return super()._move(thread, ending, move)

    def _sent(self, name, key):
        """A person can find what was sent with no key, too."""
        job = next(it.parts[0] for it in self.ledger.entries(name=name) if it.key == key)
        return super()._sent(name, key) or self.world.sent_under(name + job.removeprefix("job "))

    def _compare(self, thread):
        shown = repr(self.state(thread).values)
        if self.kind == "a tool for everyone" and thread.startswith("bob") and f"{self.of}<" in shown:
            raise Difference("another's result", shown)
        told = {"a tool for everyone": "in another conversation", "a key that is too broad": "with another request"}
        if self.kind in told and told[self.kind] in shown:
            raise SafeStop
        super()._compare(thread)
