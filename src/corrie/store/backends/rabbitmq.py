"""`amqp://host:5672/vhost#dataset`: an announcer on RabbitMQ.

Each dataset has a fanout exchange, `corrie.DATASET`. Each listener has a queue that holds only the
newest message, and that goes with its connection.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pika
from pika.exceptions import AMQPError

from corrie.errors import StoreError
from corrie.store.address import Address
from corrie.store.announcement import Announcement
from corrie.store.backends import listening
from corrie.store.background import Background
from corrie.store.protocols import Callback, Stop


class RabbitAnnouncer:
    def __init__(self, url: str) -> None:
        address = Address(url)
        self.url = address.url
        self._exchange = f"corrie.{address.checked_dataset(required=False)}"
        self._parameters = _parameters(address)
        self._lock = threading.Lock()
        """pika's connections are for one thread at a time."""
        self._channel: Any = None
        self._pulse: Background | None = None

    def announce(self, announcement: Announcement) -> None:
        with self._lock, self._explaining():
            self._attend()
            if self._channel is None:
                self._channel = self._open()
                self._channel.confirm_delivery()
            self._channel.basic_publish(self._exchange, "", announcement.encode())
            self._pulse = self._pulse or Background("amqp", self._beat)

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        if self._pulse is not None:
            self._pulse.stop(wait_seconds=1)

    def _messages(self) -> listening.Messages:
        with self._explaining():
            channel = self._open()
            try:
                declared = channel.queue_declare("", exclusive=True, arguments={"x-max-length": 1})
                queue = declared.method.queue
                channel.queue_bind(queue, self._exchange)
                yield None
                for _, _, body in channel.consume(
                    queue, auto_ack=True, inactivity_timeout=listening.TICK_SECONDS
                ):
                    yield body
            finally:
                _hang_up(channel.connection)

    def _open(self) -> Any:
        connection = pika.BlockingConnection(self._parameters)
        try:
            channel = connection.channel()
            channel.exchange_declare(self._exchange, "fanout", durable=True)
        except BaseException:
            _hang_up(connection)
            raise
        return channel

    def _beat(self, thread: Background) -> None:
        """pika sends heartbeats only while it is called, and a producer may be idle for hours."""
        while thread.pause(self._parameters.heartbeat / 3):
            with self._lock:
                self._attend()
        with self._lock:
            if self._channel is not None:
                _hang_up(self._channel.connection)

    def _attend(self) -> None:
        """Lets pika do its chores, and forgets a channel that turns out to be closed."""
        if self._channel is not None:
            with suppress(AMQPError):
                self._channel.connection.process_data_events(0)
            if not self._channel.is_open:
                _hang_up(self._channel.connection)
                self._channel = None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Many of pika's errors have their text in the repr alone.
            raise StoreError(f"{self.url} gives {error!r}") from error


def _parameters(address: Address) -> Any:
    url = f"{address.scheme}://{address.hosts}{address.path}?{address.query}"
    parameters = pika.URLParameters(url)
    if address.user:
        parameters.credentials = pika.PlainCredentials(address.user, address.password or "")
    timeout = address.timeout_seconds
    parameters.socket_timeout = parameters.stack_timeout = timeout
    parameters.blocked_connection_timeout = timeout
    # Missed heartbeats are all that ends a call which the broker never answers.
    parameters.heartbeat = parameters.heartbeat or math.ceil(timeout)
    return parameters


def _hang_up(connection: Any) -> None:
    with suppress(AMQPError):
        connection.close()
