"""Real protocol generators, as values that a search can go back to.

A generator can't be copied. But a protocol learns of the world only through the results of its ops, so the results that
it has been sent say exactly where it is. A `Point` is such a history, and replays it when a second future is wanted.
"""

import contextlib
import logging
from unittest.mock import patch

from langchain_core.runnables.config import var_child_runnable_config

from guardednodes._langgraph import context
from guardednodes._model.machines import Machine
from guardednodes._protocol import lapse
from guardednodes._protocol.ops import Act, Call, LookForPause, Report

from .threads import origin

_consulted = []


@contextlib.contextmanager
def checking():
    """Notes the arrows that are looked up meanwhile. A watch on a lease has one pause: more would only repeat it."""
    after = Machine.after

    def noting(machine, state, event):
        if machine.allows(state, event):
            _consulted.append((machine.name, state, event))
        return after(machine, state, event)

    with (
        patch.object(Machine, "after", noting),
        patch.object(lapse, "PAUSES", 1),
        patch.object(context, "origin", origin),
    ):
        yield


def arrows_since():
    arrows = frozenset(_consulted)
    _consulted.clear()
    return arrows


class Point:
    """`op` is what the protocol waits on. Once that is None, it has ended with `value` or `error`.

    `wish` is what the user's function in an `Act` or a `Call` asks of the world. `arrows` are those that the protocol
    looked up on its way here, and `alarms` the errors that it logged.
    """

    __slots__ = (
        *("_children", "_generator", "_input", "_start", "_configurable"),
        *("alarms", "arrows", "error", "key", "op", "parent", "value", "wish"),
    )

    def __init__(self, start, configurable, parent=None, key=None, input=None):
        self._start, self._configurable, self.parent, self.key, self._input = start, configurable, parent, key, input
        self._children, self.op, self.value, self.error, self.alarms = {}, None, None, None, []
        token = var_child_runnable_config.set({"configurable": configurable})
        try:
            self._generator = parent._take() if parent else start()
            arrows_since()
            self.op = self._send(self._generator, self.alarms)
        except StopIteration as end:
            self.value = end.value
        except BaseException as error:
            self.error = error.with_traceback(None) if error.__class__.__module__ != "builtins" else error
        finally:
            var_child_runnable_config.reset(token)
        self.arrows = arrows_since()
        if parent and type(parent.op) is LookForPause:  # which comes between the making of an intent and its write
            self.arrows |= parent.arrows
        self.wish = self.op.function() if isinstance(self.op, Act | Call) else None

    def after(self, key, input=None):
        """The next point. `input` is the op's result or exception, and `key` tells it from any other."""
        if key not in self._children:
            self._children[key] = Point(self._start, self._configurable, self, key, input)
        return self._children[key]

    def _send(self, generator, alarms):
        is_error = isinstance(self._input, BaseException)
        op = generator.throw(self._input) if is_error else generator.send(self._input)
        while type(op) is Report:
            alarms += [op.decision] * (op.level >= logging.ERROR)
            op = next(generator)
        if type(op) is Act and op.key_use:
            op.key_use.was_read = op.function().has_key
        elif type(op) is Call:
            op.function()  # the protocol can tell what a look-up has read
        return op

    def _take(self):
        """A generator that is paused here."""
        generator, self._generator = self._generator, None
        if generator is None:
            generator = self.parent._take() if self.parent else self._start()
            self._send(generator, [])
        return generator
