"""A skip under `Flags`, on a thread that has had several orders.

The state's reducers have this order's update. But a plain field, such as a receipt, has that of whichever came last.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langgraph.channels import LastValue

from ..._protocol.ops import Read, Seen, Steps
from ..._protocol.policy import Outcome
from .. import updates
from . import trace
from .changes import Update

_LOOKED_AT = 50  # of the latest keys, which other guards may share


def overwritten(name: str, held: Mapping[str, bool], skipped: Outcome) -> Steps[dict[str, Any]]:
    """The plain fields of the recorded update, if an input has brought this key back to a guard that has had others."""
    own, others = trace.current(), [key for key in held if key != skipped.key][-_LOOKED_AT:]
    if own is None or not others or (level := own.task.frame.levels[0]).has_run or level.is_sent:
        return {}
    plain: dict[str, Any] = {}

    def collect(update: Update, whose: str | None) -> Update:
        if whose == updates.OWN:
            plain.update({field: it for field, it in update.items() if type(level.channels.get(field)) is LastValue})
        return update

    updates.each_update(skipped.result, collect)
    if not plain or any(command.graph for command in updates.commands(skipped.result)):
        return {}
    seen: Seen = yield Read(others, payloads=False)
    return plain if any(record.name == name for record in seen.records.values()) else {}
