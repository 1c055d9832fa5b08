"""The simulator in tests/simulator/, which needs a process to itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rounds import SEED, rounds
from tests.simulator.bugs import BUGS


def simulate(*arguments, **environ):
    command = [sys.executable, "-m", "tests.simulator", *map(str, arguments)]
    root, environ = Path(__file__).parents[1], os.environ | environ
    return subprocess.run(command, cwd=root, env=environ, capture_output=True, text=True)


@pytest.mark.soak
@pytest.mark.timeout(rounds(300, 3600))
@pytest.mark.parametrize("half", [0, 1])
def test_no_promise_is_broken(half):
    count = rounds(48, 10_000)
    run = simulate(SEED + half * count, "--count", count)
    assert run.returncode == 0, run.stdout + run.stderr


def test_a_seed_replays_exactly_whatever_ran_before_it():
    later = simulate(4, "--count", 4, "--digests", PYTHONHASHSEED="1").stdout.splitlines()[:4]
    both = simulate(0, "--count", 8, "--digests", PYTHONHASHSEED="2").stdout.splitlines()[:8]
    assert both[4:] == later
    assert len({line.split()[1] for line in both}) == 8


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found(bug):
    run = simulate(0, "--count", 1000, "--bug", bug)
    assert run.returncode == 1 and " fails; see " in run.stdout, run.stdout + run.stderr
    # Any other error would more likely be the planting's own.
    assert re.search(r"^\S*(Violation|StoreError): ", run.stdout, re.MULTILINE), run.stdout
