"""Following one guard's protocol through its task: the questions, numbers and side writes that pass through it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.runtime import RunControl, Runtime
from langgraph.types import interrupt

from ..._drivers import scope
from ..._model.changes import Mark
from ..._model.entry import Entry
from ..._model.errors import LedgerError, Returned
from ..._model.stops import stops_on
from ..._protocol.ops import LOOK_AGAIN, Act, Ask, Call, Op, Read, Seen, Steps, Write, call, relayed
from ..._protocol.questions import HINTS
from .. import internals
from ..internals import StateWrite
from . import task as tasks
from .alone import ALONE, MustAskAlone, shares_answers
from .positions import Positions, subgraphs_begun
from .task import Task

T = TypeVar("T")

_innermost: ContextVar[Trace | None] = ContextVar("guardednodes_trace", default=None)


class AskedAgain(GraphInterrupt):
    """Stands in, inside a protocol, for the error of an answer that does not fit its question's schema."""

    def __init__(self, error: BaseException) -> None:
        super().__init__()
        self.error = error


class Trace:
    """`effect` is the name of the effect whose result is recorded. `tool_call` is the call that it answers."""

    effect: str | None = None
    tool_call: Any = None

    def __init__(self, task: Task, outer: Trace | None) -> None:
        self.task, self.outer = task, outer
        self.configs: list[RunnableConfig] = []  # any that the effect is handed, beside that of its context
        self.positions: Positions | None = None  # once it has read the ledger
        self.running: Act | Call | None = None
        self.writes: list[StateWrite] = []  # the side writes of the effect's last attempt
        self._all_writes: list[StateWrite] = []  # those of undos and promotes too
        self._entry = ""  # of the last intent
        # Its mark would be rolled back at each question, so the guard around it keeps its positions.
        self._is_in_transaction = scope.open_transaction() is not None
        self._is_loaded = self._has_acted = self._has_counted = False

    def follow(self, steps: Steps[T]) -> Steps[T]:
        try:
            result = yield from relayed(steps, self._carry_out)
        except GeneratorExit:
            raise
        except BaseException as error:
            if not isinstance(error, ParentCommand):  # with an error beside them, the node would count as finished
                self.withdraw(self._all_writes)
            if (instead := (yield from self._leave_with(error))) is error:
                raise
            raise instead from instead.__cause__
        if self.positions and self._is_loaded:
            yield from self._keep(self._leave())
        return result

    def withdraw(self, writes: Sequence[StateWrite]) -> None:
        if not writes:
            return
        unwanted = set(map(id, writes))
        with self.task.lock:
            self.task.frame.withdraw(writes)
        for trace in within(self.task, self):
            trace.writes = [write for write in trace.writes if id(write) not in unwanted]

    def writes_of_tasks(self) -> list[StateWrite]:
        """Those of the `@task`s that the effect called. LangGraph applies them only in a run that calls those."""
        return self.task.frame.writes_of_calls(self.positions.tasks) if self.positions and self.positions.tasks else []

    def write(self, writes: Sequence[StateWrite]) -> None:
        """Make a recorded effect's side writes."""
        self._all_writes += writes
        self._drop_if_task_fails(writes)
        internals.write_state(writes)

    def note_writes(self, writes: Sequence[StateWrite]) -> None:
        if type(self.running) is Act:
            self._all_writes += writes
            if self.running.name == self.effect:
                self.writes = [*self.writes, *writes]
                self._drop_if_task_fails(writes)

    def _drop_if_task_fails(self, writes: Sequence[StateWrite]) -> None:
        """A rerun makes them again. Saved beside an error, they would pass the task off as finished.

        This is said as they are made, since a task that is cancelled can be saved before its guard has ended.
        """
        if writes and (self.positions or self._is_in_transaction):
            self.task.frame.drop_if_it_fails(writes)

    def _carry_out(self, op: Op) -> Steps[Any]:
        if type(op) is Read and not self._is_in_transaction:
            return (yield from self._read(op))
        if type(op) is Write and op.step == "intent":
            self._entry = op.changes[0].old.id
        if type(op) is not Act and type(op) is not Call:
            return (yield op)
        if type(op) is Act:
            self._has_acted = True
            self._prepare_for_effect()
        self.running, earlier = op, len(self._all_writes)
        try:
            value = yield op
        except Exception as error:
            if not isinstance(error, ParentCommand | Returned):  # those are results
                self.withdraw(self._all_writes[earlier:])
            if is_invalid_resume(error):
                raise AskedAgain(error) from None
            raise
        finally:
            self.running = None
        if value is LOOK_AGAIN:  # its transaction was rolled back
            self.withdraw(self._all_writes[earlier:])
        return value

    def _prepare_for_effect(self) -> None:
        for config in (internals.config(), self.task.frame.config_for_calls(), *self.configs):
            configurable = config.get("configurable", {})
            if internals.is_of_task(configurable, self.task.frame):
                internals.wrap_writes_and_runtime(configurable, partial(_Writer.around, self.task), _with_late_drain)

    def _read(self, op: Read) -> Steps[Seen]:
        """The mark is read with the entry. A hopeful read may miss it, but then so does the intent that follows."""
        if self.positions is None:
            outer = next((it.positions for it in within(self.task, self.outer) if it.positions), None)
            self.positions = Positions(self.task, outer, op.ids or op.marks)
        mark = self.positions.mark
        seen: Seen = yield op._replace(marks=(*op.marks, mark))
        if mark in seen.marks:
            self.positions.load(seen.marks[mark])
        self._is_loaded = True
        if seen.records and not self._has_counted and (thread := self._thread_killed_in(seen)):
            first, self._has_counted = _Subgraphs.next_in(self.task), True
            self.positions.least_subgraphs = yield call(subgraphs_begun, self.task.frame, thread, first)
        return seen

    def _thread_killed_in(self, seen: Seen) -> str | None:
        """This task's thread, if an earlier run of this task died in the effect."""
        stops = (it for id, record in seen.records.items() for it in stops_on(record, seen.gone.get(id)).values())
        return next((it.thread for it in stops if it.task == self.task.frame.info.task_id and not it.is_reported), None)

    def _leave(self) -> str | None:
        assert self.positions is not None
        with self.task.lock:
            return self.positions.leave(has_acted=self._has_acted)

    def _leave_with(self, error: BaseException) -> Steps[BaseException]:
        """Gives the error to raise."""
        task, positions = self.task, self.positions if self._is_loaded else None
        if isinstance(error, AskedAgain):
            with task.lock:
                if positions:
                    positions.leave_mistyped()
            return error.error
        if isinstance(error, MustAskAlone):
            return error if any(within(task, self.outer)) else internals.for_the_model(ALONE)
        if positions is None:
            return error
        if not (isinstance(error, GraphInterrupt) and error.args[0]):
            with contextlib.suppress(LedgerError):  # the caller must still get its own error
                yield from self._keep(self._leave())
            return error
        with task.lock:
            text = positions.leave_asking([it.value for it in error.args[0]])
        yield from self._keep(text)
        return error

    def _keep(self, text: str | None) -> Steps[None]:
        if text is not None and self.positions:
            yield Write("mark", marks=[Mark(self.positions.mark, text, internals.thread_id())])

    @property
    def role(self) -> str | None:
        """The name of the user's code that is running under it, where its positions are kept."""
        if (op := self.running) is None or self.positions is None:
            return None
        if type(op) is Act:  # one rollback may run the same undo for several entries
            entry = op.transaction.intent.old.id if op.transaction else self._entry
            return op.name if op.name == self.effect else f"{op.name} {entry}"
        function, given = getattr(op.function, "func", op.function), getattr(op.function, "args", ())
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return " ".join([name, *(it.id for it in given if isinstance(it, Entry))])


def current() -> Trace | None:
    return _innermost.get()


def within(task: Task | None, trace: Trace | None) -> Iterator[Trace]:
    """This trace and those around it that are in this task, or in any."""
    while trace is not None:
        if task is None or trace.task is task:
            yield trace
        trace = trace.outer


@contextlib.contextmanager
def tracing(steps: Steps[Any]) -> Iterator[Steps[Any]]:
    """Gives the protocol to drive, inside this block."""
    task = running_task()
    token = _innermost.set(trace := Trace(task, current()) if task else None)
    try:
        yield trace.follow(steps) if trace else steps
    finally:
        with contextlib.suppress(ValueError):  # an asyncio task that is destroyed ends in another context
            _innermost.reset(token)


def running_task() -> Task | None:
    return tasks.running(_take_over)


def _take_over(frame: internals.Frame) -> Task:
    frame.wrap_numbers(partial(_TaskNumbers.around, frame.id), partial(_Subgraphs.around, frame.id))
    return Task(frame, _place_of_answer)


def _place_of_answer(task: Task) -> int | None:
    trace = next((it for it in within(task, current()) if it.positions), None)
    if trace is None or trace.positions is None or trace.role is None:
        return None
    _require_alone(task)
    return trace.positions.place_for(trace.role)


def _require_alone(task: Task) -> None:
    tool_calls = [it.tool_call for it in within(task, current()) if it.tool_call]
    if shares_answers(task.frame, tool_calls[-1] if tool_calls else None):
        raise MustAskAlone


def ask(op: Ask) -> Any:
    """Interrupt until a reply echoes the question's token. It may be anywhere among the task's answers."""
    if (task := running_task()) is None:
        return None
    positions = next((it.positions for it in within(task, current()) if it.positions), None)
    question = op.question
    with task.lock:
        _require_alone(task)
        while (found := _reply_to(op, task.answers)) is None and task.take_bare_answer():
            pass
        place, verdict = found or (task.make_way(), None)
        if positions:
            positions.note_question(place)
        if found:
            task.use_up(place + 1)
            return verdict
        is_asked_again = place > (positions.first_place if positions else 0)
        hint = {"hint": HINTS[question["kind"]]} if is_asked_again else {}
        with task.asking_at(place):
            return interrupt({**question, **hint}, response_schema=op.schema)


def _reply_to(op: Ask, answers: Sequence[Any]) -> tuple[int, Any] | None:
    for place, reply in enumerate(answers):
        fits = isinstance(reply, dict) and reply.get("question") == op.question["question"]
        if fits and (verdict := op.read(reply)) is not None:
            return place, verdict
    return None


class _TaskNumbers:
    """LangGraph finds a `@task`'s saved result by its number. Inside a guard, it gets one of that visit's own."""

    def __init__(self, task_id: str, counter: Callable[[], int]) -> None:
        self._task_id, self._counter = task_id, counter

    @classmethod
    def around(cls, task_id: str, counter: Callable[[], int]) -> Callable[[], int]:
        return counter if isinstance(counter, cls) else cls(task_id, counter)

    def __call__(self) -> int:
        if not (callers := self._callers()):
            return self._counter()
        number = callers[0][0].own_number(f"task of {callers[0][1].role}")
        for positions, trace in callers:
            positions.tasks |= {number} if trace.role == trace.effect else set()
        return number

    def _callers(self) -> list[tuple[Positions, Trace]]:
        found = (it for it in within(None, current()) if it.task.frame.id == self._task_id and it.role)
        return [(it.positions, it) for it in found if it.positions]


class _Subgraphs(_TaskNumbers):
    """An effect's subgraphs keep LangGraph's numbers, by which `get_state` and `checkpointer=True` find them."""

    def __init__(self, task_id: str, counter: Callable[[], int]) -> None:
        super().__init__(task_id, counter)
        self.next = counter()

    @staticmethod
    def next_in(task: Task) -> int:
        counter: Any = task.frame.subgraph_counter()
        return int(counter.next)

    def __call__(self) -> int:
        callers = self._callers()
        for positions, trace in callers:
            if trace.role != trace.effect:
                return positions.own_number(f"subgraph of {trace.role}")
        with tasks.counting:
            for positions, _ in callers:
                positions.subgraphs += 1
            self.next += 1
            return self.next - 1


class _Writer:
    """Tells the guards that it runs inside of what is written to their task's state."""

    def __init__(self, task: Task, send: Callable[[Sequence[StateWrite]], None]) -> None:
        self._task, self._send = task, send

    @classmethod
    def around(cls, task: Task, send: Any) -> _Writer:
        return send if isinstance(send, cls) and send._task is task else cls(task, send)

    def __call__(self, writes: Sequence[StateWrite]) -> None:
        self._send(writes)
        for trace in within(self._task, current()):
            trace.note_writes(internals.to_state(writes))


class _LateDrain(RunControl):
    """A graph that an effect runs would stop half way at a drain, and leave a doubt. So it is not told of one."""

    __slots__ = ("_control",)

    def __init__(self, control: RunControl) -> None:
        self._control = control

    def request_drain(self, reason: str = "shutdown") -> None:
        self._control.request_drain(reason)

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None

    @property
    def drain_reason(self) -> str | None:
        is_in_effect = any(type(trace.running) is Act for trace in within(None, current()))
        return None if is_in_effect else self._control.drain_reason


def _with_late_drain(runtime: Runtime[Any]) -> Runtime[Any]:
    control = runtime.control
    return runtime if control is None or type(control) is _LateDrain else runtime.override(control=_LateDrain(control))
