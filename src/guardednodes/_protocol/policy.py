"""What the protocol is told: a guard's lasting rules, and the facts of one visit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._model.entry import Codec, Entry, to_entry
from .._model.errors import label
from .._model.keys import derive
from .._model.record import Kind, Record
from .ops import Steps


def never(error: BaseException) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class Policy:
    """Durations are in seconds."""

    name: str
    kind: Kind
    accept: Callable[[Any], Any]  # a result in the form to record; raises TypeError if it can't be one
    on_change: str = "raise"
    dedupes_for: float | None = None
    reconcile: Callable[[Entry], Any] | None = None
    in_flight_for: float = 30.0
    proves_not_applied: Callable[[BaseException], bool] = never
    on_doubt: str = "raise"
    wait: float = 30.0
    trust_flag: bool = False
    repeatable: bool = False
    check: Callable[[Any], Any] | None = None
    confirm: bool = False
    snapshot: Callable[[Any], Any] | None = None


@dataclass(slots=True)
class Visit:
    """One arrival at one key. With no `act` it can settle the entry, but not send."""

    policy: Policy
    codec: Codec
    id: str
    parts: tuple[str, ...]
    thread_id: str | None = None
    origin: Mapping[str, Any] | None = None  # task and checkpoint ids, for the history
    act: Callable[[], Any] | None = None
    act_is_async: bool = False
    state: Any = None
    request: Any = None
    fingerprint: str | None = None
    flag: bool | None = None  # None: this guard has no flag
    needs_result_to_skip: bool = True
    parent: Record | None = None  # the entry that this visit undoes, discards or promotes
    needs: Mapping[str, str] | None = None  # entry id: the key it must still be done under
    after_gate: Callable[[], Steps[None]] | None = None

    # What the visit has been through, so that looking again does not repeat it.
    holder: tuple[str | None, float] | None = None  # who it is waiting for, and since when
    waited_out: int = 0  # versions of the record
    consulted: int = 0
    passed_gate: int = -1  # the count of attempts at the time

    @property
    def label(self) -> str:
        return label(self.policy.name, self.parts)

    @property
    def mark(self) -> str | None:
        """The mark that says which key turned this thread's flag on: a key, or "" where it speaks for none."""
        if self.flag is None or self.thread_id is None:
            return None
        return derive(self.policy.name, ["flag", self.thread_id])

    def key(self, generation: int) -> str:
        if not generation:
            return self.id
        return derive(self.policy.name, [self.parent.key] if self.parent else self.parts, generation)

    def entry(self, record: Record) -> Entry:
        """The entry to show. A follow-up's has the payloads of the effect that it is about."""
        if parent := self.parent:
            record = record._replace(request=parent.request, result=parent.result, snapshot=parent.snapshot)
        return to_entry(record, self.codec)


@dataclass(slots=True)
class Outcome:
    """How a visit ended. `key` is None for a skip that no entry stands behind."""

    how: Literal["acted", "refused", "replayed", "skipped"]
    result: Any
    key: str | None
