"""Questions to the brokers, with errors that say whether to wait or what to mend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec

from corrie.errors import CorrieError, UsageError
from corrie.replication.kafka.settings import FIXED, Settings
from corrie.replication.source import MissingTable, Problem, Refusal, Unavailable
from corrie.sources.live.kafka import MISSING
from corrie.sources.live.partitions import id_of
from corrie.store.backends.kafka import client_settings, forget_client, new_client

TICK_SECONDS = 0.05

Offsets: TypeAlias = dict[str, list[int]]
"""By topic, and then by partition."""

_CONSUMER = {
    "group.id": "corrie",  # The client insists on one, and never joins it.
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}


class Topic(NamedTuple):
    id: str | None
    partition_count: int


class Cleanup(NamedTuple):
    """What the brokers remove from a topic."""

    tombstone_seconds: float | None
    """How long compaction leaves a tombstone, or `None` if the topic is not compacted."""
    expires: bool
    """Whether old messages go, although they are the last of their keys."""


class Cluster:
    def __init__(self, settings: Settings, require_running: Callable[[], None]) -> None:
        self.timeout_seconds = settings.address.timeout_seconds
        self._settings, self._require_running = settings, require_running
        self._last_error: Any = None
        """It names a cause where a timeout does not."""
        self._admin = self._new(AdminClient, {})

    def close(self) -> None:
        forget_client(self._admin)
        del self._admin  # The client has no `close`, and its callback refers to this object.

    def require_reachable(self) -> None:
        self._answer(self._admin.describe_cluster(request_timeout=self.timeout_seconds), "")

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        asked = self._admin.describe_topics(
            TopicCollection(list(names)), request_timeout=self.timeout_seconds
        )
        found = {name: self._answer(future, name) for name, future in asked.items()}
        return {name: Topic(id_of(it), len(it.partitions)) for name, it in found.items()}

    def starts(self, topics: Mapping[str, Topic]) -> Offsets:
        return self._offsets(topics, OffsetSpec.earliest())

    def ends(self, topics: Mapping[str, Topic]) -> Offsets:
        """A partition ends where its first open transaction begins."""
        return self._offsets(topics, OffsetSpec.latest())

    def cleanup(self, topic: str) -> Cleanup:
        (future,) = self._admin.describe_configs(
            [ConfigResource("topic", topic)], request_timeout=self.timeout_seconds
        ).values()
        found = {name: it.value for name, it in self._answer(future, topic).items()}
        policy, limits = found["cleanup.policy"], (found["retention.ms"], found["retention.bytes"])
        return Cleanup(
            int(found["delete.retention.ms"]) / 1000 if "compact" in policy else None,
            "delete" in policy and max(map(int, limits)) >= 0,
        )

    @contextmanager
    def consumer(self) -> Iterator[Any]:
        consumer = self._new(Consumer, _CONSUMER | FIXED)
        try:
            yield consumer
        finally:
            consumer.close()
            forget_client(consumer)

    def require_welcome(self) -> None:
        """Raises if the replicator is closed, or if a broker has refused the login."""
        self._require_running()
        self._admin.poll(0)
        if (error := self._last_error) is not None and error.code() == KafkaError._AUTHENTICATION:
            raise self.failure(error, "")

    def failure(self, error: Any, topic: str) -> CorrieError:
        url, cause = self._settings.url, self._settings.masked(error.str())
        if error.code() in MISSING:
            remedy = "create it, or correct its name: that is the URL's path and a dot, if there "
            remedy += "is a path, and then the table's name"
            return Refusal([MissingTable(f"there is no topic {topic}", remedy)])
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            remedy = f"allow this user Read and DescribeConfigs on the topic {topic}"
            return Refusal([Problem(f"{url} denies access to the topic {topic}", remedy)])
        if error.code() == KafkaError._AUTHENTICATION:
            remedy = "correct the user and the password, or the URL's sasl.mechanism"
            return Refusal([Problem(f"{url} refuses the login ({cause})", remedy)])
        return self.unavailable(cause)

    def unavailable(self, cause: str) -> Unavailable:
        if self._last_error is not None:
            cause += f"; {self._settings.masked(self._last_error.str())}"
        return Unavailable(f"cannot read from {self._settings.url}: {cause}")

    def _offsets(self, topics: Mapping[str, Topic], spec: Any) -> Offsets:
        places = {
            name: [TopicPartition(name, number) for number in range(topic.partition_count)]
            for name, topic in topics.items()
        }
        asked = self._admin.list_offsets(
            {place: spec for each in places.values() for place in each},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=self.timeout_seconds,
        )
        return {
            name: [self._answer(asked[place], name).offset for place in each]
            for name, each in places.items()
        }

    def _answer(self, future: Future[Any], topic: str) -> Any:
        while not wait([future], TICK_SECONDS).done:
            self.require_welcome()
        try:
            answer = future.result()
        except KafkaException as error:
            self.require_welcome()
            raise self.failure(error.args[0], topic) from None
        self._admin.poll(0)
        self._last_error = None
        return answer

    def _new(self, kind: Any, own: dict[str, Any]) -> Any:
        settings = client_settings(self._settings.address, own, self._record_error)
        try:
            return new_client(kind, settings | self._settings.options)
        except KafkaException as error:
            cause = self._settings.masked(error.args[0].str())
            raise UsageError(f"{self._settings.url}: {cause}") from None

    def _record_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error
