"""How each type is split into shards in the blobs, and the running extents of each shard.

A type keeps the shard count that its chain has, until it outgrows it twofold.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import run_all
from corrie.engine.blobs.blob import MAX_SHARDS
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.extents import Extents
from corrie.engine.storage.stack import TypeStack
from corrie.engine.write.change import Change


SHARD_BYTES = 16 << 20
MOST_SHARDS = 8
"""Without a target size, shards grow instead from here on. Each adds to the cost of every delta."""


class Sharding:
    def __init__(
        self, data: Dataset, counts: Mapping[str, int], fixed: Mapping[str, int], target_bytes: int | None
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
        _add(extents, drafted, added)
        size_bytes = extents.size_bytes(prior.count + ordinals.count(added))
        needed = 1 << (max(size_bytes - 1, 0) // self._target_bytes).bit_length()
        outgrown = needed > extents.shard_count * (2 if prior.count else 1)
        wanted = max(min(needed, self._most) if outgrown else 1, extents.shard_count)
        count = self._fixed.get(name, wanted)
        if count == extents.shard_count:
            return extents
        return measure(drafted, ordinals.concatenate([prior.ordinals(), added]), count)

    def commit(self, change: Change) -> None:
        for name, changed in change.types.items():
            extents = self._extents[name] = changed.extents.copy()
            stack = change.data.by_name[name]
            for shard, members in enumerate(
                ordinals.by_shard(changed.removed, extents.shard_count)
            ):
                extents.remove(stack.rows(members), shard)


def measure(stack: TypeStack, live: Buffer, shard_count: int) -> Extents:
    extents = Extents(stack.type, shard_count)
    _add(extents, stack, live)
    return extents


def _add(extents: Extents, stack: TypeStack, added: Buffer) -> None:
    def add(shard: int, members: Buffer) -> None:
        extents.add(stack.rows(members), shard)

    shards = enumerate(ordinals.by_shard(added, extents.shard_count))
    run_all([partial(add, *shard) for shard in shards], ordinals.count(added))
