"""`status`: a line for each effect."""

from __future__ import annotations

import json
import math
from argparse import Namespace
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import get_args

from .._ledger.backend import Backend
from .._ledger.scans import Selection, pages, scan
from .._ledger.store import Index
from .._model.entry import EntryStatus
from .._model.predicates import UNSETTLED, opened_at
from .._model.stops import stops_on
from .._model.text import align
from .._model.views import shown_status
from . import output
from .arguments import ledger_in

_STATUSES: tuple[EntryStatus, ...] = get_args(EntryStatus)


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    threads: set[str] = field(default_factory=set)
    open: int = 0
    oldest: float | None = None  # an age, in seconds


def status(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        tallies = sorted(_tallies(ledger._backend, only_open=args.open).items())
        output.print_pauses(ledger.pauses(), args.json)
    if args.json:
        for name, it in tallies:
            counts = {status: it.counts[status] for status in _STATUSES}
            waiting = {"open": it.open, "stopped_threads": len(it.threads), "oldest_open_seconds": it.oldest}
            print(json.dumps({"name": name, **counts, **waiting}))
    elif tallies:
        header = ["NAME", *(status.upper() for status in _STATUSES), "STOPPED THREADS", "OLDEST OPEN"]
        print(*align([header, *(_row(name, tally) for name, tally in tallies)]), sep="\n")
    else:
        print("Nothing is open." if args.open else "The ledger has no entries.")
    return 0


def _tallies(backend: Backend, *, only_open: bool) -> dict[str, _Tally]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for page in () if only_open else pages(backend, Index("age"), 5000):
        for head in page:
            if head.status not in UNSETTLED:  # those are counted below, since only their holders tell a doubt
                tallies[head.name].counts["failed" if head.status == "none" else head.status] += 1
    for record, gone in scan(backend, Selection(open_since=math.inf)):
        tally, shown = tallies[record.name], shown_status(record, gone)
        if only_open or shown in UNSETTLED:
            tally.counts[shown] += 1
        tally.threads.update(stops_on(record, gone))
        tally.open += 1
        tally.oldest = max(tally.oldest or 0.0, round(backend.clock() - opened_at(record), 3))
    return tallies


def _row(name: str, tally: _Tally) -> list[str]:
    counts = [*(tally.counts[status] for status in _STATUSES), len(tally.threads)]
    return [output.escaped(name), *(f"{count:,}" for count in counts), _age(tally.oldest)]


def _age(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
