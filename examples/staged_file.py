"""A file written to a stage, then promoted by a rename or discarded.

Needs a folder for stages, a public folder and a ledger, all passed to `build`.

Use it when work can be prepared where nobody sees it, and made public in one step. Readers get the old file or the
whole new one. The plan promotes the stage if every step passes. Otherwise it discards it, and raises `RolledBack`.

Limits: both folders must be on one file system, which every worker sees. There is no undo after the promote, and of
two jobs with one filename the last to promote wins. A missing stage counts as promoted only if the public file has its
text. So if the stage was removed, or a newer export overtook a promote that crashed, the run raises until a person
calls `ledger.resolve`. To survive a power cut, fsync the folders too.
"""

import os
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Entry, Flag, Isolated, Ledger, Plan, current_key, guarded_node, pure_node

IN_FLIGHT_FOR = timedelta(0)  # a local write can't land after its attempt has ended; raise this for a network share


class Export(TypedDict):
    export_id: str
    filename: str
    text: str
    size: int
    staged: Flag


def build(staging: Path, public: Path, ledger: Ledger, checkpointer: Checkpointer = None) -> CompiledStateGraph[Export]:
    def promote(entry: Entry) -> None:
        target = public / entry.request["filename"]
        try:
            (staging / entry.key).replace(target)
        except FileNotFoundError:
            if target.read_bytes() != entry.request["text"].encode():  # otherwise an earlier try got this far
                raise

    def discard(entry: Entry) -> None:
        (staging / entry.key).unlink(missing_ok=True)

    @guarded_node(
        flag="staged",
        name="exports.stage",
        key="export_id",
        request=("filename", "text"),
        ledger=ledger,
        dedupes_for=timedelta(days=365),  # the same key writes the same file, so a re-send does no harm
        in_flight_for=IN_FLIGHT_FOR,
        recovery=Isolated(promote=promote, discard=discard, repeatable=True, in_flight_for=IN_FLIGHT_FOR),
    )
    def stage(state: Export) -> dict[str, int]:
        path = staging / current_key()
        path.touch()
        with open(path, "r+b") as file:  # with "wb", a late copy of this write could empty a finished stage
            size = file.write(state["text"].encode())
            file.flush()
            os.fsync(file.fileno())
        return {"size": size}

    @pure_node
    def check(state: Export) -> None:
        if state["filename"] in ("", "..") or Path(state["filename"]).name != state["filename"]:
            raise ValueError(f"{state['filename']!r} is not a plain filename")
        # Judge by the update, not by reading the stage, which is gone when a finished job is delivered again.
        if not state["size"]:
            raise ValueError(f"{state['filename']} would be empty")

    return Plan([stage, check]).compile(Export, checkpointer=checkpointer)
