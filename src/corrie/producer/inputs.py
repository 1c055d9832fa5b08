"""From what the user passes, objects, dicts or Arrow, to groups of records of one known type."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from corrie.engine.tables.live import LiveTable
from corrie.engine.tables.table import Table
from corrie.engine.views.detached import Detached
from corrie.engine.views.records import Record, shape_of_view
from corrie.errors import DataError, NewColumnsError, SchemaError, UsageError
from corrie.producer.model import Model
from corrie.producer.settings import TypeLike, name_of
from corrie.schema.arrow.rows import is_arrow, open_arrow, row_batches, telling_columns
from corrie.schema.classes import shape_of, type_name_of
from corrie.schema.keys import stored_key
from corrie.schema.models import model_of
from corrie.schema.shapes import Struct

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class RecordGroup:
    """Records of one type, and the model that has that type."""

    model: Model
    type_name: str
    records: Iterable[object] = ()
    batches: Iterable[pa.StructArray] = ()
    alter: bool = False


@dataclass(frozen=True)
class Input:
    data: Any
    type: TypeLike | None = None
    key: str | Sequence[str] | None = None
    alter: bool = False

    def groups(self, current: Callable[[], Model]) -> Iterator[RecordGroup]:
        """Each group must be used up before the next is asked for, which may change the model."""
        if self._is_own_table():
            # Not as Arrow, which has no place for UTC offsets, sets or the keys of nested types.
            yield from replace(self, data=self.data.records()).groups(current)
        elif is_arrow(self.data):
            yield self._arrow_group(self._with_type(current()), self.data)
        elif isinstance(self.data, Mapping | str | bytes) or not isinstance(self.data, Iterable):
            raise UsageError(
                "expected an iterable of records or an Arrow table, not a "
                f"{type(self.data).__name__}; put a single record in a list"
            )
        else:
            for _, same_class in itertools.groupby(self.data, type):
                first = next(same_class)
                alike = itertools.chain([first], same_class)  # noqa: B031
                if is_arrow(first):
                    for batch in alike:
                        yield self._arrow_group(self._with_type(current()), batch)
                else:
                    yield self._object_group(self._with_type(current()), first, alike)

    def empty_group(self, model: Model) -> RecordGroup:
        """Stands for input that turned out to have no records."""
        model = self._with_type(model)
        name = self.data.schema.name if self._is_own_table() else self._name(model)
        if name not in model.schemas:
            raise DataError(f"there are no records to tell the fields of the new type {name} from")
        return self._group(model, name)

    def _with_type(self, model: Model) -> Model:
        if isinstance(self.type, type):
            return with_class(model, self.type, alter=self.alter)
        return model

    def _is_own_table(self) -> bool:
        """Whether the data is a table of corrie's, to be stored as the type that it is."""
        if not isinstance(self.data, Table | LiveTable) or self.alter or self.key is not None:
            return False
        return self.type is None or name_of(self.type) == self.data.schema.name

    def _arrow_group(self, model: Model, data: object) -> RecordGroup:
        name, reader = self._name(model), open_arrow(data)
        if self._infers(model, name):
            columns = reader.schema
            if name in model.schemas:
                columns, reader = telling_columns(reader, model.shape(name))
            model = self._inferred(model, name, columns, is_typed=True)
        group = self._group(model, name)
        if name not in model.declared.schemas and model.shape(name).model is None:
            _require_columns(model.shape(name), reader.schema.names)
        return replace(group, batches=row_batches(reader, name))

    def _object_group(self, model: Model, first: Any, records: Iterable[Any]) -> RecordGroup:
        cls = first.__class__  # For a record view, this is its model if it has one.
        name = None
        if isinstance(first, Mapping):
            name = self._name(model)
            if self._infers(model, name):
                from corrie.producer.inference import columns_of

                records = list(records)
                stored = model.shape(name) if name in model.schemas else None
                columns = columns_of(records, name, stored)
                model = self._inferred(model, name, columns, is_typed=False)
        elif name := _known_as(model, cls):
            pass
        elif isinstance(first, Detached):
            name = first.__corrie_type__
        elif isinstance(first, Record):
            shape = shape_of_view(first)
            name = shape.name
            if name not in model.schemas:
                brought = shape_of(shape.model) if shape.model else shape
                model = model.including(brought, alter=self.alter)
        elif model_of(cls) and (self.type is None or type_name_of(cls) == name_of(self.type)):
            model, name = with_class(model, cls, alter=self.alter), type_name_of(cls)
        elif self.type is None and not model.roots:
            raise DataError(f"a record is a model object or a dict, not {first!r:.60}")
        name = name or self._name(model)
        if self.type is not None and name != name_of(self.type):
            raise DataError(f"expected records of {name_of(self.type)}, but got {first!r:.60}")
        return replace(self._group(model, name), records=records)

    def _name(self, model: Model) -> str:
        return model.default_type() if self.type is None else name_of(self.type)

    def _key(self) -> Sequence[str] | None:
        if self.key is None:
            return None
        is_one = isinstance(self.key, str) or not isinstance(self.key, Iterable)
        paths: list[Any] = [self.key] if is_one else list(self.key)
        if not all(isinstance(path, str) for path in paths):
            raise UsageError(f"key= takes a field's name, or several, not {self.key!r:.60}")
        return paths

    def _infers(self, model: Model, name: str) -> bool:
        given = name in model.declared.schemas or isinstance(self.type, type)
        return name not in model.schemas or (self.alter and not given)

    def _inferred(self, model: Model, name: str, columns: pa.Schema, *, is_typed: bool) -> Model:
        # Imported late, since it imports pyarrow.
        from corrie.producer.inference import shape_from

        stored = model.shape(name) if name in model.schemas else None
        shape = shape_from(columns, name, self._key(), stored, is_typed=is_typed)
        return model.including(shape, alter=self.alter)

    def _group(self, model: Model, name: str) -> RecordGroup:
        shape, key = model.shape(name), self._key()
        if key is not None and stored_key(shape, key) != shape.key:
            way_out = "change its class or schema" if shape.model else "pass alter=True (--alter)"
            raise SchemaError(
                f"{name} has the key ({', '.join(shape.key)}), not ({', '.join(key)}); "
                f"leave key= out, or {way_out} to change it"
            )
        return RecordGroup(model, name, alter=self.alter)


def with_class(model: Model, cls: type, *, alter: bool = False) -> Model:
    """The model, with `cls` among its classes."""
    if model.classes.get(type_name_of(cls)) is cls:
        return model
    return model.including(shape_of(cls), alter=alter)


def _known_as(model: Model, cls: type) -> str | None:
    for base in cls.__mro__:
        for name, known in model.classes.items():
            if known is base:
                # Inside other records a subclass has a type of its own, whose records can be put.
                own = [it.name for it in model.subclasses if it.model is cls]
                return own[0] if own and name not in model.roots else name
    return None


def _require_columns(shape: Struct, columns: Sequence[str]) -> None:
    fields = [member.name for member in shape.members]
    known, given = set(fields), set(columns)
    new = [column for column in columns if column not in known]
    missing = [name for name in fields if name not in given]
    if new or missing:
        found = [f"has the new column {name!r}" for name in new]
        found += [f"lacks the column {name!r}" for name in missing]
        raise (SchemaError if missing else NewColumnsError)(
            f"the input for {shape.name} {' and '.join(found)}; if the type is meant to change, "
            "pass alter=True (--alter on the command line)"
        )
