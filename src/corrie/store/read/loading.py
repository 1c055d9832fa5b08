"""Loading a version, from a snapshot or from a state that is already held.

Only the last state of a plan is returned, so no version on the way is ever served. When a blob is
missing or damaged, a new plan is made without it. Any other failure of the store ends the attempt.
"""

from __future__ import annotations

import logging
from collections.abc import Collection
from contextlib import ExitStack
from typing import NamedTuple

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.header import BlobKind, Header
from corrie.engine.blobs.reading import read_blob, read_header
from corrie.engine.blobs.selection import Selection
from corrie.engine.merging import merge_all, segments_of
from corrie.engine.state import SchemaChanged, State
from corrie.errors import BlobError, CorrieError, StoreError
from corrie.runtime import env
from corrie.store.errors import UnlistableError, VanishedError, VersionError
from corrie.store.format import names, tags
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore, Stream
from corrie.store.read.fetching import Rewindable
from corrie.store.read.plan import Plan, Planner, Policy

log = logging.getLogger("corrie.store")

_MAX_PLANS = 12
_DELTAS_BETWEEN_MERGES = 16


class LoadFilter(NamedTuple):
    """How much of a dataset to load."""

    selection: Selection | None = None
    parts: Collection[str] | None = None
    """The optional parts; `None` for all."""


class Observer:
    """Is called at each step of a load. A subclass overrides the steps that it needs."""

    def planned(self, plan: Plan) -> None: ...
    def fetched(self, blob: BlobName, seconds: float) -> None: ...
    def applied(self, blob: BlobName, seconds: float) -> None: ...
    def rejected(self, blob: BlobName, error: BlobError) -> None: ...


_EVERYTHING, _DEFAULT_POLICY, _NO_OBSERVER = LoadFilter(), Policy(), Observer()


def load_version(
    store: BlobStore,
    held: State | None,
    target: int,
    *,
    load_filter: LoadFilter = _EVERYTHING,
    policy: Policy = _DEFAULT_POLICY,
    observer: Observer = _NO_OBSERVER,
    like: State | None = None,
) -> State:
    """The state at `target`, with its last layers not yet merged.

    It gets the indexes of `held`, or else of `like`. No delta is ever applied to `like`.
    """
    if held is not None and held.version == target:
        return held
    avoid: set[BlobName] = set()
    damage: BlobError | None = None
    for _ in range(_MAX_PLANS):
        planner = Planner(store, policy, avoid)
        try:
            plan = planner.plan(held.version if held else None, target)
        except StoreError as error:
            if damage is not None:
                raise damage from error
            if isinstance(error, UnlistableError):
                raise _unlistable_error(store, target, avoid, error) from error
            raise
        if plan is None:
            break
        runner = _PlanRunner(store, planner, load_filter, observer)
        try:
            return runner.run(plan, held, held or like)
        except (_BlobMissing, VanishedError):
            log.debug("%s is not in %s", runner.blob, store.url)
        except SchemaChanged:
            log.info("the schemas change with %s; looking for a snapshot", runner.blob)
        except BlobError as error:
            log.warning("%s; looking for another way to version %d", error, target)
            observer.rejected(runner.blob, error)
            damage = damage or error
        avoid.add(runner.blob)
    raise damage or _unreachable_error(store, planner, held, target, policy)


class _BlobMissing(Exception):
    """A blob that the plan counted on is absent."""


class _PlanRunner:
    blob: BlobName
    """The blob being read or applied. After a failure, the next plan avoids it."""

    def __init__(
        self, store: BlobStore, planner: Planner, load_filter: LoadFilter, observer: Observer
    ) -> None:
        self._store = store
        self._planner = planner
        self._load_filter = load_filter
        self._observer = observer

    def run(self, plan: Plan, state: State | None, like: State | None) -> State:
        # So that merging costs only in proportion to the blobs that are read.
        spared = segments_of(state)
        for count, name in enumerate(plan.blobs):
            self.blob = name
            start = env.monotonic()
            stream = self._open(name)
            with stream:
                # The first plan is a guess, so a plan is reported only once its first blob is known
                # to exist.
                if count == 0:
                    self._observer.planned(plan)
                blob = self._fetch(stream)
            fetched = env.monotonic()
            self._observer.fetched(name, fetched - start)
            if name.kind is BlobKind.SNAPSHOT:
                state = State.load(blob, name.version, like=like)
            else:
                assert state is not None
                state = state.apply(blob, name.version)
            if (count + 1) % _DELTAS_BETWEEN_MERGES == 0:
                state = merge_all(state, spared)
            self._observer.applied(name, env.monotonic() - fetched)
        assert state is not None
        return state

    def _fetch(self, stream: Stream) -> Blob:
        name = self.blob
        with ExitStack() as stack:

            def opened(blob: BlobName) -> Stream:
                stack.enter_context(found := self._open(blob))
                return found

            if name.kind is BlobKind.SNAPSHOT:
                stream = Rewindable(stream)
                parts = self._parts(read_header(stream, str(name), name.kind))
                stream.rewind()
            else:
                # Few deltas have parts, so read it as if it had none, and again if it does.
                blob = self._read(stream, {})
                if not (parts := self._parts(blob.header)):
                    return blob
                stream = opened(name)
            return self._read(stream, {part: opened(name.of_part(part)) for part in parts})

    def _read(self, stream: Stream, parts: dict[str, Stream]) -> Blob:
        name, selection = self.blob, self._load_filter.selection
        return read_blob(stream, name.kind, str(name), parts=parts, selection=selection)

    def _parts(self, header: Header) -> list[str]:
        found = tags.named_parts(header)
        if found is None:
            # Java does not name a blob's parts in its header, so they are taken from a listing.
            listing = self._planner.listing
            found = [part for part in listing.parts if self.blob.of_part(part) in listing.blobs]
        wanted = self._load_filter.parts
        return sorted(part for part in found if wanted is None or part in wanted)

    def _open(self, name: BlobName) -> Stream:
        stream = self._store.open(str(name))
        if stream is None:
            raise _BlobMissing
        return stream


def _unlistable_error(
    store: BlobStore, target: int, tried: Collection[BlobName], error: StoreError
) -> VersionError:
    missing = ", ".join(sorted(map(str, tried))) or names.header(target)
    return VersionError(
        f"version {target} cannot be reached in {store.url}: {missing} is missing, is Java's, or "
        f"access to it is denied; and {error}"
    )


def _unreachable_error(
    store: BlobStore, planner: Planner, held: State | None, target: int, policy: Policy
) -> CorrieError:
    listing = planner.listing
    if held is not None and not policy.allow_reload and listing.base_of(target) is not None:
        return VersionError(
            f"no deltas in {store.url} lead from version {held.version} to {target}, as the chain "
            "is broken or the schemas change; allow_reload=True would load a snapshot"
        )
    by_distance = sorted(listing.versions, key=lambda version: abs(version - target))
    loadable = (v for v in by_distance if v != target and listing.base_of(v) is not None)
    nearest = sorted(version for version, _ in zip(loadable, range(3), strict=False))
    cause = "lacks the blobs for" if target in listing.versions else "has no"
    hint = f"the nearest are {', '.join(map(str, nearest))}" if nearest else "it has no other"
    return VersionError(f"{store.url} {cause} version {target}; {hint}")
