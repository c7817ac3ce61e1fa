"""What the running code is inside of: an effect, with its key, or a pure node."""

from __future__ import annotations

from contextvars import ContextVar

from .._model.errors import GuardConfigError, ImpureNode
from .._protocol.ops import Act, Call

running: ContextVar[Act | Call | None] = ContextVar("guardednodes_call", default=None)
pure: ContextVar[str | None] = ContextVar("guardednodes_pure", default=None)


def current_key() -> str:
    """The idempotency key of the effect that is running. Send it to the far end."""
    call = running.get()
    if not isinstance(call, Act):
        raise GuardConfigError(
            "current_key() works only inside a guarded effect. In reconcile, use entry.key; "
            "for a thread that the effect starts, read the key first and pass it in."
        )
    if call.key is None:
        raise GuardConfigError(f"{call.name} called current_key(), but has no key. Give it name= and key=.")
    return call.key


def require_impure(name: str) -> None:
    if (node := pure.get()) is not None:
        raise ImpureNode(
            f"The effect {name} was reached from inside the pure node {node}, which may run any number "
            "of times. Nothing was done. Give the effect a node of its own."
        )
