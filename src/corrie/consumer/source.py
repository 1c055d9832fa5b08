"""Where a consumer's next state comes from. Nothing else in the consumer touches the store."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from corrie.engine.state import State
from corrie.errors import StoreError
from corrie.store.announcement import Announcement, read_announcement
from corrie.store.directory import DirectoryStore
from corrie.store.heartbeat import Heartbeat, read_heartbeat
from corrie.store.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.plan import Policy
from corrie.store.protocols import BlobStore
from corrie.store.reach import Observer, Wanted, reach


class Target(NamedTuple):
    version: int
    chain: str | None = None
    """`None` where it is not known, as in a store that Java writes."""
    is_new_chain: bool = False
    """Nothing that is held counts any more, even if it has this very version."""


class Source(Protocol):
    """`announced`, `advance` and `tidy` are called one at a time, the rest from any thread."""

    url: str
    poll_seconds: float
    """How often it is reasonable to ask for news."""
    announcement: Announcement | None
    """The newest one seen."""

    def announced(self) -> Target:
        """What consumers should hold now."""

    def advance(self, held: State | None, target: Target, observer: Observer) -> State: ...

    def tidy(self, state: State) -> None:
        """Does what could wait until readers had `state`. It does not raise."""

    def fallback(self, version: int | None) -> State | None:
        """A state to start from when the store does not answer: that version, or the last held."""

    def at(self, held: State | None, version: int) -> State:
        """Any version, leaving the source as it is."""

    def heartbeat(self) -> Heartbeat | None: ...

    def listen(self, wake: Callable[[], None]) -> None:
        """Calls `wake` whenever there may be news, until `close`."""

    def close(self) -> None: ...


class StoreSource:
    def __init__(
        self, store: StoreLike, announcer: AnnouncerLike | None, wanted: Wanted, policy: Policy
    ) -> None:
        with ExitStack() as stack:
            self.store = stack.enter_context(open_store(store))
            self._announcers = open_announcers(self.store, announcer)
            for channel in self._announcers:
                stack.callback(channel.close)
            self._resources = stack.pop_all()
        self.url = self.store.url
        self.poll_seconds = 0.1 if isinstance(self.store.backend, DirectoryStore) else 1.0
        self.announcement: Announcement | None = None
        self._wanted = wanted
        self._policy = policy
        self._held_chain: str | None = None

    def announced(self) -> Target:
        news = read_announcement(self.store)
        if news is None:
            raise StoreError(
                f"nothing is published in {self.url}; check its name, or start the producer"
            )
        if self.announcement is not None and news.is_older_than(self.announcement):
            news = self.announcement
        self.announcement = news
        is_new_chain = len({news.chain, self._held_chain} - {None}) > 1
        return Target(news.version, news.chain, is_new_chain)

    def advance(self, held: State | None, target: Target, observer: Observer) -> State:
        return self._advance(self.store, held, target, observer, self._policy)

    def tidy(self, state: State) -> None:
        pass

    def fallback(self, version: int | None) -> State | None:
        return None

    def at(self, held: State | None, version: int) -> State:
        return reach(self.store, held, version, wanted=self._wanted)

    def heartbeat(self) -> Heartbeat | None:
        return read_heartbeat(self.store)

    def listen(self, wake: Callable[[], None]) -> None:
        for channel in self._announcers:
            # A message may be late, so the store has the last word on what it says.
            self._resources.callback(channel.listen(lambda _: wake()))

    def close(self) -> None:
        self._resources.close()

    def _advance(
        self,
        store: BlobStore,
        held: State | None,
        target: Target,
        observer: Observer,
        policy: Policy,
    ) -> State:
        if target.is_new_chain and held is not None and not policy.allow_reload:
            raise StoreError(
                f"{self.url} was published afresh, so no delta leads on from version "
                f"{held.version}; allow_reload=True would load a snapshot"
            )
        state = reach(
            store,
            None if target.is_new_chain else held,
            target.version,
            wanted=self._wanted,
            policy=policy,
            observer=observer,
            like=held,
        )
        self._held_chain = target.chain or self._held_chain
        return state
