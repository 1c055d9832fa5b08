"""The indexes that a producer keeps between cycles, so that a cycle costs only what it changes.

They are built from a state in one pass, and each committed draft brings them up to date. They hold
no records, so every draft is given the state that they describe. One thread uses them at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType

from corrie.engine.base.resources import current
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import Layouts
from corrie.engine.write.arrow_columns import ArrowColumns
from corrie.engine.write.change import Change
from corrie.engine.write.encoding import Encoders, InputForm, Targets
from corrie.engine.write.omissions import Omissions
from corrie.engine.write.sharding import Sharding
from corrie.engine.write.type_index import TypeWriteIndex, count_referrers
from corrie.schema.order import leaves_first, recursive_types
from corrie.schema.recognise import wrapped_type
from corrie.schema.retyping import rebuilt_types
from corrie.schema.schemas import ObjectSchema, Schemas, targets


class WriteState:
    def __init__(
        self,
        schemas: Schemas,
        roots: Collection[str],
        prior: State | None,
        *,
        shards: Mapping[str, int] = MappingProxyType({}),
        target_shard_bytes: int | None = None,
        fill_fewest_shards: bool = False,
    ) -> None:
        """If `prior` has other schemas, it is seen as these, by field name."""
        self.groups = leaves_first(schemas)
        self.order = [name for group in self.groups for name in group.names]
        self.empty = Dataset(Layouts(schemas), {})
        data = self.empty if prior is None else prior.seen_as(schemas).data
        self._fill_fewest_shards = fill_fewest_shards
        counts = {} if prior is None else prior.shard_counts
        self.sharding = Sharding(data, counts, shards, target_shard_bytes)
        rebuilt = () if prior is None else rebuilt_types(prior.schemas, schemas)
        self.indexes = _build_indexes(data, roots, self._preferred_shards(), rebuilt)
        self.resources = current()
        self.omissions = Omissions(schemas)
        self.targets = Targets(schemas, self.indexes, recursive_types(self.groups), self.omissions)
        self.encoders = {form: Encoders(self.targets, form) for form in InputForm}
        self.columns = ArrowColumns(self.targets)

    @property
    def schemas(self) -> Schemas:
        return self.empty.layouts.schemas

    @property
    def shards(self) -> dict[str, int]:
        return self.sharding.counts

    def update_shards(self, change: Change) -> None:
        """For a change that has been committed."""
        self.sharding.commit(change)
        for name, count in self._preferred_shards().items():
            self.indexes[name].preferred_shards = count

    def _preferred_shards(self) -> dict[str, int]:
        return self.shards if self._fill_fewest_shards else {}


def find_roots(state: State) -> set[str]:
    """For data that does not say which types are roots, as Java's does not.

    A root is a type that nothing can refer to, or one with a record that nothing does. Wrappers
    such as `String` never are, or none of them would ever leave.
    """
    return {
        name
        for name, index in _build_indexes(state.data, (), {}, ()).items()
        if not index.is_nested or (index.orphan_count and not _is_wrapper(state.schemas, name))
    }


def _build_indexes(
    data: Dataset, roots: Collection[str], shards: Mapping[str, int], rebuilt: Collection[str]
) -> dict[str, TypeWriteIndex]:
    nested = {target for schema in data.layouts.schemas.values() for target in targets(schema)}
    recursive = recursive_types(leaves_first(data.layouts.schemas))
    indexes = {
        name: TypeWriteIndex(
            stack,
            is_root=name in roots,
            is_nested=name in nested,
            is_recursive=name in recursive,
            is_rebuilt=name in rebuilt,
            preferred_shards=shards.get(name, 1),
        )
        for name, stack in data.by_name.items()
    }
    count_referrers(data, list(indexes.values()))
    return indexes


def _is_wrapper(schemas: Schemas, name: str) -> bool:
    schema = schemas[name]
    return isinstance(schema, ObjectSchema) and not schema.key and wrapped_type(schema) is not None
