"""What `crash_test` found."""

from __future__ import annotations

import html
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from .._model.text import align
from ._faults import FAULTS, NO_FAULT
from ._rerun import UNKNOWN

Outcome = Literal["safe", "stopped in doubt", "repeated", "lost", "key conflict", "stuck", "not tested"]
THEN, CLEAN_RUN = ", then ", "clean run"  # in a case's id
_COLOURS = {"safe": "#d9f2e0", "stopped in doubt": "#fdf0c8", "-": "#f0f4f8"}


@dataclass(frozen=True)
class Case:
    """With two faults, `fault` is the first, and `place` goes on to name the second."""

    fault: str
    place: str
    outcome: Outcome
    detail: str
    fix: str

    @property
    def id(self) -> str:
        """Pass it as `only=` to run this case alone."""
        return f"{self.fault} @ {self.place}"

    @property
    def ok(self) -> bool:
        return self.outcome in ("safe", "stopped in doubt")

    @property
    def mark(self) -> str:
        return {"safe": ".", "stopped in doubt": "d"}.get(self.outcome, self.outcome[0].upper())


@dataclass(frozen=True, repr=False)
class CrashReport:
    """What `crash_test` found. It prints as a table, and draws as one in a notebook.

    Attributes:
        cases, failures: Each has an `id`, a `fault`, a `place`, an `outcome`, a `detail` and a `fix`.
        problem: Why there are no cases: the clean run failed, changed nothing, varied, or has an unstable key.
        warnings: What is odd about the clean run itself.
    """

    cases: tuple[Case, ...] = ()
    problem: str | None = None
    warnings: tuple[str, ...] = ()
    _call: str = field(default=UNKNOWN, compare=False)

    @property
    def ok(self) -> bool:
        """Every fault was injected, and nothing was repeated or lost."""
        return self.problem is None and bool(self.cases) and not self.failures

    @property
    def failures(self) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if not case.ok)

    def __bool__(self) -> bool:
        return self.ok

    def assert_ok(self) -> None:
        """Fail a test, with the whole report as its message."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(f"crash_test failed.\n\n{self}")

    def _tables(self) -> list[tuple[int, list[list[str]]]]:
        """Each with the count of its columns that hold names. The first row has the headings."""
        singles = {(case.place, case.fault): _cell(case) for case in self.cases if THEN not in case.place}
        faults = [fault for fault in (NO_FAULT, *FAULTS) if any(it == fault for _, it in singles)]
        places = dict.fromkeys(place for place, _ in singles)
        grid = [["place", *faults], *([place, *(singles.get((place, it), "-") for it in faults)] for place in places)]
        pairs = [[*case.id.split(THEN, 1), _cell(case)] for case in self.cases if THEN in case.place]
        tables = [(1, grid), (2, [["first fault", "then, in the recovery", "outcome"], *pairs])]
        return [(names, rows) for names, rows in tables if len(rows) > 1]

    def _notes(self) -> list[str]:
        counts = Counter(case.outcome for case in self.cases)
        totals = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        notes = [f"{'OK' if self.ok else 'FAILED'}: {totals}.", *(f"Warning: {text}" for text in self.warnings)]
        alike: dict[tuple[str, str], list[Case]] = {}
        for case in sorted(self.cases, key=_gravity):
            if case.fix:
                alike.setdefault((case.outcome, case.fix), []).append(case)
        for (outcome, fix), (first, *others) in alike.items():
            more = f", and {len(others)} more like it" if others else ""
            again = [f"    {self._call}{case.id!r})" for case in (first, *(others if not first.ok else ()))]
            lines = [f"{outcome.capitalize()}: {first.id}{more}.", f"  {first.detail}", f"  Fix: {fix}"]
            notes.append("\n".join([*lines, f"  Run {'one' if len(again) > 1 else 'it'} alone:", *again]))
        return notes

    def __repr__(self) -> str:
        if self.problem:
            return f"NOT TESTED: {self.problem}"
        return "\n\n".join([*("\n".join(align(rows)) for _, rows in self._tables()), *self._notes()])

    def _repr_html_(self) -> str:
        if self.problem:
            return f"<p><b>Not tested:</b> {html.escape(self.problem)}</p>"
        tables = "".join(_as_html(names, rows) for names, rows in self._tables())
        notes = html.escape("\n\n".join(self._notes()))
        return f'{tables}<pre style="white-space:pre-wrap">{notes}</pre>'


def _cell(case: Case) -> str:
    return case.outcome if case.ok else case.outcome.upper()


def _gravity(case: Case) -> tuple[bool, bool, int]:
    """Failures come first, and of those, the simplest."""
    return case.ok, THEN in case.place, (NO_FAULT, *FAULTS).index(case.fault)


def _as_html(names: int, rows: list[list[str]]) -> str:
    lines = ["".join(f"<th>{html.escape(title)}</th>" for title in rows[0])]
    for row in rows[1:]:
        cells = [f'<th style="text-align:left">{html.escape(name)}</th>' for name in row[:names]]
        for cell in row[names:]:
            style = f"background:{_COLOURS.get(cell, '#fbd9d5')};color:#1f2933;text-align:center"
            cells.append(f'<td style="{style}">{cell}</td>')
        lines.append("".join(cells))
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
