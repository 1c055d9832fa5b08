"""The publisher queues a pipeline's saves, and holds its one record of what is published.

Of the pipelines that share a database and a store, one is the *leader* and publishes for all. It is
the one that holds the store's writer lease. So no second lock is needed, and whatever fences a
stale producer also fences a stale pipeline. The others are *standbys*: they read from the store
and the database how far the leader has come, and try to take the lease at each poll.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from corrie.producer import Producer
from corrie.runtime import env
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_store
from corrie.store.errors import FencedError, LockedError
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import read_head
from corrie.store.read.fetching import any_header
from corrie.store.read.versions import newest_in_place
from corrie.stream.databases.protocols import Database, Unavailable
from corrie.stream.publishing.dataset import DatasetWriter, Published
from corrie.stream.reporting import Warnings, logger
from corrie.stream.saving.saver import Saved, Saver
from corrie.stream.settings import Settings

_FIRST_PACE_SECONDS = 1.0
_SHORTEST_POLL_SECONDS = 0.05
_MOST_QUEUED_VALUES = 2_000_000
_BYTES_PER_VALUE = 32
_LAG_WARNING_SECONDS = 10


class RollupPublisher:
    """Only the publish loop calls `step`. Any thread may queue, wait, and read `published`."""

    def __init__(
        self,
        saver: Saver,
        database: Database,
        store: StoreLike,
        announcer: AnnouncerLike | None,
        settings: Settings,
    ) -> None:
        self._database, self._store = database, open_store(store)
        self._pace_seconds = settings.publish_seconds
        producer = partial(Producer, self._store, announcer=announcer, keep=settings.keep_versions)
        self._writer = DatasetWriter(producer, database, saver.database_id, saver.specs)
        self._warnings = Warnings()
        # The condition guards these.
        self._changed = threading.Condition(threading.Lock())
        self.published = Published()
        self._queue: list[Saved] = []
        self._queued_values = 0
        self._newest_queued = 0, 0
        self._flushes = 0
        self._has_ended = False
        # Only the publish loop uses these.
        self._is_leader = False
        self._publishing: list[Saved] | None = None
        self._publish_at = -math.inf
        self._polled_at = self._progressed_at = env.monotonic()
        with ExitStack() as stack:
            stack.callback(self._store.close)
            try:
                self._become_leader()
            except LockedError as error:
                self._stand_by(error)
                with suppress(Unavailable):  # The first step reads it again, and retries.
                    self._record(self._read_progress())
            stack.pop_all()

    def put(self, saved: Saved) -> None:
        """Queues a save. Past a limit the queue drops its rows, and the database supplies them."""
        with self._changed:
            tables = (saved.rows or {}).values()
            self._queued_values += 10 + sum(_size(it) for rows in tables for it in rows.values())
            if self._queue and self._queued_values > _MOST_QUEUED_VALUES:
                self._queue, self._queued_values, saved = [], 0, replace(saved, rows=None)
            self._queue.append(saved)
            self._newest_queued = saved.rewinds, saved.number

    @contextmanager
    def unpaced(self) -> Iterator[None]:
        """Ignores `publish_every` for a whole flush, so that publishing overlaps with saving."""
        with self._changed:
            self._flushes += 1
        try:
            yield
        finally:
            with self._changed:
                self._flushes -= 1

    def wait_until_published(self, timeout: float | None) -> bool:
        """Waits for all saves that were queued so far, whichever pipeline publishes them."""

        def is_published() -> bool:
            return (self.published.rewinds, self.published.save) >= wanted

        with self._changed:
            wanted = self._newest_queued
            self._changed.wait_for(lambda: self._has_ended or is_published(), timeout)
            return is_published()

    def end_waiting(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def close(self) -> None:
        with closing(self._store):
            if self._is_leader:
                self._writer.close()

    def step(self, attempt: Callable[[Callable[[], Published]], Published | None]) -> float:
        """Publishes or polls if that is due, and returns the seconds until the next step.

        `attempt` calls its argument. If it returns `None`, the next step tries the same saves.
        """
        if self._publishing is None:
            with self._changed:
                if (seconds := self._seconds_until_due()) > 0:
                    return seconds
                self._publishing = self._take_queue()
            if not self._publishing and self._is_leader and not self._is_behind_database():
                self._publishing, self._polled_at = None, env.monotonic()
                return 0
        if (published := attempt(partial(self._publish, self._publishing))) is not None:
            self._publishing, self._polled_at = None, env.monotonic()
            self._record(published)
        return 0

    def _record(self, published: Published) -> None:
        with self._changed:
            self.published = published
            self._changed.notify_all()

    def _seconds_until_due(self) -> float:
        if self._queue:
            return 0 if self._flushes else self._publish_at - env.monotonic()
        pause = max(0 if self._flushes else self._pace_seconds, _SHORTEST_POLL_SECONDS)
        return self._polled_at + pause - env.monotonic()

    def _take_queue(self) -> list[Saved]:
        if self._queue:
            # The first publish only catches up, so it must not delay the first results for long.
            longest = _FIRST_PACE_SECONDS if self._publish_at == -math.inf else math.inf
            self._publish_at = env.monotonic() + min(self._pace_seconds, longest)
        saves, self._queue, self._queued_values = self._queue, [], 0
        return saves

    def _is_behind_database(self) -> bool:
        """Whether another pipeline has saved something that this leader must publish."""
        # The save loop reports an outage, once it has something to save.
        with suppress(Unavailable), self._database.snapshot() as snapshot:
            return snapshot.last_save != self.published.save
        return False

    def _publish(self, saves: Sequence[Saved]) -> Published:
        rewinds = saves[-1].rewinds if saves else self.published.rewinds
        if rewinds != self.published.rewinds:
            # The dataset may show saves that the database has lost.
            self._writer.mark_all_stale()
        try:
            if not self._is_leader:
                self._become_leader()
                logger.info("now publishing to %s", self._store.url)
            published = self._writer.publish(self.published, saves)
        except (LockedError, FencedError) as error:
            if self._is_leader:
                self._stand_by(error)
            published = self._read_progress()
        return replace(published, rewinds=rewinds)

    def _become_leader(self) -> None:
        state = self._writer.open()
        self._is_leader = True
        if state is not None:
            self._record(replace(self.published, version=state.version, state=state))

    def _stand_by(self, cause: Exception) -> None:
        logger.info("standing by to publish: %s", cause)
        if self._is_leader:
            self._is_leader = False
            self._record(replace(self.published, state=None))
            self._writer.close()

    def _read_progress(self) -> Published:
        """How far the leader has published. A standby also warns here if the leader lags."""
        version = self._newest_readable_version()
        tags = {} if version is None else any_header(self._store, version, None).tags
        tagged_save, missing = self._writer.read_tags(tags)
        if version is not None and missing:
            self._warnings.warn(
                "missing",
                f"{min(missing)} is saved but not published, as another program is writing to "
                f"{self._store.url} without it; this pipeline takes over when that one stops",
            )
        with self._database.snapshot() as snapshot:
            save = max(tagged_save or 0, snapshot.published_save(version or 0))
            if save != self.published.save or save >= snapshot.last_save:
                self._progressed_at = env.monotonic()
        if env.monotonic() - self._progressed_at > _LAG_WARNING_SECONDS + 3 * self._pace_seconds:
            self._warnings.warn(
                "behind",
                f"saves wait for the program that is writing to {self._store.url} to publish them",
            )
        return replace(self.published, save=save, version=version)

    def _newest_readable_version(self) -> int | None:
        """The head runs ahead of the announcement, but under a pin only the head moves."""
        if (head := read_head(self._store)).pin is not None:
            return newest_in_place(self._store, head)
        announced = read_announcement(self._store)
        return None if announced is None else announced.version


def _size(column: Sequence[Any]) -> int:
    """In values. A sketch counts as many."""
    is_of_states = isinstance(column[0], bytearray)
    return len(column) + (sum(map(len, column)) // _BYTES_PER_VALUE if is_of_states else 0)
