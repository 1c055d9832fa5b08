"""`rocketmq://proxy:8081/topic#dataset`: an announcer on RocketMQ 5.

Datasets share a topic, and each has its own tag. The client cannot broadcast, so each listener has
a consumer group to itself. A broker never forgets a group, so the listeners of a host take numbered
ones, and use them again. The client runs in a child process; `rocketmq_process.py` says why.
"""

from __future__ import annotations

import importlib.util
import itertools
import math
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from hashlib import sha256
from multiprocessing.connection import Pipe
from pathlib import Path

from corrie.errors import StoreError, UsageError
from corrie.runtime import env
from corrie.runtime.filelock import FileLock
from corrie.runtime.process import Process
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement

if importlib.util.find_spec("rocketmq") is None:
    raise ModuleNotFoundError(name="rocketmq")

_PORT = 8081
_NAME = re.compile(r"[\w-]{1,100}", re.ASCII)
_START_SECONDS = 30
"""How long the child may take beyond the timeout, since it has much to import."""
_LONG_POLL_SECONDS = 30
"""For so long, the last receive of a listener that has gone can still take its group's messages."""


class RocketAnnouncer:
    def __init__(self, url: str) -> None:
        address = Address(url)
        self.url = address.url
        self._proxy = host, port = address.host_and_port(_PORT)
        topic, dataset = address.path[1:] or "corrie", address.checked_dataset(required=False)
        self._groups = address.take("group") or _default_groups(topic, dataset)
        self._timeout_seconds = address.timeout_seconds
        self._settings = {
            "endpoint": f"{host}:{port}",
            "user": address.user,
            "password": address.password,
            "namespace": address.take("namespace") or "",
            "tls": address.take_flag("tls"),
            "timeout_seconds": math.ceil(address.timeout_seconds),
            "topic": topic,
            "tag": f"corrie:{dataset}",
        }
        if address.options:
            raise UsageError(
                f"{self.url} has no option {min(address.options)!r}; "
                "there is group, namespace, timeout, tls"
            )
        if not (_NAME.fullmatch(topic) and _NAME.fullmatch(self._groups)):
            raise UsageError(
                f"the topic and group= in {self.url} are up to 100 letters, digits, _ and -"
            )
        if ":" in host:
            raise UsageError(f"RocketMQ's client cannot read {self.url}; give the host's name")
        self._producer: _Client | None = None

    def announce(self, announcement: Announcement) -> None:
        if self._producer is None or self._producer.has_replied(0):  # Unasked, it reports its end.
            self.close()
            self._producer = self._start(self._settings)
        try:
            # Metadata can be any size, and a listener reads the store anyway.
            self._producer.call(replace(announcement, metadata={}).encode())
        except BaseException:
            self.close()
            raise

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close()

    def _messages(self) -> listening.Messages:
        with (
            closing(_Group(self._groups)) as group,
            closing(self._start({**self._settings, "group": group.name})) as consumer,
        ):
            while True:
                group.mark_as_used()
                yield None
                while consumer.has_replied(listening.TICK_SECONDS):
                    group.mark_as_used()
                    yield consumer.reply()

    def _start(self, settings: Mapping[str, object]) -> _Client:
        # Otherwise each try during an outage would cost the start of a process.
        socket.create_connection(self._proxy, self._timeout_seconds).close()
        client = _Client(self._timeout_seconds + _START_SECONDS)
        try:
            client.call({**settings, "pid": os.getpid()})
        except BaseException:
            client.close()
            raise
        return client


class _Client:
    """The child process."""

    def __init__(self, patience_seconds: float) -> None:
        self._patience_seconds, self._owner = patience_seconds, Process()
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("rocketmq_process.py")],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C must not end it before the last announcement.
            )

    def call(self, request: object) -> None:
        self._connection.send(request)
        if not self.has_replied(self._patience_seconds):
            raise StoreError(f"RocketMQ's client is silent for {self._patience_seconds:g} s")
        self.reply()

    def has_replied(self, seconds: float) -> bool:
        return self._connection.poll(seconds)

    def reply(self) -> bytes | None:
        try:
            reply: bytes | str | None = self._connection.recv()
        except EOFError:
            reply = "its process has ended"
        if isinstance(reply, str):
            raise StoreError(f"RocketMQ's client says: {reply}")
        return reply

    def close(self) -> None:
        self._connection.close()
        if self._owner.is_current:
            self._child.kill()
            self._child.wait()


class _Group:
    """The first of the numbered groups that no listener on this host has, or has just had."""

    def __init__(self, stem: str) -> None:
        for number in itertools.count():
            self.name = f"{stem}-{number}"
            self._path = os.path.join(tempfile.gettempdir(), f"corrie-{os.getuid()}-{self.name}")
            with suppress(FileNotFoundError):
                if abs(env.time() - os.stat(self._path).st_mtime) < _LONG_POLL_SECONDS:
                    continue
            if (lock := FileLock.take(self._path)) is not None:
                self._lock = lock
                break
        os.utime(self._path, (0, 0))  # It is free at once, if the subscription fails.

    def mark_as_used(self) -> None:
        os.utime(self._path)

    def close(self) -> None:
        self._lock.release()


def _default_groups(topic: str, dataset: str) -> str:
    host = re.sub(r"[^A-Za-z0-9-]", "_", socket.gethostname())[:70]
    return f"corrie-{host}-{sha256(f'{os.getuid()} {topic} {dataset}'.encode()).hexdigest()[:12]}"
