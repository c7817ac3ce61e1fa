"""The public names that need LangGraph. The package imports this when the first of them is asked for."""

from .flag import Flag, Flags
from .function_guard import guarded_function
from .nodes import guarded_node, pure_node, split_node
from .plans.plan import Plan
from .recovery_nodes import commit_node, rollback_node
from .resume.recover import arecover, recover
from .resume.thread import StoppedThread
from .sweep import sweep
from .tools.tool import guarded_tool
from .tools.undo import undo_tool

__all__ = [
    "Flag",
    "Flags",
    "Plan",
    "StoppedThread",
    "arecover",
    "commit_node",
    "guarded_function",
    "guarded_node",
    "guarded_tool",
    "pure_node",
    "recover",
    "rollback_node",
    "split_node",
    "sweep",
    "undo_tool",
]
