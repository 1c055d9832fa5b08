"""What the user gave a `Producer`: classes, schemas, the names of root types, and `drop=`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from corrie.errors import SchemaError, UsageError
from corrie.producer.settings import TypeLike, name_of, names_of
from corrie.schema.classes import shape_of
from corrie.schema.derive import schemas_of
from corrie.schema.order import leaves_first, reachable
from corrie.schema.schemas import ObjectSchema, Schema, Schemas, targets
from corrie.schema.shapes import Struct
from corrie.schema.text import parse_schemas
from corrie.schema.unions import is_union

SchemasLike: TypeAlias = str | Schemas | Iterable[Schema]


@dataclass(frozen=True)
class Declaration:
    schemas: Schemas
    roots: frozenset[str]
    shapes: tuple[Struct, ...]
    """Of the root types that have classes."""
    drop: frozenset[str]
    """Root types, and fields as "Type.field"."""
    written: frozenset[str]
    """The types whose schemas were given as such, and not by a class."""

    @classmethod
    def of(
        cls,
        types: Iterable[TypeLike],
        schemas: SchemasLike | None,
        drop: TypeLike | Iterable[TypeLike],
    ) -> Declaration:
        """Without named roots, the roots of `schemas` are the types that no other refers to."""
        roots = {name_of(given) for given in types}
        shapes = tuple(shape_of(given) for given in types if isinstance(given, type))
        derived, written = schemas_of(shapes), _read_schemas(schemas)
        for name in sorted(derived.keys() & written.keys()):
            if derived[name] != written[name]:
                raise SchemaError(f"{name} differs between its class and schemas=; give only one")
        merged = {**derived, **written}
        if not any(isinstance(given, str) for given in types):
            roots |= _outermost(merged).intersection(written)
        return cls(merged, frozenset(roots), shapes, names_of(drop), frozenset(written))


def _outermost(schemas: Schemas) -> set[str]:
    """The types that no other holds. Of types that hold only each other, those that are records."""
    held = {target for schema in schemas.values() for target in targets(schema)}
    found = schemas.keys() - held
    if held <= schemas.keys():
        for names, is_recursive in reversed(leaves_first(schemas)):
            if is_recursive and reachable(schemas, found).isdisjoint(names):
                records = [it for it in names if isinstance(schemas[it], ObjectSchema)]
                keyed = [it for it in records if getattr(schemas[it], "key", ())]
                found.update(keyed or (it for it in records if not is_union(schemas[it])))
    return found


def _read_schemas(given: SchemasLike | None) -> Schemas:
    if given is None:
        return {}
    if isinstance(given, str):
        return parse_schemas(given)
    found = given.values() if isinstance(given, Mapping) else given
    schemas = list(found) if isinstance(found, Iterable) else [found]
    if not all(isinstance(schema, Schema) for schema in schemas):
        raise UsageError("schemas= takes Hollow's schema text, or schemas such as state.schemas")
    return {schema.name: schema for schema in schemas}
