"""The write_state: all that a producer keeps between cycles, so that a cycle costs what it changes.

Everything here is worked out from a state, in one pass. One thread uses a write_state at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType

from corrie.engine.base.resources import PARALLEL_ROWS, thread_count
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.layout import Layouts
from corrie.engine.write.draft import Draft
from corrie.engine.write.encoding import Encoding
from corrie.engine.write.omissions import Omissions
from corrie.engine.write.sharding import Sharding
from corrie.engine.write.type_index import TypeWriteIndex, count_referrers
from corrie.schema.order import leaves_first
from corrie.schema.recognise import wrapped_type
from corrie.schema.schemas import ObjectSchema, Schemas, targets
from corrie.schema.shapes import Struct


class WriteState:
    def __init__(
        self,
        schemas: Schemas,
        roots: Collection[str],
        prior: State | None,
        *,
        shards: Mapping[str, int] = MappingProxyType({}),
        target_shard_bytes: int = 16 << 20,
        fill_fewest_shards: bool = False,
    ) -> None:
        """If `prior` has other schemas, it is seen as these, by field name."""
        self.order = leaves_first(schemas)
        self.state = None if prior is None else prior.seen_as(schemas)
        """What the next delta applies to. Between drafts, a settled copy may take its place."""
        self.reshaped = self.state is not prior
        self.rekeyed = set() if prior is None else _rekeyed(prior.schemas, schemas)
        self.narrowed = set() if prior is None else _narrowed(prior.schemas, schemas)
        self._empty = Dataset(Layouts(schemas), {})
        self._fill_fewest_shards = fill_fewest_shards
        counts = {} if prior is None else prior.shard_counts
        self.sharding = Sharding(self.data, counts, shards, target_shard_bytes)
        self.indexes = _build_indexes(self.data, roots, self._preferred_shards())
        self.has_second_thread = thread_count(PARALLEL_ROWS) > 1
        self.omissions = Omissions(schemas, {} if prior is None else prior.schemas)
        self.encoding = Encoding(self.indexes, self.omissions)

    @property
    def data(self) -> Dataset:
        return self._empty if self.state is None else self.state.data

    @property
    def shards(self) -> dict[str, int]:
        return self.sharding.counts

    def draft(
        self,
        *,
        is_strict: bool = False,
        kept: Collection[tuple[str, str]] = (),
        renewed: Mapping[str, Struct] = MappingProxyType({}),
    ) -> Draft:
        """A strict draft is given root types whole. Any other is an update.

        `kept` are fields, by type and name, that the input lacks and that keep their stored values.
        Every stored record of a `renewed` type is replaced by one with the defaults of that shape.
        """
        return Draft(self, is_strict, kept, renewed)

    def advance(self, state: State) -> None:
        """Called by the draft that has been committed."""
        self.state, self.reshaped = state, False
        self.rekeyed, self.narrowed = set(), set()
        self.omissions.stored = state.schemas
        for name, count in self._preferred_shards().items():
            self.indexes[name].preferred_shards = count

    def _preferred_shards(self) -> dict[str, int]:
        return self.shards if self._fill_fewest_shards else {}


def find_roots(state: State) -> set[str]:
    """For data that does not say which types are roots, as Java's does not.

    A root is a type that nothing can refer to, or one with a record that nothing does. Wrappers
    such as `String` never are, or none of them would ever leave.
    """
    leaves_first(state.schemas)
    return {
        name
        for name, index in _build_indexes(state.data, (), {}).items()
        if not index.is_nested or (index.orphan_count and not _is_wrapper(state.schemas, name))
    }


def _build_indexes(
    data: Dataset, roots: Collection[str], shards: Mapping[str, int]
) -> dict[str, TypeWriteIndex]:
    nested = {target for schema in data.layouts.schemas.values() for target in targets(schema)}
    indexes = {
        name: TypeWriteIndex(stack, name in roots, name in nested, shards.get(name, 1))
        for name, stack in data.by_name.items()
    }
    count_referrers(data, list(indexes.values()))
    return indexes


def _rekeyed(before: Schemas, after: Schemas) -> set[str]:
    """The types whose stored records have never been checked against their present key."""
    return {name for name in after if name in before and _key(before, name) != _key(after, name)}


def _narrowed(before: Schemas, after: Schemas) -> set[str]:
    """The types that lost a field, and have no key to keep their records distinct."""
    return {
        name
        for name, schema in after.items()
        if isinstance(schema, ObjectSchema)
        and isinstance(old := before.get(name), ObjectSchema)
        and not schema.key
        and set(old.fields) - set(schema.fields)
    }


def _key(schemas: Schemas, name: str) -> tuple[str, ...]:
    schema = schemas[name]
    return schema.key if isinstance(schema, ObjectSchema) else ()


def _is_wrapper(schemas: Schemas, name: str) -> bool:
    return wrapped_type(schemas[name]) is not None and not _key(schemas, name)
