"""What a finished draft changes: all that its deltas, and their integrity check, are made from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import ranges, run_all
from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.loading import apply_delta
from corrie.engine.blobs.reading import error_context
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.extents import Extents
from corrie.engine.storage.packing import repack
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.comparing import check_count, check_same
from corrie.errors import BlobError


@dataclass(frozen=True)
class TypeChange:
    added: Buffer
    removed: Buffer
    extents: Extents
    """Of the records of both states. Java rebuilds each shard by these, and copies into it the
    records that a delta removes as well as those that stay."""
    limit: int
    """Above every ordinal of both states."""


@dataclass(frozen=True)
class Change:
    prior: Dataset
    data: Dataset
    """The records of both states at once: the draft, on top of the prior state."""
    types: dict[str, TypeChange]
    """Only those that changed."""

    def __bool__(self) -> bool:
        return bool(self.types)

    @property
    def counts(self) -> dict[str, tuple[int, int]]:
        """Records added and removed, by type."""
        return {
            name: (ordinals.count(change.added), ordinals.count(change.removed))
            for name, change in self.types.items()
        }

    def applied(self) -> Dataset:
        """The records of the next state, without going through a blob."""
        stacks = {}
        for name, change in self.types.items():
            prior, drafted = self.prior.by_name[name], self.data.by_name[name]
            rows = repack(prior.type, drafted.rows(change.added))
            layer = Segment.layer(rows, change.added, change.removed)
            count = prior.count + ordinals.count(change.added) - ordinals.count(change.removed)
            stacks[name] = TypeStack(prior.type, [*prior.segments, layer], count, prior)
        return self.prior.replace(stacks)

    def check(self, state: State, reverse: Blob | None) -> None:
        """Raises unless `state` holds what was meant, and `reverse` leads from it to the prior."""
        with error_context(f"version {state.version}"):
            self._check_reached(state.data, is_reverse=False)
        if reverse is not None:
            with error_context(reverse.name):
                if reverse.header.origin_tag != state.state_tag:
                    raise BlobError(f"it does not start from version {state.version}")
                # Not `State.apply`: its tags may name older schemas, but it is written in these.
                self._check_reached(apply_delta(state.data, reverse), is_reverse=True)

    def _check_reached(self, reached: Dataset, *, is_reverse: bool) -> None:
        tasks: list[Callable[[], None]] = []
        for name, found in reached.by_name.items():
            count = self.prior.by_name[name].count
            if change := self.types.get(name):
                gone, new = change.removed, change.added
                if is_reverse:
                    gone, new = new, gone
                else:
                    count += ordinals.count(new) - ordinals.count(gone)
                tasks += comparisons(found, self.data.by_name[name], new)
                tasks.append(partial(_check_gone, found, gone))
            check_count(found, count)
        run_all(tasks, sum(added for added, _ in self.counts.values()))


def comparisons(found: TypeStack, meant: TypeStack, picked: Buffer) -> list[Callable[[], None]]:
    """Tasks, one for each thread, that raise unless the picked records are the ones meant."""
    shares = ranges(ordinals.count(picked))
    return [partial(check_same, found, meant, picked, *share) for share in shares]


def _check_gone(found: TypeStack, gone: Buffer) -> None:
    if stayed := ordinals.listed(found.partition(gone)[0]):
        raise BlobError(f"it keeps {found.type.schema.name} {stayed[0]}, which was removed")
