"""The loop that listens to a broker, and subscribes again whenever the connection is lost."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeAlias

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.runtime.backoff import Backoff
from corrie.runtime.masking import cause_of
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement

_log = logging.getLogger("corrie.store")

TICK_SECONDS = 0.2
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 5.0
_STEADY_SECONDS = 2.0
"""How long a subscription must last to count as a recovery. A broker may revoke it at once."""

Messages: TypeAlias = Generator[bytes | None]
"""Yields `None` once subscribed, then each message, and `None` after each tick without one."""


def listen(url: str, subscribe: Callable[[], Messages], callback: Callback) -> Stop:
    """Returns at once, since a broker that is down must not keep a consumer from starting."""
    return _Listener(url, subscribe, callback).stop


class _Listener:
    def __init__(self, url: str, subscribe: Callable[[], Messages], callback: Callback) -> None:
        self._url = url
        self._subscribe = subscribe
        self._callback = callback
        self._messages: Messages | None = None
        self._subscribed_at = 0.0
        self._backoff = Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
        self._is_failing = False
        self._is_stopped = False
        self._loop = env.start_loop("listener", self._step)

    def stop(self) -> None:
        """The loop unsubscribes, since a client may be used only by the thread that made it."""
        if not self._is_stopped:
            self._is_stopped = True
            self._loop.wake()
            self._loop.join(2 * TICK_SECONDS)

    def _step(self) -> float | None:
        if self._is_stopped:
            self._unsubscribe()
            return None
        try:
            self._receive()
        except Exception as error:
            self._unsubscribe()
            if not self._is_failing and not self._is_stopped:
                _log.warning(
                    "no announcements from %s, so relying on polling: %s",
                    self._url,
                    cause_of(error),
                )
            self._is_failing = True
            return self._backoff.after_failure()
        if self._is_failing and env.monotonic() - self._subscribed_at >= _STEADY_SECONDS:
            _log.info("announcements from %s have resumed", self._url)
            self._is_failing = False
            self._backoff.reset()
        return 0

    def _receive(self) -> None:
        """Subscribes, or waits up to one tick for a message."""
        if self._messages is None:
            self._messages = self._subscribe()
            next(self._messages)
            self._subscribed_at = env.monotonic()
            # Anything may have been announced before the subscription began.
            self._deliver(None)
        elif (message := next(self._messages)) is not None:
            self._deliver(_decode(message))

    def _deliver(self, announcement: Announcement | None) -> None:
        if not self._is_stopped:
            self._callback(announcement)

    def _unsubscribe(self) -> None:
        messages, self._messages = self._messages, None
        if messages is not None:
            with suppress(Exception):  # The connection may be broken already.
                messages.close()


def _decode(message: bytes) -> Announcement | None:
    try:
        return Announcement.decode(message)
    except StoreError:
        return None
