"""What one visit has used of its task's answers and subgraph numbers, kept in a mark for the task's later runs.

It is kept for the task and not with the result, since another thread may be the one that acts.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..._model.changes import to_json
from ..._model.errors import InvalidKey
from ..._model.fingerprint import fingerprint
from .. import internals
from .task import Task

USED = "used/"  # a mark's id is this, and a digest of its task and its visit
_LOOK_AHEAD = 4  # a subgraph with `checkpointer=False` takes a number, and saves nothing under it
_PAST_ANY = 1000  # more subgraphs than an effect runs


class Used(NamedTuple):
    answers: int = 0  # the place after the last one that was the guard's, its effect's or a callback's
    places: Mapping[str, list[int]] = {}  # those of the effect's answers and of each callback's, in order
    question: str = ""  # a digest of the last one that passed through the guard
    is_open: bool = False  # that one was asked in the task itself, and no visit has had its answer, the last of those
    subgraphs: int = 0
    is_deeper: bool = False  # that one came from a subgraph or a `@task`, which keeps its own answers


class Positions:
    """One visit's. `was` is what the task's earlier runs recorded of it."""

    def __init__(self, task: Task, outer: Positions | None, about: Sequence[str]) -> None:
        self._task, self._outer = task, outer
        visit = (outer and outer.mark, *about)
        with task.lock:
            task.visits[visit] += 1
            self.first_place, nth = task.next, task.visits[visit]
        self.mark: str = USED + hashlib.sha256(ascii([task.frame.id, nth, visit]).encode()).hexdigest()[:32]
        self._stored = self.was = Used()
        self._is_shown = False  # `was.question` is the one on which the task last paused
        self._end, self._unanswered = 0, False
        self._places: dict[str, list[int]] = {}
        self._numbers: Counter[str] = Counter()
        self.tasks: set[int] = set()  # the numbers of the `@task`s that its effect called
        self.subgraphs = self.least_subgraphs = 0

    def load(self, text: str) -> None:
        """A question has no place if another was shown instead, as in a `ToolNode`, or has replaced it unanswered."""
        self._stored = self.was = was = Used(*json.loads(text))
        self._is_shown = bool(was.question) and was.question == _digest(self._task.frame.last_questions())
        if was.is_open and not self._is_shown:
            self.was = was._replace(answers=was.answers - 1, is_open=False, question="")

    def place_for(self, asker: str) -> int:
        """Where the next question of the effect, or of a callback, finds its answer: where it was first asked."""
        task, places = self._task, self._places.setdefault(asker, [])
        known = [it for it in self.was.places.get(asker, ())[len(places) :] if it < self.was.answers]
        awaits_next = self._is_shown and not self.was.is_deeper
        if known and known[0] < len(task.answers) + awaits_next and known[0] not in task.handed_out:
            place = known[0]
        elif not task.frame.last_questions():  # an answer was given ahead, as after `update_state`
            place = min(task.next, len(task.answers))
        else:
            place = task.make_way()
        if place == len(task.answers):
            task.take_bare_answer()
        places.append(place)
        self.note_question(place)
        return place

    def note_question(self, place: int) -> None:
        self._end, self._unanswered = max(self._end, place + 1), place >= len(self._task.answers)

    def own_number(self, of: str) -> int:
        """A number for a `@task` or a subgraph that no code outside this visit can be given, and that a rerun gets."""
        self._numbers[of] += 1
        seed = ascii([self.mark, of, self._task.frame.info.node_attempt]).encode()
        return (1 << 40 | int.from_bytes(hashlib.sha256(seed).digest()[:5])) * 100_000 + self._numbers[of]

    def leave_asking(self, questions: Sequence[Any]) -> str | None:
        """The visit ends in these questions. Gives the mark's new text, if it has changed."""
        if not self._unanswered:
            return self._text(self._use_up(), question=_digest(questions), is_open=False, is_deeper=True)
        if self._outer:
            self._outer.note_question(self._end - 1)
        self._task.use_up(self._end - 1)
        return self._text(self._end, question=_digest(questions), is_open=True, is_deeper=False)

    def leave_mistyped(self) -> None:
        """The question stays open, so the mark stays as it is."""
        if self._is_shown and self.was.is_open:
            self._task.forget_from(self.was.answers - 1)

    def leave(self, *, has_acted: bool) -> str | None:
        """Use up what earlier runs of the visit used. Gives the mark's new text, if it has changed."""
        task, was = self._task, self.was
        count = self._use_up()
        if count and self._outer:
            self._outer.note_question(count - 1)
        if self._is_shown and was.is_deeper and not has_acted:  # whatever asked has not run, so its answer is left
            task.frame.take_bare_answer()
            task.frame.drop_questions_of_calls()
        for _ in range(self._subgraphs() - self.subgraphs):
            task.frame.subgraph_counter()()
        is_open = self._is_shown and count < was.answers  # a person can still answer it
        return self._text(was.answers if is_open else count, is_open=is_open)

    def _use_up(self) -> int:
        return self._task.use_up(max(self.was.answers, self._end - self._unanswered))

    def _subgraphs(self) -> int:
        return max(self.was.subgraphs, self.subgraphs, self.least_subgraphs)

    def _text(self, answers: int, **changes: Any) -> str | None:
        asked = {**self.was.places, **self._places}
        places = {asker: [it for it in found if it < answers] for asker, found in asked.items()}
        places = {asker: found for asker, found in places.items() if found}
        used = self.was._replace(answers=answers, places=places, subgraphs=self._subgraphs(), **changes)
        return None if used == self._stored else to_json(used)


def _digest(values: Sequence[Any]) -> str:
    """The same before and after a checkpoint."""
    with contextlib.suppress(InvalidKey):
        return fingerprint(values)[:16]
    return "no fingerprint"


def subgraphs_begun(frame: internals.Frame, thread: str, first: int) -> int:
    """How many subgraphs this task has saved, from number `first` on. An effect that was killed could not say."""

    def is_saved(number: int) -> bool:
        for namespace in internals.subgraph_namespaces(frame.namespace, number):
            saved = frame.checkpointer.get_tuple({"configurable": {"thread_id": thread, "checkpoint_ns": namespace}})
            if saved and saved.checkpoint["id"] > frame.info.checkpoint_id:
                return True
        return False

    count = 0
    try:
        while found := [n for n in range(count, count + _LOOK_AHEAD) if frame.checkpointer and is_saved(first + n)]:
            count = found[-1] + 1
    except Exception:  # such as a checkpointer that is only async. Numbers that are skipped can mix nothing up.
        return _PAST_ANY
    return count
