"""The `Consumer`: its arguments, its lifetime, and the ways to read and to move it."""

from __future__ import annotations

import logging
import os
import weakref
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import Executor, Future
from functools import partial
from operator import methodcaller
from typing import Any, Self, TypeVar, overload

from corrie.consumer.config import ConsumerConfig, Names, load_filter_of, policy_of
from corrie.consumer.indexes import IndexesLike, declared_indexes
from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.pickling import StateUnpickler
from corrie.consumer.refresh import waiting
from corrie.consumer.refresh.follower import start_following
from corrie.consumer.refresh.health import Status
from corrie.consumer.refresh.refresher import Refresher, closed_error
from corrie.consumer.refresh.reporting import Listener
from corrie.consumer.refresh.subscribers import Subscriber, Subscription
from corrie.consumer.refresh.threads import Threads
from corrie.engine.base.refusal import shown
from corrie.engine.base.resources import Resources
from corrie.engine.state import State
from corrie.engine.tables.live import LiveFinder, LiveTable
from corrie.errors import UsageError
from corrie.metrics import Metrics
from corrie.runtime import env
from corrie.runtime.arguments import checked_callback, checked_callbacks, checked_version
from corrie.runtime.durations import Duration, checked_seconds
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.store.format.position import Position

Model = TypeVar("Model")

log = logging.getLogger("corrie.consumer")

_consumers: weakref.WeakSet[Consumer] = weakref.WeakSet()
"""Each keeps its state in a forked child, and gets new locks, clients and threads there."""


class Consumer:
    """Loads a dataset, and keeps it current in the background. Any thread may use it.

    docs/consumer-reference.md describes each setting.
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
        include: Names | None = None,
        exclude: Names | None = None,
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
        timeout = checked_seconds("timeout", timeout)
        if not isinstance(wait, bool):
            raise UsageError("wait= is True or False; timeout= says how long to keep trying")
        listeners = checked_callbacks(listeners, "listener")
        self._config = config = ConsumerConfig(
            store=store,
            announcer=announcer,
            follows=version is None if follow is None else follow,
            version=None if version is None else checked_version(version),
            poll_seconds=checked_seconds("poll", poll),
            jitter_seconds=checked_seconds("jitter", jitter) or 0,
            warn_after_seconds=checked_seconds("warn_after", warn_after),
            load_filter=load_filter_of(include, exclude, parts),
            policy=policy_of(allow_reload, max_deltas),
            cache_dir=cache_dir,
            is_shared=shared,
            indexes=declared_indexes(indexes),
            resources=Resources(threads),
        )
        self._arguments = config.portable_arguments()
        unpickler = None if self._arguments is None else StateUnpickler(Consumer, self._arguments)
        loader = _loader_for(config)
        self._threads = Threads(executor)
        self._refresher = refresher = Refresher(config, self._threads, loader, listeners, unpickler)
        self._has_follower = False
        self._release = weakref.finalize(self, _release, self._threads, loader)
        self.loaded = waiting.first_load(refresher)
        _consumers.add(self)
        try:
            if config.follows:
                loader.listen(self._threads.wake)
            if wait and not timeout:
                refresher.refresh(config.version)
            if config.follows or not self.loaded.done():
                self._has_follower = True
                start_following(refresher)
            if timeout:
                waiting.limit_first_load(refresher, self.loaded, config.version, timeout)
            if wait:
                self.loaded.result()
        except BaseException:
            self.close()
            raise

    @property
    def state(self) -> State:
        """The newest state. It never changes, so take it once for reads that must agree."""
        state = self._refresher.held.state
        if state is None:
            raise UsageError(f"nothing of {self._url} is loaded yet; wait for consumer.loaded")
        return state

    @property
    def version(self) -> int | None:
        state = self._refresher.held.state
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
        return _Table(self, self._refresher, model)

    def at(self, version: int) -> State:
        """Any version that the store still holds. The consumer stays where it is."""
        self._refresher.require_open()
        return self._refresher.state_at(checked_version(version))

    def refresh(self, to: int | None = None) -> State:
        """Moves now, to the announced version or to `to`. After an error, nothing has changed."""
        return self._refresher.refresh(self._target(to))

    def refresh_soon(self, to: int | None = None, *, within: Duration = 0) -> Future[State]:
        """Refreshes in the background, after a random delay of up to `within` seconds."""
        most_seconds = checked_seconds("within", within) or 0
        target, threads = self._target(to), self._threads

        def refresh() -> State:
            threads.closed.wait(env.uniform(0, most_seconds))
            return threads.execute(lambda: self._refresher.refresh(target))

        return threads.submit("refresh", refresh)

    def wait_for(
        self, version: int, timeout: Duration | None = None, *, exact: bool = False
    ) -> State:
        """The first state at or after `version`; with `exact`, as after a pin, only at it."""
        timeout, goal = checked_seconds("timeout", timeout), waiting.version_goal(version, exact)
        with waiting.future_state(self._refresher, goal, timeout) as future:
            return future.result(timeout)

    def wait_for_position(self, position: str, timeout: Duration | None = None) -> State:
        """The first state with all that the database had committed when it gave `position`."""
        timeout, wanted = checked_seconds("timeout", timeout), Position.parse(position)
        if (state := self._refresher.held.state_having(wanted)) is not None:
            return state
        with waiting.future_state(
            self._refresher, waiting.position_goal(wanted), timeout
        ) as future:
            return future.result(timeout)

    def subscribe(self, callback: Subscriber) -> Subscription:
        """Calls `callback(old, new)` after each change of version."""
        self._refresher.require_open()
        return self._refresher.subscribers.add(checked_callback(callback, "subscriber"))

    def add_listener(self, listener: Listener) -> None:
        """Calls `listener(event)` at each step of a refresh; see `corrie.consumer.events`."""
        with self._threads.lock:
            self._refresher.reporter.listeners += (checked_callback(listener, "listener"),)

    def remove_listener(self, listener: Listener) -> None:
        reporter = self._refresher.reporter
        with self._threads.lock:
            reporter.listeners = tuple(each for each in reporter.listeners if each != listener)

    def status(self) -> Status:
        """Reads the producer's heartbeat, for which it waits a second at most."""
        refresher = self._refresher
        return refresher.health.status(refresher.held, refresher.old_states.versions())

    def metrics(self) -> Metrics:
        return self._refresher.reporter.meter.read(self._refresher.held.state)

    def close(self) -> None:
        """Stops following. The last state, and tables on it, can still be read."""
        self._threads.stop()
        self._refresher.subscribers.clear()
        self._refresher.waiters.end(closed_error(self._url))
        self._threads.join()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Consumer of {self._url} at version {self.version}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._arguments is None:
            raise UsageError("a consumer can be pickled only if its store is a path or a URL")
        follows = self._config.follows
        version = None if follows else self.version
        return partial(Consumer, **self._arguments, follow=follows, version=version), ()

    async def __aenter__(self) -> Self:
        try:
            await waiting.result_of(self.loaded)
        except BaseException:
            self.close()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await waiting.result_of(self._threads.submit("close", self.close))

    async def refresh_async(self, to: int | None = None) -> State:
        return await waiting.result_of(self.refresh_soon(to))

    async def wait_for_async(
        self, version: int, timeout: Duration | None = None, *, exact: bool = False
    ) -> State:
        timeout, goal = checked_seconds("timeout", timeout), waiting.version_goal(version, exact)
        with waiting.future_state(self._refresher, goal, timeout) as future:
            return await waiting.result_of(future, timeout)

    async def wait_for_position_async(
        self, position: str, timeout: Duration | None = None
    ) -> State:
        timeout, wanted = checked_seconds("timeout", timeout), Position.parse(position)
        if (state := self._refresher.held.state_having(wanted)) is not None:
            return state
        with waiting.future_state(
            self._refresher, waiting.position_goal(wanted), timeout
        ) as future:
            return await waiting.result_of(future, timeout)

    def changes(self) -> AsyncIterator[tuple[State, State]]:
        """`(old, new)` for each change from now on, until the consumer is closed."""
        return waiting.changes(self._refresher, self._refresher.held.state, keep_alive=self)

    @property
    def _url(self) -> str:
        return self._refresher.loader.url

    def _after_fork(self) -> None:
        self._refresher.after_fork()
        if self._has_follower and not self._threads.closed.is_set():
            start_following(self._refresher)
            if self._config.follows:
                self._refresher.loader.listen(self._threads.wake)

    def _target(self, to: int | None) -> int | None:
        if to is not None and self._config.follows:
            raise UsageError(
                "this consumer follows the announcements, and would leave that version at once; "
                "read it with consumer.at(version), or make the consumer with follow=False"
            )
        return None if to is None else checked_version(to)


class _Table(LiveTable[Any]):
    """It holds its consumer, which keeps that following."""

    def __init__(self, consumer: Consumer, refresher: Refresher, model: type | str) -> None:
        super().__init__(refresher.latest, model)
        self._consumer, self._requirements, self._model = consumer, refresher.requirements, model
        self._requirements.add(model)

    def _finder(self, find: methodcaller) -> LiveFinder:
        finder = super()._finder(find)
        self._requirements.add_index(self._model, find)
        return finder

    def __reduce__(self) -> tuple[Any, ...]:
        return Consumer.table, (self._consumer, self._model)


def _loader_for(config: ConsumerConfig) -> DirectLoader:
    if config.is_shared:
        from corrie.consumer.loaders.shared.loader import SharedLoader

        return SharedLoader(config)
    if config.cache_dir is not None:
        from corrie.consumer.loaders.cached.loader import CachedLoader

        return CachedLoader(config)
    return DirectLoader(config)


def _release(threads: Threads, loader: DirectLoader) -> None:
    threads.stop()
    loader.close()


def _restart_all_after_fork() -> None:
    for consumer in list(_consumers):
        try:
            consumer._after_fork()
        except Exception:
            log.exception("%r cannot go on following in process %d", consumer, os.getpid())


os.register_at_fork(after_in_child=_restart_all_after_fork)
