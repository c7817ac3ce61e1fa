"""The checker's commands: `python -m tests.protocol --help`, from the top of a clone."""

import argparse
import gc
import itertools
import math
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

BATCH = 100


def _search_one(deeper, name):
    try:
        return name, search(SCENARIOS[name], deeper).states
    except Counterexample as found:
        return name, str(found)


def _simulate_one(seed):
    try:
        run = simulate(seed)
    except Counterexample as found:
        return str(found)
    return run.faults, run.is_excused


def _verdict(failures, covered):
    """Both commands go on after a failure, so that one long run shows them all."""
    print(f"\n{failures} failures" if failures else "\nNo invariant is broken", f"in {covered}.")
    return int(failures > 0)


def run_search(args, pool):
    names, total, failures = [name for name in SCENARIOS if re.search(args.only, name)], 0, 0
    if not names:
        sys.exit(f"No scenario matches {args.only.pattern!r}. They are in tests/protocol/scenarios.py.")
    for name, result in pool.imap_unordered(partial(_search_one, args.deeper), names):
        is_failure = isinstance(result, str)
        total, failures = total + (0 if is_failure else result), failures + is_failure
        print(result if is_failure else f"{name}: {result:,} states", flush=True)
    return _verdict(failures, f"{len(names)} scenarios and {total:,} states")


def run_simulation(args, pool):
    first = random.randrange(10**12) if args.seed is None else args.seed
    deadline = time.monotonic() + 60 * (args.minutes or math.inf)
    seeds = itertools.count(first) if args.minutes or args.faults else iter([first])
    faults, count, excused, failures = Counter(), 0, 0, 0
    while time.monotonic() < deadline and faults.total() < (args.faults or math.inf):
        if not (batch := list(itertools.islice(seeds, BATCH))):
            break
        for result in pool.map(_simulate_one, batch, chunksize=5):
            count += 1
            if isinstance(result, str):
                failures += 1
                print(f"\n{result}", flush=True)
            else:
                faults, excused = faults + result[0], excused + result[1]
        print(f"\r{faults.total():,} faults so far", end="", file=sys.stderr, flush=True)
    print("", *(f"{number:10,} {kind}" for kind, number in faults.most_common()), sep="\n")
    print(f"{excused:,} histories met a stated exception.")
    return _verdict(failures, f"{count:,} histories from seed {first}, with {faults.total():,} faults")


def redraw(args, pool):
    diagrams.PAGE.write_text(diagrams.redrawn())


def _at_least(least, kind=int):
    def number(text):
        if kind(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return kind(text)

    return number


def _pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.protocol")
    parser.add_argument("--jobs", type=_at_least(1), default=os.cpu_count(), help="how many processes")
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("search", help="try every schedule of each scenario")
    command.add_argument(
        "--deeper", type=_at_least(0), default=0, help="how many disturbances more than the tests allow"
    )
    command.add_argument("--only", type=_pattern, default="", metavar="REGEX", help="the scenarios' names")
    command.set_defaults(run=run_search)
    command = commands.add_parser("simulate", help="run random histories; with no limit, just one")
    command.add_argument("--minutes", type=_at_least(0.01, float), help="stop after this long")
    command.add_argument("--faults", type=_at_least(1), help="stop once this many are reached")
    command.add_argument("--seed", type=int, help="the first seed, which is otherwise fresh")
    command.set_defaults(run=run_simulation)
    command = commands.add_parser("diagrams", help="redraw docs/internals/state-machines.md from the tables")
    command.set_defaults(run=redraw)
    args = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)  # collecting as often as usual only slows it
    with multiprocessing.get_context("fork").Pool(args.jobs) as pool:
        return args.run(args, pool)


sys.exit(main())
