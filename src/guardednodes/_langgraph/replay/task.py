"""One execution of one graph task, as the guards in it share it: its queue of answers above all."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from .. import internals

counting = threading.RLock()  # held while a task's counters are replaced, or one that tasks' retries share moves


class Task:
    """It stands in for LangGraph's counter of the task's questions, and so lasts just as long as that would.

    `route` gives the place of the answer for a question that a guard's effect or callback asks, or None for any other.
    """

    def __init__(self, frame: internals.Frame, route: Callable[[Task], int | None]) -> None:
        self.frame, self.lock, self._route = frame, threading.RLock(), route
        self.busy: set[object] = set()  # the guarded tool calls that are under way
        self.visits: Counter[object] = Counter()  # how often each entry has been visited
        self.written: set[str] = set()  # the keys whose side writes have been made
        self._guards_place: int | None = None
        self.next = frame.count_answers_with(self)  # the answers before this place are used up
        self.handed_out = set(range(self.next))  # the places of those that `interrupt` has returned

    def __call__(self) -> int:
        with self.lock:
            if self._guards_place is not None:
                return self._guards_place
            if (place := self._route(self)) is None:
                place, self.next = self.next, self.next + 1
            self.handed_out.add(place)
            return place

    @contextlib.contextmanager
    def asking_at(self, place: int) -> Iterator[None]:
        """For a guard's own question, whose place it has found itself."""
        with self.lock:
            self._guards_place = place
            try:
                yield
            finally:
                self._guards_place = None

    @property
    def answers(self) -> list[Any]:
        return self.frame.answers

    def take_bare_answer(self) -> bool:
        """Give it the next place, as `interrupt` would."""
        if (value := self.frame.take_bare_answer()) is not None:
            self.answers.append(value)
        return value is not None

    def use_up(self, count: int) -> int:
        """No later question gets one of the first `count` answers. Gives how many of those there are."""
        if len(self.answers) < count:
            self.take_bare_answer()
        count = min(count, len(self.answers))
        self.next = max(self.next, count)
        if count:
            self.frame.save_answers(self.next)
        return count

    def make_way(self) -> int:
        """For a question that is new, which no answer so far can be meant for. Gives the place of its own."""
        self.take_bare_answer()
        return self.use_up(len(self.answers))

    def forget_from(self, place: int) -> None:
        """An answer that does not fit its question's schema must not be saved, or it could never be put right."""
        del self.answers[place:]
        self.next = min(self.next, place)
        self.frame.save_answers(place)


def running(make: Callable[[internals.Frame], Task]) -> Task | None:
    if (info := internals.execution_info()) is None:
        return None
    with counting:
        counter = internals.Frame.answer_counter()
        return counter if isinstance(counter, Task) else make(internals.Frame(info))
