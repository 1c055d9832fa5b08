"""The data and the small functions that the suites share."""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from corrie.engine.state import State
from corrie.errors import StoreError
from corrie.producer import Producer
from corrie.schema.markers import record
from corrie.store.protocols import BlobStore

TIMEOUT_SECONDS = 60.0
POLL_SECONDS = 0.05
NEVER_SECONDS = 3600.0


@record(key="id")
@dataclass
class Item:
    id: int
    label: str


def put_item(producer: Producer, item_id: int, label: str = "") -> int:
    with producer.update() as update:
        update.put(Item(item_id, label))
    assert update.version is not None
    return update.version


def labels(state: State) -> dict[int, str]:
    return {item.id: item.label for item in state[Item].values()}


def put(store: BlobStore, name: str, data: bytes) -> None:
    with store.create(name) as stream:
        stream.write(data)


def get(store: BlobStore, name: str) -> bytes:
    stream = store.open(name)
    assert stream is not None, f"{name} is absent"
    with stream:
        return stream.read()


def eventually(test: Callable[[], object]) -> None:
    """Waits until `test` gives something true, and not a `StoreError`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(StoreError):
            if test():
                return
        time.sleep(POLL_SECONDS)
    assert test(), f"still not so after {TIMEOUT_SECONDS:g} s"


@contextmanager
def in_child(work: Callable[[], object]) -> Iterator[None]:
    """Runs `work` in a forked child beside the block, and fails if it does, or hangs."""
    if (child := os.fork()) == 0:
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(int(TIMEOUT_SECONDS))
            work()
            code = 0
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(code)
    try:
        yield
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitpid(child, 0)[1]
    assert status == 0, f"the forked child ended with {os.waitstatus_to_exitcode(status)}"
