"""What `crash_test` found."""

from __future__ import annotations

import html
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from .._model.text import align
from ._faults import FAULTS

Outcome = Literal["safe", "stopped in doubt", "repeated", "lost", "not tested"]
_COLOURS = {"safe": "#d9f2e0", "stopped in doubt": "#fdf0c8", "-": "#f0f4f8"}


@dataclass(frozen=True)
class Case:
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


@dataclass(frozen=True, repr=False)
class CrashReport:
    """`problem` says why there are no cases, if the clean runs gave nothing to compare with."""

    cases: tuple[Case, ...] = ()
    problem: str | None = None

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

    def _grid(self) -> list[list[str]]:
        cells = {(case.place, case.fault): case.outcome if case.ok else case.outcome.upper() for case in self.cases}
        faults = [fault for fault in FAULTS if any(case.fault == fault for case in self.cases)]
        places = dict.fromkeys(case.place for case in self.cases)
        return [["place", *faults], *([place, *(cells.get((place, f), "-") for f in faults)] for place in places)]

    def _notes(self) -> list[str]:
        counts = Counter(case.outcome for case in self.cases)
        totals = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        notes = [f"{'OK' if self.ok else 'FAILED'}: {totals}."]
        alike: dict[tuple[str, str], list[Case]] = {}
        for case in sorted(self.cases, key=lambda case: (case.ok, FAULTS.index(case.fault))):
            if case.fix:
                alike.setdefault((case.outcome, case.fix), []).append(case)
        for (outcome, fix), (first, *others) in alike.items():
            more = f", and {len(others)} more like it" if others else ""
            notes.append(
                f"{outcome.capitalize()}: {first.id}{more}.\n  {first.detail}\n  Fix: {fix}\n"
                f"  Run it alone: crash_test(..., only={first.id!r})"
            )
        return notes

    def __repr__(self) -> str:
        if self.problem:
            return f"NOT TESTED: {self.problem}"
        return "\n\n".join(["\n".join(align(self._grid())), *self._notes()])

    def _repr_html_(self) -> str:
        if self.problem:
            return f"<p><b>Not tested:</b> {html.escape(self.problem)}</p>"
        header, *rows = self._grid()
        lines = ["".join(f"<th>{html.escape(title)}</th>" for title in header)]
        for place, *cells in rows:
            styles = [f"background:{_COLOURS.get(cell, '#fbd9d5')};color:#1f2933;text-align:center" for cell in cells]
            marked = (f'<td style="{style}">{cell}</td>' for style, cell in zip(styles, cells, strict=True))
            lines.append(f'<th style="text-align:left">{html.escape(place)}</th>{"".join(marked)}')
        notes = html.escape("\n\n".join(self._notes()))
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        return f'<table>{table}</table><pre style="white-space:pre-wrap">{notes}</pre>'
