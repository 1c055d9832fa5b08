"""A Kafka topic of JSON values, read by a consumer group whose offsets live with the rows.

The group only says which collector should read a partition. What counts is the database: a
collector that is given a partition raises its epoch there, and reads on from the saved offset.
Only an assignment leads to that, so one whose save is refused must join the group again.
"""

from __future__ import annotations

import logging
import threading
import time
from contextlib import closing, suppress
from itertools import groupby
from typing import Any

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from corrie.errors import CorrieError, UsageError
from corrie.sources.live.partitions import Partition
from corrie.store.address import Address
from corrie.store.backends.kafka import client_settings
from corrie.stream.database import Unavailable
from corrie.stream.expressions import blaming
from corrie.stream.inlet import Inlet
from corrie.stream.reporting import Warnings

logger = logging.getLogger("corrie.sources")

_BATCH_MESSAGES = 20_000
_POLL_SECONDS = 0.05
_CALL_SECONDS = 2.0
_DEFAULTS = {
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1000,
    "fetch.queue.backoff.ms": 10,
    "topic.metadata.refresh.interval.ms": 10_000,
}
_FIXED = {
    "partition.assignment.strategy": "cooperative-sticky",
    "enable.auto.commit": False,
    "enable.partition.eof": False,
    "auto.offset.reset": "error",
}


class KafkaSource:
    def __init__(self, url: str, group: str | None = None, start: str = "earliest") -> None:
        with blaming("url"):
            is_url = isinstance(url, str) and url.lower().startswith("kafka://")
            if not is_url or not (address := Address(url)).hosts or not address.prefix:
                raise UsageError('expected a broker and a topic, as in "kafka://host:9092/calls"')
            if taken := address.options.keys() & {"group.id", *_FIXED}:
                raise UsageError(f"{min(taken)} cannot be set here; see the keys group and start")
        with blaming("group"):
            if group is not None and not (isinstance(group, str) and group):
                raise UsageError(f"expected a name in quotes, not {group!r:.40}")
        with blaming("start"):
            if start not in ("earliest", "latest"):
                raise UsageError(f'expected "earliest" or "latest", not {start!r:.40}')
        self._address, self._group, self._skips_backlog = address, group, start == "latest"

    def run(self, inlet: Inlet, stop: threading.Event) -> None:
        # Named after the database, lest collectors of two databases split one topic between them.
        group = self._group or f"corrie-{inlet.database_id}"
        while not stop.is_set():
            with closing(_Member(self._address, group, inlet, self._skips_backlog)) as member:
                while not stop.is_set() and not member.is_ousted:
                    member.step()
            if member.is_ousted:
                logger.warning("kafka: another collector took a partition; joining the group anew")


class _Member:
    """One membership of the group."""

    def __init__(self, address: Address, group: str, inlet: Inlet, skips_backlog: bool) -> None:
        self.is_ousted = False
        self._url, self._topic = address.url, address.prefix.rstrip("/")
        self._inlet, self._skips_backlog = inlet, skips_backlog
        self._partitions: dict[int, Partition] = {}
        self._untaken: set[int] = set()
        self._unsought: set[int] = set()
        self._is_troubled, self._next_probe = False, 0.0
        self._warnings = Warnings()
        own = {**_DEFAULTS, **_FIXED, "group.id": group}
        try:
            self._admin = AdminClient(client_settings(address, {}, lambda _: None))
            self._consumer = Consumer(client_settings(address, own, self._complain))
        except KafkaException as error:
            raise UsageError(f"{self._url}: {error.args[0].str()}") from None
        self._consumer.subscribe([self._topic], self._on_assign, self._on_revoke, self._on_lost)
        logger.info("kafka: joining the group %s for %s", group, self._url)

    def step(self) -> None:
        if not self._inlet.wait_for_room(_POLL_SECONDS):
            return
        try:
            self._read(self._consumer.consume(_BATCH_MESSAGES, _POLL_SECONDS))
            self._report_progress()
            self._take_and_seek()
            self._probe()
        except KafkaException as error:
            self._complain(error.args[0])
        except Unavailable as error:
            self._warnings.warn("take", f"kafka: cannot read the offsets ({error}); trying again")

    def close(self) -> None:
        with closing(self._consumer):
            self._inlet.hurry(_CALL_SECONDS)
            self._report_progress()
        self._inlet.complain(self._url, None)

    def _read(self, messages: list[Any]) -> None:
        if any(map(Message.error, messages)):
            for message in filter(Message.error, messages):
                if message.error().code() == KafkaError._AUTO_OFFSET_RESET:
                    self._unsought |= {message.partition()} & self._partitions.keys()
                else:
                    self._complain(message.error())
            messages = [message for message in messages if not message.error()]
        for number, run in groupby(sorted(messages, key=Message.partition), Message.partition):
            # What was fetched before the seek comes from some other offset.
            if number in self._partitions and number not in self._unsought:
                some = list(run)
                self._partitions[number].add(list(map(Message.value, some)), some[-1].offset() + 1)

    def _report_progress(self) -> None:
        """Kafka's own offsets are never read; they are for the tools that show a group's lag."""
        saved = []
        for number, partition in self._partitions.items():
            if (offset := partition.newly_saved()) is not None:
                saved.append(TopicPartition(self._topic, number, offset))
            self.is_ousted |= partition.is_lost
        if saved:
            with suppress(KafkaException):
                self._consumer.commit(offsets=saved, asynchronous=True)

    def _take_and_seek(self) -> None:
        if self._untaken:
            # By its id, since another topic of the same name has other offsets.
            topics = TopicCollection([self._topic])
            found = self._admin.describe_topics(topics, request_timeout=_CALL_SECONDS)
            front = f"kafka:{self._topic}:{found[self._topic].result().topic_id}"
            names = {f"{front}:{number}": number for number in sorted(self._untaken)}
            for name, (epoch, position) in self._inlet.take([*names]).items():
                origin = f"{self._topic}[{names[name]}]"
                self._partitions[names[name]] = Partition(
                    self._inlet, name, origin, epoch, position
                )
            self._unsought, self._untaken = self._unsought | self._untaken, set()
        for number in sorted(self._unsought):
            place = TopicPartition(self._topic, number)
            if marks := self._consumer.get_watermark_offsets(place, _CALL_SECONDS):
                low, high = marks
                place.offset = self._partitions[number].resume(low, high, self._skips_backlog)
                self._consumer.seek(place)
                self._unsought.remove(number)
                logger.info("kafka: reading %s[%d] from %d", self._topic, number, place.offset)

    def _on_assign(self, consumer: Any, places: list[Any]) -> None:
        for place in places:
            place.offset = OFFSET_END  # Until the database has told where.
        self._untaken |= {place.partition for place in places}
        consumer.incremental_assign(places)

    def _on_revoke(self, consumer: Any, places: list[Any]) -> None:
        # Only to spare the next reader the work: whatever is not saved by then is read again.
        self._inlet.hurry(_CALL_SECONDS)
        self._on_lost(consumer, places)

    def _on_lost(self, consumer: Any, places: list[Any]) -> None:
        for place in places:
            self._partitions.pop(place.partition, None)
            self._untaken.discard(place.partition)
            self._unsought.discard(place.partition)
            logger.info("kafka: leaving %s[%d]", self._topic, place.partition)

    def _complain(self, error: Any) -> None:
        if error.fatal():
            raise CorrieError(f"{self._url}: {error.str()}")
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._is_troubled = True
            self._inlet.complain(self._url, error.str())
            self._warnings.warn("read", f"cannot read {self._url} ({error.str()}); trying again")

    def _probe(self) -> None:
        """The client tells of trouble, but not of its end."""
        if self._is_troubled and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _CALL_SECONDS
            with suppress(KafkaException):
                topic = self._consumer.list_topics(self._topic, 0.5).topics[self._topic]
                if topic.error is None:
                    self._is_troubled = False
                    self._inlet.complain(self._url, None)
                    self._warnings.resolve("read", f"able to read {self._url} again")
