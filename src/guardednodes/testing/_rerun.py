"""The user's own call of `crash_test`, as text to which a case's id can be added."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
from types import FrameType

UNKNOWN = "crash_test(..., only="


def call_in(frame: FrameType) -> str:
    """The call that this frame is making, up to and with `only=`."""
    where = inspect.getframeinfo(frame, 0).positions
    with contextlib.suppress(SyntaxError, ValueError):
        for call in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
            if isinstance(call, ast.Call) and where and (call.end_lineno, call.end_col_offset) == where[1::2]:
                call.keywords = [keyword for keyword in call.keywords if keyword.arg != "only"]
                return f"{ast.unparse(call)[:-1]}, only="
    return UNKNOWN
