"""Django's spelling of a condition, such as `brand__name__startswith="A"`, as ranges of terms."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from corrie.engine.base.refusal import shown
from corrie.engine.queries.paths import ComputedPath, Fields, Path, nullable_of, path_of
from corrie.engine.storage.layout import Layouts
from corrie.engine.views.key_values import key_if_record
from corrie.errors import UsageError
from corrie.schema.shapes import Struct

OPERATORS = ("exact", "in", "gt", "gte", "lt", "lte", "isnull", "startswith")
_OTHERS = re.compile(r"iexact|i?contains|istartswith|i?endswith|range|i?regex|ne")
"""Django's other lookups. In JSON they would pass for keys, and silently match nothing."""
_SINGLE_VALUES = (str, bytes, bytearray, memoryview, Enum)
_NEXT = b"\0"
"""After a term, this makes the least one that is greater."""


class Condition(NamedTuple):
    lookup: str
    given: Any
    path: Path
    operator: str
    bounds: list[bytes]
    """Ascending. It is met from the first up to the second, from the third on, and so on."""
    values: list[Any] | None
    """Those that meet it, if it is one of equality."""

    @property
    def is_unknown_for_null(self) -> bool:
        """Nothing is in an empty list, not even a null."""
        return self.operator != "in" or bool(self.given)


class NullCondition(NamedTuple):
    lookup: str
    given: Any
    path: Fields | ComputedPath
    is_null: bool


AnyCondition: TypeAlias = Condition | NullCondition


class Clause(NamedTuple):
    """One call of `where` or `exclude`."""

    conditions: list[AnyCondition]
    is_negated: bool

    def __str__(self) -> str:
        listed = ", ".join(f"{it.lookup}={shown(it.given)}" for it in self.conditions)
        return f"{'exclude' if self.is_negated else 'where'}({listed})"


def clause_of(
    layouts: Layouts, root: Struct, conditions: Mapping[str, Any], is_negated: bool
) -> Clause:
    parsed = [condition_of(layouts, root, lookup, given) for lookup, given in conditions.items()]
    return Clause(parsed, is_negated)


def condition_of(layouts: Layouts, root: Struct, lookup: str, given: Any) -> AnyCondition:
    is_none = given is None
    key = condition_of, root.name, root.model, lookup, is_none
    if (found := layouts.compiled.get(key)) is None:
        found = _parse(layouts, root, lookup, is_none)
        if not isinstance(found[0], ComputedPath):  # The keys in JSON are endless.
            layouts.compiled[key] = found
    path, operator = found
    if operator == "isnull":
        if not (is_none or isinstance(given, bool)):
            raise UsageError(f"{lookup}= takes True or False, not {shown(given)}")
        return NullCondition(lookup, given, path, is_none or given)
    return _compared(lookup, _listed(lookup, given) if operator == "in" else given, path, operator)


def on_path(condition: AnyCondition, path: ComputedPath) -> AnyCondition:
    """The same condition, in the terms of a computed path."""
    if isinstance(condition, NullCondition):
        return condition._replace(path=path)
    return _compared(condition.lookup, condition.given, path, condition.operator)


def _compared(lookup: str, given: Any, path: Path, operator: str) -> Condition:
    if operator in ("exact", "in"):
        values, terms = [], set()
        for value in [key_if_record(given)] if operator == "exact" else given:
            if _is_comparable(lookup, value) and not path.is_fraction(value):
                values.append(value)
                terms.update(path.equal_terms(value))
        bounds: list[bytes] = []
        for term in sorted(terms):
            bounds += term, term + _NEXT
        return Condition(lookup, given, path, operator, bounds, values)
    value = key_if_record(given)
    bounds = _range(path, operator, value) if _is_comparable(lookup, value) else []
    return Condition(lookup, given, path, operator, bounds, None)


def _is_comparable(lookup: str, value: Any) -> bool:
    """A NaN is not. A list is refused, since in JSON it would silently match nothing."""
    if type(value) in (int, str):
        return True
    if isinstance(value, Collection) and not isinstance(value, _SINGLE_VALUES):
        raise UsageError(
            f"{lookup} compares single values, not {shown(value)}. A path means the members of a "
            "collection: name a field or a key of it, or give several values to __in"
        )
    try:
        return bool(value == value)
    except (TypeError, ArithmeticError):  # pandas' NA, and a signalling NaN.
        return False


def dotted(root: Struct, names: str) -> str:
    """A field whose own name has `__` is taken as that field."""
    is_field = any(names in (it.name, it.attribute) for it in root.members)
    return names if is_field else names.replace("__", ".")


def _parse(layouts: Layouts, root: Struct, lookup: str, is_none: bool) -> tuple[Any, str]:
    names, _, operator = lookup.rpartition("__")
    if names and _OTHERS.fullmatch(operator):
        known = ", ".join(f"__{it}" for it in OPERATORS)
        raise UsageError(
            f"{lookup}: there is no __{operator}, only {known}. If it is a field, add __exact"
        )
    if not names or operator not in OPERATORS:
        names, operator = lookup, "exact"
    if is_none and operator != "exact":
        raise UsageError(f"{lookup}= cannot take None; find nulls with {names}__isnull=True")
    if is_none or operator == "isnull":
        return nullable_of(layouts, root, dotted(root, names)), "isnull"
    return path_of(layouts, root, dotted(root, names)), operator


def _listed(lookup: str, given: Any) -> list[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise UsageError(f"{lookup}= takes a list of values, not {shown(given)}")
    if hasattr(given, "to_pylist") and not isinstance(given, Mapping):
        given = given.to_pylist()
    return [key_if_record(it) for it in given if it is not None]


def _range(path: Path, operator: str, value: Any) -> list[bytes]:
    if operator == "startswith":
        prefix = path.prefix_term(value)
        return [prefix, prefix + b"\xff"]
    term = path.bound_term(value)
    least, *past_all = path.family_of(term)
    if operator in ("gt", "lte") and not path.is_fraction(value):
        term += _NEXT
    return [term, *past_all] if operator in ("gt", "gte") else [least, term]
