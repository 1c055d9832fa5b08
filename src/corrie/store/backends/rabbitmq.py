"""`amqp://host:5672/vhost#dataset`: an announcer on RabbitMQ.

Each dataset has a fanout exchange, `corrie.DATASET`. Each listener has a queue that holds only the
newest message, and that goes with its connection.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from pika import Connection, PlainCredentials, URLParameters

from corrie.errors import StoreError
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement

_CLOSE_SECONDS = 2


class RabbitAnnouncer:
    def __init__(self, url: str) -> None:
        address = Address(url)
        self.url = address.url
        self._exchange = f"corrie.{address.checked_dataset(required=False)}"
        self._parameters = _parameters(address)
        self._timeout = address.timeout_seconds
        self._connection: Any = None
        self._channel: Any = None

    def announce(self, announcement: Announcement) -> None:
        with _error_context():
            if self._channel is None or not self._channel.is_open:
                self.close()
                self._connection, self._channel = self._open()
            self._channel.basic_publish(self._exchange, "", announcement.encode())

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        connection, self._connection, self._channel = self._connection, None, None
        if connection is not None:
            connection.abort(_CLOSE_SECONDS)

    def _messages(self) -> listening.Messages:
        inbox: SimpleQueue[bytes] = SimpleQueue()
        cancellations: list[object] = []
        with _error_context():
            connection, channel = self._open()
            try:
                queue = channel.queue_declare(
                    "", exclusive=True, arguments={"x-max-length": 1}, timeout=self._timeout
                ).method.queue
                channel.queue_bind(queue, self._exchange, "", timeout=self._timeout)
                channel.add_on_cancel_callback(cancellations.append)
                channel.basic_consume(
                    queue, lambda *given: inbox.put(given[-1]), auto_ack=True, timeout=self._timeout
                )
                while channel.is_open and not cancellations:
                    yield None
                    with suppress(Empty):
                        yield inbox.get(timeout=listening.TICK_SECONDS)
            finally:
                connection.abort(_CLOSE_SECONDS)
        raise StoreError("the connection or its queue is gone")

    def _open(self) -> tuple[Any, Any]:
        connection = Connection(self._parameters, timeout=self._timeout)
        try:
            channel = connection.channel(self._timeout)
            channel.exchange_declare(self._exchange, "fanout", durable=True, timeout=self._timeout)
        except BaseException:
            connection.abort(_CLOSE_SECONDS)
            raise
        return connection, channel


@contextmanager
def _error_context() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Many of pika's errors have their text in the repr alone.
        raise StoreError(f"RabbitMQ gives {error!r}") from error


def _parameters(address: Address) -> Any:
    parameters = URLParameters(f"{address.scheme}://{address.hosts}{address.path}?{address.query}")
    if address.user:
        parameters.credentials = PlainCredentials(address.user, address.password or "")
    timeout = address.timeout_seconds
    parameters.socket_timeout = parameters.stack_timeout = timeout
    parameters.blocked_connection_timeout = timeout
    # Only missed heartbeats reveal a broker that has stopped answering.
    parameters.heartbeat = parameters.heartbeat or math.ceil(timeout)
    return parameters
