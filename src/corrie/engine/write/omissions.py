"""Warnings for values that the input has but the dataset will not, or the other way round.

Such input is still published. Each field is named once, since the same warning would otherwise come
with every record.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping

from corrie.errors import SchemaError
from corrie.schema.classes import shape_of
from corrie.schema.models import allows_extras, extras_of, model_of
from corrie.schema.schemas import Schemas, fields_of
from corrie.schema.shapes import Struct

log = logging.getLogger("corrie.producer")

_MAX_WARNINGS = 1000
"""Extras can have a new name in every record."""


class Omissions:
    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self.stored: Schemas = {}
        """The schemas of the last version. Each draft sets them."""
        self.stored_as_base: set[type] = set()
        """The subclasses for which a field could not be widened."""
        self._warned: set[tuple[str, str]] = set()
        self._cut_nanoseconds = False

    def could_store(self, shape: Struct, cls: type) -> bool:
        """Whether `cls` is a subclass that a union might hold as itself."""
        return cls is not shape.model and cls not in self.stored_as_base

    def note_nanoseconds(self, value: object) -> None:
        if not self._cut_nanoseconds:
            self._cut_nanoseconds = True
            log.warning("times such as %s have nanoseconds, which are cut to microseconds", value)

    def check_object(self, shape: Struct, given: object) -> bool:
        """For an instance of a subclass, or with extras. True if its class needs no more checks."""
        cls = given.__class__
        assert shape.model is not None
        if cls is not shape.model:
            own = set(_attributes(cls)).difference(_attributes(shape.model))
            cause = f"only the subclass {cls.__name__} has it; add it to {shape.model.__name__}"
            self._not_stored(shape, sorted(own), cause)
        if not allows_extras(cls):
            return True
        cause = f"it is an extra; declare it in {shape.model.__name__}"
        self._not_stored(shape, extras_of(given), cause)
        return False

    def check_copied(self, shape: Struct, values: Mapping[str, object]) -> None:
        """For a record that was read from other data, which may have more fields."""
        known = _field_names(self._schemas, shape.name).union(it.attribute for it in shape.members)
        others = [name for name in values if name not in known and values[name] is not None]
        self._not_stored(shape, others, "the type has no such field here; add it to the type")

    def check_absent(self, shape: Struct, field: str) -> bool:
        """For a dict of a type with no class. True if this field needs no more checks."""
        if field not in _field_names(self.stored, shape.name):
            return False
        cause = "a record is replaced whole, so give every field, with None where that is meant"
        self._warn(shape, field, f"is missing from a dict, and becomes null: {cause}")
        return True

    def _not_stored(self, shape: Struct, fields: Iterable[str], cause: str) -> None:
        for field in fields:
            self._warn(shape, field, f"is not stored, as {cause}")

    def _warn(self, shape: Struct, field: str, message: str) -> None:
        if (shape.name, field) not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add((shape.name, field))
            log.warning("%s.%.200s %s", shape.name, field, message)


def _attributes(cls: type) -> list[str]:
    """Those that the class would store, which leaves out any that are `Transient`."""
    try:
        return [member.attribute for member in shape_of(cls).members]
    except SchemaError:
        model = model_of(cls)
        return [attribute.name for attribute in model.attributes] if model else []


def _field_names(schemas: Schemas, name: str) -> set[str]:
    return {field.name for field in fields_of(schemas.get(name))}
