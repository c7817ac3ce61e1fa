"""`migrate`."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import cast

from .._stores.migration import Migrated, Migrates
from .._stores.schema import FORMAT
from . import output
from .arguments import ledger_in


def migrate(args: Namespace) -> int:
    shown = output.Progress()

    def progress(done: int, total: int) -> None:
        shown.show(f"{done:,} of {total:,} entries {'read' if args.dry_run else 'copied'}", is_last=done >= total)

    with ledger_in(args) as ledger:
        migrated = cast(Migrates, ledger._backend.store).migrate(progress, dry_run=args.dry_run)
    if args.json:
        counts = (migrated or Migrated(0, 0, 0, 0))._asdict()
        print(json.dumps({"from": 1 if migrated else FORMAT, "to": FORMAT, **counts, "dry_run": args.dry_run}))
    elif migrated is None:
        print(f"The ledger has format {FORMAT} already.")
    else:
        print(migrated.report(dry_run=args.dry_run) + ("" if args.dry_run else "\nStart the new workers."))
    return 0
