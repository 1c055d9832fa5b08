"""The terms of the values that a path into JSON or a union is compared with."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from corrie.engine.base.refusal import Refused, shown
from corrie.engine.indexes import computed_index, value_terms
from corrie.engine.indexes.path_graph import Leaf
from corrie.engine.indexes.text_terms import is_text_object
from corrie.engine.indexes.value_terms import FIRST_ORDERED, as_float32, plain_term
from corrie.errors import UsageError
from corrie.schema.retyping import value_type
from corrie.schema.shapes import Logical

_NUMBERS = ("INT", "LONG", "FLOAT", "DOUBLE", "DECIMAL", "WIDE_INTEGER")
_PLAIN_FAMILIES = {
    **dict.fromkeys(_NUMBERS, (value_terms.NUMBER, value_terms.NAN)),
    "BOOLEAN": (value_terms.BOOLEAN,),
    "STRING": (value_terms.TEXT,),
    "BYTES": (value_terms.BYTES,),
    "JSON": (value_terms.BOOLEAN, value_terms.NUMBER, value_terms.TEXT),
}
"""By `value_type`, the families of `plain_term` that a field can hold."""


class ComputedTerms:
    """What one path can end at, which decides the terms that a value is sought under."""

    def __init__(self, leaves: Iterable[Leaf]) -> None:
        shapes = list(dict.fromkeys(leaves))
        self.types = {value_type(it) or "" for it in shapes}
        self._families = {family for it in self.types for family in _PLAIN_FAMILIES.get(it, ())}
        self._logicals = [
            it
            for it in shapes
            if isinstance(it, Logical) and it.kind.name not in _PLAIN_FAMILIES
            if it.cls or value_type(it) != "STRING"
        ]

    def terms(self, value: Any) -> list[bytes]:
        """The likeliest first. There are none if no record could have the value."""
        if value is None:
            return [value_terms.NULL]
        plain = [str(value) if is_text_object(value) else value]
        if isinstance(value, float) and "FLOAT" in self.types:
            is_alone = self.types.isdisjoint(("DOUBLE", "DECIMAL", "JSON"))
            plain.insert(0 if is_alone else 1, as_float32(value))
        terms = [it for it in map(plain_term, plain) if it and it[:1] in self._families]
        for shape in self._logicals:
            with suppress(Refused):
                terms.append(computed_index.logical_term(shape, value))
        return terms

    def ordered_term(self, bound: Any, where: str) -> bytes:
        for term in self.terms(bound):
            if term >= FIRST_ORDERED:
                return term
        raise UsageError(f"{where} holds nothing that can be compared with {shown(bound)}")
