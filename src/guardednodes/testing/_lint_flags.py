"""Mistakes in how a graph declares and uses a guard's flag."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from langgraph.channels import LastValue
from typing_extensions import is_typeddict

from .._guard.guard import Guard
from .._langgraph.flag import FlagsChannel
from .._langgraph.internals import WHOLE_STATE
from .._langgraph.walk import builders_of, guards_at, parts_of
from .._model.recovery import Idempotent
from ._source import is_unchanged, sent_by, written_by


def is_one_bool(builder: Any, flag: str) -> bool:
    """A `Flags` holds keys, which no two effects have in common."""
    channel = builder.channels.get(flag, builder.channels.get(WHOLE_STATE))
    return channel is not None and not isinstance(channel, FlagsChannel)


def flag_problems(guard: Guard, builder: Any, node: str, cycle: Callable[[], list[str]]) -> Iterator[tuple[str, str]]:
    """`cycle` gives the nodes that can run between two visits to this one."""
    assert guard.flag is not None
    flag, schema = guard.flag, builder.nodes[node].input_schema
    # With a ledger, a node that can't see its flag replays, as a Send's target does.
    if flag not in (builder.channels if guard.ledger else builder.schemas[schema]):
        yield "missing-flag", f"The flag {flag!r} is not in its state schema. Add it, as a Flag."
        return
    if isinstance(guard.recovery, Idempotent):
        return
    if guard.ledger is None:
        if is_one_bool(builder, flag) and (sender := _sender_without(builder, node, flag)):
            yield (
                "unset-flag",
                f"{sender} sends to it with no {flag!r}, so it will refuse to run. Add that to the Send.",
            )
        elif isinstance(builder.channels[flag], LastValue) and is_typeddict(schema):
            text = "is a plain field, so it is unset until the input or the effect sets it, and reading it can raise"
            yield "unset-flag", f"Its only guard, {flag!r}, {text}. Annotate it as Flag, which starts as False."
    if guard.key and is_one_bool(builder, flag) and (changed := _key_change(guard, builder, cycle())):
        harm = (
            "a replay into a reducer raises StaleFlag" if guard.ledger else "every key after the first raises StaleFlag"
        )
        yield "changing-key", f"{changed} in a loop, but {flag!r} stands for one key, so {harm}. Make it a Flags."


def lost_flags(builder: Any, node: str, cycle: list[str]) -> Iterator[tuple[str, str]]:
    """The guards in this node's subgraphs whose flag starts afresh in each pass of `cycle`, each with its path.

    One whose key the loop changes is meant to act in each pass.
    """
    for path, guard, boundaries in _flags_below(builder, node, []):
        is_carried = all(guard.flag in fields or WHOLE_STATE in fields for fields in boundaries)
        if not is_carried and not (guard.key and _key_change(guard, builder, cycle)):
            yield (
                path,
                f"Its only guard, {guard.flag!r}, starts afresh in each pass of the loop through {node}, so each pass "
                "acts again. Add that field to the state of each graph around it, and to their input and output "
                "schemas. If each pass is a new effect, put what tells them apart in key=.",
            )


def _flags_below(builder: Any, node: str, boundaries: list[Any]) -> Iterator[tuple[str, Guard, list[Any]]]:
    """Each guard that has only a flag, with the schemas that the flag must pass through on its way in and out."""
    spec = builder.nodes[node]
    for part in parts_of(spec.runnable):
        if getattr(part, "checkpointer", None) is True:  # it keeps its own state between calls
            continue
        for inner in builders_of(part):
            ends = [inner.schemas[inner.input_schema], inner.schemas[inner.output_schema]]
            crossed = [*boundaries, builder.schemas[spec.input_schema], *ends]
            for name, inner_spec in inner.nodes.items():
                for guard in guards_at(inner_spec.runnable):
                    if guard.flag and guard.ledger is None and not isinstance(guard.recovery, Idempotent):
                        yield f"{node}/{name}", guard, crossed
                yield from ((f"{node}/{path}", it, way) for path, it, way in _flags_below(inner, name, crossed))


def _sender_without(builder: Any, node: str, flag: str) -> str | None:
    senders = [(name, spec.runnable) for name, spec in builder.nodes.items()]
    senders += [(f"The router {name}", it.path) for found in builder.branches.values() for name, it in found.items()]
    return next((name for name, code in senders if any(flag not in sent for sent in sent_by(code, node))), None)


def _key_change(guard: Guard, builder: Any, cycle: list[str]) -> str | None:
    """A loop that clears the flag has thought of it."""
    assert guard.key is not None
    writes = [(name, *write) for name in cycle for write in written_by(builder.nodes[name].runnable)]
    if any(field == guard.flag and getattr(value, "value", None) is False for _, field, value in writes):
        return None
    for name, field, value in writes:
        is_added_to = field in builder.channels and not isinstance(builder.channels[field], LastValue)
        if field in guard.key.fields and (is_added_to or not is_unchanged(field, value)):
            return f"{name} changes its key's field {field!r}"
    return None
