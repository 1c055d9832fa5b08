"""Calling subscribers with each change.

A subscriber's calls never overlap, and each call's `old` is the `new` of its previous one. It has
no queue: when it is slow it skips versions, and so holds two old states at most. While the consumer
follows, each subscriber has its own thread for as long as it has work, so none delays another.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

from corrie.consumer.refresh.threads import Threads
from corrie.engine.state import State
from corrie.engine.tables.lookup import Latest
from corrie.runtime import env
from corrie.runtime.callbacks import logging_errors

log = logging.getLogger("corrie.consumer")

Subscriber: TypeAlias = Callable[[State, State], object]


class Subscription:
    """Calls go on until `cancel`, the end of its `with` block, or the consumer's `close`."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self._cancel = cancel

    def cancel(self) -> None:
        """A call that has begun runs to its end."""
        self._cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cancel()


@dataclass(eq=False)
class _Entry:
    callback: Subscriber
    seen: State | None
    is_busy: bool = False


class Subscribers:
    def __init__(self, threads: Threads, latest: Latest, *, in_background: bool) -> None:
        self._in_background = in_background
        self._threads = threads
        self._latest = latest
        self._all: list[_Entry] = []

    def add(self, callback: Subscriber) -> Subscription:
        with self._threads.lock:
            entry = _Entry(callback, self._latest.state)
            self._all.append(entry)
        return Subscription(partial(self._remove, entry))

    def _remove(self, entry: _Entry) -> None:
        with self._threads.lock:
            if entry in self._all:
                self._all.remove(entry)
            entry.seen = None

    def clear(self) -> None:
        for entry in list(self._all):
            self._remove(entry)

    def after_fork(self) -> None:
        for entry in self._all:
            entry.is_busy = False

    def notify(self) -> None:
        for entry in list(self._all):
            with self._threads.lock:
                if entry.is_busy or not self._is_behind(entry):
                    continue
                entry.is_busy = True
            try:
                if self._in_background:
                    env.start_task("subscriber", partial(self._catch_up, entry))
                else:
                    self._catch_up(entry)
            except BaseException:
                entry.is_busy = False
                raise

    def forget_merged(self) -> None:
        """Lets go of the states that a merge has replaced. It calls no subscriber."""
        with self._threads.lock:
            for entry in self._all:
                self._is_behind(entry)

    def _is_behind(self, entry: _Entry) -> bool:
        seen, state = entry.seen, self._latest.state
        if entry not in self._all or state is None:
            return False
        if seen is None or (seen.version, seen.state_tag) == (state.version, state.state_tag):
            # The first load is no change, and nor is a merge, whose input can now be freed.
            entry.seen = state
            return False
        return True

    def _catch_up(self, entry: _Entry) -> None:
        while True:
            with self._threads.lock:
                if not self._is_behind(entry):
                    entry.is_busy = False
                    return
                old, new = entry.seen, self._latest.state
                assert old is not None and new is not None
                entry.seen = new
            callback = entry.callback
            with logging_errors(
                log, "the subscriber %r failed on version %d", callback, new.version
            ):
                callback(old, new)
