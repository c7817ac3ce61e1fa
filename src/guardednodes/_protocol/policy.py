"""What the protocol is told: a guard's lasting rules, and the facts of one visit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from json.encoder import encode_basestring_ascii
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from .._model.beside import joined
from .._model.changes import Change, Mark
from .._model.entry import Entry
from .._model.keys import derive
from .._model.predicates import is_anothers
from .._model.record import Kind, Record
from .._model.sizes import require_small
from .._model.text import label
from .._model.views import Codec, seen_token, to_entry
from .ops import Next, Seen, Steps

FlagValue: TypeAlias = bool | Mapping[str, bool] | None  # a `Flag`'s, a `Flags`', or None where the state shows none


@dataclass(frozen=True, slots=True)
class Policy:
    """Durations are in seconds."""

    name: str
    kind: Kind
    accept: Callable[[Any], Any]  # a result in the form to record; raises TypeError if it can't be one
    result_in: Callable[[BaseException], Any]  # the result that an exception carries, as a handoff does, or None
    to_store: Callable[[Any, Visit], Any] | None  # what stands in the ledger for an accepted result
    on_change: str
    dedupes_for: float | None
    own_key: bool  # the far end deduplicates on an id of the effect's own, so it need not read its key
    reconcile: Callable[[Entry], Any] | None
    in_flight_for: float
    proves_not_applied: Callable[[BaseException], bool]
    on_doubt: str
    wait: float
    trust_flag: bool
    repeatable: bool
    check: Callable[[Any], Any] | None
    confirm: bool
    snapshot: Callable[[Any], Any] | None
    expires_after: float | None
    ledger: Callable[[], str]  # gives the options with which a command finds it
    transaction: object | None  # where its SQL gets a connection: True for the ledger's own, or an engine


class Witness(Protocol):
    """Keeps marks in step with a visit: they are read with its entry, and written with its intent or its replay."""

    @property
    def marks(self) -> Sequence[str]: ...
    def look(self, record: Record, seen: Seen) -> Steps[Next]:
        """Comes first in each round, and raises if the visit must not go on."""

    def on_intent(self, change: Change, seen: Seen) -> list[Mark]: ...
    def on_replay(self, record: Record, seen: Seen) -> list[Mark]: ...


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
    shown_as: str | None = None  # the fingerprint that an approval is tied to, where that is another
    secrets: Sequence[str] = ()  # those that `request` has as digests
    advice: str = ""  # for a conflict
    owner: str | None = None  # whose it is, where that is not its thread
    is_for_model: bool = False  # a model has made this call, and may be shown its errors
    call_label: str | None = None  # the tool and its arguments, for that model
    if_erased: Callable[[str], Any] | None = None  # makes a result of the news, for a caller that can go on from it
    own_threads: Collection[str] | None = None  # if it may see only what they or its owner have made
    resumed: Resumed | None = None
    injected: Collection[str] = ()  # arguments that are no part of a request
    is_private: bool = False  # its request may hold a secret, so no error shows its values
    flag: bool | None = None  # None: this guard has no flag, or has `held`
    held: Mapping[str, bool] | None = None  # its `Flags`: the keys whose updates the state has, or has had undone
    mark: str | None = None  # the id of its flag mark, if it has a flag and a thread
    needs_result_to_skip: bool = True
    parent: Record | None = None  # the entry that this visit undoes, discards or promotes
    needs: Mapping[str, str] | None = None  # entry id: the key it must still be done under
    after_gate: Callable[[], Steps[None]] | None = None
    witness: Witness | None = None
    keep: Callable[[Any], tuple[Any, bytes | None]] | None = None  # what to store of a result, and what beside it

    # What the visit has been through, so that looking again does not repeat it.
    holder: tuple[str | None, float] | None = None  # who it is waiting for, and since when
    waited_out: tuple[int, float] | None = None  # the record's `as_of` for which it has waited out in_flight_for
    consulted: tuple[int, float] | None = None  # the one about which it has asked reconcile
    no_verdict: str | None = None  # why reconcile gave none, the last time that it was asked
    lost_commits: int = 0  # transactions whose commit went unanswered
    passed_gate: int = -1  # the count of attempts at which it passed the gate
    gate_refusal: str | None = None  # why its check has refused a re-send
    has_told_of_wait: bool = False

    @property
    def label(self) -> str:
        return label(self.policy.name, self.parts)

    @property
    def told_as(self) -> str:
        """For an error that its caller may be shown."""
        return self.call_label or self.label

    def may_see(self, record: Record) -> bool:
        return self.own_threads is None or not is_anothers(record, self.own_threads, self.owner)

    def see_flag(self, flag: FlagValue) -> None:
        if not (flag is None or isinstance(flag, bool)):
            self.held = flag
            return
        self.flag = flag
        if flag is not None and self.thread_id is not None:
            self.mark = derive(self.policy.name, ["flag", self.thread_id])

    def flag_for(self, key: str) -> bool | None:
        return self.flag if self.held is None else self.held.get(key) is True

    def blank(self) -> Record:
        """The record of its key while the ledger has none."""
        policy, parent = self.policy, self.parent.id if self.parent else None
        parts = f"[{','.join(map(encode_basestring_ascii, self.parts))}]"
        return Record(self.id, policy.name, parts, policy.kind, self.id, parent, thread_id=self.thread_id)

    def key(self, generation: int) -> str:
        if not generation:
            return self.id
        return derive(self.policy.name, [self.parent.key] if self.parent else self.parts, generation)

    def encode_result(self, result: Any, what: str) -> bytes:
        to_store = self.policy.to_store
        result, beside = self.keep(result) if self.keep else (result, None)
        require_small(result, what)
        return joined(self.codec.encode(to_store(result, self) if to_store else result, what), beside)

    def entry(self, record: Record) -> Entry:
        """The entry to show. A follow-up's has the payloads of the effect that it is about."""
        seen = seen_token({record.id: record}, record.id, {})
        if parent := self.parent:
            record = record._replace(request=parent.request, result=parent.result, snapshot=parent.snapshot)
        return to_entry(record, self.codec, seen=seen)


class Resumed(NamedTuple):
    """A step that is being run again after an error or a kill."""

    began: float
    own_task_failed: bool = False
    is_confirmed: Callable[[], bool] | None = None  # where only the checkpointer can say that it is one


class Outcome(NamedTuple):
    """How a visit ended. `key` is None for a skip that no entry stands behind."""

    how: Literal["acted", "refused", "replayed", "skipped"]
    result: Any
    key: str | None
    beside: bytes | None = None  # what was stored beside a result that comes from the ledger
