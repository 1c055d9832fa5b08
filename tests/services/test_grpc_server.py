"""The server under both tracing protocols. Its races are too rare to meet in a collector."""

import subprocess
import sys

from tests.services.collectors import PATIENCE_SECONDS

SERVES_AND_STOPS = """
import asyncio, gc, threading
from corrie.sources.live import rpc
from corrie.sources.live.listener import MAX_BODY, Listener

with rpc.serving(Listener("test", 0, None, None, None, MAX_BODY), None):
    while_serving = set(threading.enumerate())
rpc.on_loop(asyncio.sleep(0.1))
gc.collect()
print(sorted(it.name for it in while_serving if not it.is_alive()))
"""


def test_freeing_a_stopped_server_does_not_take_the_poller_from_under_the_loop():
    command = [sys.executable, "-c", SERVES_AND_STOPS]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (run.returncode, run.stdout, run.stderr) == (0, "[]\n", "")
