"""The release demo's world, and a guarded node for each kind of effect on it."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from guardednodes import (
    Entry,
    Flag,
    Idempotent,
    Irreversible,
    Isolated,
    Reversible,
    SQLiteLedger,
    guarded_node,
    pure_node,
)

OLD_PAGE = b"Release 1.9\r\nStill the current one.\r\n"
DRAFTS = ("Release 2.0\nTODO: say what changed.\n", "Release 2.0\nExports are twice as fast.\n")


class State(TypedDict, total=False):
    release: str
    text: str
    tries: int
    operations: list[str]
    staged: Flag
    published: Flag
    sent: Flag


def validate(state: State) -> bool | str:
    return "the draft still holds a TODO" if "TODO" in state["text"] else True


class World:
    def __init__(self, folder: Path) -> None:
        self.root = root = folder / "world"
        self.page, self.previews, self.outbox = root / "live.txt", root / "previews.jsonl", root / "outbox.jsonl"
        self.staging, self.archive = root / "staging", root / "archive"
        for path in (self.staging, self.archive):
            path.mkdir(parents=True)
        self.page.write_bytes(OLD_PAGE)
        self.previews.touch()
        self.outbox.touch()

    def lines(self, path: Path) -> list[dict[str, str]]:
        return [json.loads(line) for line in path.read_text().splitlines()]

    def append(self, path: Path, state: State) -> None:
        with path.open("a") as file:
            file.write(json.dumps({"release": state["release"], "text": state["text"]}) + "\n")


class Effects:
    def __init__(self, world: World, ledger: SQLiteLedger) -> None:
        def guard(name: str, flag: str, recovery: Any) -> Callable[[Callable[[State], None]], Any]:
            return guarded_node(name=name, flag=flag, key="release", request="text", ledger=ledger, recovery=recovery)

        @pure_node
        def draft(state: State) -> State:
            tries = state.get("tries", 0)
            operations = ["update the preview", "publish the page", "message subscribers"]
            return {"text": DRAFTS[min(tries, 1)], "tries": tries + 1, "operations": operations}

        @guarded_node(recovery=Idempotent())
        def preview(state: State) -> None:
            others = [entry for entry in world.lines(world.previews) if entry["release"] != state["release"]]
            world.previews.write_text("".join(json.dumps(entry) + "\n" for entry in others))
            world.append(world.previews, state)

        def promote(entry: Entry) -> None:
            if (staged := world.staging / entry.parts[0]).exists():
                staged.rename(world.archive / entry.parts[0])

        def discard(entry: Entry) -> None:
            shutil.rmtree(world.staging / entry.parts[0], ignore_errors=True)

        @guard("release.stage", "staged", Isolated(promote, discard, repeatable=True))
        def stage(state: State) -> None:
            (world.staging / state["release"]).mkdir()
            (world.staging / state["release"] / "bulletin.txt").write_bytes(state["text"].encode())

        def restore(entry: Entry) -> None:
            world.page.write_bytes(entry.snapshot)

        reversible = Reversible(restore, snapshot=lambda state: world.page.read_bytes(), repeatable=True)

        @guard("release.publish", "published", reversible)
        def publish(state: State) -> None:
            world.page.write_bytes(state["text"].encode())

        @guard("release.send", "sent", Irreversible(check=validate, confirm=True))
        def send(state: State) -> None:
            world.append(world.outbox, state)

        self.draft, self.preview, self.stage, self.publish, self.send = draft, preview, stage, publish, send
