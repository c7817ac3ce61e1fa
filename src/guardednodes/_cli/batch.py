"""`resolve --from`: many verdicts, all checked before the first is given."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import NamedTuple

from guardednodes import Applied, GuardError, Ledger, LedgerError

from .._drivers.run import drive
from .._ledger.ledger import signature
from .._protocol import operator
from .._protocol.sweep import give_up_together
from . import output, sheet
from .arguments import ledger_in

_AT_ONCE = 200


class Due(NamedTuple):
    number: int
    line: sheet.Line
    id: str
    prospect: operator.Prospect


def resolve_many(args: Namespace) -> int:
    rows = list(sheet.read(args.source))
    if own := sheet.own_columns(name for _, fields in rows if not isinstance(fields, str) for name in fields):
        output.warn(f"Only id, seen, verdict, update and reason are read. Ignored: {', '.join(map(repr, own))}.")
    with ledger_in(args) as ledger:
        ledger._backend.now()  # a ledger that is out of reach is no fault of each line's
        checked: dict[str, Due] = {}
        problems = []
        for number, fields in rows:
            try:
                if line := sheet.line_of(fields):
                    due = _check(ledger, number, line)
                    if (first := checked.setdefault(due.prospect.id, due)) is not due:
                        problems.append(f"line {number}: line {first.number} is about the same entry.")
            except GuardError as error:
                if isinstance(error, LedgerError):
                    ledger._backend.now()
                problems.append(f"line {number}: {error}")
        if problems:
            for problem in problems[:20]:
                output.warn(problem)
            output.warn(f"{output.counted(len(problems), 'line')} can't be taken, so nothing was changed.")
            return 2
        dues = [due for due in checked.values() if not due.prospect.is_settled]
        if not args.dry_run:
            _give(ledger, dues, args)
    _report(list(checked.values()), len(rows) - len(checked), args)
    return 0


def _check(ledger: Ledger, number: int, line: sheet.Line) -> Due:
    id, token = ledger._for_verdict(line.id)
    steps = operator.foresee(id, line.verdict, ledger._backend.codec, token or line.seen)
    return Due(number, line, id, drive(steps, ledger._backend))


def _give(ledger: Ledger, dues: list[Due], args: Namespace) -> None:
    backend, progress = ledger._backend, output.Progress()
    for done, (number, line, id, prospect) in enumerate(dues):
        who = signature(args.by, line.reason or args.reason) | {"seen": prospect.seen}
        try:
            if not done % _AT_ONCE:
                drive(give_up_together([due.prospect.id for due in dues[done : done + _AT_ONCE]]), backend)
            drive(operator.resolve(id, line.verdict, backend.codec, who, prospect.seen), backend)
        except GuardError as error:
            raise LedgerError(
                f"line {number}: {error} The {done:,} before it are settled, and a second run passes over them."
            ) from None
        progress.show(f"{done + 1:,} of {len(dues):,} settled", is_last=done + 1 == len(dues))


def _report(checked: list[Due], blank: int, args: Namespace) -> None:
    dues = [due for due in checked if not due.prospect.is_settled]
    applied, passed_over = sum(isinstance(due.line.verdict, Applied) for due in dues), len(checked) - len(dues)
    if args.json:
        counts = {"applied": applied, "not_applied": len(dues) - applied, "already_settled": passed_over}
        print(json.dumps(counts | {"no_verdict": blank, "dry_run": args.dry_run}))
        return
    verb = "Would settle" if args.dry_run else "Settled"
    sentences = [f"{verb} {len(dues):,}: {applied:,} applied, {len(dues) - applied:,} not applied."]
    sentences += [f"{passed_over:,} had been settled that way already."] * bool(passed_over)
    sentences += [f"{blank:,} had no verdict."] * bool(blank)
    sentences += ["`guardednodes recover` resumes their threads."] * bool(dues and not args.dry_run)
    print(*sentences)
