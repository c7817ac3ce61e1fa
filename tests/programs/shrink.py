"""A smaller program that shows the same kind of difference."""

import contextlib
import dataclasses

from guardednodes import GuardConfigError

from .check import check
from .play import Difference
from .spec import Both, Delegate, Effect, Fan, InTask, Loop, Message, Run, Sub, Tools, Turn, among

_KEPT = ("root", "settings", "agent", "mistake")


def difference_in(program, tries=1):
    """Threads race, so one may take several tries to show."""
    for _ in range(tries):
        try:
            check(program)
        except Difference as difference:
            return difference
    return None


def shrink(program, difference):
    """Gives the smallest program found, and its difference."""
    while True:
        for smaller in _smaller(program):
            if _is_whole(smaller) and (found := _difference_if_valid(smaller)) and found.args[0] == difference.args[0]:
                program, difference = smaller, found
                break
        else:
            return program, difference


def _difference_if_valid(program):
    """A guard with no ledger can't be made once it has lost its flag."""
    with contextlib.suppress(GuardConfigError):
        return difference_in(program, 2)


def _is_whole(program):
    return (
        among(program, Effect, Run)
        and all(it.nodes for it in among(program, Sub, Both))
        and all(it.calls for it in among(program, Tools, Message))
        and all(it.messages for it in among(program, Turn, Delegate))
    )


def _smaller(value):
    """Each value that is one step simpler: with an item or an option less, or with a part in place of its wrapper."""
    if isinstance(value, tuple):
        for place, item in enumerate(value):
            yield value[:place] + value[place + 1 :]
            for inside in _unwrapped(item):
                yield value[:place] + inside + value[place + 1 :]
            for simpler in _smaller(item) if dataclasses.is_dataclass(item) else ():
                yield (*value[:place], simpler, *value[place + 1 :])
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            current = getattr(value, field.name)
            if field.name in _KEPT:
                continue
            if field.default not in (dataclasses.MISSING, current):
                yield dataclasses.replace(value, **{field.name: field.default})
            for simpler in _smaller(current):
                yield dataclasses.replace(value, **{field.name: simpler})


def _unwrapped(item):
    if isinstance(item, Loop | Fan):
        yield (item.node,)
    elif isinstance(item, Both | InTask):
        yield item.nodes if isinstance(item, Both) else item.steps


def report(seed, program, difference):
    story = "".join(f"    # {line[:200]}\n" for note in difference.__notes__ for line in note.splitlines())
    return f"def test_seed_{seed}():\n    # {str(difference.args)[:600]}\n{story}    check({program!r})\n"
