"""What `by`, `by_range` and `by_prefix` return: an index of one table, to be subscripted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from corrie.engine.base.refusal import shown
from corrie.engine.indexes import hash_index, ordered_index
from corrie.engine.indexes.index_paths import NeedsComputing, Route, record_path, value_path
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.indexes.stored_terms import StoredTerms, text_of
from corrie.engine.indexes.text_terms import text_terms
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.views.compiling import reader_of
from corrie.engine.views.containers import RecordList, found_by
from corrie.engine.views.key_values import key_if_record
from corrie.engine.views.readers import Reader
from corrie.errors import DataError, NotFoundError, SchemaError, UsageError
from corrie.schema.shapes import Logical, LogicalKind, Struct, is_kind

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
        self._is_lazy = select is None
        self._index = (data, root.name, routes, selected, parts, self._codec)

    def __getitem__(self, value: Any) -> Found:
        found: Any = self._matches(value)
        return self._only(found, value) if self._unique else found  # type: ignore[no-any-return]

    def __contains__(self, value: object) -> bool:
        return hash_index.search(*self._index, self._key(value), 1).size > 0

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
        search = partial(hash_index.search, *self._index, self._key(value))
        if self._is_lazy:
            return found_by(self._data, self._reader, search)
        return RecordList(self._data, self._reader, search(None))

    def _key(self, value: object) -> object:
        if len(self._codec.parts) > 1 and isinstance(value, tuple):
            return tuple(map(key_if_record, value))
        return key_if_record(value)


class _OrderedFinder(Generic[Found]):
    __iter__ = None

    def __init__(self, data: Dataset, reader: Reader, path: str, folds: bool, splits: bool) -> None:
        self._data, self._reader, self._type_name = data, reader, reader.shape.name
        self._folds, self._splits = folds, splits
        self._name = f"{self._type_name}.{path}"
        self._parts = data.indexes.parts(data, self._spec(reader.shape, path))

    def _spec(self, root: Struct, path: str) -> IndexSpec:
        self._terms = StoredTerms(self._data.layouts, root, path)
        self._check_shape()
        arguments = self._terms.routes, self._folds, self._splits
        return IndexSpec(root.name, ordered_index.build_part, arguments)

    def __repr__(self) -> str:
        return f"<ordered index of {self._name}>"

    def _check_shape(self) -> None:
        raise NotImplementedError

    def _between(self, low: bytes, high: bytes | None) -> RecordList[Found]:
        search = partial(ordered_index.search, self._data, self._type_name, self._parts, low, high)
        return found_by(self._data, self._reader, search)


class RangeFinder(_OrderedFinder[Found]):
    """`index[low:high]` gives the records from `low` up to but not including `high`, in order."""

    def __getitem__(self, bounds: Any) -> Sequence[Found]:
        if not isinstance(bounds, slice):
            if self._is_fraction(bounds):
                return self._between(b"", b"")
            term = self._term(bounds)
            return self._between(term, term + b"\0")
        if bounds.step is not None:
            raise UsageError("a range has no step; slice the result instead")
        return self._between(*self._bounds(bounds.start, bounds.stop))

    def _bounds(self, start: Any, stop: Any) -> tuple[bytes, bytes | None]:
        low = b"" if start is None else self._term(start)
        return low, None if stop is None else self._term(stop)

    def _check_shape(self) -> None:
        shape = self._terms.shape
        if is_kind(shape, LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER):
            raise NeedsComputing
        if isinstance(shape, Logical) and shape.kind not in _ORDERED:
            raise self._unordered()

    def _unordered(self) -> SchemaError:
        return SchemaError(f"{self._name} does not support range lookups; look it up with by()")

    def _is_fraction(self, value: Any) -> bool:
        return self._terms.is_fraction(value)

    def _term(self, bound: Any) -> bytes:
        return self._terms.term(bound)


class PrefixFinder(_OrderedFinder[Found]):
    """`index[text]` gives the records whose value starts with the text, in order.

    By word, each word of the text must start some word of the record.
    """

    def __getitem__(self, prefix: str) -> Sequence[Found]:
        terms = text_terms(text_of(prefix, self._name), self._folds, self._splits) or [b""]
        found, *others = (self._between(term, term + b"\xff") for term in terms)
        for other in others:
            both = ordinals.also_in(found.ordinals, other.ordinals)
            found = RecordList(self._data, self._reader, both)
        return found

    def longest(self, text: str) -> Sequence[Found]:
        """The records whose value is the longest that `text` starts with, as in a routing table."""
        term = text_terms(text_of(text, self._name), self._folds, False)[0]
        for size in range(len(term), -1, -1):
            found = self._between(term[:size], term[:size] + b"\0")
            if found:
                break
        return found

    def _check_shape(self) -> None:
        if not self._terms.is_text:
            raise self._not_text()

    def _not_text(self) -> SchemaError:
        return SchemaError(f"{self._name} is not text; use by() or by_range()")
