"""Damage, concurrent readers, and memory over many updates."""

import gc
import logging
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import corrie
from corrie import Consumer
from tests.consumer.stores import Item, content, overwrite, put
from tests.rounds import rounds

pytestmark = pytest.mark.slow

# In a process of its own, so that only the consumer's memory counts.
MEASURES_ITSELF = """
import gc, sys
import corrie

consumer = corrie.Consumer(sys.argv[1], version=int(sys.stdin.readline()))
live = consumer.table("Item")
consumer.subscribe(lambda old, new: new.diff(old)["Item"])
for count, version in enumerate(sys.stdin, 1):
    consumer.refresh(to=int(version))
    live[7].label
    if count % int(sys.argv[2]) == 0:
        gc.collect()
        resident = int(open("/proc/self/statm").read().split()[1]) * 4096
        print(resident, sys.getallocatedblocks(), sum(consumer.metrics().bytes.values()))
"""


@pytest.mark.soak
@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_no_flip_or_truncation_ever_serves_a_wrong_value(link, start, compression, caplog):
    caplog.set_level(logging.ERROR)
    chance = random.Random(1)
    producer = start(size=30, compression=compression)
    truth = {producer.version: content(producer.state)}
    for number in range(3):
        version = put(producer, Item(number, f"edit {number}", 2**40))
        truth[version] = content(producer.state)
    versions, names = list(truth), [entry.name for entry in link.store.list("")]
    names.remove("announced.version")
    refused = 0
    for _ in range(rounds(200, 1000)):
        name = chance.choice(names)
        sound = link.store.read(name).data
        damaged = bytearray(sound)
        if chance.random() < 0.75:
            damaged[chance.randrange(len(sound))] ^= 1 << chance.randrange(8)
        else:
            del damaged[chance.randrange(len(sound)) :]
        overwrite(link.store, name, damaged)
        consumer = None
        for version in [versions[0], versions[-1], *versions[-2::-1]]:
            try:
                consumer = consumer or Consumer(link, version=version)
                assert consumer.refresh(to=version).version == version
            except corrie.BlobError:
                refused += 1
            if consumer is not None:
                assert content(consumer.state) == truth[consumer.version]
        overwrite(link.store, name, sound)
    assert refused > 50


@pytest.mark.soak
def test_eight_readers_never_see_a_mixed_state(link, start):
    producer, chance = start(size=20), random.Random(2)
    consumer = Consumer(link.store)
    live, stop, sums, seen = consumer.table(Item), threading.Event(), set(), set()

    def read():
        while not stop.is_set():
            try:
                state = consumer.state
                sums.add(sum(state[Item][key].count for key in range(20)))
                sums.add(sum(item.count for item in live.get_many(range(20))))
                sums.add(sum(item.count for item in live.values()))
                seen.add(state.version)
            except Exception as error:
                sums.add(repr(error))
            time.sleep(0.0005)

    readers = [threading.Thread(target=read) for _ in range(8)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for reader in readers:
            reader.start()
        for number in range(count := rounds(150, 2000)):
            giver, taker = producer.state[Item].get_many(chance.sample(range(20), 2))
            version = put(
                producer,
                Item(giver.id, f"gave {number}", giver.count - number),
                Item(taker.id, f"took {number}", taker.count + number),
            )
            consumer.wait_for(version, timeout=30)
    finally:
        stop.set()
        for reader in readers:
            reader.join()
        sys.setswitchinterval(interval)
        consumer.close()
    assert sums == {0}
    assert len(seen) > count / 4


@pytest.mark.soak
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")
def test_memory_is_flat_over_many_updates(link, start, tmp_path):
    producer, chance, count = start(size=500), random.Random(3), rounds(800, 20_000)
    versions = [producer.version]
    for number in range(count):
        versions.append(put(producer, Item(chance.randrange(500), f"{number:0200}", number)))
    for entry in link.store.list(""):
        if not entry.name.startswith(("header", "reversedelta")):
            (tmp_path / entry.name).write_bytes(link.store.read(entry.name).data)
    (tmp_path / f"header-{versions[0]}").write_bytes(link.store.read(f"header-{versions[0]}").data)
    output = subprocess.check_output(
        [sys.executable, "-c", MEASURES_ITSELF, tmp_path, str(count // 4)],
        input="\n".join(map(str, versions)).encode(),
    )
    _, early, _, late = ([*map(int, line.split())] for line in output.splitlines())
    assert late[0] - early[0] < 1 << 20
    assert late[1] - early[1] < count / 4
    assert late[2] < 2 * early[2]


def test_a_replaced_state_is_freed_without_the_garbage_collector(link, producer):
    consumer = Consumer(link, follow=False)
    consumer.subscribe(lambda old, new: new.diff(old)[Item])
    gc.disable()
    try:
        for number in range(5):
            put(producer, Item(1, "x", number))
            assert consumer.refresh()[Item][1].count == number
        assert consumer.status().old_versions == ()
    finally:
        gc.enable()
