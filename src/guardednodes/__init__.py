"""LangGraph nodes and tools whose effects happen once, however often they run."""

from ._adapter.flag import Flag
from ._core.entry import Entry
from ._core.errors import (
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
from ._core.fingerprint import fingerprint
from ._core.keys import PER_THREAD, PER_TURN, idempotency_key
from ._core.questions import answer
from ._core.recovery import Idempotent, Irreversible, Isolated, Reversible
from ._core.verdicts import Applied, NotApplied
from ._drivers.scope import current_key
from ._ledger.ledger import Ledger
from ._ledger.opening import open_ledger
from ._ledger.postgres import PostgresLedger
from ._ledger.sqlite import SQLiteLedger
from ._nodes import guarded_node, pure_node, split_node
from ._plans.plan import Plan
from ._recovery_nodes import commit_node, rollback_node
from ._sweep import sweep
from ._tools.tool import guarded_tool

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
    "answer",
    "commit_node",
    "current_key",
    "fingerprint",
    "guarded_node",
    "guarded_tool",
    "idempotency_key",
    "open_ledger",
    "pure_node",
    "rollback_node",
    "split_node",
    "sweep",
]

# Tracebacks and pickles then name the public module, which outlasts the private ones.
for _name in __all__:
    if isinstance(_export := globals()[_name], type) and issubclass(_export, GuardError):
        _export.__module__ = __name__
