"""Interning on a second thread, behind the one that stages the input.

At most one batch is under way. Its drafts must not be touched until `wait` has returned.
"""

from __future__ import annotations

import threading
from concurrent import futures  # Its thread pool cannot be imported once Python is exiting.

from corrie.engine.base.resources import Resources
from corrie.engine.write.interning import flush
from corrie.engine.write.type_draft import TypeDraft

_BATCHES_ALONE = 4
"""A small input is done before a thread would pay."""


class InterningThread:
    def __init__(self, drafts: list[TypeDraft], resources: Resources) -> None:
        """`drafts` are in order, each after those that it refers to."""
        self._drafts = drafts
        self._resources = resources
        self._batches = 0
        self._thread: futures.ThreadPoolExecutor | None = None
        self._running: futures.Future[None] | None = None

    def intern(self, *, more_to_come: bool) -> None:
        """Takes all that is staged. With `more_to_come`, it may return before that is interned."""
        self.wait()
        for draft in self._drafts:
            draft.take_staged()
        self._batches += more_to_come
        is_long = more_to_come and self._batches > _BATCHES_ALONE
        if not (is_long and self._resources.thread_count > 1):
            with self._resources.in_use():
                flush(self._drafts)
            return
        self._thread = self._thread or futures.ThreadPoolExecutor(1, "corrie-intern")
        started = threading.Event()
        self._running = self._thread.submit(_flush, self._drafts, self._resources, started)
        # The other thread needs the GIL to begin, and staging objects never lets go of it.
        started.wait()

    def wait(self) -> None:
        if self._running is not None:
            self._running.result()
            self._running = None

    def close(self) -> None:
        """Waits for the batch under way, whatever becomes of it."""
        if self._thread is not None:
            self._thread.shutdown()


def _flush(drafts: list[TypeDraft], resources: Resources, started: threading.Event) -> None:
    with resources.in_use():
        started.set()
        flush(drafts)
