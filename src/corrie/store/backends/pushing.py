"""Keeping a broker's troubles away from the producer.

A broker that is down would cost every cycle a timeout. So news is sent from a thread, which a cycle
waits for only while sending is quick. If news piles up, only the newest is sent.
"""

from __future__ import annotations

import logging
import threading
from collections import deque

from corrie.runtime.background import Background
from corrie.runtime.masking import cause_of
from corrie.runtime.process import Process
from corrie.store.backends.announcer import Announcer, Callback, Stop
from corrie.store.format.announcement import Announcement

_log = logging.getLogger("corrie.store")

_QUICK_SECONDS = 0.25
_LAST_NEWS_SECONDS = 5.0


class Pusher:
    def __init__(self, announcer: Announcer) -> None:
        self._announcer = announcer
        self._process = Process()
        self._waiting: deque[tuple[Announcement, threading.Event]] = deque(maxlen=1)
        self._is_quick = True
        self._sender: Background | None = None

    def announce(self, announcement: Announcement) -> None:
        sent = threading.Event()
        self._waiting.append((announcement, sent))
        self._sender = self._sender or Background("push", self._send)
        self._sender.wake()
        if self._is_quick and not sent.wait(_QUICK_SECONDS):
            self._is_quick = False

    def listen(self, callback: Callback) -> Stop:
        return self._announcer.listen(callback)

    def close(self) -> None:
        if self._sender is not None:
            self._sender.stop(_LAST_NEWS_SECONDS)
        elif self._process.is_current:
            self._announcer.close()

    def _send(self, thread: Background) -> None:
        try:
            while self._waiting or thread.pause(None) or self._waiting:
                if self._waiting:
                    announcement, sent = self._waiting.pop()
                    self._is_quick = push(self._announcer, announcement)
                    sent.set()
        finally:
            self._announcer.close()


def push(announcer: Announcer, announcement: Announcement) -> bool:
    """Says whether it worked. A failure is only logged, as consumers also poll."""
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
