"""Sending announcements in the background, so that a broker's outage does not slow the producer.

A broker that is down would otherwise cost every cycle a timeout. A cycle waits briefly for its
announcement to be sent, but not after a send that was slow or failed. If announcements pile up,
only the newest is sent.
"""

from __future__ import annotations

import logging
import math
import threading
from collections import deque

from corrie.runtime import env
from corrie.runtime.masking import cause_of
from corrie.runtime.process import Process
from corrie.store.backends.announcer import Announcer, Callback, Stop
from corrie.store.format.announcement import Announcement

_log = logging.getLogger("corrie.store")

_QUICK_SECONDS = 0.25
_CLOSE_SECONDS = 5.0


class AnnouncementSender:
    """Wraps an announcer, and closes it once the last announcement has been sent."""

    def __init__(self, announcer: Announcer) -> None:
        self._announcer = announcer
        self._process = Process()
        self._waiting: deque[tuple[Announcement, threading.Event]] = deque(maxlen=1)
        self._is_quick = True
        self._is_closed = False
        self._loop: env.Loop | None = None

    def announce(self, announcement: Announcement) -> None:
        sent = threading.Event()
        self._waiting.append((announcement, sent))
        self._loop = self._loop or env.start_loop("push", self._step, math.inf)
        self._loop.wake()
        if self._is_quick and not sent.wait(_QUICK_SECONDS):
            self._is_quick = False

    def listen(self, callback: Callback) -> Stop:
        return self._announcer.listen(callback)

    def close(self) -> None:
        if self._loop is None:
            if self._process.is_current:
                self._announcer.close()
        elif not self._is_closed:
            self._is_closed = True
            self._loop.wake()
            self._loop.join(_CLOSE_SECONDS)

    def _step(self) -> float | None:
        # The flag is read first, so that an announcement made just before `close` is still sent.
        is_closed = self._is_closed
        if self._waiting:
            announcement, sent = self._waiting.pop()
            self._is_quick = try_announce(self._announcer, announcement)
            sent.set()
        if is_closed:
            self._announcer.close()
            return None
        return math.inf


def try_announce(announcer: Announcer, announcement: Announcement) -> bool:
    """Returns whether it was sent. A failure is only logged, since consumers also poll."""
    try:
        announcer.announce(announcement)
    except Exception as error:
        _log.warning(
            "version %d was not pushed, so consumers will find it when they poll: %s",
            announcement.version,
            cause_of(error),
        )
        return False
    return True
