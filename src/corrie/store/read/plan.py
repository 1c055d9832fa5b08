"""Which blobs lead from the version held to another.

The planner tries three ways, cheapest first: the single delta between the two versions, the lineage
in the target's header, and a listing of the store. Only Java's chains and damaged ones need the
listing. If a planned blob turns out to be missing or damaged, the caller plans again with that blob
in `avoid`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from corrie.engine.blobs.header import BlobKind
from corrie.errors import BlobError
from corrie.store.format import names
from corrie.store.format.lineage import Lineage, Step
from corrie.store.format.names import BlobName
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_lineage
from corrie.store.read.listing import Listing


class Policy(NamedTuple):
    """When a snapshot may replace a state that is held."""

    allow_reload: bool = True
    max_deltas: int | None = None
    """A snapshot is preferred to more deltas than this, even if it is larger."""


class Plan(NamedTuple):
    blobs: tuple[BlobName, ...]
    size_bytes: int | None = None
    """Unknown for a single delta, which is tried without checking that it exists."""

    @property
    def starts_with_snapshot(self) -> bool:
        return self.blobs[0].kind is BlobKind.SNAPSHOT


class Planner:
    """It caches what it reads from the store, so make a new one to plan again."""

    def __init__(self, store: BlobStore, policy: Policy, avoid: Collection[BlobName] = ()) -> None:
        self._store = store
        self._policy = policy
        self._avoid = avoid
        self._lineages: dict[int, Lineage | None] = {}

    @cached_property
    def listing(self) -> Listing:
        return Listing(self._store)

    def plan(self, held: int | None, target: int) -> Plan | None:
        if held is not None and (step := _step(held, target)) not in self._avoid:
            return Plan((step,))
        plans = self._by_lineage(held, target)
        return self._best(held, plans) or self._best(held, self._by_listing(held, target))

    def _best(self, held: int | None, plans: Iterable[Plan]) -> Plan | None:
        may_load = held is None or self._policy.allow_reload
        usable = (
            plan
            for plan in plans
            if (may_load or not plan.starts_with_snapshot)
            and not any(blob in self._avoid for blob in plan.blobs)
        )
        return min(usable, key=self._cost, default=None)

    def _cost(self, plan: Plan) -> tuple[bool, int]:
        most = self._policy.max_deltas
        is_long = most is not None and not plan.starts_with_snapshot and len(plan.blobs) > most
        return is_long, plan.size_bytes or 0

    def _by_lineage(self, held: int | None, target: int) -> Iterator[Plan]:
        lineage = self._lineage(target)
        if lineage is None:
            return
        by_deltas = None
        if held is not None:
            newer = lineage if held < target else self._lineage(held)
            if newer is not None and min(held, target) >= newer.schemas_since:
                by_deltas = self._best(held, self._along(held, target))
        if by_deltas is not None:
            yield by_deltas
        for base in {target, lineage.next_snapshot or target, lineage.snapshot}:
            snapshot = names.snapshot(base)
            if base == lineage.snapshot:
                size_bytes: int | None = lineage.snapshot_bytes
            else:
                size_bytes = self._store.size(str(snapshot)) if base <= target else None
            # The way from a snapshot takes many headers to find, so look only if it might win.
            if size_bytes is not None and not (
                by_deltas and self._cost(by_deltas) <= (False, size_bytes)
            ):
                for rest in self._along(base, target):
                    yield Plan((snapshot, *rest.blobs), size_bytes + (rest.size_bytes or 0))

    def _along(self, start: int, end: int) -> Iterator[Plan]:
        """The deltas between two versions, if the lineages link them."""
        oldest, line = min(start, end), [max(start, end)]
        steps: list[Step] = []
        while line[-1] > oldest:
            lineage = self._lineage(line[-1])
            more = [step for step in lineage.steps if step.parent >= oldest] if lineage else []
            if not more:
                return
            steps += more
            line += [step.parent for step in more]
        is_forward = start < end
        yield Plan(
            _steps(line[::-1] if is_forward else line),
            sum(step.delta_bytes if is_forward else step.reverse_bytes for step in steps),
        )

    def _lineage(self, version: int) -> Lineage | None:
        if version not in self._lineages:
            self._lineages[version] = None
            with suppress(BlobError):  # The listing can stand in for a damaged header.
                self._lineages[version] = fetch_lineage(self._store, version)
        return self._lineages[version]

    def _by_listing(self, held: int | None, target: int) -> Iterator[Plan]:
        listing = self.listing
        routes = []
        if held is not None:
            routes.append(self._listed_steps(held, target))
        bases = [
            blob
            for blob in listing.blobs
            if blob == names.snapshot(blob.version) and blob not in self._avoid
        ]
        # Only the nearest snapshot on each side matters, since any other route passes through it.
        ancestors = set(listing.ancestry(target))
        older = [base for base in bases if base.version in ancestors]
        newer = sorted(base for base in bases if base.version > target)
        # Of two newer snapshots, one may be an orphan's, with its reverse delta unfinished.
        for base in sorted(older)[-1:] + newer[:2]:
            steps = self._listed_steps(base.version, target)
            routes.append(None if steps is None else (base, *steps))
        for blobs in filter(None, routes):
            sizes = [listing.size_bytes(blob) for blob in blobs]
            if None not in sizes:
                yield Plan(blobs, sum(filter(None, sizes)))

    def _listed_steps(self, start: int, end: int) -> tuple[BlobName, ...] | None:
        oldest = min(start, end)
        line = [version for version in self.listing.ancestry(max(start, end)) if version >= oldest]
        if line[-1] != oldest:
            return None
        return _steps(line[::-1] if start < end else line)


def _step(start: int, end: int) -> BlobName:
    return names.delta(start, end) if start < end else names.reverse_delta(start, end)


def _steps(versions: list[int]) -> tuple[BlobName, ...]:
    return tuple(_step(start, end) for start, end in pairwise(versions))
