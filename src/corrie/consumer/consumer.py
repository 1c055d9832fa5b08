"""The `Consumer`: its arguments, its lifetime, and the ways to read and to move it."""

from __future__ import annotations

import os
import weakref
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Executor, Future
from operator import methodcaller
from typing import Any, Self, TypeVar, overload

from corrie.consumer import config
from corrie.consumer.forking import revive_after_fork
from corrie.consumer.indexes import IndexesLike, declared_indexes
from corrie.consumer.loaders.cached.loader import CachedLoader
from corrie.consumer.loaders.direct import DirectLoader, Source
from corrie.consumer.loaders.shared.loader import SharedLoader
from corrie.consumer.outfit import Outfit
from corrie.consumer.pickling import Recipe, reduce_consumer
from corrie.consumer.refresh import waiting
from corrie.consumer.refresh.follower import Follower, random_delay
from corrie.consumer.refresh.health import Status
from corrie.consumer.refresh.refresher import Refresher, closed_error
from corrie.consumer.refresh.reporting import Listener
from corrie.consumer.refresh.subscribers import Subscriber, Subscription
from corrie.consumer.refresh.threads import Runtime
from corrie.engine.base.refusal import shown
from corrie.engine.base.resources import Resources
from corrie.engine.state import State
from corrie.engine.tables.live import LiveFinder, LiveTable
from corrie.errors import UsageError
from corrie.metrics import Metrics
from corrie.runtime.arguments import checked_callback, checked_callbacks, checked_version
from corrie.runtime.durations import Duration, checked_seconds
from corrie.store.backends.opening import AnnouncerLike, StoreLike

Model = TypeVar("Model")


class Consumer:
    """Loads a dataset, and keeps it current in the background. Any thread may use it.

    docs/consuming.md describes each setting.
    """

    loaded: Future[int]
    """The version of the first load, for a consumer that was made with `wait=False`."""

    def __init__(
        self,
        store: StoreLike,
        *,
        follow: bool | None = None,
        version: int | None = None,
        timeout: Duration | None = None,
        wait: bool = True,
        poll: Duration | None = None,
        jitter: Duration = 0,
        announcer: AnnouncerLike | None = None,
        executor: Executor | None = None,
        include: config.Names | None = None,
        exclude: config.Names | None = None,
        parts: Iterable[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        shared: bool = False,
        indexes: IndexesLike | None = None,
        threads: int | None = None,
        allow_reload: bool = True,
        max_deltas: int | None = None,
        listeners: Iterable[Listener] = (),
        warn_after: Duration | None = 3600,
    ) -> None:
        timeout, poll = checked_seconds("timeout", timeout), checked_seconds("poll", poll)
        jitter = checked_seconds("jitter", jitter) or 0
        warn_after = checked_seconds("warn_after", warn_after)
        if poll == 0:
            raise UsageError("poll= must be above 0; follow=False turns polling off")
        if not isinstance(wait, bool):
            raise UsageError("wait= is True or False; timeout= says how long to keep trying")
        config.check_cache_dir(cache_dir, store)
        if version is not None:
            version = checked_version(version)
            if follow:
                raise UsageError("a consumer either follows or stays at version=; choose one")
        follows = version is None if follow is None else follow
        told = checked_callbacks(listeners, "listener")
        wanted = config.wanted_of(include, exclude, parts)
        policy = config.policy_of(allow_reload, max_deltas)
        self._recipe = Recipe.of(
            store,
            poll=poll,
            jitter=jitter,
            announcer=announcer,
            wanted=wanted,
            cache_dir=cache_dir,
            shared=shared,
            indexes=dict(declared := declared_indexes(indexes)),
            threads=threads,
            allow_reload=allow_reload,
            max_deltas=max_deltas,
            warn_after=warn_after,
        )
        outfit = Outfit(Resources(threads), declared, self._recipe)
        reading = (store, announcer, wanted, policy)
        source: Source
        if cache_dir is None or shared:
            source = DirectLoader(*reading, poll_seconds=poll, follows=follows)
            if shared:
                source = SharedLoader(source, cache_dir, version)
        else:
            source = CachedLoader(cache_dir, *reading, poll_seconds=poll, follows=follows)
        self._runtime = Runtime(follows=follows, executor=executor)
        self._refresher = refresher = Refresher(self._runtime, source, told, warn_after, outfit)
        self._follower: Follower | None = None
        self._release = weakref.finalize(self, _release, self._runtime, source)
        self.loaded = waiting.first_load(refresher)
        revive_after_fork(self, Consumer._after_fork)
        try:
            if follows:
                source.listen(self._runtime.wake)
            if wait and not timeout:
                refresher.refresh(version)
            if follows or not self.loaded.done():
                self._follower = Follower(refresher, version, jitter)
            if timeout:
                waiting.limit_first_load(refresher, self.loaded, version, timeout)
            if wait:
                self.loaded.result()
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> State:
        """The newest state. It never changes, so take it once for reads that must agree."""
        state = self._refresher.latest.state
        if state is None:
            raise UsageError(f"nothing of {self._url} is loaded yet; wait for consumer.loaded")
        return state

    @property
    def version(self) -> int | None:
        state = self._refresher.latest.state
        return None if state is None else state.version

    @overload
    def table(self, model: type[Model], /) -> LiveTable[Model]: ...
    @overload
    def table(self, model: str, /) -> LiveTable[Any]: ...
    def table(self, model: type[Model] | str, /) -> LiveTable[Any]:
        """A table that always reads the newest state, and that keeps this consumer following."""
        if not isinstance(model, str | type):
            raise UsageError(f"a type is given by its class or its name, not by {shown(model)}")
        if self.version is not None:
            self.state[model]  # A misspelt type fails here, and not at the first request.
        return _Table(self, model)

    def at(self, version: int) -> State:
        """Any version that the store still holds. The consumer stays where it is."""
        self._require_open()
        return self._refresher.at(checked_version(version))

    def refresh(self, to: int | None = None) -> State:
        """Moves now, to the announced version or to `to`. After an error, nothing has changed."""
        return self._refresher.refresh(self._target(to))

    def refresh_soon(self, to: int | None = None, *, within: Duration = 0) -> Future[State]:
        """Refreshes in the background, after a random delay of up to `within` seconds."""
        most_seconds = checked_seconds("within", within) or 0
        target, runtime = self._target(to), self._runtime

        def refresh() -> State:
            runtime.closed.wait(random_delay(most_seconds))
            return runtime.execute(lambda: self._refresher.refresh(target))

        return runtime.submit("refresh", refresh)

    def wait_for(
        self, version: int, timeout: Duration | None = None, *, exact: bool = False
    ) -> State:
        """The first state at or after `version`; with `exact`, as after a pin, only at it."""
        timeout = checked_seconds("timeout", timeout)
        with waiting.arrival(self._refresher, version, timeout, exact) as future:
            return future.result(timeout)

    def subscribe(self, callback: Subscriber) -> Subscription:
        """Calls `callback(old, new)` after each change of version."""
        self._require_open()
        return self._refresher.subscribers.add(checked_callback(callback, "subscriber"))

    def add_listener(self, listener: Listener) -> None:
        """Calls `listener(event)` at each step of a refresh; see `corrie.consumer.events`."""
        with self._runtime.lock:
            self._refresher.reporter.listeners += (checked_callback(listener, "listener"),)

    def remove_listener(self, listener: Listener) -> None:
        reporter = self._refresher.reporter
        with self._runtime.lock:
            reporter.listeners = tuple(each for each in reporter.listeners if each != listener)

    def status(self) -> Status:
        """Reads the producer's heartbeat, for which it waits a second at most."""
        refresher = self._refresher
        return refresher.health.status(refresher.latest.state, refresher.old_states.versions())

    def metrics(self) -> Metrics:
        return self._refresher.reporter.meter.read(self._refresher.latest.state)

    def close(self) -> None:
        """Stops following. The last state, and tables on it, can still be read."""
        self._runtime.closed.set()
        self._runtime.wake()
        self._refresher.subscribers.clear()
        self._refresher.waiters.end(closed_error(self._url))
        if self._follower is not None:
            self._follower.join()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Consumer of {self._url} at version {self.version}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_consumer(self._recipe, self.version, self._runtime.follows)

    async def __aenter__(self) -> Self:
        try:
            await waiting.result_of(self.loaded)
        except BaseException:
            self.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await waiting.result_of(self._runtime.submit("close", self.close))

    async def refresh_async(self, to: int | None = None) -> State:
        return await waiting.result_of(self.refresh_soon(to))

    async def wait_for_async(
        self, version: int, timeout: Duration | None = None, *, exact: bool = False
    ) -> State:
        timeout = checked_seconds("timeout", timeout)
        with waiting.arrival(self._refresher, version, timeout, exact) as future:
            return await waiting.result_of(future, timeout)

    def changes(self) -> AsyncIterator[tuple[State, State]]:
        """`(old, new)` for each change from now on, until the consumer is closed."""
        return waiting.changes(self._refresher, self._refresher.latest.state, keep_alive=self)

    @property
    def _url(self) -> str:
        return self._refresher.source.url

    def _after_fork(self) -> None:
        self._refresher.after_fork()
        if self._follower is not None and not self._runtime.closed.is_set():
            self._follower.start()
            if self._runtime.follows:
                self._refresher.source.listen(self._runtime.wake)

    def _require_open(self) -> None:
        if self._runtime.closed.is_set():
            raise closed_error(self._url)

    def _target(self, to: int | None) -> int | None:
        if to is not None and self._runtime.follows:
            raise UsageError(
                "this consumer follows the announcements, and would leave that version at once; "
                "read it with consumer.at(version), or make the consumer with follow=False"
            )
        return None if to is None else checked_version(to)


class _Table(LiveTable[Any]):
    def __init__(self, consumer: Consumer, model: type | str) -> None:
        super().__init__(consumer._refresher.latest, model)
        self._consumer, self._model = consumer, model
        consumer._refresher.requirements.add(model)

    def _finder(self, find: methodcaller) -> LiveFinder:
        finder = super()._finder(find)
        self._consumer._refresher.requirements.add_index(self._model, find)
        return finder

    def __reduce__(self) -> tuple[Any, ...]:
        return _Table, (self._consumer, self._model)


def _release(runtime: Runtime, source: Source) -> None:
    runtime.closed.set()
    runtime.wake()
    source.close()
