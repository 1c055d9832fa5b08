"""One refresh: poll, have the loader build the next state beside the old one, and swap.

Readers take no lock. A refresh that fails changes nothing but the health and the announcement.
"""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from corrie.consumer.config import ConsumerConfig
from corrie.consumer.indexes import build_declared
from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.loaders.held import Held, Target
from corrie.consumer.refresh.compatibility import IncompatibleVersion, Requirements
from corrie.consumer.refresh.demand import Demand
from corrie.consumer.refresh.health import Health, is_outage
from corrie.consumer.refresh.old_states import OldStates
from corrie.consumer.refresh.reporting import Listener, Reporter
from corrie.consumer.refresh.subscribers import Subscribers
from corrie.consumer.refresh.threads import Threads
from corrie.consumer.refresh.waiters import StateTest, VersionWaiters
from corrie.engine.state import State
from corrie.engine.tables.lookup import Latest
from corrie.errors import UsageError
from corrie.runtime import env
from corrie.schema.schemas import Schemas
from corrie.store.errors import VersionError

log = logging.getLogger("corrie.consumer")

_MAX_RETARGETS = 3


class Refresher:
    def __init__(
        self,
        config: ConsumerConfig,
        threads: Threads,
        loader: DirectLoader,
        listeners: tuple[Listener, ...],
        unpickler: Callable[[int, int], State] | None,
    ) -> None:
        self.config = config
        self.threads = threads
        self.loader = loader
        self.held = Held()
        self.latest = Latest()
        """The state of `held`, where live tables read it from C. Only `_swap` sets either."""
        self.requirements = Requirements(config.indexes)
        self.reporter = Reporter(loader.url, listeners)
        self.health = Health(threads, loader, self.requirements)
        self.waiters = VersionWaiters(threads)
        self.demand = Demand(threads)
        self.subscribers = Subscribers(threads, self.latest, in_background=config.follows)
        self.old_states = OldStates(loader.url, config.warn_after_seconds)
        self._unpickler = unpickler
        self._is_refreshing = False
        self._refused: tuple[Target, Schemas] | None = None
        """The last version that this process's classes could not read, and its schemas."""
        loader.on_merged(partial(_take_up_merges_soon, weakref.ref(self)))

    def refresh(
        self, to: int | None = None, *, is_background: bool = False, may_move: bool = True
    ) -> State:
        """Moves to a version, or to the announced one."""
        with self._exclusively():
            try:
                state = self._refresh(to, is_background, may_move)
            except Exception as error:
                self.loader.after_failure()
                # Asking for a version that cannot be had says nothing about the one held.
                is_about_target = isinstance(error, VersionError | IncompatibleVersion)
                if to is None or self.held.state is None or not is_about_target:
                    self.health.failed(error)
                self.reporter.failed(error, is_raised=not is_background)
                if not (is_outage(error) and self.fall_back(to)):
                    raise
                assert self.held.state is not None
                state = self.held.state
        self.subscribers.notify()
        self.old_states.warn()
        return state

    def is_behind(self) -> bool:
        """A background poll that loads nothing, and leaves any error for `refresh` to report."""
        with self._exclusively():
            try:
                held, target = self._poll(self.held, is_background=True)
            except Exception:
                return False
            return not held.is_at(target)

    def take_up_merges(self) -> None:
        """Frees the memory of what was merged, since the next refresh may be a long way off."""
        with suppress(UsageError), self._exclusively():
            if self.held.state is not None:
                held = self.loader.take_up_merges(self.held)
                self._swap(held._replace(state=self._prepared(held, build_indexes=False)))
                self.subscribers.forget_merged()

    def fall_back(self, version: int | None) -> bool:
        """Starts from the loader's local copy. It does not wait for a refresh, which may hang."""
        if self.held.state is not None or (cached := self.loader.fallback(version)) is None:
            return False
        state = self._prepared(cached, build_indexes=True)
        with self.threads.lock:
            if self.held.state is not None:
                return True
            self.health.from_cache = True
            self._swap(cached._replace(state=state, announcement=self.held.announcement))
        log.warning(
            "%s cannot be read; starting from version %d in the cache, which may be stale",
            self.loader.url,
            state.version,
        )
        self.subscribers.notify()
        self.waiters.notify(self.held)
        return True

    def when(self, test: StateTest) -> Future[State]:
        """The first state from now on that passes `test`. Cancel the future to stop waiting."""
        with self.threads.lock:
            return self.waiters.when(test, self.held)

    def state_at(self, version: int) -> State:
        held = self.held
        if held.state is not None and held.state.version == version:
            return held.state
        with self.config.resources.in_use():
            return replace(self.loader.state_at(held, version), unpickler=self._unpickler)

    def after_fork(self) -> None:
        """Any thread that was refreshing, or calling a subscriber, is gone."""
        self._is_refreshing = False
        self.threads.after_fork()
        self.demand = Demand(self.threads)
        self.health.after_fork()
        self.subscribers.after_fork()
        self.loader.after_fork()

    def require_open(self) -> None:
        if self.threads.closed.is_set():
            raise closed_error(self.loader.url)

    def _refresh(self, to: int | None, is_background: bool, may_move: bool) -> State:
        held = self.held
        self.reporter.checking(held.state)
        if to is None:
            held, target = self._poll(held, is_background=is_background and held.state is not None)
            self.health.checked()
        else:
            target = Target(to)
        if held.state is not None and (held.is_at(target) or not may_move):
            return self._stay(held)
        return self._move(held, target)

    def _stay(self, held: Held) -> State:
        self.health.succeeded()
        self.reporter.unchanged()
        held = self.loader.maintain(held)
        state = self._prepared(held, build_indexes=False)
        self._swap(held._replace(state=state))
        return state

    def _move(self, old: Held, target: Target) -> State:
        self._check_header(old, target)
        self.reporter.started(target.version)
        new = self._load(old, target)
        assert new.state is not None
        self._check_schemas(
            old,
            Target(new.state.version, target.chain, target.is_announced),
            new.state.stored_schemas,
        )
        # A later state inherits the indexes, unless the schemas have changed on the way.
        inherits = old.state and self._refused is None and old.state.schemas == new.state.schemas
        state = self._prepared(new, build_indexes=not inherits)
        if old.state and not inherits:
            self.requirements.build_live_indexes(state)
        new, self._refused = new._replace(state=state), None
        self.require_open()
        self.loader.before_swap(new)
        self.health.succeeded()
        seconds = self.reporter.count_success()
        self._swap(new)
        self.reporter.succeeded(state, seconds)
        self.waiters.notify(self.held)
        if self.config.follows:
            self.subscribers.notify()  # Here, so that they do not wait for the next step.
        self.loader.after_swap(new)
        return state

    def _poll(self, held: Held, *, is_background: bool = False) -> tuple[Held, Target]:
        is_urgent = self.demand.is_pending
        held, target = self.loader.poll(held, is_background=is_background, is_urgent=is_urgent)
        # The status shows the announcement at once, even if loading it is slow or fails.
        with self.threads.lock:
            self._swap(self.held._replace(announcement=held.announcement))
        self.waiters.notify(self.held)  # The position may have moved on without a new version.
        return held, target

    def _load(self, held: Held, target: Target) -> Held:
        """`clean` may remove the announced version while it loads. A newer is announced by then."""
        for _ in range(_MAX_RETARGETS if target.is_announced else 0):
            try:
                return self.loader.load(held, target, self.reporter)
            except VersionError:
                lost = target
                held, target = self._poll(held)
                if target == lost:
                    raise
        return self.loader.load(held, target, self.reporter)

    def _check_header(self, held: Held, target: Target) -> None:
        """After one refusal, each version is checked by its header, so none is loaded in vain."""
        if self._refused is not None:
            refused, known = self._refused
            schemas = known if target == refused else self.loader.schemas_at(target.version)
            if schemas is not None:
                self._check_schemas(held, target, schemas)

    def _check_schemas(self, held: Held, target: Target, schemas: Schemas) -> None:
        try:
            if held.state is not None:
                self.requirements.check(held.state, schemas)
        except IncompatibleVersion:
            self._refused = target, schemas
            raise

    def _prepared(self, held: Held, *, build_indexes: bool) -> State:
        """The state as the user gets it: it can be pickled, and has the declared indexes."""
        state = held.state
        assert state is not None
        if state.unpickler is None and self._unpickler is not None:
            state = replace(state, unpickler=self._unpickler)
        if build_indexes:
            build_declared(state, self.config.indexes)
        return state

    def _swap(self, new: Held) -> None:
        with self.threads.lock:
            old, self.held = self.held.state, new.positioned_after(self.held)
            self.latest.state = new.state
        if old is None or new.state is None or old.data is new.state.data:
            return
        # Whoever refreshes by hand may well keep a state until the next refresh, merged or not.
        if self.config.follows or old.state_tag != new.state.state_tag:
            self.old_states.add(old)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        self.require_open()
        with self.threads.refreshing:
            if self._is_refreshing:
                raise UsageError("a listener cannot refresh; call refresh_soon() instead")
            self._is_refreshing = True
            try:
                with self.config.resources.in_use():
                    yield
            finally:
                self._is_refreshing = False


def _take_up_merges_soon(reference: weakref.ref[Refresher]) -> None:
    """On a thread of its own, since a refresh may be waiting for the merge's."""
    if (refresher := reference()) is not None:
        with suppress(RuntimeError):  # Python is exiting.
            env.start_task("merged", refresher.take_up_merges)


def closed_error(url: str) -> UsageError:
    return UsageError(f"the consumer of {url} is closed; its last state can still be read")
