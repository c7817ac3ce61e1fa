"""`python -m tests.programs`: check programs from fresh seeds, and print each that differs as a test."""

import argparse
import gc
import logging
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from .chats import generate_chat
from .check import check
from .generate import generate
from .mistakes import generate_mistake
from .play import Difference
from .shrink import report, shrink


def one(seed, make, shrinks):
    try:
        return check(program := make(seed)), None, None
    except Difference as difference:
        found = shrink(program, difference) if shrinks else (program, difference)
        return Counter(), difference.args[0], report(seed, *found)
    except Exception as error:
        return Counter(), "not judged", f"def test_seed_{seed}():\n    # {error!r}\n    check({make(seed)!r})\n"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first (a fresh one)")
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--mistakes", action="store_true", help="put a newcomer's mistake in each")
    parser.add_argument("--chats", action="store_true", help="make agents that have only the one line")
    parser.add_argument("--no-shrink", action="store_true")
    args = parser.parse_args()
    logging.disable()
    gc.freeze()
    gc.set_threshold(50_000)
    print(f"{args.programs:,} programs from seed {args.seed}", flush=True)
    began, counts, differences = time.monotonic(), Counter(), Counter()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        seeds = range(args.seed, args.seed + args.programs)
        make = generate_chat if args.chats else generate_mistake if args.mistakes else generate
        each = partial(one, make=make, shrinks=not args.no_shrink)
        for happened, kind, test in pool.map(each, seeds, chunksize=10):
            counts += happened
            if kind:
                differences[kind] += 1
                print(test, flush=True)
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items())))
    print(f"{differences.total()} differ {dict(differences)}, in {time.monotonic() - began:.0f} s")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
