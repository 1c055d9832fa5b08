"""Interning on a second thread, behind the one that stages the input.

At most one batch is under way, and its leaves go first. If the staging thread is then ahead, it
looks up the leaves of the next batch. Nothing else may touch the drafts while a batch is under way.
"""

from __future__ import annotations

import threading
from concurrent import futures  # Its thread pool cannot be imported once Python is exiting.
from functools import cached_property

from corrie.engine.base.resources import Resources
from corrie.engine.write.interning import SharedFlush, flush
from corrie.engine.write.type_draft import TypeDraft
from corrie.schema.schemas import targets

_BATCHES_ALONE = 4
"""A small input is done before a thread would pay."""


class InterningThread:
    def __init__(self, drafts: list[TypeDraft], resources: Resources) -> None:
        """`drafts` are in order, each after those that it refers to."""
        self._drafts = drafts
        self._resources = resources
        self._batches = 0
        self._thread: futures.ThreadPoolExecutor | None = None
        self._running: tuple[SharedFlush, futures.Future[None]] | None = None

    def intern(self, *, more_to_come: bool) -> None:
        """Takes all that is staged. With `more_to_come`, it may return before that is interned."""
        if self._running is not None:
            shared, outcome = self._running
            shared.look_ahead()
            outcome.result()
            self._running = None
        for draft in self._drafts:
            draft.take_staged()
        self._batches += more_to_come
        is_long = more_to_come and self._batches > _BATCHES_ALONE
        if not (is_long and self._resources.thread_count > 1):
            with self._resources.in_use():
                flush(self._drafts)
            return
        self._thread = self._thread or futures.ThreadPoolExecutor(1, "corrie-intern")
        shared, started = SharedFlush(*self._leaves_and_others), threading.Event()
        self._running = shared, self._thread.submit(self._run, shared, started)
        # The other thread needs the GIL to begin, and staging objects never lets go of it.
        started.wait()

    def close(self) -> None:
        """Waits for the batch under way, whatever becomes of it."""
        if self._thread is not None:
            self._thread.shutdown()

    @cached_property
    def _leaves_and_others(self) -> tuple[list[TypeDraft], list[TypeDraft]]:
        leaves: list[TypeDraft] = []
        others: list[TypeDraft] = []
        for draft in self._drafts:
            is_leaf = draft.index.is_nested and not targets(draft.index.type.schema)
            (leaves if is_leaf else others).append(draft)
        return leaves, others

    def _run(self, shared: SharedFlush, started: threading.Event) -> None:
        with self._resources.in_use():
            started.set()
            shared.run()
