"""Putting a fault into the real code, to show that a check can fail."""

import __future__

import inspect
import textwrap


def plant(monkeypatch, function, old, new):
    function = inspect.unwrap(function)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{function.__name__} has changed, so this fault must be planted another way"
    made = {}
    flags = __future__.annotations.compiler_flag
    exec(compile(source.replace(old, new), "<planted>", "exec", flags), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", inspect.unwrap(made[function.__name__]).__code__)
