"""The thread that listens to a broker, and subscribes again whenever it loses it."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TypeAlias

from corrie.errors import StoreError
from corrie.runtime.background import Background
from corrie.runtime.masking import cause_of
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement

_log = logging.getLogger("corrie.store")
_random = random.SystemRandom()

TICK_SECONDS = 0.2
_FIRST_RETRY_SECONDS = 0.1
_LAST_RETRY_SECONDS = 5.0
_STEADY_SECONDS = 2.0
"""A broker may take a subscription and refuse it a moment later, which is no recovery."""

Messages: TypeAlias = Generator[bytes | None]
"""`None` once it has subscribed; then each message, and `None` after each tick without one."""


def listen(url: str, subscribe: Callable[[], Messages], callback: Callback) -> Stop:
    """Returns at once: a broker that is down must not keep a consumer from starting."""

    def work(thread: Background) -> None:
        retry_seconds = 0.0
        while thread.pause(_random.uniform(retry_seconds / 2, retry_seconds)):
            try:
                with closing(subscribe()) as messages:
                    next(messages)
                    steady = time.monotonic() + _STEADY_SECONDS
                    for _ in _relay(messages, callback, thread):
                        if retry_seconds and time.monotonic() >= steady:
                            _log.info("news from %s comes again", url)
                            retry_seconds = 0.0
            except Exception as error:
                if not retry_seconds and not thread.is_stopped:
                    _log.warning("no news from %s, so polling must do: %s", url, cause_of(error))
            retry_seconds = min(2 * retry_seconds or _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)

    thread = Background("listener", work)
    return lambda: thread.stop(2 * TICK_SECONDS)


def _relay(messages: Messages, callback: Callback, thread: Background) -> Iterator[None]:
    """Yields after each message and each tick."""
    if not thread.is_stopped:
        callback(None)  # Anything may have been announced before the subscription began.
    for message in messages:
        if thread.is_stopped:
            return
        if message is not None:
            callback(_decode(message))
        yield


def _decode(message: bytes) -> Announcement | None:
    try:
        return Announcement.decode(message)
    except StoreError:
        return None
