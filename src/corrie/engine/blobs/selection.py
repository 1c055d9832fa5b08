"""Which types and fields a consumer keeps in memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from corrie.errors import SchemaError
from corrie.schema.paths import key_path
from corrie.schema.schemas import MapSchema, ObjectSchema, Schema, Schemas, SetSchema, targets

_Pick = tuple[str, str | None]
"""A type, and one of its fields or None for all of them."""


@dataclass(frozen=True, init=False)
class Selection:
    """Each name is "Type" or "Type.field".

    What is kept brings along what it refers to, and what its keys read. A type that only excluded
    fields lead to goes with them, and a field that leads to an excluded type goes with that.
    """

    include: frozenset[str] | None
    exclude: frozenset[str]

    def __init__(
        self, include: Iterable[str] | None = None, exclude: Iterable[str] | None = None
    ) -> None:
        object.__setattr__(self, "include", None if include is None else _names(include))
        object.__setattr__(self, "exclude", _names(exclude or ()))

    def check(self, schemas: Schemas) -> None:
        """Raises for a name in `include` that the data lacks: most likely, it is misspelt."""
        for name in sorted(self.include or ()):
            if _pick(schemas, name) is None:
                raise SchemaError(
                    f"include names {name!r}, which is neither a type nor a Type.field of the "
                    f"data; its types are {', '.join(sorted(schemas))}"
                )

    def narrow(self, schemas: Schemas) -> dict[str, Schema]:
        excluded = _picks(schemas, self.exclude)
        barred = _barred_types(schemas, excluded)
        starts = _starts(schemas, barred) if self.include is None else _picks(schemas, self.include)
        narrowed = {name for name, field in starts if field is not None}
        kept: dict[str, set[str]] = {}
        seen: set[_Pick] = set()
        queue = [pick for pick in starts if pick[0] not in barred]
        while queue:
            name, field_name = pick = queue.pop()
            if pick in seen or name not in schemas:
                continue
            seen.add(pick)
            schema = schemas[name]
            fields = kept.setdefault(name, set())
            queue += _key_picks(schemas, schema)
            if not isinstance(schema, ObjectSchema):
                queue += [(target, None) for target in targets(schema)]
                continue
            is_whole = field_name is None and (name not in narrowed or pick in starts)
            for field in schema.fields:
                is_allowed = (name, field.name) not in excluded and field.target not in barred
                if field.name == field_name or (is_whole and is_allowed):
                    fields.add(field.name)
                    if field.target is not None and field.target not in barred:
                        queue.append((field.target, None))
        return {name: _with_fields(schemas[name], fields) for name, fields in kept.items()}


def _names(names: Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _pick(schemas: Schemas, name: str) -> _Pick | None:
    if name in schemas:
        return name, None
    type_name, _, field_name = name.partition(".")
    schema = schemas.get(type_name)
    if isinstance(schema, ObjectSchema) and any(f.name == field_name for f in schema.fields):
        return type_name, field_name
    return None


def _picks(schemas: Schemas, names: Iterable[str]) -> set[_Pick]:
    return {pick for name in names if (pick := _pick(schemas, name))}


def _starts(schemas: Schemas, barred: set[str]) -> set[_Pick]:
    """With no `include`: the types that nothing refers to, and any that a cycle hides."""
    nested = {target for schema in schemas.values() for target in targets(schema)}
    starts = set(schemas) - nested
    reached = set(queue := list(starts))
    while queue:
        new = {target for target in targets(schemas[queue.pop()]) if target in schemas} - reached
        reached |= new
        queue += new
    return {(name, None) for name in (starts | (set(schemas) - reached)) - barred}


def _barred_types(schemas: Schemas, excluded: set[_Pick]) -> set[str]:
    """The excluded types, and the collections of them."""
    barred = {name for name, field in excluded if field is None}
    while more := {
        schema.name
        for schema in schemas.values()
        if not isinstance(schema, ObjectSchema) and barred.intersection(targets(schema))
    }.difference(barred):
        barred |= more
    return barred


def _key_picks(schemas: Schemas, schema: Schema) -> list[_Pick]:
    match schema:
        case ObjectSchema(start, _, paths) | SetSchema(_, start, paths):
            pass
        case MapSchema(_, start, _, paths):
            pass
        case _:
            return []
    picks: list[_Pick] = []
    for path in paths:
        try:
            steps = key_path(schemas, start, path)
        except SchemaError:
            continue
        for name, position in steps:
            owner = schemas[name]
            assert isinstance(owner, ObjectSchema)
            picks.append((name, owner.fields[position].name))
    return picks


def _with_fields(schema: Schema, names: set[str]) -> Schema:
    if not isinstance(schema, ObjectSchema):
        return schema
    return replace(schema, fields=tuple(field for field in schema.fields if field.name in names))
