"""LangGraph nodes, tools and functions whose effects happen once, however often they run."""

from importlib.metadata import version as _version
from typing import TYPE_CHECKING

from ._drivers.scope import current_connection, current_key
from ._ledger.ledger import Ledger
from ._model.entry import Entry
from ._model.errors import (
    CannotUndo,
    EffectInDoubt,
    EffectPaused,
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
from ._model.keys import PER_CALL, PER_THREAD, PER_TURN, from_context, idempotency_key
from ._model.recovery import Idempotent, Irreversible, Isolated, Reversible
from ._model.verdicts import Applied, NotApplied
from ._protocol.questions import answer
from ._stores.opening import open_ledger
from ._stores.postgres import PostgresLedger
from ._stores.sqlite import SQLiteLedger

if TYPE_CHECKING:
    from ._langgraph.public import (
        Flag,
        Flags,
        Plan,
        StoppedThread,
        arecover,
        commit_node,
        guarded_function,
        guarded_node,
        guarded_tool,
        pure_node,
        recover,
        rollback_node,
        split_node,
        sweep,
        undo_tool,
    )
else:

    def __getattr__(name: str) -> object:
        """LangGraph takes seconds to import, so a command that only looks at a ledger does without it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._langgraph import public

        globals().update({name: getattr(public, name) for name in public.__all__})
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = _version("guardednodes")

__all__ = [
    "PER_CALL",
    "PER_THREAD",
    "PER_TURN",
    "Applied",
    "CannotUndo",
    "EffectInDoubt",
    "EffectPaused",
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
    if isinstance(_export := globals().get(_name), type) and issubclass(_export, GuardError):
        _export.__module__ = __name__
