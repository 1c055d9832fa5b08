"""Of the pipelines that share a database and a store, one publishes for all.

It is the one that is the store's writer. That needs no second lock, and whatever fences a stale
producer fences a stale pipeline. The others stand by, and follow how far it has come.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial

from corrie.engine.state import State
from corrie.producer import Producer
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_store
from corrie.store.errors import FencedError, LockedError
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import read_head
from corrie.store.read.fetching import any_header
from corrie.store.read.versions import newest_in_place
from corrie.stream.databases.protocols import Database, Unavailable
from corrie.stream.publishing.dataset import Dataset
from corrie.stream.publishing.marks import Marks
from corrie.stream.reporting import Warnings, logger
from corrie.stream.saving.saver import Saved, Saver
from corrie.stream.settings import Settings

_LAG_WARNING_SECONDS = 10


class Candidate:
    """One thread uses it, but any may read `state` and `version`."""

    def __init__(
        self,
        saver: Saver,
        database: Database,
        store: StoreLike,
        announcer: AnnouncerLike | None,
        settings: Settings,
    ) -> None:
        self._database, self._store = database, open_store(store)
        self._names = {spec.name for spec in saver.specs}
        self._marks = Marks(saver.database_id, database.name, self._names)
        producer = partial(Producer, self._store, announcer=announcer, keep=settings.keep_versions)
        self._open_dataset = partial(Dataset, producer, database, self._marks, saver.specs)
        self._dataset: Dataset | None = None
        self._found: int | None = None
        self._rewinds = 0
        self._patience_seconds = _LAG_WARNING_SECONDS + 3 * settings.publish_seconds
        self._shown, self._moved_at = 0, time.monotonic()
        self._warnings = Warnings()
        with ExitStack() as stack:
            stack.callback(self._store.close)
            try:
                self._dataset = self._open_dataset()
            except LockedError as error:
                self._step_down(error)
                with suppress(Unavailable):  # `publish` looks again, for as long as it takes.
                    self._follow()
            stack.pop_all()

    @property
    def state(self) -> State | None:
        return None if (dataset := self._dataset) is None else dataset.state

    @property
    def version(self) -> int | None:
        return self._found if (state := self.state) is None else state.version

    def has_work(self) -> bool:
        """Whether to call `publish` though this pipeline has saved nothing new."""
        if self._dataset is None:
            return True
        # An outage is the saver's to report, once it has something to save.
        with suppress(Unavailable), self._database.snapshot() as snapshot:
            return snapshot.last_save != self._dataset.last_save
        return False

    def publish(self, saves: Sequence[Saved]) -> int:
        """Returns the save up to which the dataset is announced, by whichever pipeline."""
        try:
            if self._dataset is None:
                self._dataset = self._open_dataset()
                logger.info("now publishing to %s", self._store.url)
            if saves and saves[-1].rewinds != self._rewinds:
                # The dataset may show saves that are gone, so its number says nothing.
                self._rewinds, self._dataset.last_save = saves[-1].rewinds, None
            return self._dataset.publish(saves)
        except (LockedError, FencedError) as error:
            if self._dataset is not None:
                self._step_down(error)
            return self._follow()

    def close(self) -> None:
        with closing(self._store):
            if self._dataset is not None:
                self._dataset.close()

    def _step_down(self, cause: Exception) -> None:
        logger.info("standing by to publish: %s", cause)
        self._found, dataset, self._dataset = self.version, self._dataset, None
        if dataset is not None:
            dataset.close()

    def _follow(self) -> int:
        self._found = version = self._newest_readable()
        tags = {} if version is None else any_header(self._store, version, None).tags
        tagged, lacking = self._marks.read(tags)
        if version is not None and lacking:
            self._warnings.warn(
                "lacking",
                f"{min(lacking)} is saved but not published, as another program is writing to "
                f"{self._store.url} without it; this pipeline takes over when that one stops",
            )
        with self._database.snapshot() as snapshot:
            shown = max(tagged or 0, snapshot.published_save(version or 0))
            if shown != self._shown or shown >= snapshot.last_save:
                self._shown, self._moved_at = shown, time.monotonic()
        if time.monotonic() - self._moved_at > self._patience_seconds:
            self._warnings.warn(
                "behind",
                f"saves wait for the program that is writing to {self._store.url} to publish them",
            )
        return shown

    def _newest_readable(self) -> int | None:
        """The head runs ahead of the announcement, which under a pin does not move at all."""
        if (head := read_head(self._store)).pin is not None:
            return newest_in_place(self._store, head)
        announced = read_announcement(self._store)
        return None if announced is None else announced.version
