"""With no ledger, what a set bool flag stands for. It can't say that itself, but the run can.

It covers one input, with its loops and its resumes, and within one run it covers one key.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._guard.state import read
from .._model.errors import StaleFlag
from .flag import FlagChannel
from .internals import Level

Setter = tuple[str, str | None]  # an effect's name, and its key


def note_set(levels: Sequence[Level], flag: str, setter: Setter) -> None:
    """This run has set the flag."""
    for level in levels:
        if flag not in level.channels:
            return
        _setters(levels)[level.graph, flag] = setter
        if isinstance(channel := level.channels[flag], FlagChannel):
            channel.is_renewed = True


def require_own(levels: Sequence[Level], flag: str, setter: Setter) -> None:
    """Raise `StaleFlag` if a skip could lose this effect."""
    name, key = setter
    is_stale = is_sent = False
    for level in levels:  # a subgraph may have been given the flag by its parent
        is_sent |= level.is_sent
        if level.value_of(flag) is not True:
            # It is a subgraph's own, which lasts from one call to the next. A resume has no notes of earlier calls.
            is_stale &= not (level.has_run and levels[-1].is_resumed)
            break
        if first := _setters(levels).get((level.graph, flag)):
            if first[0] == name and first[1] != key and not is_sent:
                raise StaleFlag(
                    f"{name} has a new key, but its flag {flag!r} is still set from another, so nothing was done. "
                    "Annotate the field as Flags, which keeps a flag for each key, or clear it for each new key."
                )
            return
        if level.has_run and level is levels[0] and not level.is_older_than_input(flag):
            return
        is_stale = _is_left_over(level, flag)
        if not is_stale and read(level.graph_input, flag) is not True:
            return
    if is_stale:
        raise StaleFlag(
            f"{name} has a new input, but its flag {flag!r} is still set from an earlier one. This may be a new job or "
            "the same one again, so nothing was done. To act once for each order, annotate the field as Flags, and "
            "pass name= and key='order_id', with ledger= and request= to notice a changed amount. To act once in a "
            f"conversation, pass key=PER_THREAD. If this input really is a new job, put {flag!r}: False in it."
        )


def _is_left_over(level: Level, flag: str) -> bool:
    """A `Flag` that is set again stays as old as it was. A plain bool does not, so there the node's last run tells."""
    if level.is_older_than_input(flag):
        return True
    is_plain = not isinstance(level.channels[flag], FlagChannel)
    return is_plain and level.last_ran_before_input and read(level.graph_input, flag) is not False


def _setters(levels: Sequence[Level]) -> dict[tuple[str, str], Setter]:
    setters: dict[tuple[str, str], Setter] = levels[-1].notes.setdefault("flags", {})
    return setters
