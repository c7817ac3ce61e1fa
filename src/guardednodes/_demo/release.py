"""The rejected release: what each kind of effect leaves behind when a validator says no."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from guardednodes import GateRefused, SQLiteLedger, answer, commit_node, rollback_node

from .bulletin import DRAFTS, OLD_PAGE, Effects, State, World, validate
from .support import THREAD, Claims, contents, say

JOB: State = {"release": "2.0"}


def run(*nodes: Any) -> Any:
    builder = StateGraph(State).add_sequence([(f"step_{n}", node) for n, node in enumerate(nodes)])
    return builder.add_edge(START, "step_0").compile().invoke(JOB)


def baseline(world: World, effects: Effects, claims: Claims) -> None:
    """Baseline: no guards, validation last"""
    state = run(effects.draft)
    (world.root / "draft.txt").write_text(state["text"])
    for _ in range(2):  # it was retried
        world.append(world.previews, state)
    world.page.write_bytes(state["text"].encode())
    world.append(world.outbox, state)
    claims.show(validate(state) is not True, f"the draft is rejected: {validate(state)}")
    claims.show("draft.txt" in contents(world.root), "a draft file is left behind")
    claims.show(len(world.lines(world.previews)) == 2, "there are two preview entries")
    claims.show(b"TODO" in world.page.read_bytes(), "the live page is invalid")
    claims.show(len(world.lines(world.outbox)) == 1, "one message was sent")


def pure(world: World, effects: Effects, claims: Claims) -> None:
    """Pure: returns the intended operations. Recovery: discard"""
    before = contents(world.root)
    claims.show(len(run(effects.draft)["operations"]) == 3, "three operations were proposed")
    claims.show(contents(world.root) == before, "every file has its old bytes")


def idempotent(world: World, effects: Effects, claims: Claims) -> None:
    """Idempotent: upserts the preview by release id, twice. Recovery: retry"""
    run(effects.draft, effects.preview, effects.preview, rollback_node(effects.preview))
    claims.show(len(world.lines(world.previews)) == 1, "there is exactly one preview, which stays")


def isolated(world: World, effects: Effects, claims: Claims) -> None:
    """Isolated: writes under a staging folder. Recovery: discard"""
    before = contents(world.root)
    state = run(effects.draft, effects.stage)
    claims.show(any(world.staging.iterdir()), "the draft was staged")
    rollback_node(effects.stage)(state)
    claims.show(contents(world.root) == before, "the stage is gone, and the live page has its old bytes")


def reversible(world: World, effects: Effects, claims: Claims) -> None:
    """Reversible at a cost: snapshots, then publishes. Recovery: undo"""
    state = run(effects.draft, effects.publish)
    claims.show(b"TODO" in world.page.read_bytes(), "the draft was live for a moment, and may have been seen")
    rollback_node(effects.publish)(state)
    claims.show(world.page.read_bytes() == OLD_PAGE, "the live page has exactly its old bytes again")


def irreversible(world: World, effects: Effects, claims: Claims) -> None:
    """Irreversible: a check and a confirmation before sending. Recovery: stop"""
    refused = False
    try:
        run(effects.draft, effects.send)
    except GateRefused:
        refused = True
    claims.show(refused, "the gate refused")
    claims.show(world.outbox.read_bytes() == b"", "nothing was sent")


def all_five(world: World, effects: Effects, claims: Claims) -> None:
    """All five in one graph: reject the first draft, accept the corrected one"""
    builder = StateGraph(State).add_sequence([effects.draft, effects.preview, effects.stage, effects.publish])
    builder.add_node(rollback_node(effects.stage, effects.publish))
    builder.add_sequence([commit_node(effects.stage, effects.publish), effects.send])
    builder.add_edge(START, "draft").add_edge("rollback", "draft").add_edge("send", END)
    builder.add_conditional_edges("publish", lambda state: "commit" if validate(state) is True else "rollback")
    graph = builder.compile(InMemorySaver())
    (question,) = graph.invoke(JOB, THREAD)["__interrupt__"]
    claims.show(question.value["request"] == {"text": DRAFTS[1]}, "a person is asked about the corrected draft")
    state = graph.invoke(Command(resume=answer(question, True)), THREAD)
    final = [{"release": "2.0", "text": DRAFTS[1]}]
    archived = contents(world.archive).get("2.0/bulletin.txt")
    claims.show(state["tries"] == 2, "it took two drafts")
    claims.show(world.lines(world.previews) == final, "there is one preview")
    claims.show(archived == DRAFTS[1].encode() and not contents(world.staging), "the stage was promoted")
    claims.show(world.page.read_bytes() == DRAFTS[1].encode(), "the live page is the corrected draft")
    claims.show(world.lines(world.outbox) == final, "one message was sent")


ARMS: list[Callable[[World, Effects, Claims], None]]
ARMS = [baseline, pure, idempotent, isolated, reversible, irreversible, all_five]


def demo(folder: Path, claims: Claims) -> None:
    say("A release bulletin is drafted, and rejected because it holds a TODO. Each arm gets a fresh world.")
    for arm in ARMS:
        say(f"\n{arm.__doc__ or arm.__name__}")
        world = World(folder / arm.__name__)
        with SQLiteLedger(folder / arm.__name__ / "effects.db") as ledger:
            arm(world, Effects(world, ledger), claims)
    say("\nThese are five different permissions, not five strengths of one.")
