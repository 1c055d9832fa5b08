"""A Kafka topic of JSON values, read by a consumer group whose offsets live with the rows.

The group only says which collector should read a partition. What counts is the database: a
collector that is given a partition raises its epoch there, and reads on from the saved offset.
Only an assignment leads to that, so a collector that doubts its place joins the group anew.
"""

from __future__ import annotations

import logging
import re
import threading
import time
from concurrent.futures import Future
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
from corrie.sources.live.partitions import Partition, take_partitions
from corrie.store.address import Address
from corrie.store.backends.kafka import client_settings
from corrie.stream.compiler.expressions import blaming
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.inlet import Inlet
from corrie.stream.reporting import Warnings

logger = logging.getLogger("corrie.sources")

_BATCH_MESSAGES = 40_000  # Many, as each batch costs a round trip for the topic's id.
_POLL_SECONDS = 0.05
_CALL_SECONDS = 2.0
_TOPIC = re.compile(r"[\w.-]{1,249}/", re.ASCII)
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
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
            if not _TOPIC.fullmatch(address.prefix):
                raise UsageError(
                    "a topic's name has letters, digits and . _ - alone; give each topic a "
                    "[[sources]] of its own"
                )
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
                while not stop.is_set() and member.doubt is None:
                    member.step()
            if member.doubt is not None:
                logger.warning("kafka: %s; joining the group anew", member.doubt)


class _Member:
    """One membership of the group."""

    def __init__(self, address: Address, group: str, inlet: Inlet, skips_backlog: bool) -> None:
        self.doubt: str | None = None
        """Why it must end, if it must."""
        self._url, self._topic = address.url, address.prefix.rstrip("/")
        self._inlet, self._skips_backlog = inlet, skips_backlog
        self._partitions: dict[int, Partition] = {}
        self._untaken: set[int] = set()
        self._unsought: set[int] = set()
        self._topic_id: str | None = None
        self._probe: Future[Any] | None = None
        self._next_probe = 0.0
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
            self._watch_topic()
            self._take_and_seek()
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
                if message.error().code() in _OUT_OF_RANGE:
                    # The client has stopped fetching, and no seek would start it again.
                    self.doubt = f"{self._topic}[{message.partition()}] lacks the next offset"
                else:
                    self._complain(message.error())
            messages = [message for message in messages if not message.error()]
        if not messages or not self._is_fetched_from_same_topic():
            return
        for number, run in groupby(sorted(messages, key=Message.partition), Message.partition):
            # What was fetched before the seek comes from some other offset.
            if number in self._partitions and number not in self._unsought:
                some = list(run)
                self._partitions[number].add(list(map(Message.value, some)), some[-1].offset() + 1)

    def _is_fetched_from_same_topic(self) -> bool:
        """In a topic that was made anew, the client goes on from its old offset without a word."""
        try:
            self._check_same(self._describe_topic().result())
        except KafkaException:
            self._unsought |= self._partitions.keys()  # So that the same is fetched again.
            raise
        return self.doubt is None

    def _report_progress(self) -> None:
        """Kafka's own offsets are never read; they are for the tools that show a group's lag."""
        saved = []
        for number, partition in self._partitions.items():
            if (offset := partition.newly_saved()) is not None:
                saved.append(TopicPartition(self._topic, number, offset))
            if partition.is_lost:
                self.doubt = f"{self._topic}[{number}] has a new reader or offset in the database"
        if saved:
            with suppress(KafkaException):
                self._consumer.commit(offsets=saved, asynchronous=True)

    def _take_and_seek(self) -> None:
        if self._untaken:
            topic = self._describe_topic().result()
            self._check_same(topic)
            self._partitions |= take_partitions(
                self._inlet, self._url, topic, self._untaken, self._skips_backlog
            )
            self._unsought, self._untaken = self._unsought | self._untaken, set()
        for number in sorted(self._unsought):
            try:
                self._seek(number)
            except KafkaException as error:  # One that has no leader must not hold up the rest.
                self._complain(error.args[0])

    def _seek(self, number: int) -> None:
        place = TopicPartition(self._topic, number)
        if marks := self._consumer.get_watermark_offsets(place, _CALL_SECONDS):
            place.offset = self._partitions[number].resume(*marks)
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
            self._inlet.complain(self._url, error.str())
            self._warnings.warn("read", f"cannot read {self._url} ({error.str()}); trying again")

    def _watch_topic(self) -> None:
        """The client tells of no trouble's end, of no new id, and only late of a missing topic."""
        if self._probe is None and time.monotonic() >= self._next_probe:
            self._probe = self._describe_topic()
        if (probe := self._probe) is None or not probe.done():
            return
        self._probe, self._next_probe = None, time.monotonic() + _CALL_SECONDS
        if (failure := probe.exception()) is None:
            self._check_same(probe.result())
            self._inlet.complain(self._url, None)
            self._warnings.resolve("read", f"able to read {self._url} again")
        elif failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            self._skips_backlog = False  # All that it will hold is new.
            self._complain(failure.args[0])

    def _describe_topic(self) -> Future[Any]:
        topics = TopicCollection([self._topic])
        found: Future[Any]
        (found,) = self._admin.describe_topics(topics, request_timeout=_CALL_SECONDS).values()
        return found

    def _check_same(self, topic: Any) -> None:
        if self._topic_id not in (None, str(topic.topic_id)):
            self.doubt = f"{self._topic} was deleted and made again"
        self._topic_id = str(topic.topic_id)
