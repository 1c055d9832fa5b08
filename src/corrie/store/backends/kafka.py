"""`kafka://host:9092/topic#dataset`: an announcer.

Datasets may share a topic, as keys tell them apart. A listener joins no group and commits no
offset: it reads every partition from its end.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition

from corrie.errors import StoreError, UsageError
from corrie.runtime import env
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.format.announcement import Announcement

DEFAULT_TOPIC = "corrie"

_NEW_PARTITIONS_SECONDS = 5

_clients: dict[int, Any] = {}


class KafkaAnnouncer:
    def __init__(self, url: str) -> None:
        self._address = address = Address(url)
        self.url = address.url
        if not address.hosts:
            raise UsageError(f"{self.url} must name a broker, as in kafka://localhost:9092")
        self._topic = address.prefix.rstrip("/") or DEFAULT_TOPIC
        self._key = address.checked_dataset(required=False).encode()
        self._producer: Any = None
        self._last_error: object = None
        """The client's last reported error, which names a cause where a timeout does not."""

    def announce(self, announcement: Announcement) -> None:
        timeout = self._address.timeout_seconds
        if self._producer is None:
            settings = {"linger.ms": 0, "message.timeout.ms": int(timeout * 1000)}
            self._producer = self._new(confluent_kafka.Producer, settings)
        outcome: list[object] = []
        self._producer.produce(
            self._topic,
            announcement.encode(),
            self._key,
            on_delivery=lambda error, _: outcome.append(error),
        )
        self._producer.flush(timeout)
        if outcome != [None]:
            cause = self._last_error or (outcome[0] if outcome else "it timed out")
            raise StoreError(f"{self.url} took no message for the topic {self._topic}: {cause}")
        self._last_error = None

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            forget_client(self._producer)
            self._producer = None

    def _messages(self) -> listening.Messages:
        with self._consumer() as consumer:
            known = self._partitions(consumer)
            consumer.incremental_assign([self._end(consumer, it) for it in known.values()])
            while True:
                deadline = env.monotonic() + _NEW_PARTITIONS_SECONDS
                while env.monotonic() < deadline:
                    yield None
                    yield self._value(consumer.poll(listening.TICK_SECONDS))
                # Our key may have moved to a new partition, so those are read from the beginning.
                found = self._partitions(consumer)
                if added := found.keys() - known.keys():
                    positions = [TopicPartition(self._topic, it, OFFSET_BEGINNING) for it in added]
                    consumer.incremental_assign(positions)
                    known |= found

    def _value(self, message: Any) -> bytes | None:
        if message is None:
            return None
        if error := message.error():
            # The client looks up its group's coordinator, though it reads as well without one.
            if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                return None
            raise KafkaException(error)
        return message.value() if (message.key() or b"") == self._key else None

    def _partitions(self, consumer: Any) -> dict[int, Any]:
        timeout = self._address.timeout_seconds
        try:
            topic = consumer.list_topics(self._topic, timeout).topics[self._topic]
        except KafkaException as error:
            consumer.poll(0)  # Polling runs the error callback, which records the cause.
            raise StoreError(str(self._last_error or error)) from error
        if topic.error or not topic.partitions:
            raise StoreError(f"the topic {self._topic} is not ready ({topic.error}); create it")
        return dict(topic.partitions)

    def _end(self, consumer: Any, partition: Any) -> Any:
        """The partition's end, as a numeric offset if it has a leader to ask.

        The client resolves `OFFSET_END` later, and would skip what is announced meanwhile.
        """
        position = TopicPartition(self._topic, partition.id, OFFSET_END)
        if partition.leader >= 0:
            position.offset = consumer.get_watermark_offsets(
                position, self._address.timeout_seconds
            )[1]
        return position

    @contextmanager
    def _consumer(self) -> Iterator[Any]:
        settings = {
            "group.id": "corrie",  # The client insists on one.
            "enable.auto.commit": False,
            "allow.auto.create.topics": True,
        }
        consumer = self._new(confluent_kafka.Consumer, settings)
        try:
            yield consumer
        finally:
            consumer.close()
            forget_client(consumer)

    def _new(self, kind: Any, own: dict[str, Any]) -> Any:
        return new_client(kind, client_settings(self._address, own, self._record_error))

    def _record_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()


def client_settings(
    address: Address, own: dict[str, Any], on_error: Callable[[Any], None]
) -> dict[str, Any]:
    """The URL's options are librdkafka settings, and override ours."""
    settings = {"bootstrap.servers": address.hosts, "client.id": "corrie", **own}
    # librdkafka would otherwise log straight to stderr.
    settings |= {"log_level": 0, "error_cb": on_error}
    if address.user:
        settings |= {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}
        settings |= {"sasl.username": address.user, "sasl.password": address.password}
    return settings | address.options


def new_client(kind: Any, settings: dict[str, Any]) -> Any:
    """It is kept alive until `forget_client`, and for ever in a forked child."""
    client = kind(settings)
    _clients[id(client)] = client
    return client


def forget_client(client: Any) -> None:
    _clients.pop(id(client), None)


def _leak_clients() -> None:
    # Freeing a client, even as Python exits, waits for threads that a forked child does not have.
    while _clients:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_clients.popitem()[1]))


os.register_at_fork(after_in_child=_leak_clients)
