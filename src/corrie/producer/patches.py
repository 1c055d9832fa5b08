"""The input of `patch` and `patch_all`: keys, and new values for some fields of their records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

from corrie.engine.base.refusal import Refused, shown
from corrie.engine.base.suggestions import nearest
from corrie.engine.indexes.keys import KeyCodec
from corrie.errors import DataError, UnknownColumnError, UsageError
from corrie.schema.arrow.rows import is_arrow, open_arrow, row_batches
from corrie.schema.paths import key_parts
from corrie.schema.schemas import Schemas
from corrie.schema.shapes import Member, Struct

_BATCH_ROWS = 2048


class Patches(NamedTuple):
    """Changes to the same fields of several records."""

    fields: frozenset[str]
    keys: list[Any]
    rows: Any
    """Dicts, or an Arrow array of structs. They have the key's fields too, for messages."""

    def picked(self, places: Sequence[int]) -> Patches:
        keys = [self.keys[it] for it in places]
        if isinstance(self.rows, list):
            return Patches(self.fields, keys, [self.rows[it] for it in places])
        return Patches(self.fields, keys, self.rows.take(places) if places else self.rows[:0])

    def after(self, count: int) -> Patches:
        return Patches(self.fields, self.keys[count:], self.rows[count:])


class PatchReader:
    def __init__(self, schemas: Schemas, shape: Struct) -> None:
        if not shape.key:
            raise UsageError(f"{shape.name} has no key to patch by; publish it whole instead")
        self._shape = shape
        self._parts = key_parts(schemas, shape)
        self._members = {
            n: it for it in shape.members if it.stored for n in (it.attribute, it.name)
        }
        names = [it.name for it in self._parts]
        self._flat_key = names if all("." not in it for it in names) else []
        """A key inside another record cannot be staged by itself."""
        self._key_fields = {it.name.partition(".")[0] for it in self._parts}

    def one(self, key: Any, values: Mapping[str, Any]) -> Patches:
        row = {self._member(name).name: value for name, value in values.items()}
        fields = self._changed(row)
        is_whole = len(self._parts) > 1 and isinstance(key, tuple)
        given = zip(self._flat_key, key if is_whole else [key], strict=False)
        return Patches(fields, [key], [dict(given) | row])

    def all(self, rows: Any) -> Iterator[Patches]:
        if is_arrow(rows):
            return map(self._of_arrow, row_batches(open_arrow(rows), self._shape.name))
        if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
            raise UsageError("patch_all takes a data frame, Arrow or dicts; use patch for one")
        return self._of_dicts(rows)

    def partial_shape(self, shape: Struct, fields: frozenset[str]) -> Struct:
        """For staging just these fields and the key's. `shape` may have been widened since."""
        return _partial_shape(shape, fields.union(self._flat_key), len(self._flat_key) > 0)

    def check_absent(self, codec: KeyCodec, key: object, *, may_skip: bool) -> None:
        """A key of the wrong type is never skipped, or a whole frame could be, in silence."""
        name = self._shape.name
        try:
            codec.check(key)
        except Refused as refused:
            if refused.misfit is None:  # Otherwise no record has needed such a key yet.
                raise DataError(
                    f"{shown(key)} cannot be patched in {name}, whose keys are {codec.describe()}"
                ) from None
        if not may_skip:
            raise DataError(
                f"{name} has no key {shown(key)} to patch; put the whole record, or use "
                "patch_all with skip_missing=True"
            )

    def _of_arrow(self, rows: Any) -> Patches:
        from corrie.engine.arrow.keys import key_values

        columns = [it.name for it in rows.type]
        if repeated := [name for name, count in Counter(columns).items() if count > 1]:
            raise DataError(f"a patch of {self._shape.name} has two columns named {repeated[0]!r}")
        fields = self._patched(columns)
        parts = [key_values(rows.field(it.name), it.shape) for it in self._parts]
        staged = [*self._flat_key, *fields]
        rows = type(rows).from_arrays([rows.field(it) for it in staged], staged)
        return Patches(
            fields, parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)), rows
        )

    def _of_dicts(self, rows: Iterable[Any]) -> Iterator[Patches]:
        names = [it.name for it in self._parts]
        for columns, alike in groupby(rows, _columns_of):
            fields = self._patched(columns)
            # Copies, since a reader may fill the same dict again for its next row.
            while some := list(map(dict, islice(alike, _BATCH_ROWS))):
                keys = [tuple(row[it] for it in names) for row in some]
                if not self._flat_key:
                    some = [{it: row[it] for it in fields} for row in some]
                yield Patches(fields, keys if len(names) > 1 else [key for (key,) in keys], some)

    def _patched(self, columns: Collection[str]) -> frozenset[str]:
        key = [it.name for it in self._parts]
        if missing := [it for it in key if it not in columns]:
            raise DataError(f"a patch of {self._shape.name} lacks {missing[0]!r}, which is its key")
        return self._changed([self._stored(it) for it in columns if it not in key])

    def _changed(self, names: Collection[str]) -> frozenset[str]:
        if in_key := self._key_fields.intersection(names):
            raise UsageError(
                f"{self._shape.name}.{min(in_key)} is in the key, which a patch cannot change; "
                "delete the record, and put it anew"
            )
        if not names:
            raise UsageError(f"a patch of {self._shape.name} names no field to change")
        return frozenset(names)

    def _stored(self, name: str) -> str:
        if (stored := self._member(name).name) != name:
            raise UnknownColumnError(f"a column goes by its stored name: {stored!r}, not {name!r}")
        return name

    def _member(self, name: str) -> Member:
        if name not in self._members:
            hint = nearest(str(name), self._members)
            raise UnknownColumnError(f"{self._shape.name} has no field {name!r} to patch{hint}")
        return self._members[name]


def _columns_of(row: object) -> frozenset[str]:
    if not isinstance(row, Mapping):
        raise DataError(f"a patch is a dict of its key and the fields to change, not {row!r:.60}")
    return frozenset(row)


@lru_cache(maxsize=256)
def _partial_shape(shape: Struct, fields: frozenset[str], has_key: bool) -> Struct:
    """It is remembered, since the encoders that are built for it are."""
    members = [it for it in shape.members if it.name in fields]
    return Struct(shape.name, members, shape.key if has_key else ())
