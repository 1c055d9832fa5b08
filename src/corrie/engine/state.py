"""A state: one version of a dataset, as an immutable value; and the diff between two states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Generic, TypeVar, overload

from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.blob import Blob, changed_ordinals
from corrie.engine.blobs.header import SCHEMA_HASH_TAG
from corrie.engine.blobs.loading import apply_delta, load_snapshot
from corrie.engine.blobs.reading import error_context
from corrie.engine.blobs.recent_changes import RecentChanges
from corrie.engine.blobs.selection import Selection
from corrie.engine.storage import ordinals
from corrie.engine.storage.checks import check_rows
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.digests import Digests
from corrie.engine.storage.layout import Layouts
from corrie.engine.tables.table import StateOrigin, Table, type_name_in
from corrie.errors import BlobError, CorrieError, NotFoundError, SchemaError, UsageError
from corrie.schema.recognise import Recogniser
from corrie.schema.retyping import retyped_fields, without_retyped
from corrie.schema.schemas import ObjectSchema, Schemas
from corrie.schema.shapes import Struct

Model = TypeVar("Model")


class SchemaChanged(BlobError):
    """A delta leads to other schemas. It lacks what the new fields hold, so load a snapshot."""


@dataclass(frozen=True)
class TypeSize:
    records: int
    holes: int
    bytes: int
    """In memory, with the indexes built so far."""


@dataclass(frozen=True, eq=False, repr=False)
class State:
    version: int
    state_tag: int
    tags: Mapping[str, str]
    data: Dataset
    stored_schemas: Schemas
    """The schemas of the blobs, before any selection."""
    shard_counts: dict[str, int]
    """As the blobs last gave them. In memory, shards end with the first fold."""
    selection: Selection | None = None
    unpickler: Callable[[int, int], State] | None = None
    """Gets the state with a version and a state tag in another process. A pickle holds it."""
    history: RecentChanges = field(default_factory=RecentChanges)
    tables: dict[str | type, Table[Any]] = field(default_factory=dict, init=False)

    @staticmethod
    def load(blob: Blob, version: int, *, like: State | None = None) -> State:
        """The state of a snapshot, with the indexes that `like` has been asked for."""
        with error_context(blob.name):
            data = load_snapshot(blob, like.data if like else None)
        header = blob.header
        tags = MappingProxyType(header.tags)
        return State(
            version,
            header.destination_tag,
            tags,
            data,
            header.schemas,
            blob.shard_counts,
            blob.selection,
        )

    @staticmethod
    def of(data: Dataset) -> State:
        """Records that are no version of any dataset."""
        return State(0, 0, {}, data, data.layouts.schemas, {})

    def apply(self, blob: Blob, version: int) -> State:
        """The state that a delta or a reverse delta leads to. Its layers are not merged yet."""
        header = blob.header
        with error_context(blob.name):
            if header.origin_tag != self.state_tag:
                raise BlobError(f"it does not start from the state held, version {self.version}")
            if self._has_other_schemas(blob):
                raise SchemaChanged("the schemas change with it, which takes a snapshot")
            data = apply_delta(self.data, blob)
        return replace(
            self,
            version=version,
            state_tag=header.destination_tag,
            tags=MappingProxyType(header.tags),
            data=data,
            shard_counts=self.shard_counts | blob.shard_counts,
            history=self.history.after(self.state_tag, blob),
        )

    def with_data(self, data: Dataset) -> State:
        """The same version, held in other segments."""
        return replace(self, data=data)

    def seen_as(self, schemas: Schemas) -> State:
        """The same records under other schemas, by name. A new or retyped field is null."""
        if schemas == self.schemas:
            return self
        tags = {name: value for name, value in self.tags.items() if name != SCHEMA_HASH_TAG}
        comparable = self.data.seen_as(Layouts(without_retyped(self.schemas, schemas)))
        data = comparable.seen_as(Layouts(schemas))
        return replace(self, tags=tags, data=data, stored_schemas=schemas, history=RecentChanges())

    def emptied(self, stored_schemas: Schemas) -> State:
        """A state with no records, as this one's selection would load it from those schemas."""
        schemas = self.selection.narrow(stored_schemas) if self.selection else stored_schemas
        return replace(self, data=Dataset(Layouts(schemas), {}), stored_schemas=stored_schemas)

    @property
    def schemas(self) -> Schemas:
        return self.data.layouts.schemas

    @overload
    def __getitem__(self, model: type[Model]) -> Table[Model]: ...
    @overload
    def __getitem__(self, model: str) -> Table[Any]: ...
    def __getitem__(self, model: type[Model] | str) -> Table[Any]:
        table = self.tables.get(model)
        if table is None:
            table = Table(self.data, model, is_narrowed=bool(self.selection))
            table.origin = StateOrigin(self.unpickler, self.version, self.state_tag)
            table = self.tables.setdefault(model, table)  # Another thread may have been faster.
        return table

    def __contains__(self, model: type | str) -> bool:
        try:
            type_name_in(self.schemas, model)
        except NotFoundError:
            return False
        return True

    __iter__ = None  # Or Python would try state[0], state[1], ...

    def diff(self, old: State | None) -> Diff:
        """What changed from `old` to this state, by type and key. From `None`, all is added."""
        if old is None:
            old = self.with_data(Dataset(Layouts(self.schemas), {}))
        elif not isinstance(old, State):
            raise UsageError(f"diff takes a state, such as consumer.at(version), not {old!r:.60}")
        return Diff(old, self)

    def sizes(self) -> dict[str, TypeSize]:
        sizes = {}
        for name, stack in self.data.by_name.items():
            size_bytes = sum(segment.size_bytes for segment in stack.segments)
            holes = stack.limit() - stack.count
            sizes[name] = TypeSize(
                stack.count, holes, size_bytes + self.data.indexes.size_bytes(name)
            )
        return sizes

    def verify(self) -> list[str]:
        """Checks every record, which loading a delta cannot, and returns what is wrong."""
        problems = []
        for name, stack in self.data.by_name.items():
            schema = self.schemas[name]
            try:
                for level in range(len(stack.segments)):
                    check_rows(self.data, name, level)
                if isinstance(schema, ObjectSchema) and schema.key:
                    problems += self[name].describe_repeats()
            except CorrieError as error:
                problems.append(str(error))
        return problems

    def __reduce__(self) -> tuple[Any, ...]:
        if self.unpickler is None:
            raise UsageError(
                "only a consumer's state can be pickled, and only if its store is a path or a URL"
            )
        return self.unpickler, (self.version, self.state_tag)

    def __copy__(self) -> State:
        return self

    def __deepcopy__(self, memo: object) -> State:
        return self

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}: {stack.count:,}" for name, stack in self.data.by_name.items())
        return f"<State {self.version} ({counts})>"

    def _has_other_schemas(self, blob: Blob) -> bool:
        hashes = {tags.get(SCHEMA_HASH_TAG) for tags in (self.tags, blob.header.tags)}
        return len(hashes - {None}) > 1 or any(
            self.stored_schemas.get(name) != section.schema
            for name, section in blob.sections.items()
        )


@dataclass(frozen=True)
class Changes(Generic[Model]):
    """One type's changes. A record of a type without a key stands for its own key."""

    added: dict[Any, Model]
    removed: dict[Any, Model]
    modified: dict[Any, tuple[Model, Model]]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.modified)


class Diff(Mapping[Any, Changes[Any]]):
    """`Changes` by type name or class. Iterating gives the names of the types that are records."""

    def __init__(self, old: State, new: State) -> None:
        self.old, self.new = old, new
        self._changes: dict[str | type, Changes[Any]] = {}

    @overload
    def __getitem__(self, model: type[Model]) -> Changes[Model]: ...
    @overload
    def __getitem__(self, model: str) -> Changes[Any]: ...
    def __getitem__(self, model: type[Model] | str) -> Changes[Any]:
        if model not in self._changes:
            self._changes[model] = self._compare(model)
        return self._changes[model]

    def __contains__(self, model: object) -> bool:
        return isinstance(model, str | type) and (model in self.old or model in self.new)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(_record_types(self.old) | _record_types(self.new)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Diff {self.old.version} to {self.new.version}>"

    def _compare(self, model: type | str) -> Changes[Any]:
        tables = self._tables(model)
        name = next(iter(tables.values())).schema.name
        suspects = self._suspects(name)
        before, after = (
            Digests(self.old.data, name, suspects),
            Digests(self.new.data, name, suspects),
        )
        gone, come = before.absent_from(after), after.absent_from(before)
        if gone.size and come.size and retyped_fields(self.old.schemas, self.new.schemas):
            gone, come = _without_widened(self.old[name], gone, self.new[name], come)
        removed, added = _by_key(tables.get(self.old), gone), _by_key(tables.get(self.new), come)
        is_keyed = all(table.schema.key for table in tables.values())
        both = [key for key in added if key in removed] if is_keyed else []
        modified = {key: (removed.pop(key), added.pop(key)) for key in both}
        return Changes(added, removed, modified)

    def _tables(self, model: type | str) -> dict[State, Table[Any]]:
        """Across a change of type a class may fit only one state. The other is read without it."""
        states = [it for it in (self.old, self.new) if model in it] or [self.new]
        tables, misfits = {}, []
        for state in states:
            try:
                tables[state] = state[model]
            except SchemaError:
                misfits.append(state)
                if len(misfits) == len(states):
                    raise
        return tables | {it: it[type_name_in(it.schemas, model)] for it in misfits}

    def _suspects(self, name: str) -> Buffer | None:
        """The ordinals that can differ; None for all. Across two deltas, one may be two records."""
        old, new = self.old, self.new
        if old.data.layouts is not new.data.layouts:
            return None
        for later, earlier in ((new, old), (old, new)):
            if (named := later.history.named_since(earlier.state_tag, name)) is not None:
                return named
        before, after = old.data.by_name[name].segments, new.data.by_name[name].segments
        if before[0] is not after[0]:
            return None
        layers = set(before).symmetric_difference(after)
        return ordinals.union(named for layer in layers for named in changed_ordinals(layer))


def _by_key(table: Table[Any] | None, ordinals: Buffer) -> dict[Any, Any]:
    if table is None or not ordinals.size:
        return {}
    records = table.at(ordinals)
    keys: Iterable[Any] = table.keys_at(ordinals) if table.schema.key else records
    if not table.schema.key and table.reader.shape.reads_as is dict:
        keys = Table[Any](table.data, table.schema.name).at(ordinals)  # A dict cannot be a key.
    return dict(zip(keys, records, strict=True))


def _without_widened(
    old: Table[Any], gone: Buffer, new: Table[Any], come: Buffer
) -> tuple[Buffer, Buffer]:
    """Leaves out the records that hold the same values in other bits."""
    from corrie.engine.tables.field_changes import is_same

    def by_key(table: Table[Any], picked: Buffer) -> Iterator[tuple[Any, int]]:
        keys = table.keys_at(picked) if table.schema.key else table.at(picked)
        return zip(keys, ordinals.listed(picked), strict=True)

    earlier = dict(by_key(old, gone))
    same = {
        ordinal: earlier[key]
        for key, ordinal in by_key(new, come)
        if key in earlier
        if is_same(old.reader.read(old.data, earlier[key]), new.reader.read(new.data, ordinal))
    }
    return (
        ordinals.of(sorted(set(ordinals.listed(gone)).difference(same.values()))),
        ordinals.of(it for it in ordinals.listed(come) if it not in same),
    )


def _record_types(state: State) -> set[str]:
    """Leaves out what reads as a plain value, such as `String`."""
    recogniser = Recogniser(state.schemas)
    objects = (name for name, it in state.schemas.items() if isinstance(it, ObjectSchema))
    shapes = map(recogniser.reference, objects)
    return {it.name for it in shapes if isinstance(it, Struct) and it.reads_as is None}
