"""The checker's commands: `python -m tests.protocol --help`, from the top of a clone."""

import argparse
import gc
import itertools
import multiprocessing
import os
import random
import re
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `support`

from . import diagrams
from .scenarios import SCENARIOS
from .search import search
from .simulation import simulate
from .story import Counterexample

BATCH = 20


def _search_one(deeper, name):
    try:
        return name, search(SCENARIOS[name], deeper).states
    except Counterexample as found:
        return name, str(found)


def _simulate_batch(seeds):
    try:
        runs = [simulate(seed) for seed in seeds]
    except Counterexample as found:
        return str(found)
    return sum((run.faults for run in runs), Counter()), sum(run.is_excused for run in runs), len(runs)


def run_search(args, pool):
    names, total = [name for name in SCENARIOS if re.search(args.only, name)], 0
    if not names:
        sys.exit(f"No scenario matches {args.only!r}. They are in tests/protocol/scenarios.py.")
    for name, result in pool.imap_unordered(partial(_search_one, args.deeper), names):
        if isinstance(result, str):
            sys.exit(result)
        total += result
        print(f"{name}: {result:,} states", flush=True)
    print(f"No invariant is broken in {len(names)} scenarios and {total:,} states.")


def run_simulation(args, pool):
    first = random.randrange(10**12) if args.seed is None else args.seed
    is_open_ended = args.minutes or args.faults
    batches = (range(start, start + BATCH) for start in itertools.count(first, BATCH))
    deadline, faults, excused, seeds = time.monotonic() + 60 * (args.minutes or float("inf")), Counter(), 0, 0
    while True:
        some = list(itertools.islice(batches, 3 * args.jobs)) if is_open_ended else [[first]]
        for result in pool.map(_simulate_batch, some, chunksize=1):
            if isinstance(result, str):
                sys.exit(result)
            faults, excused, seeds = faults + result[0], excused + result[1], seeds + result[2]
        print(f"\r{faults.total():,} faults so far", end="", file=sys.stderr, flush=True)
        if not is_open_ended or time.monotonic() > deadline or faults.total() >= (args.faults or float("inf")):
            break
    print(f"\nNo invariant is broken by {faults.total():,} faults in {seeds:,} histories, from seed {first}.")
    print(f"{excused:,} of the histories met a stated exception.")
    print(*(f"{count:10,} {kind}" for kind, count in faults.most_common()), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.protocol")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("search", help="try every schedule of each scenario")
    command.add_argument("--deeper", type=int, default=0, help="how many disturbances more than the tests allow")
    command.add_argument("--only", default="", metavar="REGEX", help="the scenarios' names")
    command.set_defaults(run=run_search)
    command = commands.add_parser("simulate", help="run random histories; with no limit, just one")
    command.add_argument("--minutes", type=float, help="stop after this long")
    command.add_argument("--faults", type=int, help="stop after this many")
    command.add_argument("--seed", type=int, help="the first seed, which is otherwise fresh")
    command.set_defaults(run=run_simulation)
    command = commands.add_parser("diagrams", help="redraw docs/protocol.md from the tables")
    command.set_defaults(run=lambda args, pool: diagrams.PAGE.write_text(diagrams.redrawn()))
    args = parser.parse_args()
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(args.jobs) as pool:
        args.run(args, pool)


main()
