"""The long run: `python -m tests.chaos`, from the top of a clone."""

import argparse
import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `support`

from .run import run
from .stores import STORES

parser = argparse.ArgumentParser(prog="python -m tests.chaos")
parser.add_argument("--faults", type=int, default=2100, help="how many to inject")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the order of the faults")
parser.add_argument("--store", choices=STORES, default="postgres", help="where the ledger is")
args = parser.parse_args()
result = run(
    args.store, args.faults, args.seed, lambda faults: print(f"\r{faults.total():,} faults", end="", file=sys.stderr)
)
print("", *(f"{number:8,} {kind}" for kind, number in result.faults.most_common()), *result.problems, sep="\n")
print(
    f"Seed {args.seed}: {result.faults.total():,} faults over {result.jobs:,} jobs, with {result.landings:,} landings "
    f"and {result.doubts:,} entries in doubt for a time.\n{len(result.excused)} jobs went wrong by a worker frozen "
    f"past its lease, and {len(result.reopened)} ended just as Postgres crashed and must be run again; and "
    f"{len(result.passed)} have a thread that has gone on; check lists each. "
    f"There are {len(result.problems)} other problems."
)
sys.exit(bool(result.problems))
