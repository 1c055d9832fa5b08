"""From a shape and Arrow rows in stored form to the columns that stage them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from corrie.engine.base.refusal import Refused
from corrie.engine.write.arrow_input import Column
from corrie.engine.write.encoding import Encoders, InputForm, Targets
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    ListOf,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Wrapper,
)
from corrie.schema.unions import stores_null


class Place(NamedTuple):
    """Where a column's values go, and what becomes of a null there."""

    path: str = ""
    field: tuple[str, str] | None = None
    """The type and name of the innermost field around it."""
    position: int = 0
    null_refusal: Callable[[], Refused] | None = None
    stages_null: bool = False
    """True in a collection, where a null must be a record of its own."""

    def locate(self, refused: Refused) -> Refused:
        if refused.misfit is not None and self.field is not None:
            refused.misfit.locate(*self.field)
        return refused.inside(self.path)


class ArrowColumns:
    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._encoders = Encoders(targets, InputForm.JSON)

    def root(self, shape: Struct, rows: Any) -> Column:
        return self._object(shape, rows, Place(null_refusal=Refused.null_member))

    def _column(self, shape: Shape, array: Any, place: Place) -> Column:
        # Imported late, since it imports pyarrow.
        from corrie.schema.arrow.values import is_read_by_value, python_values

        if isinstance(shape, Scalar):
            return Column(array, place, shape.type, None, [])
        if is_read_by_value(array.type, shape):
            return self._by_value(
                shape, python_values(array, shape, ".".join(place.field or ())), place
            )
        if not isinstance(shape, ListOf | SetOf | MapOf):
            return self._object(shape, array, place)
        children = []
        if isinstance(shape, MapOf):
            key = _member_place(place, shape.key, allows_null=stores_null(shape.key))
            children.append(self._column(shape.key, array.values.field(0), key))
            member, values = shape.value, array.values.field(1)
        else:
            member, values = shape.element, array.values
        inside = _member_place(place, member, allows_null=shape.allows_null)
        children.append(self._column(member, values, inside))
        return Column(array, place, FieldType.REFERENCE, self._targets.batch(shape), children)

    def _object(self, shape: Reference, array: Any, place: Place) -> Column:
        children = []
        for index, (position, part, member) in enumerate(self._targets.fields(shape)):
            if member is None:
                values = array if isinstance(shape, Wrapper | UnionOf) else array.field(index)
                children.append(
                    self._column(part, values, Place(place.path, place.field, position))
                )
            else:
                children.append(self._member(shape, member, array, place.path, position))
        return Column(array, place, FieldType.REFERENCE, self._targets.batch(shape), children)

    def _member(self, owner: Reference, member: Member, rows: Any, path: str, at: int) -> Column:
        refusal = None if member.nullable or member.omits_null else Refused.null_field
        place = Place(f"{path}.{member.name}", (owner.name, member.name), at, refusal)
        if (index := rows.type.get_field_index(member.name)) >= 0:
            return self._column(member.shape, rows.field(index), place)
        # A default that has no Arrow form is left to be filled in here.
        assert member.default is not None and not isinstance(member.shape, Scalar)
        return self._by_value(member.shape, [member.default() for _ in range(len(rows))], place)

    def _by_value(self, shape: Reference, values: list[Any], place: Place) -> Column:
        return Column.of_values(values, place, self._encoders.inner(shape))


def _member_place(outer: Place, member: Reference, *, allows_null: bool) -> Place:
    refusal = Refused.unforeseen_null_member if allows_null else Refused.null_member
    is_stored = allows_null and stores_null(member)
    return Place(f"{outer.path}[]", outer.field, 0, None if is_stored else refusal, is_stored)
