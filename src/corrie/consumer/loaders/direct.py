"""Where a consumer's next state comes from. Nothing else in the consumer touches the store."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple, Protocol, TypeAlias

from corrie.engine.merging import Merger
from corrie.engine.state import State
from corrie.errors import BlobError, StoreError
from corrie.schema.schemas import Schemas
from corrie.store.backends.directory import DirectoryStore
from corrie.store.backends.guarded import GuardedStore
from corrie.store.backends.opening import AnnouncerLike, StoreLike, open_announcers, open_store
from corrie.store.format import names
from corrie.store.format.announcement import Announcement, read_announcement
from corrie.store.format.heartbeat import Heartbeat, read_heartbeat
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.loading import LoadFilter, Observer, load_version
from corrie.store.read.plan import Policy

Check: TypeAlias = Callable[[State], None]


class Target(NamedTuple):
    version: int
    chain: str | None = None
    """`None` where it is not known, as in a store that Java writes."""
    is_new_chain: bool = False
    """Nothing that is held counts any more, even if it has this very version."""

    @classmethod
    def of(cls, version: int, chain: str | None, held_chain: str | None) -> Target:
        return cls(version, chain, len({chain, held_chain} - {None}) > 1)


class Source(Protocol):
    """The first four methods are called one at a time, the rest from any thread."""

    url: str

    @property
    def poll_seconds(self) -> float:
        """How long to wait before the next look for news."""

    @property
    def announcement(self) -> Announcement | None:
        """The newest one seen."""

    def announced(self, *, is_routine: bool = False) -> Target:
        """What consumers should hold now. A routine look may take another process's word."""

    def advance(
        self, held: State | None, target: Target, observer: Observer, check: Check
    ) -> State:
        """If `check` raises for the new state, the source goes on as if `held` were the last."""

    def settle(self, state: State) -> State:
        """The same version, with its layers merged and its indexes ready."""

    def tidy(self, state: State) -> None:
        """Does what could wait until readers had `state`. It does not raise."""

    def fallback(self, version: int | None) -> State | None:
        """A state to start from when the store does not answer: that version, or the last held."""

    def at(self, held: State | None, version: int) -> State:
        """Any version, leaving the source as it is."""

    def schemas_at(self, version: int) -> Schemas | None:
        """`None` if the store has no header for that version."""

    def heartbeat(self) -> Heartbeat | None: ...

    def listen(self, wake: Callable[[], None]) -> None:
        """Calls `wake` whenever there may be news, until `close`."""

    def after_fork(self) -> None:
        """Drops the parent's connections unclosed. `listen` must be called again."""

    def close(self) -> None: ...


class DirectLoader:
    def __init__(
        self,
        store: StoreLike,
        announcer: AnnouncerLike | None,
        wanted: LoadFilter,
        policy: Policy,
        *,
        poll_seconds: float | None,
        follows: bool,
    ) -> None:
        self._announcer = announcer
        with ExitStack() as stack:
            self.store = stack.enter_context(open_store(store))
            self._channels = _Channels(self.store, announcer)
            stack.pop_all()
        self._inherited: list[_Channels] = []
        self.url = self.store.url
        self.is_pushed = bool(self._channels.announcers)
        self.poll_seconds = poll_seconds or self._usual_poll_seconds()
        self.announcement: Announcement | None = None
        self.merger = Merger(background=follows)
        self.wanted = wanted
        self._policy = policy
        self._held_chain: str | None = None

    def announced(self, *, is_routine: bool = False) -> Target:
        news = read_announcement(self.store)
        if news is None:
            raise StoreError(
                f"nothing is published in {self.url}; check its name, or start the producer"
            )
        news = self.hear(news)
        return Target.of(news.version, news.chain, self._held_chain)

    def hear(self, news: Announcement) -> Announcement:
        """Takes `news` as the newest announcement, unless it is provably a stale copy."""
        if self.announcement is None or not news.is_older_than(self.announcement):
            self.announcement = news
        return self.announcement

    def state_tag_of(self, version: int) -> int | None:
        """`None` if the store has neither a header nor a snapshot of that version."""
        for blob in (names.header(version), names.snapshot(version)):
            if (header := fetch_header(self.store, blob)) is not None:
                return header.destination_tag
        return None

    def schemas_at(self, version: int) -> Schemas | None:
        with suppress(BlobError):  # A load can find a way round a damaged header.
            if (header := fetch_header(self.store, names.header(version))) is not None:
                return header.schemas
        return None

    def advance(
        self, held: State | None, target: Target, observer: Observer, check: Check
    ) -> State:
        return self._advance(self.store, held, target, observer, self._policy, check)

    def settle(self, state: State) -> State:
        return self.merger.merge_layers(state)

    def tidy(self, state: State) -> None:
        pass

    def fallback(self, version: int | None) -> State | None:
        return None

    def at(self, held: State | None, version: int) -> State:
        return load_version(self.store, held, version, wanted=self.wanted)

    def heartbeat(self) -> Heartbeat | None:
        return read_heartbeat(self.store)

    def listen(self, wake: Callable[[], None]) -> None:
        self._channels.listen(wake)

    def after_fork(self) -> None:
        # Kept, since collecting a client might close a socket that the parent still uses.
        self._inherited.append(self._channels)
        self._channels = _Channels(self.store, self._announcer)

    def close(self) -> None:
        with self.store:
            self._channels.close()

    def _usual_poll_seconds(self) -> float:
        if isinstance(self.store.backend, DirectoryStore):
            return 0.1
        # Where news is pushed, a poll only makes up for a message that was lost.
        return 5.0 if self.is_pushed else 1.0

    def _advance(
        self,
        store: BlobStore,
        held: State | None,
        target: Target,
        observer: Observer,
        policy: Policy,
        check: Check,
    ) -> State:
        if target.is_new_chain and held is not None and not policy.allow_reload:
            raise StoreError(
                f"{self.url} was published afresh, so no delta leads on from version "
                f"{held.version}; allow_reload=True would load a snapshot"
            )
        state = load_version(
            store,
            None if target.is_new_chain else held,
            target.version,
            wanted=self.wanted,
            policy=policy,
            observer=observer,
            like=held,
        )
        check(state)
        self._held_chain = target.chain or self._held_chain
        return state


class _Channels(ExitStack):
    """The push channels of one process."""

    def __init__(self, store: GuardedStore, announcer: AnnouncerLike | None) -> None:
        super().__init__()
        self.announcers = open_announcers(store, announcer)
        for channel in self.announcers:
            self.callback(channel.close)

    def listen(self, wake: Callable[[], None]) -> None:
        for channel in self.announcers:
            # A message may be late, so the store has the last word on what it says.
            self.callback(channel.listen(lambda _: wake()))
