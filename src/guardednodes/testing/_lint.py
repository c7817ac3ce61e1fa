"""`check_graph`: mistakes that show in a graph's shape, with no run."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from guardednodes import GuardConfigError

from .._guard.guard import Guard
from .._langgraph.internals import WHOLE_STATE
from .._langgraph.node_guard import NodeGuard
from .._langgraph.recovery_nodes import Covers
from .._langgraph.tools.coverage import Listing, Unguarded
from .._langgraph.walk import about, builders_in, builders_of, guards_at
from .._model.keys import PER_CALL
from ._lint_agents import coverage_problems, middleware_problems
from ._lint_flags import flag_problems, is_one_bool, lost_flags
from ._lint_keys import key_problems
from ._source import functions_guarded_in, texts_in


@dataclass(frozen=True)
class Finding:
    """Something that `check_graph` found unsafe, with the node that it is in."""

    code: str
    node: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.node}: {self.message}"


def check_graph(graph: Any, *, unguarded: Unguarded | None = None) -> list[Finding]:
    """List what is unsafe about the guards in a graph, its subgraphs and its tools, without running them.

    With `unguarded`, as for `GuardMiddleware`, it also looks for tools that have no guard; `[]` will do. Without it, it
    does so only in the sub-agents of an agent that has `GuardMiddleware(ledger=...)`.

    Codes:
        crash-window: A guard with no ledger.
        rollback-after: An irreversible effect that a rollback can follow.
        never-committed: A stage that no commit follows.
        missing-flag, shared-flag: A flag that the schema lacks, or one `Flag` that two guards use.
        unset-flag: With no ledger, a flag that is a plain field with no default, or a bool that a `Send` leaves out.
        lost-flag: With no ledger, a subgraph's flag that starts afresh in each pass of its parent's loop.
        changing-key: One `Flag` for a key that a loop changes.
        unstable-key: A key that another process would make differently, as from `hash()` or a time.
        shared-name: Two guards with one name.
        cached: A `cache_policy` on a guard.
        middleware-order: A `GuardMiddleware` that is not first. deepagents' own middleware may come before it.
        unguarded-tool, unknown-tool: A tool that is neither guarded nor listed, or a name in `tools=` that no tool has.
    """
    if not any(builders_of(graph)):
        raise GuardConfigError(f"check_graph takes a StateGraph, compiled or not, and {graph!r} is not one.")
    shapes = [_Shape(path, builder) for path, builder in builders_in(graph)]
    findings = list(dict.fromkeys(finding for shape in shapes for finding in shape.findings()))
    problems = coverage_problems(graph, None if unguarded is None else Listing(unguarded))
    findings += dict.fromkeys(Finding(*problem) for problem in problems)
    named: dict[str, tuple[Guard, str]] = {}
    for shape in shapes:
        for node, guard in shape.guards:
            is_counted = guard.key is not None and guard.key.in_turn is PER_CALL  # each agent's calls by themselves
            if (
                guard.key
                and not is_counted
                and (first := named.setdefault(guard.name, (guard, shape.path + node)))[0] is not guard
            ):
                text = f"It shares name={guard.name!r} with {first[1]}, so one would replay the other. Rename one."
                findings.append(Finding("shared-name", shape.path + node, text))
            if _class(guard) == "isolated" and not any(other.commits(guard, node, shape) for other in shapes):
                text = "Its stage is never promoted. Add a commit_node for it, on a path that follows it."
                findings.append(Finding("never-committed", shape.path + node, text))
    return findings


def unstable_keys(graph: Any) -> Iterator[str]:
    for path, builder in builders_in(graph):
        for node, spec in builder.nodes.items():
            for guard in _guards_at(spec.runnable):
                yield from (f"{path}{node}: {message}" for _, message in key_problems(guard, builder))


def _guards_at(runnable: object) -> list[Guard]:
    return list(dict.fromkeys([*guards_at(runnable), *functions_guarded_in(runnable)]))


def _class(guard: Guard) -> str:
    return guard.step_class if isinstance(guard, NodeGuard) else "reversible" if guard.follow_ups else "irreversible"


class _Shape:
    """One graph, without its subgraphs."""

    def __init__(self, path: str, builder: Any) -> None:
        self.path, self._builder = path, builder
        nodes = builder.nodes
        self._own = {name: _guards_at(spec.runnable) for name, spec in nodes.items()}
        self.guards = [(name, guard) for name, guards in self._own.items() for guard in guards]
        self._covers = {name: it for name, spec in nodes.items() if isinstance(it := about(spec.runnable), Covers)}
        self._next: dict[str, set[str]] = {name: {*(spec.ends or ())} for name, spec in nodes.items()}
        edges = [*builder.edges, *((start, end) for starts, end in builder.waiting_edges for start in starts)]
        edges += [(name, spec.error_handler_node) for name, spec in nodes.items() if spec.error_handler_node]
        self._unmapped: dict[str, set[str]] = {}  # the routers that declare no targets, and those that they spell out
        for start, branches in builder.branches.items():
            for branch in branches.values():
                if branch.ends is None:
                    self._unmapped.setdefault(start, set()).update(nodes.keys() & texts_in(branch.path))
                edges += [(start, end) for end in (branch.ends or {}).values()]
        for start, end in edges:
            self._next.setdefault(start, set()).add(end)

    def _after(self, node: str, *, past_commits: bool = True, for_sure: bool = False) -> set[str]:
        """A router that declares no targets could go anywhere."""
        reached: set[str] = set()
        frontier = [node]
        while frontier:
            found = set(self._next.get(at := frontier.pop(), ()))
            if at in self._unmapped:
                found.update(self._unmapped[at] if for_sure else self._builder.nodes)
            found -= reached
            reached |= found
            frontier += [name for name in found if past_commits or self._decision(name) != "commit"]
        return reached

    def _decision(self, node: str) -> str | None:
        return self._covers[node].decision if node in self._covers else None

    def commits(self, guard: Guard, node: str, home: _Shape) -> bool:
        """Within the guard's own graph the commit must follow it. In another, it only has to be there."""
        reachable = self._after(node) if home is self else self._covers
        commits = {name: it for name, it in self._covers.items() if it.decision in ("commit", "plan")}
        return any(name in reachable for name, it in commits.items() if guard in it.guards)

    def findings(self) -> Iterator[Finding]:
        flags: dict[str, tuple[Guard, str]] = {}
        for node, spec in self._builder.nodes.items():
            own = self._own[node]
            inner = [
                it
                for _, sub in builders_in(spec.runnable)
                for sub_spec in sub.nodes.values()
                for it in _guards_at(sub_spec.runnable)
            ]
            problems = [problem for guard in own for problem in self._of_guard(guard, node)]
            problems += self._of_place(node, spec, [*own, *inner], flags)
            problems += middleware_problems(self._builder, node)
            yield from (Finding(code, self.path + node, message) for code, message in problems)
            if inner and (cycle := self._cycle_through(node)):
                yield from (
                    Finding("lost-flag", self.path + at, text) for at, text in lost_flags(self._builder, node, cycle)
                )

    def _cycle_through(self, node: str) -> list[str]:
        return [it for it in sorted(self._after(node, for_sure=True)) if node in self._after(it, for_sure=True)]

    def _of_guard(self, guard: Guard, node: str) -> Iterator[tuple[str, str]]:
        if guard.ledger is None and _class(guard) != "idempotent":
            unless = ", unless the far end honours current_key(). Add" if guard.key else ". Add name=, key=,"
            add = "ledger= and request=, which names the fields that it sends"
            yield "crash-window", f"A resume after a crash or a lost reply repeats it{unless} {add}."
        yield from key_problems(guard, self._builder)
        if guard.flag and WHOLE_STATE not in self._builder.channels:
            yield from flag_problems(guard, self._builder, node, functools.partial(self._cycle_through, node))

    def _of_place(
        self, node: str, spec: Any, guards: list[Guard], flags: dict[str, tuple[Guard, str]]
    ) -> Iterator[tuple[str, str]]:
        """What this graph does to the guards at a node, or in its subgraph."""
        defaults = getattr(self._builder, "_node_defaults", None)  # compiling copies them to the nodes
        if guards and (spec.cache_policy or getattr(defaults, "cache_policy", None)):
            yield (
                "cached",
                "A cache would hand one thread's result to another, so the guard refuses to run. Drop cache_policy.",
            )
        if any(_class(guard) == "irreversible" for guard in guards):
            for other in sorted(self._after(node, past_commits=False)):
                if self._decision(other) == "rollback":
                    yield "rollback-after", f"It can't be undone, yet {other} can follow it. Run it after the commit."
        for guard in guards:
            if (flag := guard.flag) and is_one_bool(self._builder, flag):
                first, at = flags.setdefault(flag, (guard, node))
                if first is not guard and at != node:
                    yield "shared-flag", f"It shares the flag {flag!r} with {at}. Give each guard its own."
