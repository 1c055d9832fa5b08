"""From the topics to steps. Each read goes to the ends that the partitions had when it began.

The topics, their partitions and the list of tables are fixed for the life of a feed. If any of them
changes, or a topic has to be read again, the feed raises `Outdated` and another is opened.
"""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from corrie.engine.state import State
from corrie.errors import SourceError
from corrie.replication.kafka.bookmark import bookmarks_in, checkpoint_of
from corrie.replication.kafka.cluster import Cluster, Offsets, Topic
from corrie.replication.kafka.log import Log, LostMessages
from corrie.replication.kafka.topic_table import MissingValue, TopicTable
from corrie.replication.source import Context, Drop, Outdated, Step
from corrie.runtime import env
from corrie.store.format.position import Checkpoint

_log = logging.getLogger("corrie.replication")

_LOOK_SECONDS = 1.0
_IDLE_SECONDS = 60.0
"""So often, an idle checkpoint records that nothing was missed."""


class Session(NamedTuple):
    """What a feed works with, for as long as its connections last."""

    context: Context
    cluster: Cluster
    topics: Mapping[str, Topic]
    to_reread: dict[str, str]
    """The topics that the next feed must read from their start, each with the reason."""
    is_apart: bool


class KafkaFeed:
    def __init__(
        self, session: Session, log: Log, tables: list[TopicTable], unlisted: set[str]
    ) -> None:
        self.has_caught_up = False
        self._session, self._log, self._tables, self._unlisted = session, log, tables, unlisted
        self._cluster, self._lag = session.cluster, session.context.lag
        self._read_at = self._current_at = 0.0
        """When the last read began, and when the topics were last seen to end there."""
        self._looked_at = env.monotonic()
        self._met: Checkpoint | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return self._met or checkpoint_of({it.table.type: it.bookmark for it in self._tables})

    def wait(self) -> None:
        with self._noting_losses():
            while self.has_caught_up and not self._log.wait():
                if self._look_if_due():
                    now = env.time()
                    if self._cluster.ends(self._session.topics) != self._log.offsets:
                        return
                    self._lag.current_at = self._current_at = now
                    if now - self._read_at > _IDLE_SECONDS and self._has_columns():
                        return

    def read(self, state: State | None, until: Checkpoint | None = None) -> Generator[Step]:
        while True:
            began_at = env.time()
            wanted = self._ends_in(until) if until else self._cluster.ends(self._session.topics)
            # The dataset may not have come as far as this feed in every partition.
            ends = _furthest(wanted, self._log.offsets) if until else wanted
            with self._noting_losses():
                steps = self._steps_to(ends, state, began_at)
            self._read_at = self._current_at = began_at
            self._met = until if ends == wanted else None
            self.has_caught_up = True
            if steps or state is not None:
                break
            self._lag.cause = "the topics have no message yet, so their columns are not known"
            if self._session.is_apart:
                raise SourceError(self._lag.cause)
            self.wait()
        self._lag.cause = None
        yield from (Drop(it) for it in sorted(self._unlisted) if state and it in state)
        self._unlisted = set()
        yield from steps

    def acknowledge(self) -> None:
        self._session.to_reread.clear()
        self._lag.current_at, self._lag.behind_messages = self._read_at, 0

    def _steps_to(self, ends: Offsets, state: State | None, began_at: float) -> list[Step]:
        starts = {topic: list(each) for topic, each in self._log.offsets.items()}
        self._lag.behind_messages = sum(sum(ends[it]) - sum(starts[it]) for it in ends)
        by_topic = {it: [t for t in self._tables if t.bookmark.topic == it] for it in ends}
        for table in self._tables:
            table.begin(state)
        for messages in self._log.read(ends):
            for message in messages:
                for table in by_topic[message.topic()]:
                    table.add(message)
            self._report_progress(starts, ends)
            self._look_if_due()
        self._look()  # The client keeps its offset, and says nothing, if a topic is made again.
        steps = []
        for table in self._tables:
            topic = table.bookmark.topic
            if topic in self._log.gapped:
                self._require_all_tombstones(table, starts[topic], ends[topic], began_at)
            steps += self._finish(table, ends[topic], began_at)
        return steps

    def _finish(self, table: TopicTable, ends: list[int], began_at: float) -> list[Step]:
        topic, is_copying = table.bookmark.topic, table.is_copying
        is_suspect = topic in self._log.gapped and self._seconds_behind(table) > _IDLE_SECONDS
        if table.has_late_truncate:
            self._reread(topic, "a truncate arrived after later changes")
        try:
            steps = table.finish(ends, began_at)
        except MissingValue:
            if is_copying or self._cluster.cleanup(topic).expires:
                raise
            self._reread(topic, "a change lacks a large value that the dataset lacks too")
        if is_copying and (progress := self._session.context.progress):
            progress(table.table.type, table.message_count, table.message_count)
        is_suspect = is_suspect and table.has_used_dataset and not is_copying
        if is_suspect and self._cluster.cleanup(topic).tombstone_seconds is not None:
            _log.warning(
                "Debezium left large values out of %s, and compaction may have removed changes of "
                "them before they were read; give the table REPLICA IDENTITY FULL",
                topic,
            )
        return steps

    def _require_all_tombstones(
        self, table: TopicTable, starts: list[int], ends: list[int], began_at: float
    ) -> None:
        """Compaction removes a tombstone only once it has lain for `delete.retention.ms`."""
        topic = table.bookmark.topic
        if (lifetime := self._cluster.cleanup(topic).tombstone_seconds) is None:
            return
        if not table.is_copying:
            if self._seconds_behind(table) >= lifetime:
                self._reread(topic, "compaction may have removed tombstones before they were read")
        elif env.time() - began_at >= lifetime:
            # A row goes before its tombstone does. If all are still there, none was missed.
            with self._cluster.consumer() as consumer:
                again = Log(self._cluster, consumer, {topic: starts}).read({topic: ends})
                if sum(map(len, again)) != table.message_count:
                    raise Outdated(f"{topic} was compacted while it was being read")

    def _seconds_behind(self, table: TopicTable) -> float:
        return env.time() - max(table.bookmark.read_at, self._current_at)

    def _reread(self, topic: str, reason: str) -> NoReturn:
        self._session.to_reread[topic] = reason
        raise Outdated(f"{topic} must be read again, because {reason}")

    @contextmanager
    def _noting_losses(self) -> Iterator[None]:
        try:
            yield
        except LostMessages as error:
            self._look()
            self._reread(error.topic, str(error))

    def _look_if_due(self) -> bool:
        if is_due := env.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._look()
        return is_due

    def _look(self) -> None:
        if self._session.context.tables != tuple(it.table for it in self._tables):
            raise Outdated("a table was added to the list")
        for name, topic in self._cluster.topics(self._session.topics).items():
            if topic != self._session.topics[name]:
                raise Outdated(f"{name} has new partitions, or was made again")
        self._looked_at = env.monotonic()

    def _has_columns(self) -> bool:
        return any(it.bookmark.columns for it in self._tables)

    def _ends_in(self, checkpoint: Checkpoint) -> Offsets:
        """A topic that the checkpoint lacks stays where it is."""
        ends = dict(self._log.offsets)
        for it in bookmarks_in(checkpoint).values():
            if (topic := self._session.topics.get(it.topic)) and it.is_of(topic):
                ends[it.topic] = it.padded(topic.partition_count)[: topic.partition_count]
        return ends

    def _report_progress(self, starts: Offsets, ends: Offsets) -> None:
        copying = [it for it in self._tables if it.is_copying and it.message_count]
        if copying and (progress := self._session.context.progress):
            table = max(copying, key=lambda it: it.message_count)
            topic = table.bookmark.topic
            total = max(sum(ends[topic]) - sum(starts[topic]), table.message_count + 1)
            progress(table.table.type, table.message_count, total)


def _furthest(one: Offsets, other: Offsets) -> Offsets:
    return {topic: list(map(max, each, other[topic])) for topic, each in one.items()}
