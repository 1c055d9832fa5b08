"""One refresh: ask the source, build the next state beside the old one, and swap one reference.

Readers take no lock. A refresh that fails changes nothing but the health.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from corrie.consumer.arrivals import VersionWaiters
from corrie.consumer.loaders.direct import Source, Target
from corrie.consumer.outfit import Outfit
from corrie.consumer.refresh.compatibility import IncompatibleVersion, Requirements
from corrie.consumer.refresh.health import Health, is_outage
from corrie.consumer.refresh.old_states import OldStates
from corrie.consumer.refresh.reporting import Listener, Reporter
from corrie.consumer.refresh.subscribers import Subscribers
from corrie.consumer.refresh.threads import Runtime
from corrie.engine.merging import Merger
from corrie.engine.state import State
from corrie.engine.tables.lookup import Latest
from corrie.errors import UsageError
from corrie.schema.schemas import Schemas
from corrie.store.errors import VersionError

log = logging.getLogger("corrie.consumer")

_MAX_RETARGETS = 3


class Refresher:
    def __init__(
        self,
        runtime: Runtime,
        source: Source,
        listeners: tuple[Listener, ...],
        warn_after_seconds: float | None,
        outfit: Outfit,
    ) -> None:
        self.runtime = runtime
        self.source = source
        self.latest = Latest()
        self.reporter = Reporter(source.url, listeners)
        self.requirements = Requirements(outfit.indexes)
        self.health = Health(runtime, source, self.requirements)
        self.waiters = VersionWaiters(runtime, self.latest)
        self.subscribers = Subscribers(runtime, self.latest)
        self.old_states = OldStates(source.url, warn_after_seconds)
        self._outfit = outfit
        self._is_refreshing = False
        self._refused: tuple[Target, Schemas] | None = None
        """The last version that could not be read here, and its schemas."""

    def refresh(
        self, to: int | None = None, *, is_raised: bool = True, may_move: bool = True
    ) -> State:
        """Moves to a version, or to the announced one. `is_raised` says that a user gets errors."""
        with self._turn():
            try:
                state = self._move(to, is_routine=not is_raised, may_move=may_move)
            except Exception as error:
                # Asking for a version that cannot be had says nothing of the one held.
                is_about_target = isinstance(error, VersionError | IncompatibleVersion)
                if to is None or self.latest.state is None or not is_about_target:
                    self.health.failed(error)
                self.reporter.failed(error, is_raised=is_raised)
                if not (is_outage(error) and self.fall_back(to)):
                    raise
                assert self.latest.state is not None
                state = self.latest.state
        self.subscribers.notify()
        self.old_states.warn()
        return state

    def is_behind(self) -> bool:
        """A look at the announcement that moves nothing, and leaves errors to `refresh`."""
        with self._turn():
            try:
                return not _holds(self.latest.state, self.source.announced(is_routine=True))
            except Exception:
                return False

    def fall_back(self, version: int | None) -> bool:
        """Starts from the source's own copy. It takes no turn, since a refresh may be hanging."""
        if self.latest.state is not None or (state := self.source.fallback(version)) is None:
            return False
        state = self._outfit.put_on(
            Merger(background=False).merge_layers(state), build_indexes=True
        )
        with self.runtime.lock:
            if self.latest.state is not None:
                return True
            self.health.from_cache = True
            self.latest.state = state
        log.warning(
            "%s cannot be read; starting from version %d in the cache, which may be stale",
            self.source.url,
            state.version,
        )
        self.subscribers.notify()
        self.waiters.offer(state)
        return True

    def at(self, version: int) -> State:
        held = self.latest.state
        if held is not None and held.version == version:
            return held
        with self._outfit.resources.in_use():
            state = Merger(background=False).merge_layers(self.source.at(held, version))
        return self._outfit.put_on(state)

    def after_fork(self) -> None:
        """The threads that were refreshing, probing or calling subscribers are gone."""
        self._is_refreshing = False
        self.runtime.after_fork()
        self.health.after_fork()
        self.subscribers.after_fork()
        self.source.after_fork()

    def _move(self, to: int | None, *, is_routine: bool, may_move: bool) -> State:
        held = self.latest.state
        self.reporter.checking(held)
        if to is None:
            target = self.source.announced(is_routine=is_routine and held is not None)
            self.health.checked()
        else:
            target = Target(to)
        if held is not None and (_holds(held, target) or not may_move):
            self.health.succeeded()
            self.reporter.unchanged()
            # A merge in the background may have finished.
            self._swap(state := self._outfit.put_on(self.source.settle(held)))
            return state
        self._check_ahead(held, target)
        self.reporter.started(target.version)
        state = self.source.settle(self._advance(held, target, is_announced=to is None))
        is_reshaped = held is None or self._refused is not None or state.schemas != held.schemas
        state = self._outfit.put_on(state, build_indexes=is_reshaped)
        self._refused = None
        self._require_open()
        self.health.succeeded()
        seconds = self.reporter.count_success()
        self._swap(state)
        self.reporter.succeeded(state, seconds)
        self.waiters.offer(state)
        if self.runtime.follows:
            self.subscribers.notify()  # They need not wait for the tidying.
        self.source.tidy(state)
        return state

    def _advance(self, held: State | None, target: Target, *, is_announced: bool) -> State:
        """A cleanup may take the announced version away while it loads. There is then a newer."""

        def check(state: State) -> None:
            if held is not None:
                self._check(held, target, state.stored_schemas)

        for _ in range(_MAX_RETARGETS if is_announced else 0):
            try:
                return self.source.advance(held, target, self.reporter, check)
            except VersionError:
                lost, target = target, self.source.announced()
                if target == lost:
                    raise
        return self.source.advance(held, target, self.reporter, check)

    def _check_ahead(self, held: State | None, target: Target) -> None:
        """After one refusal, a version is judged by its header, so that none is loaded in vain."""
        if held is not None and self._refused is not None:
            refused, known = self._refused
            schemas = known if target == refused else self.source.schemas_at(target.version)
            if schemas is not None:
                self._check(held, target, schemas)

    def _check(self, held: State, target: Target, schemas: Schemas) -> None:
        try:
            self.requirements.check(held, schemas)
        except IncompatibleVersion:
            self._refused = target, schemas
            raise

    def _swap(self, state: State) -> None:
        old = self.latest.state
        if state is not old:
            with self.runtime.lock:
                self.latest.state = state
            if old is not None and old.data is not state.data:
                self.old_states.add(old)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._require_open()
        with self.runtime.refreshing:
            if self._is_refreshing:
                raise UsageError("a listener cannot refresh; call refresh_soon() instead")
            self._is_refreshing = True
            try:
                with self._outfit.resources.in_use():
                    yield
            finally:
                self._is_refreshing = False

    def _require_open(self) -> None:
        if self.runtime.closed.is_set():
            raise closed_error(self.source.url)


def closed_error(url: str) -> UsageError:
    return UsageError(f"the consumer of {url} is closed; its last state can still be read")


def _holds(state: State | None, target: Target) -> bool:
    return state is not None and state.version == target.version and not target.is_new_chain
