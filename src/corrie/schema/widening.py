"""Forms that a field takes only once a value needs them.

| the value                    | the form before | and after             |
|------------------------------|-----------------|-----------------------|
| an integer that does not fit | `int`, `long`   | `long`, `WideInteger` |
| `None` in a collection       | `ListOfDouble`  | `ListOfDoubleOrNull`  |
| an instance of a subclass    | `Animal`        | `AnyAnimal`, a union  |

No annotation says whether such a value will come, and the narrow form is smaller and faster. So a
class stands for both, and a stored type keeps the one that it has for as long as it can.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from corrie.errors import DataError
from corrie.schema.classes import shape_of
from corrie.schema.retyping import value_type, widens
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    WIDE_INTEGERS,
    ListOf,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Wrapper,
    form_parts,
    is_alias,
    is_kind,
    parts_of,
)
from corrie.schema.unions import base_name, only_option, option, or_null, subclass_option, union_of
from corrie.schema.wellknown import list_of, logical, map_of, referenced, same_name, set_of

_LEAST_INT32 = -(2**31)
_LONGS = range(-(2**63) + 1, 2**63)


class Need(Enum):
    WIDER_INTEGER = auto()
    NULL_MEMBER = auto()
    SUBCLASS = auto()


@dataclass
class Misfit:
    """A value that a wider form of its field could hold."""

    need: Need
    value: Any
    """The integer, or the subclass or its shape."""
    base: str = ""
    """The type that the subclass was given for."""
    field: tuple[str, str] | None = None
    """The type and name of the innermost field around the value."""

    def locate(self, type_name: str, field_name: str) -> None:
        self.field = self.field or (type_name, field_name)


class Outgrown(DataError):
    """Input stopped at a misfit. A producer widens the field, and goes on from that record."""

    def __init__(self, message: str, misfit: Misfit | None = None) -> None:
        super().__init__(message)
        self.misfit = misfit
        self.accepted = 0
        """The records that were taken before it."""
        self.record: object = None


def widened(shape: Shape, misfit: Misfit, *, has_class: bool, is_new: bool = False) -> Shape:
    """A field's form with room for the misfit. It is the same form if there is no such room.

    In a form that `is_new`, a wider option takes the place of the narrow one. With both, a value
    that is converted would go to the one, and an equal one from the input to the other.
    """
    seen: set[Shape] = set()

    def visit(part: Shape) -> Shape:
        if isinstance(part, ListOf | SetOf | MapOf):
            return _with_members(part, visit, adds_null=misfit.need is Need.NULL_MEMBER)
        if isinstance(part, UnionOf):
            if part in seen:
                return part
            seen.add(part)
            return _with_options(part, visit, misfit, replaces=is_new and not is_alias(part))
        if misfit.need is Need.WIDER_INTEGER:
            return _wider_integer(part, int(misfit.value), has_class)
        if misfit.need is Need.SUBCLASS and isinstance(part, Struct) and part.name == misfit.base:
            return visit(replace(union_of([part]), name=f"Any{part.name}"))
        return part

    return visit(shape)


def widened_like(stored: Shape, given: Shape) -> Shape:
    """`given` with room for the values that `stored` was widened for. Tuples in it are changed."""
    misfits = [
        Misfit(Need.SUBCLASS, it.shape, base)
        for union in form_parts(stored)
        for it in getattr(union, "options", ())
        if (base := base_name(it.name, _name(it.shape)))
    ]
    if any(is_kind(it, LogicalKind.WIDE_INTEGER) for it in form_parts(stored)):
        misfits.append(Misfit(Need.WIDER_INTEGER, WIDE_INTEGERS[-1]))
    for misfit in [*misfits, Misfit(Need.WIDER_INTEGER, _LEAST_INT32)]:
        if misfit not in misfits and widens(stored, given):
            break
        for member in [it for part in form_parts(given) for it in getattr(part, "members", ())]:
            member.shape = widened(member.shape, misfit, has_class=True, is_new=True)
        given = widened(given, misfit, has_class=True, is_new=True)
    return given


def stands_for(stored: Shape, given: Shape) -> bool:
    """Whether two forms of a field differ only in what `widened` adds."""
    if isinstance(stored, ListOf | SetOf | MapOf):
        pairs = list(zip(parts_of(stored), parts_of(given), strict=False))
        unlike = [(old, new) for old, new in pairs if not same_name(old, new)]
        return type(stored) is type(given) and bool(unlike) and all(map(_member_fits, unlike))
    if isinstance(stored, UnionOf):
        wanted = only_option(given)
        bases = [it.shape for it in stored.options if not base_name(it.name, _name(it.shape))]
        if isinstance(wanted, UnionOf) and stored.name == union_of(bases).name != wanted.name:
            fits = (any(_member_fits((it, new)) for it in bases) for new in parts_of(wanted))
            return len(bases) == len(wanted.options) and all(fits)
        return len(bases) == 1 and (same_name(bases[0], wanted) or stands_for(bases[0], wanted))
    return is_kind(stored, LogicalKind.WIDE_INTEGER) and value_type(given) == FieldType.LONG.name


def _member_fits(pair: tuple[Shape, Shape]) -> bool:
    stored, given = pair[0], only_option(pair[1])
    return same_name(stored, given) or stands_for(stored, given)


def _name(shape: Shape) -> str:
    return referenced(shape).name


def _with_members(
    shape: ListOf | SetOf | MapOf, visit: Callable[[Shape], Shape], *, adds_null: bool
) -> Reference:
    *keys, member = map(visit, parts_of(shape))
    if adds_null and shape.allows_null:
        member = or_null(member)
    if all(new is old for new, old in zip((*keys, member), parts_of(shape), strict=True)):
        return shape
    if isinstance(shape, MapOf):
        return map_of(keys[0], member)
    return list_of(member) if isinstance(shape, ListOf) else set_of(member)


def _with_options(
    union: UnionOf, visit: Callable[[Shape], Shape], misfit: Misfit, *, replaces: bool
) -> Reference:
    """A stored union keeps its name and gains options, so no stored record has to change."""
    added: list[Member] = []
    replaced: dict[Shape, Member] = {}
    for shape in parts_of(union):
        if misfit.need is Need.SUBCLASS and isinstance(shape, Struct) and shape.name == misfit.base:
            above = (base_name(it.name, shape.name) for it in union.options if it.shape is shape)
            subclass = misfit.value if isinstance(misfit.value, Struct) else shape_of(misfit.value)
            added.append(subclass_option(next(above) or shape.name, subclass))
        elif (wider := visit(shape)) is not shape:
            if len(union.options) == 1 and union.name == union_of([shape]).name:
                return union_of([wider])
            added.append(option(f"as_{_name(wider)}", referenced(wider)))
            replaced[shape] = added[-1]
    if replaces and replaced:
        wanted = (replaced.get(it.shape, it) for it in union.options)
        options = list({it.name: it for it in wanted}.values())
        bases = [it.shape for it in options if not base_name(it.name, _name(it.shape))]
        union = UnionOf(union_of(bases).name, options)
    names = {it.name for it in union.options}
    added = [it for it in {it.name: it for it in added}.values() if it.name not in names]
    return UnionOf(union.name, [*union.options, *added]) if added else union


def _wider_integer(shape: Shape, number: int, has_class: bool) -> Shape:
    kind = value_type(shape)
    # A class that says Int32 means it. But that range has one number that Hollow keeps for null.
    is_int = kind == FieldType.INT.name and (number == _LEAST_INT32 or not has_class)
    if is_int and number in _LONGS:
        wider = Scalar(FieldType.LONG)
        return referenced(wider) if isinstance(shape, Wrapper) else wider
    if (is_int or kind == FieldType.LONG.name) and number not in _LONGS and number in WIDE_INTEGERS:
        return logical(LogicalKind.WIDE_INTEGER)
    return shape
