"""Calling subscribers with each change.

A subscriber's calls never overlap, and each call's `old` is the `new` of its previous one. It has
no queue: when it is slow it skips versions, and so holds two old states at most. While the consumer
follows, each subscriber has its own thread for as long as it has work, so none delays another.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Self, TypeAlias

from corrie.consumer.refresh.threads import Runtime
from corrie.engine.state import State
from corrie.engine.tables.lookup import Latest
from corrie.runtime.callbacks import logging_errors

log = logging.getLogger("corrie.consumer")

Subscriber: TypeAlias = Callable[[State, State], object]


class Subscription:
    """Calls go on until `cancel`, the end of its `with` block, or the consumer's `close`."""

    def __init__(self, owner: Subscribers, callback: Subscriber, seen: State | None) -> None:
        self._owner = owner
        self._callback = callback
        self._seen = seen
        self._is_busy = False

    def cancel(self) -> None:
        """A call that has begun runs to its end."""
        self._owner.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.cancel()


class Subscribers:
    def __init__(self, runtime: Runtime, latest: Latest) -> None:
        self._runtime = runtime
        self._latest = latest
        self._all: list[Subscription] = []

    def add(self, callback: Subscriber) -> Subscription:
        with self._runtime.lock:
            subscription = Subscription(self, callback, self._latest.state)
            self._all.append(subscription)
        return subscription

    def remove(self, subscription: Subscription) -> None:
        with self._runtime.lock:
            if subscription in self._all:
                self._all.remove(subscription)
            subscription._seen = None

    def clear(self) -> None:
        for subscription in list(self._all):
            self.remove(subscription)

    def after_fork(self) -> None:
        for subscription in self._all:
            subscription._is_busy = False

    def notify(self) -> None:
        for subscription in list(self._all):
            with self._runtime.lock:
                if subscription._is_busy or not self._is_behind(subscription):
                    continue
                subscription._is_busy = True
            try:
                if self._runtime.follows:
                    self._runtime.spawn("subscriber", partial(self._catch_up, subscription))
                else:
                    self._catch_up(subscription)
            except BaseException:
                subscription._is_busy = False
                raise

    def _is_behind(self, subscription: Subscription) -> bool:
        seen, state = subscription._seen, self._latest.state
        if subscription not in self._all or state is None:
            return False
        if seen is None or (seen.version, seen.state_tag) == (state.version, state.state_tag):
            # The first load is no change, and nor is a merge, whose input can now be freed.
            subscription._seen = state
            return False
        return True

    def _catch_up(self, subscription: Subscription) -> None:
        while True:
            with self._runtime.lock:
                if not self._is_behind(subscription):
                    subscription._is_busy = False
                    return
                old, new = subscription._seen, self._latest.state
                assert old is not None and new is not None
                subscription._seen = new
            callback = subscription._callback
            with logging_errors(
                log, "the subscriber %r failed on version %d", callback, new.version
            ):
                callback(old, new)
