"""`pause`, `unpause`, `pauses`, `erase` and `ui`."""

from __future__ import annotations

import contextlib
import json
import tempfile
from argparse import Namespace
from pathlib import Path

from guardednodes import GuardConfigError

from .._ledger.ledger import signature
from .._ledger.scans import has_had
from . import output
from .arguments import ledger_in


def pause(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        running = ledger.pause(args.name, reason=args.reason, by=args.by)
        if args.json:
            print(json.dumps({"paused": args.name, "running": [entry.id for entry in running]}), flush=True)
        else:
            still = "These had begun, and are still running:" if running else "None is running."
            print(output.escaped(f"Paused {args.name or 'every effect'}. {still}"), flush=True)
            if running:
                output.print_entries(running, False, "")
        if args.name and not has_had(ledger._backend, args.name):
            output.warn(f"no entry is named {args.name!r}. If that is a typo, the effect is NOT paused: see `status`.")
    return 0


def unpause(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        ledger.unpause(args.name, reason=args.reason, by=args.by)
        left = ledger.pauses()
    lifted = (
        f"Lifted the pause of {args.name or 'every effect'}. `guardednodes recover` resumes the threads it stopped."
    )
    print(json.dumps({"unpaused": args.name}) if args.json else output.escaped(lifted))
    output.print_pauses(left, args.json)
    return 0


def pauses(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        if not output.print_pauses(ledger.pauses(), args.json) and not args.json:
            print("Nothing is paused.")
    return 0


def erase(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        subject = {"owner": args.owner, "thread_id": args.thread, "id": args.id}
        erased, left = ledger.erase(**subject, reason=args.reason, by=args.by, dry_run=args.dry_run)
    if args.json:
        print(json.dumps({"erased": erased, "left": [entry.id for entry in left], "dry_run": args.dry_run}))
        return int(bool(left))
    print(f"{'Would erase' if args.dry_run else 'Erased'} {output.counted(len(erased), 'entry')}.")
    if left:
        print("These are open, and so are left as they are. Finish them, and then run this again:")
        output.print_entries(left, False, "")
    elif args.owner and not erased:
        print("Check the spelling. An entry has an owner only if its worker's ledger had owner=. If not, use --thread.")
    return int(bool(left))


def ui(args: Namespace) -> int:
    try:
        from ..ui._serve import serve
    except ImportError:
        raise GuardConfigError(
            'The page needs the ui extra. Run pip install ".[ui]" in a clone of guardednodes.'
        ) from None
    with contextlib.ExitStack() as stack:
        if args.demo and args.ledger:
            raise GuardConfigError("--demo makes up a ledger of its own, so it can't go with --ledger.")
        if args.demo:
            from .._demo.incident import incident

            ledger = incident(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="guardednodes-demo-"))))
        else:
            ledger = ledger_in(args)
        serve(stack.enter_context(ledger), args.port, signature(args.by, None)["by"], read_only=args.read_only)
    return 0
