import gc
import os
import random
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from tests.producer.chains import (
    assert_java_agrees,
    assert_no_fork,
    assert_sound,
    edition,
    label_of,
)
from tests.producer.movies import Movie, fresh
from tests.rounds import rounds

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]

# One interpreter forks a producer for each line that it reads, which saves starting 200 of them.
VICTIMS = """
import itertools, os, sys
from corrie import Producer
from tests.producer.chains import Movie, edition

for line in sys.stdin:
    if (child := os.fork()) == 0:
        os.write(1, b"%d\\n" % os.getpid())
        with Producer(sys.argv[1], Movie, snapshot_every=4, heartbeat=0.01) as producer:
            for n in itertools.count():
                label = f"{line.strip()}.{n}"
                os.write(1, b"%d %s\\n" % (producer.publish(edition(label)), label.encode()))
    os.write(1, b"ended %d\\n" % os.waitpid(child, 0)[1])
"""


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_kill_9_at_random_moments_loses_no_version_and_tears_none(tmp_path, java_if_present):
    rng, served = random.Random(9), {}
    with Producer(tmp_path, Movie) as producer:
        served[producer.publish(edition("first"))] = "first"
    command = [sys.executable, "-c", VICTIMS, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with (
        subprocess.Popen(command, **pipes) as victims,
        Consumer(tmp_path, follow=False) as follower,
    ):
        for life in range(rounds(12, 200)):
            print(life, file=victims.stdin, flush=True)
            pid = int(victims.stdout.readline())
            try:
                # Most die in a later cycle, and the rest as they start or recover.
                lines = [victims.stdout.readline()] if life % 4 else []
                follower.refresh()
                served[follower.state.version] = label_of(follower.state)
                time.sleep(rng.random() * 0.02)
            finally:
                os.kill(pid, signal.SIGKILL)
            while not lines or not lines[-1].startswith("ended"):
                lines.append(victims.stdout.readline())
            assert lines.pop() == f"ended {signal.SIGKILL:d}\n"
            returned = {int(version): label for version, label in map(str.split, lines)}
            assert_no_fork(open_store(tmp_path))
            follower.refresh()
            state = fresh(tmp_path)
            assert follower.state.version == state.version >= max([*served, *returned])
            assert label_of(follower.state) == label_of(state)
            served |= {**returned, state.version: label_of(state)}

    with Producer(tmp_path, Movie) as producer:
        producer.publish(edition("last"))
    assert_sound(tmp_path, "last")
    assert list((tmp_path / "corrie/tmp").iterdir()) == []
    assert served.keys() <= {entry.version for entry in corrie.log(tmp_path)}
    assert {version: label_of(fresh(tmp_path, version)) for version in served} == served
    if java_if_present:
        assert_java_agrees(java_if_present, tmp_path)


# In a process of its own, where no other test's freed memory can hide growth.
UPDATES = """
import gc, itertools, random, sys
from corrie import Producer
from tests.producer.movies import Movie, movies

def measure():
    gc.collect()
    resident_pages = int(open("/proc/self/statm").read().split()[1])
    print(resident_pages * 4096, sys.getallocatedblocks())

rng, half = random.Random(1), int(sys.argv[1]) // 2
with Producer("memory://flat", Movie, keep=1, snapshot_every=20) as producer:
    producer.publish(movies(300))
    for step in range(2 * half + 1):
        with producer.update() as update:
            for key in rng.sample(range(300), 10):
                update.put(Movie(key, f"{step} {key}".ljust(500)))
        if step in (half, 2 * half):
            measure()
"""


@pytest.mark.soak
@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux's /proc")
def test_a_producers_memory_stays_flat():
    command = [sys.executable, "-c", UPDATES, str(updates := rounds(1600, 20_000))]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    bytes_before, blocks_before, bytes_after, blocks_after = map(int, output.split())
    # The second half alone puts 5 kB of new text an update: 4 MB in the short run.
    assert bytes_after - bytes_before < 3 << 20
    assert blocks_after - blocks_before < min(updates // 2, 2000)


def test_old_states_are_freed_without_the_garbage_collector(tmp_path):
    with Producer(tmp_path, Movie, snapshot_every=99) as producer:
        producer.publish(edition("first"))
        old = weakref.ref(producer.state.data)
        gc.disable()
        try:
            for label in ("second", "third"):
                producer.publish(edition(label))
            assert old() is None
        finally:
            gc.enable()
