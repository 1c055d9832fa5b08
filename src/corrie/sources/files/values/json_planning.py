"""Chooses the type of each field of some JSON records, from their survey, and gives its builder.

A stored field decides for its own values, unless they do not fit it and it may change. A new field
gets the one plain type that holds all its values, and is otherwise free-form JSON.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from corrie.errors import DataError
from corrie.schema.limits import MAX_RECORD_KEYS
from corrie.schema.shapes import ListOf, MapOf, SetOf, Shape, Struct, travels_as_json
from corrie.schema.unions import only_option
from corrie.sources.files.column_request import ColumnRequest
from corrie.sources.files.values import json_values
from corrie.sources.files.values.json_builders import Builder, Lists, Maps, Records, Values
from corrie.sources.files.values.json_survey import Survey
from corrie.sources.files.values.json_text import Numeral, spelt

MAX_TYPES = 150
"""Records, lists and maps in all the new fields. Past it, the largest fields become JSON."""
TREE_LEVELS = 3
"""Objects or lists under one name, inside one another. With so many, their field is JSON."""

_KIND_NAMES = {
    int: "numbers",
    Numeral: "numbers",
    str: "text",
    bool: "booleans",
    list: "lists",
    dict: "objects",
}


class Plan:
    def __init__(self, request: ColumnRequest, survey: Survey | None = None) -> None:
        """Without a survey, it only builds stored fields."""
        self.request = request
        self.paths: set[str] = set()
        """The dotted paths that the records or the stored type have."""
        self._notes: dict[str, None] = {}
        self._coercions: dict[str, tuple[Any, Any]] = {}
        """By path: a value of another kind than its field, and what it is read as."""
        self._free: dict[Survey, str] = {}
        """Objects and lists that are JSON although they have one kind, and why."""
        key = request.key or (request.shape.key if request.shape else ())
        self._named = [it.removesuffix("!") for it in (*request.text, *key)]
        self.records = Records({}, "")
        if survey is not None:
            if request.only is None:
                self._limit_types(dict(_new_fields(survey, "")))
            self.records = Records(self._fields(survey, ""), "")

    @property
    def notes(self) -> Iterator[str]:
        """Complete once the values are built."""
        yield from self._notes
        # With --schema, and inside a table's cell, --alter changes no field.
        can_alter = self.records.fields and not self.request.is_declared
        advice = "; --alter would keep it, and make the field JSON" if can_alter else ""
        for path, (given, read) in self._coercions.items():
            yield f"{json_values.shown(given)} in {path} is read as {spelt(read)}{advice}"

    def stored(
        self, shape: Shape, path: str, survey: Survey | None = None, *, is_map_key: bool = False
    ) -> Builder:
        """`survey` is given for the sake of new and changed fields inside the stored one."""
        self.paths.add(path)
        shape = only_option(shape)
        if json_values.is_text(shape) and self.request.spells_as_text(path):
            return _text(path)
        if survey is not None and survey.is_misfit:
            return self._changed(survey, path)
        if not travels_as_json(shape):
            match shape:
                case Struct():
                    return Records(self._members(shape, path, survey), path, f"a {shape.name}")
                case ListOf() | SetOf():
                    elements = self.stored(shape.element, path, survey and survey.elements)
                    return Lists(elements, path, f"a {shape.name}")
                case MapOf():
                    values = self.stored(shape.value, f"{path}.*", survey and survey.map_values)
                    keys = self.stored(shape.key, path, is_map_key=True)
                    return Maps(keys, values, path, f"a {shape.name}")
        convert = partial(self._converted, shape=shape, path=path, is_map_key=is_map_key)
        return Values(json_values.arrow_type(shape), path, convert)

    def _converted(self, values: list[Any], shape: Shape, path: str, is_map_key: bool) -> list[Any]:
        on_cut = partial(self._note, f"{path} has nanoseconds, which are cut to microseconds")
        read = json_values.converted(values, shape, path, on_cut)
        # An object's keys can only be text.
        for position in () if is_map_key else json_values.coerced(values, shape):
            example = self._coercions.get(path)
            if example is None or (read[position] is None and example[1] is not None):
                self._coercions[path] = values[position], read[position]
        return read

    def _members(self, shape: Struct, path: str, survey: Survey | None) -> dict[str, Builder]:
        found = self._fields(survey, f"{path}.") if survey else {}
        if survey and survey.may_change and found:
            return found
        stored = {
            it.name: found.get(it.name) or self.stored(it.shape, f"{path}.{it.name}")
            for it in shape.members
        }
        return stored | found

    def _fields(self, survey: Survey, prefix: str) -> dict[str, Builder]:
        new_count = sum(it.stored is None for it in survey.fields.values())
        if new_count > MAX_RECORD_KEYS and survey.is_sparse:
            raise DataError(
                f"{prefix[:-1] or 'the records'} would get {new_count:,} new fields, most of them "
                "null in most records; put those keys in a new object, which is read as a map"
            )
        return {
            name: self._new(it, prefix + name)
            if it.stored is None
            else self.stored(it.stored, prefix + name, it)
            for name, it in survey.fields.items()
        }

    def _changed(self, survey: Survey, path: str) -> Builder:
        """For a stored field that does not take its values."""
        assert survey.stored is not None
        was_number = json_values.arrow_type(survey.stored) in (pa.int64(), pa.float64())
        is_wider = was_number and survey.kinds <= {int, Numeral}
        if is_wider:
            return self._new(survey, path)
        if path in self.request.text:
            return _text(path)
        return self._json(path, "has values that do not fit its stored type")

    def _new(self, survey: Survey, path: str) -> Builder:
        self.paths.add(path)
        kinds = survey.kinds
        if path in self.request.text and (kinds != {list} or survey.is_opaque):
            return _text(path)
        if cause := self._free.get(survey) or _why_json(survey):
            return self._json(path, cause)
        if kinds == {list}:
            assert survey.elements is not None
            return Lists(self._new(survey.elements, path), path)
        if kinds == {dict}:
            if not survey.map_values and not self._names_inside(f"{path}.*", or_itself=True):
                if not survey.fields and self.request.only is None:
                    return _free_form(path)  # Later objects may have any keys.
                return Records(self._fields(survey, f"{path}."), path)
            self._note(f"{path} is read as a map")
            values = self._new(survey.make_map(), f"{path}.*")
            return Maps(Values(pa.string(), path), values, path)
        if kinds == {int}:
            return Values(pa.int64() if survey.greatest < 2**63 else pa.uint64(), path)
        if kinds & {int, Numeral}:
            return Values(pa.float64(), path, partial(json_values.floats, path=path))
        return Values(pa.string() if str in kinds else pa.bool_() if kinds else pa.null(), path)

    def _json(self, path: str, cause: str) -> Builder:
        if self.request.only is not None:
            raise DataError(f"{path} {cause}; a field has one type, so spell it one way")
        if path in self._named or self._names_inside(path):
            raise DataError(
                f"{path} {cause}, so no key or --text path can be in it; spell it one way, "
                f"or give --text {path}"
            )
        self._note(f"{path} is read as JSON, since it {cause}")
        return _free_form(path)

    def _limit_types(self, new_fields: dict[str, Survey]) -> None:
        for path, survey in new_fields.items():
            self._find_trees(survey, path)
        counts = {path: self._type_count(it) for path, it in new_fields.items()}
        while counts and sum(counts.values()) > MAX_TYPES:
            top = max(counts, key=counts.__getitem__)
            if found := self._largest_part(new_fields[top], top):
                self._free[found] = "would need too many types"
                counts[top] = self._type_count(new_fields[top])
            else:
                del counts[top]

    def _find_trees(self, survey: Survey, path: str) -> None:
        """Objects that contain their like would need more types with each level."""
        is_tree = any(_levels(survey, name) >= TREE_LEVELS for name in survey.fields)
        if is_tree and not self._names_inside(path):
            self._free[survey] = "contains objects like itself"
            return
        for inner_path, inner in _inside(survey, path):
            self._find_trees(inner, inner_path)

    def _largest_part(self, survey: Survey, path: str) -> Survey | None:
        """The innermost value that has more than half the types of those around it."""
        counts = [(self._type_count(it), at, it) for at, it in _inside(survey, path)]
        must_stay = self._names_inside(path)
        for count, inner_path, inner in sorted(counts, key=lambda it: -it[0]):
            is_most = count > max(self._type_count(survey) / 2, 1)
            if (is_most or (must_stay and count)) and (it := self._largest_part(inner, inner_path)):
                return it
        return None if must_stay else survey

    def _type_count(self, survey: Survey) -> int:
        if survey in self._free or survey.kinds not in ({dict}, {list}) or survey.is_opaque:
            return 0
        return 1 + sum(map(self._type_count, survey.inside()))

    def _names_inside(self, path: str, or_itself: bool = False) -> bool:
        """Whether the key or `--text` names something inside this path."""
        return any(f"{it}{'.' * or_itself}".startswith(f"{path}.") for it in self._named)

    def _note(self, note: str) -> None:
        self._notes[note] = None


def _text(path: str) -> Builder:
    return Values(pa.string(), path, json_values.texts)


def _free_form(path: str) -> Builder:
    return Values(pa.json_(), path, partial(json_values.free_forms, path=path))


def _why_json(survey: Survey) -> str | None:
    """Why no one type holds these values, if none does."""
    kinds = survey.kinds
    if survey.is_opaque:
        return "is too deep or too varied for types"
    if kinds & {int, Numeral} and not survey.has_words and kinds <= {int, Numeral, str}:
        if kinds != {int}:
            fits = max(survey.greatest, -survey.least) <= json_values.EXACT_IN_A_DOUBLE
            return None if fits else "holds floats, and integers that a float would round"
        limit = 2**63 if survey.least < 0 else 2**64
        fits = survey.least >= -(2**63) and survey.greatest < limit
        return None if fits else "holds integers of more than 64 bits"
    names = dict.fromkeys(name for kind, name in _KIND_NAMES.items() if kind in kinds)
    return f"holds {' and '.join(names)}" if len(names) > 1 else None


def _inside(survey: Survey, path: str) -> Iterator[tuple[str, Survey]]:
    yield from ((f"{path}.{name}".removeprefix("."), it) for name, it in survey.fields.items())
    if survey.elements:
        yield path, survey.elements
    if survey.map_values:
        yield f"{path}.*", survey.map_values


def _new_fields(survey: Survey, path: str) -> Iterator[tuple[str, Survey]]:
    for inner_path, inner in _inside(survey, path):
        if inner.stored is None or inner.is_misfit:
            yield inner_path, inner
        else:
            yield from _new_fields(inner, inner_path)


def _levels(survey: Survey, name: str) -> int:
    """How many objects or lists under this name lie inside one another, at most."""
    named = survey.fields.get(name)
    inner = (it for it in survey.inside() if it.kinds & {dict, list})
    return max((_levels(it, name) + (it is named) for it in inner), default=0)
