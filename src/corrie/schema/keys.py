"""From a key as its author writes it to the paths that a schema stores.

An author may name attributes, and may stop at a value that takes several fields, such as a UUID or
a record with a composite key. The stored paths use stored names, and resolve under Java's rules.
"""

from __future__ import annotations

from collections.abc import Iterable

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.shapes import (
    LOGICAL_FIELDS,
    Logical,
    LogicalKind,
    Reference,
    Scalar,
    Shape,
    Struct,
    UnionOf,
    Wrapper,
    is_kind,
    key_fields,
)


def stored_key(start: Reference, paths: Iterable[str]) -> tuple[str, ...]:
    stored: list[str] = []
    for path in paths:
        try:
            stored += _stored_paths(start, path)
        except SchemaError as cause:
            raise SchemaError(
                f"the key {path!r} of {start.name} does not resolve: {cause}"
            ) from None
    return tuple(stored)


def _stored_paths(start: Reference, path: str) -> list[str]:
    shape: Shape = start
    names = []
    for written in path.removesuffix("!").split("."):
        name, shape = _step(shape, written)
        names.append(name)
    prefix = ".".join(names)
    return [prefix + tail for tail in (["!"] if path.endswith("!") else _tails(shape))]


def _step(shape: Shape, name: str) -> tuple[str, Shape]:
    fields: dict[str, tuple[str, Shape]]
    match shape:
        case Struct():
            fields = {member.attribute: (member.name, member.shape) for member in shape.members}
            fields |= {member.name: (member.name, member.shape) for member in shape.members}
        case Wrapper():
            fields = {"value": ("value", shape.scalar)}
        case Logical():
            fields = {f.name: (f.name, Scalar(f.type)) for f in LOGICAL_FIELDS[shape.kind]}
        case Scalar():
            raise SchemaError(f"it goes on past a value, to {name!r}")
        case _:
            raise _not_one_value(shape)
    if name not in fields:
        raise SchemaError(f"{shape.name} has no field {name!r}, only {', '.join(fields)}")
    return fields[name]


def _tails(shape: Shape, depth: int = 0) -> list[str]:
    """What a path that stops at `shape` needs added; nothing where Java finds the way alone."""
    match shape:
        case Scalar() | Wrapper() | Logical(kind=LogicalKind.WIDE_INTEGER | LogicalKind.TEXT):
            return [""]
        case Logical() if not is_kind(shape, LogicalKind.JSON):
            return [f".{field.name}" for field in key_fields(shape.kind)]
        case Struct(members=[member]) if depth < MAX_DEPTH:
            tails = _tails(member.shape, depth + 1)
            return tails if tails == [""] else [f".{member.name}{tail}" for tail in tails]
        case Struct(key=[_]):
            return [""]
        case Struct(key=[]):
            raise SchemaError(f"it stops at {shape.name}; add one of its fields to the path")
        case Struct():
            return [f".{path}" for path in shape.key]
    raise _not_one_value(shape)


def _not_one_value(shape: Reference) -> SchemaError:
    if isinstance(shape, UnionOf | Logical):
        return SchemaError(f"{shape.name} can hold several types; choose a field that has one")
    return SchemaError(f"{shape.name} is a collection; choose a field that holds one value")
