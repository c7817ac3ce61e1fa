"""LangGraph nodes, tools and functions whose effects happen once, however often they run."""

from importlib.metadata import version as _version

from ._drivers.scope import current_connection, current_key
from ._langgraph.flag import Flag, Flags
from ._langgraph.function_guard import guarded_function
from ._langgraph.nodes import guarded_node, pure_node, split_node
from ._langgraph.plans.plan import Plan
from ._langgraph.recovery_nodes import commit_node, rollback_node
from ._langgraph.resume.recover import arecover, recover
from ._langgraph.resume.thread import StoppedThread
from ._langgraph.sweep import sweep
from ._langgraph.tools.tool import guarded_tool
from ._langgraph.tools.undo import undo_tool
from ._ledger.ledger import Ledger
from ._ledger.opening import open_ledger
from ._ledger.sql.postgres import PostgresLedger
from ._ledger.sql.sqlite import SQLiteLedger
from ._model.entry import Entry
from ._model.errors import (
    CannotUndo,
    EffectInDoubt,
    EffectRunning,
    EffectUndone,
    GateRefused,
    GuardConfigError,
    GuardError,
    ImpureNode,
    InvalidKey,
    KeyConflict,
    LedgerError,
    PlanError,
    RollbackStuck,
    RolledBack,
    StaleFlag,
)
from ._model.fingerprint import fingerprint
from ._model.keys import PER_THREAD, PER_TURN, from_context, idempotency_key
from ._model.recovery import Idempotent, Irreversible, Isolated, Reversible
from ._model.verdicts import Applied, NotApplied
from ._protocol.questions import answer

__version__ = _version("guardednodes")

__all__ = [
    "PER_THREAD",
    "PER_TURN",
    "Applied",
    "CannotUndo",
    "EffectInDoubt",
    "EffectRunning",
    "EffectUndone",
    "Entry",
    "Flag",
    "Flags",
    "GateRefused",
    "GuardConfigError",
    "GuardError",
    "Idempotent",
    "ImpureNode",
    "InvalidKey",
    "Irreversible",
    "Isolated",
    "KeyConflict",
    "Ledger",
    "LedgerError",
    "NotApplied",
    "Plan",
    "PlanError",
    "PostgresLedger",
    "Reversible",
    "RollbackStuck",
    "RolledBack",
    "SQLiteLedger",
    "StaleFlag",
    "StoppedThread",
    "answer",
    "arecover",
    "commit_node",
    "current_connection",
    "current_key",
    "fingerprint",
    "from_context",
    "guarded_function",
    "guarded_node",
    "guarded_tool",
    "idempotency_key",
    "open_ledger",
    "pure_node",
    "recover",
    "rollback_node",
    "split_node",
    "sweep",
    "undo_tool",
]

# Tracebacks and pickles then name the public module, which outlasts the private ones.
for _name in __all__:
    if isinstance(_export := globals()[_name], type) and issubclass(_export, GuardError):
        _export.__module__ = __name__
