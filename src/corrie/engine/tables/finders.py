"""What `by`, `by_range` and `by_prefix` return: an index of one table, to be subscripted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from operator import attrgetter
from typing import Any, Generic, TypeVar

from corrie.engine.base.memory import Buffer
from corrie.engine.base.refusal import Refused, shown
from corrie.engine.indexes import hash_index, ordered_index
from corrie.engine.indexes.index_paths import NeedsComputing, Route, record_path, value_path
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.indexes.text_terms import is_text_object, text_terms
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.views.compiling import reader_of
from corrie.engine.views.containers import RecordList
from corrie.engine.views.readers import Reader
from corrie.engine.views.records import Record, key_of, shape_of_view
from corrie.errors import DataError, NotFoundError, SchemaError, UsageError
from corrie.schema.markers import declaration_of
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar, Struct, is_kind

Found = TypeVar("Found")

_ORDERED = (
    LogicalKind.DATETIME,
    LogicalKind.DURATION,
    LogicalKind.DATE,
    LogicalKind.TIME,
    LogicalKind.JAVA_INSTANT,
    LogicalKind.JAVA_DATE,
    LogicalKind.TEXT,
)
"""The logical types whose stored fields sort as their values do."""
_MAGNITUDE_BITS = {FieldType.INT: 31, FieldType.LONG: 63}
_PAST_ALL_NUMBERS = b"\xff" * 9


class HashFinder(Generic[Found]):
    """`index[value]` gives the records that match, each once. Several paths take a tuple."""

    __iter__ = None

    def __init__(
        self, data: Dataset, reader: Reader, paths: Sequence[str], select: str | None, unique: bool
    ) -> None:
        if not paths:
            raise UsageError("by() needs a path, as in by('cast.name')")
        self._data, self._reader, self._unique = data, reader, unique
        self._open(reader.shape, paths, select)
        self._name = f"{reader.shape.name} by {', '.join(paths)}"

    def _open(self, root: Struct, paths: Sequence[str], select: str | None) -> None:
        data = self._data
        resolved = [value_path(data.layouts.schemas, root, path) for path in paths]
        self._codec = KeyCodec(data.layouts, [part for part, _ in resolved])
        routes = tuple(route for _, routes in resolved for route in routes)
        selected: Route = ()
        if select is not None:
            shape, selected = record_path(root, select)
            self._reader = reader_of(data.layouts, shape)
        parts = data.indexes.parts(data, IndexSpec(root.name, hash_index.build_part, (routes,)))
        self._index = (data, root.name, routes, selected, parts, self._codec)

    def __getitem__(self, value: Any) -> Found:
        found: Any = self._matches(value)
        return self._only(found, value) if self._unique else found  # type: ignore[no-any-return]

    def __contains__(self, value: object) -> bool:
        return bool(self._matches(value))

    def get(self, value: Any, default: Any = None) -> Any:
        if not (found := self._matches(value)):
            return default
        return self._only(found, value) if self._unique else found

    def __repr__(self) -> str:
        return f"<index of {self._name}>"

    def _only(self, found: Sequence[Any], value: object) -> Any:
        if not found:
            raise NotFoundError(f"there is no {self._name} {shown(value)}")
        if len(found) > 1:
            raise DataError(f"{self._name} is not unique: {len(found)} have {shown(value)}")
        return found[0]

    def _matches(self, value: object) -> Sequence[Any]:
        if len(self._codec.parts) > 1 and isinstance(value, tuple):
            key = tuple(map(key_if_record, value))
        else:
            key = key_if_record(value)
        return RecordList(self._data, self._reader, hash_index.search(*self._index, key))


def key_if_record(value: Any) -> Any:
    """A path that ends at a keyed record means its key, so such a record stands for its key too."""
    if type(value) in (str, int):
        return value
    if isinstance(value, Record):
        return key_of(value) if shape_of_view(value).key else value
    paths = declaration_of(type(value)).key
    return attrgetter(*paths)(value) if paths else value


class _OrderedFinder(Generic[Found]):
    __iter__ = None

    def __init__(self, data: Dataset, reader: Reader, path: str, folds: bool, splits: bool) -> None:
        self._data, self._reader, self._type_name = data, reader, reader.shape.name
        self._folds, self._splits = folds, splits
        self._name = f"{self._type_name}.{path}"
        self._parts = data.indexes.parts(data, self._spec(reader.shape, path))

    def _spec(self, root: Struct, path: str) -> IndexSpec:
        part, routes = value_path(self._data.layouts.schemas, root, path)
        self._shape, self._codec = part.shape, KeyCodec(self._data.layouts, [part])
        self._check_shape()
        return IndexSpec(root.name, ordered_index.build_part, (routes, self._folds, self._splits))

    def __repr__(self) -> str:
        return f"<ordered index of {self._name}>"

    def _check_shape(self) -> None:
        raise NotImplementedError

    @property
    def _is_text(self) -> bool:
        is_string = isinstance(self._shape, Scalar) and self._shape.type is FieldType.STRING
        return is_string or is_kind(self._shape, LogicalKind.TEXT)

    def _between(self, low: bytes, high: bytes | None) -> Buffer:
        return ordered_index.search(self._data, self._type_name, self._parts, low, high)

    def _records(self, found: Buffer) -> Sequence[Found]:
        return RecordList(self._data, self._reader, found)

    def _text_terms(self, text: object, *, splits: bool = False) -> list[bytes]:
        if not isinstance(text, str):
            if is_text_object(text):
                return text_terms(str(text), self._folds, splits)
            raise UsageError(f"{self._name} is text, so it cannot be compared with {shown(text)}")
        return text_terms(text, self._folds, splits)


class RangeFinder(_OrderedFinder[Found]):
    """`index[low:high]` gives the records from `low` up to but not including `high`, in order."""

    def __getitem__(self, bounds: Any) -> Sequence[Found]:
        if not isinstance(bounds, slice):
            if self._is_integer and isinstance(bounds, Real) and bounds % 1 != 0:
                return self._records(Buffer())
            term = self._term(bounds)
            return self._records(self._between(term, term + b"\0"))
        if bounds.step is not None:
            raise UsageError("a range has no step; slice the result instead")
        return self._records(self._between(*self._bounds(bounds.start, bounds.stop)))

    def _bounds(self, start: Any, stop: Any) -> tuple[bytes, bytes | None]:
        low = b"" if start is None else self._term(start)
        return low, None if stop is None else self._term(stop)

    def _check_shape(self) -> None:
        if is_kind(self._shape, LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER):
            raise NeedsComputing
        if isinstance(self._shape, Logical) and self._shape.kind not in _ORDERED:
            raise self._unordered()

    def _unordered(self) -> SchemaError:
        return SchemaError(f"{self._name} does not support range lookups; look it up with by()")

    @property
    def _is_integer(self) -> bool:
        return isinstance(self._shape, Scalar) and self._shape.type in _MAGNITUDE_BITS

    def _term(self, bound: Any) -> bytes:
        if self._is_text:
            return self._text_terms(bound)[0]
        value: Any = bound
        if self._is_integer and isinstance(value, Real) and bound == bound:
            assert isinstance(self._shape, Scalar)
            limit = 1 << _MAGNITUDE_BITS[self._shape.type]
            value = math.ceil(max(-limit, min(bound, limit)))
            if abs(value) == limit:
                return _PAST_ALL_NUMBERS if value > 0 else b""
        try:
            term = ordered_index.number_term(self._codec, value)
        except Refused:
            term = None
        if term is None:
            kind = self._codec.describe()
            raise UsageError(
                f"{self._name} is {kind}, so it cannot be compared with {shown(bound)}"
            )
        return term


class PrefixFinder(_OrderedFinder[Found]):
    """`index[text]` gives the records whose value starts with the text, in order.

    By word, each word of the text must start some word of the record.
    """

    def __getitem__(self, prefix: str) -> Sequence[Found]:
        terms = self._text_terms(prefix, splits=self._splits) or [b""]
        found, *others = (self._between(term, term + b"\xff") for term in terms)
        for other in others:
            found = ordinals.also_in(found, other)
        return self._records(found)

    def longest(self, text: str) -> Sequence[Found]:
        """The records whose value is the longest that `text` starts with, as in a routing table."""
        term = self._text_terms(text)[0]
        for size in range(len(term), -1, -1):
            found = self._between(term[:size], term[:size] + b"\0")
            if found.size:
                break
        return self._records(found)

    def _check_shape(self) -> None:
        if not self._is_text:
            raise self._not_text()

    def _not_text(self) -> SchemaError:
        return SchemaError(f"{self._name} is not text; use by() or by_range()")
