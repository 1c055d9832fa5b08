"""The store that an app shows: its states, and what it says of itself right now."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

from corrie.consumer import Consumer
from corrie.engine.state import State
from corrie.errors import CorrieError, StoreError
from corrie.runtime.durations import Duration
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.format.head import Head, read_head
from corrie.store.format.heartbeat import Heartbeat, read_heartbeat
from corrie.store.format.tags import counter_of
from corrie.store.read.fetching import any_header
from corrie.store.read.versions import newest_in_place
from corrie.tools.explorer.background import RecentResults, SingleTask
from corrie.tools.explorer.version_list import VersionList

T = TypeVar("T")

# Together these must stay below the time for which live.js waits.
_STORE_WAIT_SECONDS = 2.0
_LOAD_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Look:
    """What one request learned from the store. Without a head, `problem` says why."""

    head: Head | None = None
    heartbeat: Heartbeat | None = None
    held_back: int | None = None
    """How many versions a pin holds back."""
    state: State | None = None
    """The newest that is loaded of the announced ones."""
    problem: str | None = None
    """Why there may be a newer."""

    @property
    def chain(self) -> str | None:
        """It changes when the store is published afresh. Java's stores have none that lasts."""
        return None if self.head is None or self.head.adopted else self.head.chain


class ExploredStore:
    def __init__(self, store: StoreLike, poll: Duration | None) -> None:
        self.store = open_store(store)
        self.url = self.store.url
        is_empty = read_head(self.store).version is None
        self.consumer = Consumer(store, poll=poll, wait=not is_empty, warn_after=None)
        # An older state shares its base with the newest, so a few cost little.
        self.at = lru_cache(maxsize=4)(self.consumer.at)
        self._chain: str | None = None
        self.versions = VersionList(self.store)
        self.comparisons = RecentResults(2)
        self.indexing = SingleTask[object]("explorer-index")
        self._results = RecentResults(32)
        self._reading = SingleTask[Look]("explorer-look")
        self._loading = SingleTask[State]("explorer-load")

    def remembered(self, state: State, key: Hashable, compute: Callable[[], T]) -> T:
        """A result that depends only on the version, and that does not refer to its state."""
        return self._results.get((state.version, state.state_tag, key), compute)

    def look(self) -> Look:
        """Asks the store, rather than trust that the consumer's last poll is still true."""
        try:
            look = self._reading.join(self._read).result(_STORE_WAIT_SECONDS)
        except (CorrieError, TimeoutError) as error:
            return Look(state=self._state(), problem=str(error) or f"{self.url} does not answer")
        announcement = look.head and look.head.announcement
        if announcement is None and self.consumer.version is not None:
            return Look(state=self._state(), problem=f"{self.url} no longer holds a dataset")
        if look.chain != self._chain:
            self._chain = look.chain
            self.at.cache_clear()
        is_behind = announcement and announcement.version != self.consumer.version
        problem = self._catch_up() if is_behind else None
        return Look(look.head, look.heartbeat, look.held_back, self._state(), problem)

    def _state(self) -> State | None:
        return None if self.consumer.version is None else self.consumer.state

    def _read(self) -> Look:
        head, held_back = read_head(self.store), None
        if head.pin is not None and (newest := newest_in_place(self.store, head)) is not None:
            last, pinned = (
                self._results.get(it, partial(self._counter_of, it)) for it in (newest, head.pin)
            )
            held_back = last - pinned if last >= pinned > 0 else None
        return Look(head, read_heartbeat(self.store), held_back)

    def _counter_of(self, version: int) -> int:
        return counter_of(any_header(self.store, version, None).tags)

    def _catch_up(self) -> str | None:
        status = self.consumer.status()
        if status.condition == "failing":  # The consumer tries again at its own pace.
            return status.error
        try:
            self._loading.join(self.consumer.refresh).result(_LOAD_WAIT_SECONDS)
        except (CorrieError, TimeoutError) as error:
            return str(error) or "the announced version is still loading"
        return None


def head_of(look: Look) -> Head:
    """For a page that needs the store, and should not wait for one that is known to be away."""
    if look.head is None:
        raise StoreError(look.problem)
    return look.head
