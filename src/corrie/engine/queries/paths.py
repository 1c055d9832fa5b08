"""The paths that a query names, and the terms of the values that they are compared with."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

from corrie.engine.base.refusal import Refused
from corrie.engine.indexes import computed_index, ordered_index
from corrie.engine.indexes.computed_terms import ComputedTerms
from corrie.engine.indexes.index_paths import NeedsComputing, Route, reference_path
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.indexes.path_graph import NodeKind, PathGraph
from corrie.engine.indexes.stored_terms import StoredTerms, text_of
from corrie.engine.indexes.text_terms import text_terms
from corrie.engine.indexes.value_terms import NUMBER, plain_term
from corrie.engine.queries.operands import Operand
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.storage.layout import Layouts
from corrie.errors import UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import LogicalKind, Scalar, Struct, is_kind


class Fields:
    """Stored fields that C can read."""

    def __init__(self, text: str, routes: tuple[Route, ...], codec: KeyCodec) -> None:
        self.text, self.routes, self.codec = text, routes, codec
        self.operand = Operand(codec)
        sides = [at for at, (_, through) in enumerate(routes[0]) if isinstance(through, int)]
        self.collection = routes[0][: sides[0]] if sides else None
        """The route to the first collection on the way, if there is one."""
        self.has_many = bool(sides)


class StoredPath(Fields):
    def __init__(self, layouts: Layouts, root: Struct, text: str) -> None:
        self._terms = terms = StoredTerms(layouts, root, text)
        super().__init__(text, terms.routes, terms.codec)
        self.name, self.part, shape = terms.name, terms.part, terms.shape
        self.is_decimal = is_kind(shape, LogicalKind.DECIMAL, LogicalKind.WIDE_INTEGER)
        self._is_real = isinstance(shape, Scalar) and shape.type in (
            FieldType.FLOAT,
            FieldType.DOUBLE,
        )
        self._has_own_terms = is_kind(shape, LogicalKind.UUID, LogicalKind.ENUM)
        self.is_fraction = terms.is_fraction
        self.ordered_index = (
            IndexSpec(root.name, computed_index.build_ordered, (PathGraph(root, [text]).nodes,))
            if self.is_decimal
            else IndexSpec(root.name, ordered_index.build_part, (self.routes, False, False))
        )
        self.folded_index = self.ordered_index._replace(arguments=(self.routes, True, False))

    def bound_term(self, value: Any) -> bytes:
        if self.is_decimal:
            if (term := plain_term(value)) is not None and term.startswith(NUMBER):
                return term
        elif self._has_own_terms:
            with suppress(Refused):
                return self.operand.term_of(self.codec, value)
        else:
            return self._terms.term(self.key_of(value) if self._is_real else value)
        raise self._terms.not_comparable(value)

    def equal_terms(self, value: Any) -> list[bytes]:
        return [self.bound_term(value)]

    def prefix_term(self, value: Any) -> bytes:
        if not self._terms.is_text:
            raise UsageError(f"{self.name} is not text, so it has no startswith")
        return self._terms.term(value)

    def family_of(self, term: bytes) -> list[bytes]:
        """The bounds of all that can be compared with the term."""
        return [b""]

    def key_of(self, value: Any) -> Any:
        """The value as an index takes it."""
        if self._terms.is_integer:
            return int(value)
        if self._is_real and isinstance(value, Decimal):
            return float(value)
        return text_of(value, self.name) if self._terms.is_text else value


class ComputedPath:
    """A path into JSON or a union, whose values are read in Python."""

    def __init__(self, root: Struct, text: str) -> None:
        graph = PathGraph(root, [text])
        self.text, self.name, self.nodes = text, f"{root.name}.{text}", graph.nodes
        self.has_many = any(it.kind is NodeKind.COLLECTION for it in graph.nodes)
        """Lists in JSON do not count, as no schema tells of them."""
        self._root = root
        self._terms = ComputedTerms(graph.leaves[0])
        self.equal_terms = self._terms.terms

    @cached_property
    def ordered_index(self) -> IndexSpec:
        return IndexSpec(self._root.name, computed_index.build_ordered, (self.nodes,))

    @cached_property
    def equal_index(self) -> IndexSpec:
        return IndexSpec(self._root.name, computed_index.build_equal, (self.nodes, 1))

    def is_fraction(self, value: Any) -> bool:
        return False

    def bound_term(self, value: Any) -> bytes:
        return self._terms.ordered_term(value, self.name)

    def prefix_term(self, value: Any) -> bytes:
        return self.bound_term(text_of(value, self.name))

    def family_of(self, term: bytes) -> list[bytes]:
        return [term[:1], bytes([term[0] + 1])]


Path: TypeAlias = StoredPath | ComputedPath


def path_of(layouts: Layouts, root: Struct, text: str) -> Path:
    try:
        return StoredPath(layouts, root, text)
    except NeedsComputing:
        return ComputedPath(root, text)


def nullable_of(layouts: Layouts, root: Struct, text: str) -> Fields | ComputedPath:
    """For `isnull`, a list or a record means itself, and not its members or its key."""
    if (found := reference_path(layouts.schemas, root, text)) is None:
        return path_of(layouts, root, text)
    return Fields(text, (found[1],), KeyCodec(layouts, [found[0]]))


def folded(prefix: str) -> bytes:
    return text_terms(prefix, True, False)[0]
