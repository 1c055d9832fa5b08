"""The messages of some topics, read up to exact offsets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from confluent_kafka import KafkaError, TopicPartition

from corrie.replication.kafka.cluster import TICK_SECONDS, Cluster, Offsets
from corrie.replication.source import Outdated
from corrie.runtime import env
from corrie.sources.live.kafka import OUT_OF_RANGE

_CALL_MESSAGES = 500


class LostMessages(Outdated):
    def __init__(self, topic: str, partition: int) -> None:
        super().__init__(f"partition {partition} of {topic} no longer has the next offset")
        self.topic = topic


class Log:
    def __init__(self, cluster: Cluster, consumer: Any, starts: Offsets) -> None:
        self.offsets = {topic: list(each) for topic, each in starts.items()}
        """Those of the next messages."""
        self.gapped: set[str] = set()
        """The topics in which the last read passed over an offset without a message.

        Compaction leaves those, and so do transactions.
        """
        self._cluster, self._consumer = cluster, consumer
        self._fetched: list[Any] = []
        """Messages that no read has reached yet, and the client's reports of a partition's end."""
        consumer.assign(
            [TopicPartition(name, *it) for name, each in starts.items() for it in enumerate(each)]
        )

    def wait(self) -> bool:
        """Waits a moment, and says whether a partition has grown."""
        self._fetched = [it for it in self._fetched or self._fetch() if self._is_ahead(it)]
        return bool(self._fetched)

    def read(self, ends: Offsets) -> Iterator[list[Any]]:
        """Batches of the messages before `ends`. While none arrive, the batches are empty."""
        self.gapped = set()
        for topic, each in self.offsets.items():
            for partition, offset in enumerate(each):
                if ends[topic][partition] < offset:
                    raise LostMessages(topic, partition)
        fetched, self._fetched = self._fetched, []
        yield self._take(fetched, ends)
        heard_at = env.monotonic()
        while self.offsets != ends:
            fetched = self._fetch()
            yield self._take(fetched, ends)
            if any(map(self._is_taken, fetched)):
                heard_at = env.monotonic()
            elif env.monotonic() - heard_at > self._cluster.timeout_seconds:
                late = min(it for it in ends if self.offsets[it] != ends[it])
                raise self._cluster.unavailable(f"the messages of {late} do not arrive")

    def require_readable(self) -> None:
        """Waits for an answer about each topic."""
        silent, deadline = set(self.offsets), env.monotonic() + self._cluster.timeout_seconds
        while silent := silent - {it.topic() for it in self._fetch()}:
            if env.monotonic() > deadline:
                raise self._cluster.unavailable(f"the messages of {min(silent)} do not arrive")

    def _take(self, fetched: list[Any], ends: Offsets) -> list[Any]:
        taken = []
        for message in fetched:
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            offsets, end = self.offsets[topic], ends[topic][partition]
            if min(offset, end) > offsets[partition]:
                self.gapped.add(topic)
                offsets[partition] = min(offset, end)
            if offset >= end:
                self._fetched.append(message)
            elif not message.error():
                offsets[partition] = offset + 1
                taken.append(message)
        return taken

    def _is_taken(self, message: Any) -> bool:
        return bool(message.offset() < self.offsets[message.topic()][message.partition()])

    def _is_ahead(self, message: Any) -> bool:
        next_offset = self.offsets[message.topic()][message.partition()]
        return not message.error() or message.offset() > next_offset

    def _fetch(self) -> list[Any]:
        self._cluster.require_welcome()
        # `consume` would wait for all that it is asked for.
        if (first := self._consumer.poll(TICK_SECONDS)) is None:
            return []
        return list(filter(self._is_news, [first, *self._consumer.consume(_CALL_MESSAGES, 0)]))

    def _is_news(self, message: Any) -> bool:
        if not (error := message.error()) or error.code() == KafkaError._PARTITION_EOF:
            return True
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return False  # The client looks up its group's coordinator, and reads without one.
        if error.code() in OUT_OF_RANGE:
            raise LostMessages(message.topic(), message.partition())
        raise self._cluster.failure(error, message.topic())
