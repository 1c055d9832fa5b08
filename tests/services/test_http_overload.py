"""Eight processes send as fast as they can, while the collector is killed and started again."""

import os
import statistics
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.services.collectors import Collector, until
from tests.services.http_calls import config, figure
from tests.services.servers import free_port

EVENTS = 15_000_000 if os.environ.get("CORRIE_SOAK") == "1" else 1_200_000
CLIENTS = 8
IN_FLIGHT_MEGABYTES = 2 * 4 * CLIENTS
"""Each client's largest request, as it came and decoded. When all meet is a matter of chance."""

SENDER = """
import select, sys
from corrie.stream import Client

url, name = sys.argv[1:]
added = 0
with Client(url, max_bytes=4 << 20, on_full="wait") as client:
    while not select.select([sys.stdin], [], [], 0)[0]:
        client.add_all({"name": name, "n": added + n, "path": "/item/17"} for n in range(1, 1001))
        added += 1000
metrics = client.metrics()
print(added, metrics.sent, metrics.retries)
"""


def resident_megabytes(collector, events):
    """Sampled over so many events, from when each client has got through to this process."""

    def counts():
        return dict(collector.query("SELECT name, events FROM Total"))

    before = counts()
    until(lambda: sum(count > before.get(name, 0) for name, count in counts().items()) == CLIENTS)
    samples, start = [], sum(counts().values())
    for goal in range(start, start + events, events // 30):
        until(lambda goal=goal: sum(counts().values()) >= goal)
        samples.append(figure(collector.url, "process_resident_memory_bytes") / 2**20)
    return samples


@pytest.mark.soak
def test_memory_stays_flat_and_each_acknowledged_event_counts_once(tmp_path):
    text = config(listen=free_port(), top='publish = "store"')
    with Collector(tmp_path, text) as collector, ExitStack() as stack:
        senders = {}
        for name in map(str, range(CLIENTS)):
            command = [sys.executable, "-c", SENDER, collector.url, name]
            senders[name] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(senders[name])
            stack.callback(senders[name].kill)
        lives = [resident_megabytes(collector, EVENTS * 2 // 3)]
        collector.kill()
        lives.append(resident_megabytes(collector.start(), EVENTS // 3))
        for sender in senders.values():
            sender.stdin.close()
        reports = {name: list(map(int, it.stdout.read().split())) for name, it in senders.items()}
        collector.kill()
        counted = collector.query("SELECT name, events, total FROM Total ORDER BY name")

    print("events:", sum(events for _, events, _ in counted))
    for samples in lives:
        print("MiB:", *map(round, samples))
        third = len(samples) // 3
        middle, late = statistics.median(samples[third:-third]), statistics.median(samples[-third:])
        assert late < middle + IN_FLIGHT_MEGABYTES
        assert max(samples) < 250
    assert all(0 < added == sent for added, sent, _ in reports.values())
    assert any(retries for _, _, retries in reports.values())
    assert counted == [(name, n, n * (n + 1) // 2) for name, (n, _, _) in reports.items()]
