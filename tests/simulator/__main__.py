"""Runs the simulator on many seeds, or shows each step of one."""

import argparse
import gc
import logging
import os
import secrets
import sys
import time

from tests.simulator.bugs import BUGS, plant
from tests.simulator.simulation import simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", help="the first; by default a fresh one")
    parser.add_argument("--count", type=int, default=1, help="stops sooner at a failure")
    parser.add_argument("--trace", action="store_true", help="print each step")
    parser.add_argument("--digests", action="store_true", help="print a digest of each trace")
    parser.add_argument("--bug", choices=BUGS, help="plant this bug first")
    arguments = parser.parse_args()
    first = secrets.randbelow(10**9) if arguments.seed is None else arguments.seed
    if arguments.bug:
        plant(arguments.bug)
    logging.logThreads = False  # It would look for real threads.
    gc.disable()  # A finalizer must not run in the middle of another seed.
    start, steps = time.process_time(), 0
    for seed in range(first, first + arguments.count):
        outcome = simulate(seed)
        steps += len(outcome.trace)
        if arguments.trace:
            print("\n".join(outcome.lines()))
        if arguments.digests:
            print(seed, outcome.digest())
        if outcome.failure:
            print(f"{outcome.failure}seed {seed} fails; see {parser.prog} {seed} --trace")
            return 1
        gc.collect()
        gc.freeze()
    seconds = time.process_time() - start
    print(f"{arguments.count:,} seeds from {first} pass: {steps:,} steps in {seconds:.0f} s")
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # What the crashed processes left open must not be closed at exit.
