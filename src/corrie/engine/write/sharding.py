"""How each type is split into shards in the blobs, and the running extents of each shard.

A type keeps the shard count that its chain has, until it outgrows it twofold.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import ranges, run_all
from corrie.engine.blobs.blob import MAX_SHARDS
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.extents import Extents
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.change import Change

SHARD_BYTES = 16 << 20
MOST_SHARDS = 8
"""Without a target size, shards grow instead from here on. Each adds to the cost of every delta."""

_STEP_ROWS = 32_768


class Sharding:
    def __init__(
        self,
        data: Dataset,
        counts: Mapping[str, int],
        fixed: Mapping[str, int],
        target_bytes: int | None,
    ) -> None:
        self._fixed, self._target_bytes = fixed, target_bytes or SHARD_BYTES
        self._most = MAX_SHARDS if target_bytes else MOST_SHARDS
        self._extents = {
            name: measure(stack, stack.ordinals(), counts.get(name) or fixed.get(name, 1))
            for name, stack in data.by_name.items()
        }

    @property
    def counts(self) -> dict[str, int]:
        return {name: extents.shard_count for name, extents in self._extents.items()}

    def extents_with(self, prior: TypeStack, drafted: TypeStack, added: Buffer) -> Extents:
        """The extents of the prior records and those added, in the shards that they now need."""
        name = prior.type.schema.name
        extents = self._extents[name].copy()
        # In more shards than needed, so that a first version need not be measured again.
        new = measure(drafted, added, max(extents.shard_count, MOST_SHARDS))
        extents.merge(new)
        size_bytes = extents.size_bytes(prior.count + ordinals.count(added))
        needed = 1 << (max(size_bytes - 1, 0) // self._target_bytes).bit_length()
        outgrown = needed > extents.shard_count * (2 if prior.count else 1)
        wanted = max(min(needed, self._most) if outgrown else 1, extents.shard_count)
        count = self._fixed.get(name, wanted)
        if count == extents.shard_count:
            return extents
        extents = measure(prior, prior.ordinals(), count)
        extents.merge(new if new.shard_count >= count else measure(drafted, added, count))
        return extents

    def commit(self, change: Change) -> None:
        for name, changed in change.types.items():
            extents = self._extents[name] = changed.extents.copy()
            extents.remove(change.data.by_name[name].rows(changed.removed), changed.removed)


def measure(stack: TypeStack, live: Buffer, shard_count: int) -> Extents:
    def measure_share(start: int, stop: int) -> Extents:
        share = Extents(stack.type, shard_count)
        for first in range(start, stop, _STEP_ROWS):
            some = ordinals.between(live, first, min(first + _STEP_ROWS, stop))
            share.add(stack.rows(some), some)
        return share

    count = ordinals.count(live)
    extents, *others = run_all([partial(measure_share, *it) for it in ranges(count)], count)
    for other in others:
        extents.merge(other)
    return extents
