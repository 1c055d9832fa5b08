"""Connecting to Kafka, and deciding for each topic whether to go on or to read it afresh."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace

from corrie.replication.kafka.bookmark import Bookmark, bookmarks_in, position_at
from corrie.replication.kafka.cluster import Cluster, Topic
from corrie.replication.kafka.feed import KafkaFeed, Session
from corrie.replication.kafka.log import Log
from corrie.replication.kafka.settings import Settings
from corrie.replication.kafka.topic_table import TopicTable
from corrie.replication.source import Context, Feed, Problem, Refusal
from corrie.replication.tables import Table
from corrie.runtime import env
from corrie.sources.live.kafka import TOPIC
from corrie.store.format.position import Checkpoint, Position

_log = logging.getLogger("corrie.replication")


class KafkaSource:
    """It keeps nothing in the brokers, not even a group's offsets."""

    def __init__(self, url: str, context: Context, store_url: str, name: str | None) -> None:
        self._settings = Settings(url, name)
        self.url = self._settings.url
        self._context = context
        self._to_reread: dict[str, str] = {}
        self._compared_topics: set[str] = set()

    def check(self, checkpoint: Checkpoint | None) -> list[Problem]:
        if problems := self._choice_problems(self._context.tables):
            return problems
        with self._cluster() as cluster:
            try:
                cluster.require_reachable()
            except Refusal as refusal:
                return list(refusal.problems)
            for topic in self._topics_of(self._context.tables):
                try:
                    problems += _topic_problems(cluster, topic)
                except Refusal as refusal:
                    problems += refusal.problems
        return problems

    def withdraw_unfit(self, checkpoint: Checkpoint | None) -> None:
        """Reading a topic makes no write to it fail."""

    @contextmanager
    def follow(self, checkpoint: Checkpoint | None, copy: Collection[str]) -> Iterator[Feed]:
        with self._feed(bookmarks_in(checkpoint), copy, is_apart=False) as feed:
            yield feed

    @contextmanager
    def follow_apart(self, checkpoint: Checkpoint | None) -> Iterator[Feed]:
        bookmarks = bookmarks_in(checkpoint)
        self._compared_topics = {it.topic for it in bookmarks.values()}
        with self._feed(bookmarks, (), is_apart=True) as feed:
            yield feed

    def position(self) -> Position:
        """It covers the topics that the running replicator has, which may be more than ours."""
        names = self._compared_topics or self._topics_of(self._context.tables)
        with self._cluster() as cluster:
            return position_at(cluster.ends(cluster.topics(names)).values())

    def drop(self, checkpoint: Checkpoint | None) -> list[str]:
        return []

    @contextmanager
    def _feed(
        self, bookmarks: dict[str, Bookmark], to_rewrite: Collection[str], *, is_apart: bool
    ) -> Iterator[Feed]:
        listed = self._context.tables
        if problems := self._choice_problems(listed):
            raise Refusal(problems)
        with self._cluster() as cluster, cluster.consumer() as consumer:
            topics = cluster.topics(self._topics_of(listed))
            starts, ends = cluster.starts(topics), cluster.ends(topics)
            tables: dict[Table, TopicTable] = {}
            for name, topic in topics.items():
                # Types that share a topic share its offsets too, so they are read again together.
                olds = {it: bookmarks.get(it.type) for it in listed if self._topic_of(it) == name}
                goes_on = not is_apart and all(
                    self._goes_on(table, old, topic, starts[name], ends[name])
                    for table, old in olds.items()
                )
                for table, old in olds.items():
                    if goes_on and old is not None:
                        old = first = replace(old, offsets=old.padded(topic.partition_count))
                        starts[name] = old.offsets
                    else:
                        first = self._first_bookmark(table, old, topic, starts[name])
                    tables[table] = TopicTable(self._settings, table, first, old)
                    tables[table].needs_rewrite = table.type in to_rewrite
            session = Session(self._context, cluster, topics, self._to_reread, is_apart)
            unlisted = bookmarks.keys() - {it.type for it in listed}
            log = Log(cluster, consumer, starts)
            yield KafkaFeed(session, log, [tables[it] for it in listed], unlisted)

    def _goes_on(
        self, table: Table, old: Bookmark | None, topic: Topic, starts: list[int], ends: list[int]
    ) -> bool:
        if old is None:
            return False
        if old.choice != self._settings.choice_for(table):
            reason: str | None = "the table's settings have changed"
        elif not old.is_of(topic):
            reason = "it was deleted and made again"
        else:
            reason = old.obstacle(starts, ends) or self._to_reread.get(old.topic)
        if reason is not None:
            _log.warning(
                "%s: reading %s again, because %s. %s will have only the rows that the topic has",
                *(self.url, self._topic_of(table), reason, table.type),
            )
        return reason is None

    def _first_bookmark(
        self, table: Table, old: Bookmark | None, topic: Topic, starts: list[int]
    ) -> Bookmark:
        """Where the messages mean what they did, the type keeps the columns that it has."""
        choice = self._settings.choice_for(table)
        first = Bookmark(self._topic_of(table), topic.id, choice, starts, env.time())
        if old is None or old.choice != choice or not old.is_of(topic):
            return first
        return replace(first, key=old.key, columns=old.columns)

    def _choice_problems(self, tables: Sequence[Table]) -> list[Problem]:
        problems = []
        for table in tables:
            if not TOPIC.fullmatch(topic := self._topic_of(table)):
                remedy = "use up to 249 letters, digits and . _ -"
                problems.append(Problem(f"{topic!r:.300} is not the name of a topic", remedy))
            if table.where is not None:
                message = f"{table.name} has a `where`, and Kafka has no SQL to test it with"
                remedy = "leave it out, and filter in the connector or with a consumer's where()"
                problems.append(Problem(message, remedy))
        return problems

    def _topic_of(self, table: Table) -> str:
        return self._settings.topic_of(table)

    def _topics_of(self, tables: Sequence[Table]) -> list[str]:
        return list(dict.fromkeys(map(self._topic_of, tables)))

    def _cluster(self) -> AbstractContextManager[Cluster]:
        return closing(Cluster(self._settings, self._context.require_running))


def _topic_problems(cluster: Cluster, topic: str) -> list[Problem]:
    ends, cleanup = cluster.ends(cluster.topics([topic])), cluster.cleanup(topic)
    with cluster.consumer() as consumer:
        Log(cluster, consumer, ends).require_readable()
    if not cleanup.expires:
        return []
    message = f"old messages of {topic} expire, so reading it from its start would lack their rows"
    remedy = (
        "set the topic's cleanup.policy to compact, or its retention.ms and retention.bytes to -1"
    )
    return [Problem(message, remedy, is_fatal=False)]
