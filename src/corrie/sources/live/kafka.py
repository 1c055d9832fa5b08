"""Reads a Kafka topic, and saves its offsets in the same transaction as the rows.

The consumer group only decides which collector should read a partition, and the database has the
final say. A collector that is assigned a partition raises its epoch there, and resumes from the
saved offset. That happens only on an assignment, so a collector that may have lost its place
rejoins the group.
"""

from __future__ import annotations

import logging
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse, groupby
from typing import Any, Literal, NamedTuple

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from corrie.errors import CorrieError, UsageError
from corrie.extras import needing
from corrie.runtime import env
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.live.partitions import Partition, SchemaUnavailable, acquire_partitions, id_of
from corrie.store.backends.address import Address
from corrie.store.backends.kafka import client_settings
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.model.partials import Chunk
from corrie.stream.reporting import Warnings
from corrie.stream.settings import error_context
from corrie.stream.source_port import SourcePort

logger = logging.getLogger("corrie.sources")

_BATCH_MESSAGES = 40_000  # Each batch costs a round trip to check the topic's id.
_CALL_MESSAGES = 500
"""So few stay in the cache, and are freed before they would start a garbage collection."""
_POLL_SECONDS = 0.05
_CALL_SECONDS = 2.0
_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 0.5, 5.0
"""Between a refusal and the next try. It doubles, until a membership has lasted a while."""
_LASTING_SECONDS = 60.0
_JOIN_SECONDS = 15.0
"""Within this time a member should have joined the group, or have been refused."""
TOPIC = re.compile(r"[\w.-]{1,249}", re.ASCII)
OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
MISSING = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
)
_DEFAULTS = {"fetch.queue.backoff.ms": 10, "topic.metadata.refresh.interval.ms": 10_000}
_CLASSIC_GROUP = {
    "session.timeout.ms": 15_000,
    "heartbeat.interval.ms": 1000,
    "partition.assignment.strategy": "cooperative-sticky",
}
"""With `group.protocol=consumer` the broker decides these, and the client refuses them."""
OWN_OFFSETS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
"""The settings of a consumer whose offsets are kept outside Kafka."""
_RESERVED = {"group.id", "partition.assignment.strategy", *OWN_OFFSETS}


class KafkaSource:
    def __init__(
        self,
        url: str,
        group: str | None = None,
        start: str = "earliest",
        schema_registry: object = None,
    ) -> None:
        with error_context("url"):
            is_url = isinstance(url, str) and url.lower().startswith("kafka://")
            if not is_url or not (address := Address(url)).hosts or not address.prefix:
                raise UsageError('expected a broker and a topic, as in "kafka://host:9092/calls"')
            if not TOPIC.fullmatch(address.prefix.removesuffix("/")):
                raise UsageError(
                    "a topic's name has letters, digits and . _ - alone; give each topic a "
                    "[[sources]] of its own"
                )
            if taken := address.options.keys() & _RESERVED:
                raise UsageError(f"{min(taken)} cannot be set here; see the keys group and start")
        with error_context("group"):
            if group is not None and not (isinstance(group, str) and group):
                raise UsageError(f"expected a name in quotes, not {group!r:.40}")
        with error_context("start"):
            if start not in ("earliest", "latest"):
                raise UsageError(f'expected "earliest" or "latest", not {start!r:.40}')
        self._address, self._group, self._skips_backlog = address, group, start == "latest"
        self._registry = None
        if schema_registry is not None:
            with error_context("schema_registry"), needing("schema-registry", "it"):
                from corrie.sources.live.schemas.registry import RegistrySettings
                from corrie.sources.live.schemas.values import RegisteredValues

                self._registry = partial(RegisteredValues, RegistrySettings(schema_registry))

    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        # The default is named after the database, so that collectors of two databases do not split
        # one topic between them.
        group = self._group or f"corrie-{pipeline.database_id}"
        health = _Health(pipeline, self._address.url)
        json = JsonEvents(pipeline.plan.paths, pipeline.uses)
        format = _Format(Message.value, partial(_plain_json, json))
        if self._registry is not None:
            values = self._registry(json, pipeline.plan.paths)
            format = _Format(values.value_of, values.messages)
        logger.info("kafka: joining the group %s for %s", group, self._address.url)
        pause_seconds = _FIRST_PAUSE_SECONDS
        while not stop.is_set():
            joined_at = env.monotonic()
            member = _Member(self._address, group, pipeline, health, format, self._skips_backlog)
            with closing(member):
                while not stop.is_set() and member.rejoin_reason is None and not member.is_refused:
                    member.step()
            if env.monotonic() - joined_at > _LASTING_SECONDS:
                pause_seconds = _FIRST_PAUSE_SECONDS
            if member.is_refused:
                # The client never reports that a refusal has ended, so only a new client can find
                # out.
                stop.wait(pause_seconds)
                pause_seconds = min(2 * pause_seconds, _LAST_PAUSE_SECONDS)
            elif member.rejoin_reason is not None:
                logger.warning("kafka: %s; joining the group anew", member.rejoin_reason)


class _Format(NamedTuple):
    value_of: Callable[[Any], bytes | None]
    chunk_of: Callable[[Iterable[bytes], str], Chunk]


def _plain_json(json: JsonEvents, values: Iterable[bytes], origin: str) -> Chunk:
    chunk = json.messages(values, origin)
    reason = "the message is not JSON: it starts like a schema's id; set schema_registry"
    rejects = [
        it._replace(reason=reason) if it.event[:1] == "\0" else it for it in chunk.unreadable
    ]
    return replace(chunk, unreadable=rejects)


@dataclass
class _Fetched:
    """What the client has handed over of one partition."""

    values: list[bytes] = field(default_factory=list)
    end: int = 0
    """It lies past the last message if markers or aborted messages follow that."""


class _Health:
    """Why the source cannot read, for the log and /healthz. It outlasts a membership."""

    def __init__(self, pipeline: SourcePort, url: str) -> None:
        self._pipeline, self._url = pipeline, url
        self._causes: dict[str, str] = {}
        self._warnings = Warnings()

    def report(self, kind: Literal["refusal", "outage", "schema"], cause: str | None) -> None:
        """Sets or clears one kind of cause.

        A successful description of the topic ends an outage. It does not end a refusal, because it
        needs fewer rights than reading does.
        """
        if cause is None:
            self._causes.pop(kind, None)
        else:
            self._causes[kind] = cause
            self._warnings.warn(kind, f"cannot read {self._url} ({cause}); trying again")
        self._pipeline.report_trouble(
            self._url, "; ".join(sorted(set(self._causes.values()))) or None
        )
        if not self._causes:
            self._warnings.resolve(kind, f"able to read {self._url} again")


class _Member:
    """One membership of the group."""

    def __init__(
        self,
        address: Address,
        group: str,
        pipeline: SourcePort,
        health: _Health,
        format: _Format,
        skips_backlog: bool,
    ) -> None:
        self.rejoin_reason: str | None = None
        """Why this membership must end, or `None` while it can go on."""
        self.is_refused = False
        self._url, self._topic, self._group = address.url, address.prefix.rstrip("/"), group
        self._pipeline, self._health, self._skips_backlog = pipeline, health, skips_backlog
        self._format = format
        self._partitions: dict[int, Partition] = {}
        self._fetched = defaultdict[int, _Fetched](_Fetched)
        self._unacquired: set[int] = set()
        self._needs_seek: set[int] = set()
        self._unfetched: set[int] = set()
        """The partitions whose end offset the client may still be looking up, undoing any seek."""
        self._bounds: dict[int, list[Future[Any]]] = {}
        """The requests for the first and last offsets of the partitions that need a seek."""
        self._leaderless: set[int] = set()
        self._is_described = False
        self._topic_id: str | None = None
        self._probe: Future[Any] | None = None
        self._next_probe, self._join_deadline = 0.0, env.monotonic() + _JOIN_SECONDS
        self._warnings = Warnings()
        options = {name: value.lower() for name, value in address.options.items()}
        self._isolation = IsolationLevel.READ_COMMITTED
        if options.get("isolation.level") == "read_uncommitted":
            self._isolation = IsolationLevel.READ_UNCOMMITTED
        own = {**_DEFAULTS, **OWN_OFFSETS, "group.id": group}
        if options.get("group.protocol") != "consumer":
            own |= _CLASSIC_GROUP
        try:
            self._admin = AdminClient(client_settings(address, {}, lambda _: None))
            self._consumer = Consumer(client_settings(address, own, self._on_client_error))
        except KafkaException as error:
            raise UsageError(f"{self._url}: {error.args[0].str()}") from None
        self._consumer.subscribe([self._topic], self._on_assign, self._on_revoke, self._on_lost)

    def step(self) -> None:
        if not self._pipeline.wait_for_room(_POLL_SECONDS):
            return
        try:
            self._fetch()
            self._submit()
            self._report_progress()
            self._watch_topic()
            self._acquire_and_seek()
        except KafkaException as error:
            self._on_client_error(error.args[0])
        except Unavailable as error:
            self._warnings.warn("take", f"kafka: cannot read the offsets ({error}); trying again")
        except SchemaUnavailable as error:
            self.is_refused = True  # The next membership starts from the saved offsets.
            self._health.report("schema", str(error))

    def close(self) -> None:
        with closing(self._consumer):
            self._pipeline.save_now(_CALL_SECONDS)
            self._report_progress()

    def _fetch(self) -> None:
        deadline = env.monotonic() + _POLL_SECONDS
        for _ in range(_BATCH_MESSAGES // _CALL_MESSAGES):
            self._keep(self._consumer.consume(_CALL_MESSAGES, max(deadline - env.monotonic(), 0)))
            if env.monotonic() >= deadline:
                return

    def _keep(self, messages: list[Any]) -> None:
        if any(map(Message.error, messages)):
            for message in filter(Message.error, messages):
                if message.error().code() == KafkaError._PARTITION_EOF:
                    fetched = self._fetched[message.partition()]
                    fetched.end = max(fetched.end, message.offset())
                else:
                    self._on_error(message)
            messages = list(filterfalse(Message.error, messages))
        for number, group in groupby(messages, Message.partition):
            fetched, run = self._fetched[number], list(group)
            # A tombstone has no value, and is not an event.
            fetched.values += filter(None, map(self._format.value_of, run))
            fetched.end = max(fetched.end, run[-1].offset() + 1)

    def _submit(self) -> None:
        fetched, self._fetched = self._fetched, defaultdict(_Fetched)
        if not fetched:
            return
        self._unfetched -= fetched.keys()
        if not self.is_refused:
            self._health.report("refusal", None)
        if not self._is_fetched_from_same_topic():
            return
        # What was fetched before the seek comes from some other offset.
        numbers = fetched.keys() & (self._partitions.keys() - self._needs_seek)
        for number in numbers:
            partition, run = self._partitions[number], fetched[number]
            if run.values or run.end > (partition.offset or 0):
                partition.add(self._format.chunk_of(run.values, partition.origin), run.end)
        if any(fetched[number].values for number in numbers):
            self._health.report("schema", None)

    def _on_error(self, message: Any) -> None:
        error = message.error()
        if error.code() in OUT_OF_RANGE:
            # The client has stopped fetching, and no seek would start it again.
            self.rejoin_reason = f"{self._topic}[{message.partition()}] lacks the next offset"
        elif error.code() in MISSING or error.retriable() or error.fatal():
            self._on_client_error(error)
        else:
            self.is_refused = True
            self._health.report("refusal", self._explained(error))

    def _explained(self, error: Any) -> str:
        needs = {
            KafkaError.GROUP_AUTHORIZATION_FAILED: f"the group {self._group}, or set `group`",
            KafkaError.TOPIC_AUTHORIZATION_FAILED: f"the topic {self._topic}",
        }.get(error.code())
        return f"{error.str().rstrip('.')}{f'; allow Read on {needs}' if needs else ''}"

    def _is_fetched_from_same_topic(self) -> bool:
        """Checks the topic's id, as the client silently keeps its offset in a recreated topic."""
        try:
            self._check_same(self._describe_topic().result())
        except KafkaException:
            self._needs_seek |= self._partitions.keys()  # This refetches the messages.
            raise
        return self.rejoin_reason is None

    def _report_progress(self) -> None:
        """Commits saved offsets to Kafka, only for the tools that show a group's lag."""
        saved = []
        for number, partition in self._partitions.items():
            if (offset := partition.newly_saved()) is not None:
                saved.append(TopicPartition(self._topic, number, offset))
            if partition.is_lost:
                self.rejoin_reason = (
                    f"{self._topic}[{number}] has a new reader or offset in the database"
                )
        if saved:
            with suppress(KafkaException):
                self._consumer.commit(offsets=saved, asynchronous=True)

    def _acquire_and_seek(self) -> None:
        if self._unacquired:
            topic = self._describe_topic().result()
            self._check_same(topic)
            self._partitions |= acquire_partitions(
                self._pipeline, self._url, topic, self._unacquired, self._skips_backlog
            )
            self._needs_seek, self._unacquired = self._needs_seek | self._unacquired, set()
        for number in sorted(self._needs_seek - self._unfetched - self._leaderless):
            # Nothing waits for the answers, so that a leader that is gone holds up no other.
            if number not in self._bounds:
                specs = OffsetSpec.earliest(), OffsetSpec.latest()
                self._bounds[number] = [self._list_offset(number, spec) for spec in specs]
            if all(bound.done() for bound in self._bounds[number]):
                try:
                    self._seek(number, *(it.result().offset for it in self._bounds.pop(number)))
                except KafkaException as error:
                    self._on_client_error(error.args[0])
                    self._leaderless.add(number)  # Until the topic is next described.

    def _list_offset(self, number: int, spec: Any) -> Future[Any]:
        found: Future[Any]
        (found,) = self._admin.list_offsets(
            {TopicPartition(self._topic, number): spec},
            isolation_level=self._isolation,
            request_timeout=_CALL_SECONDS,
        ).values()
        return found

    def _seek(self, number: int, low: int, high: int) -> None:
        offset = self._partitions[number].resume(low, high)
        self._consumer.seek(TopicPartition(self._topic, number, offset))
        self._needs_seek.remove(number)
        logger.info("kafka: reading %s[%d] from %d", self._topic, number, offset)

    def _on_assign(self, consumer: Any, places: list[Any]) -> None:
        for place in places:
            place.offset = OFFSET_END  # It seeks once the database has given the offset.
        self._unacquired |= {place.partition for place in places}
        self._unfetched |= {place.partition for place in places}
        consumer.incremental_assign(places)

    def _on_revoke(self, consumer: Any, places: list[Any]) -> None:
        # Saving now only spares the next reader some work, as it rereads whatever is not saved.
        self._pipeline.save_now(_CALL_SECONDS)
        self._on_lost(consumer, places)

    def _on_lost(self, consumer: Any, places: list[Any]) -> None:
        for place in places:
            self._partitions.pop(place.partition, None)
            self._fetched.pop(place.partition, None)
            self._unacquired.discard(place.partition)
            self._needs_seek.discard(place.partition)
            self._bounds.pop(place.partition, None)
            logger.info("kafka: leaving %s[%d]", self._topic, place.partition)

    def _on_client_error(self, error: Any) -> None:
        if error.fatal():
            raise CorrieError(f"{self._url}: {error.str()}")
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._health.report("outage", self._explained(error))

    def _watch_topic(self) -> None:
        """Polls the topic, because the client reports no recovery or new id, and deletions late."""
        if self._probe is None and env.monotonic() >= self._next_probe:
            self._probe = self._describe_topic()
        if (probe := self._probe) is None or not probe.done():
            return
        self._probe, self._next_probe = None, env.monotonic() + _CALL_SECONDS
        if (failure := probe.exception()) is None:
            self._check_same(probe.result())
            self._leaderless = {it.id for it in probe.result().partitions if not _has_leader(it)}
            self._report_health()
        elif failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            self._skips_backlog = False  # A topic that is created later has no backlog.
            self._on_client_error(failure.args[0])
        elif failure.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._on_client_error(failure.args[0])

    def _report_health(self) -> None:
        cause = None
        if stalled := self._leaderless & self._partitions.keys():
            cause = f"{self._topic}[{min(stalled)}] has no leader"
        if env.monotonic() >= self._join_deadline and not self.is_refused:
            if not self._consumer.memberid():
                cause = f"the group {self._group} has not taken this collector in"
            else:  # A member that is given no partition has no other sign that all is well.
                self._health.report("refusal", None)
                self._health.report("schema", None)
        self._health.report("outage", cause)

    def _describe_topic(self) -> Future[Any]:
        topics = TopicCollection([self._topic])
        found: Future[Any]
        (found,) = self._admin.describe_topics(topics, request_timeout=_CALL_SECONDS).values()
        return found

    def _check_same(self, topic: Any) -> None:
        """While brokers are upgraded, some may still answer without the id."""
        topic_id = id_of(topic)
        if not self._is_described:
            self._is_described, self._topic_id = True, topic_id
        elif topic_id not in (None, self._topic_id):
            change = "was deleted and made again" if self._topic_id else "has been given an id"
            self.rejoin_reason = f"{self._topic} {change}"


def _has_leader(partition: Any) -> bool:
    return partition.leader is not None and partition.leader.id >= 0
