"""What a producer publishes: the schemas, which types are roots, and the classes it knows.

A `Declaration` is what the user gave. A `Model` is that joined with what is stored, and never
changes; input that brings a new type or new fields leads to another.

The store may have fields that the user's classes lack, as when last week's code still runs during
a deploy. The model keeps those, until a cycle gives all the records of their type.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from corrie.engine.blobs.header import schema_tags
from corrie.engine.state import State
from corrie.engine.write.write_state import find_roots
from corrie.errors import SchemaError, UsageError
from corrie.producer.settings import TypeLike, name_of, names_of
from corrie.schema.aliases import Aliases
from corrie.schema.binding import bind
from corrie.schema.classes import shape_of
from corrie.schema.derive import schemas_of, shards_of
from corrie.schema.evolve import evolve, fields_lacking, without_fields
from corrie.schema.schemas import Schema, Schemas, targets
from corrie.schema.shapes import ListOf, MapOf, SetOf, Shape, Struct
from corrie.schema.text import format_briefly, parse_schemas
from corrie.store.format.tags import roots_of

SchemasLike: TypeAlias = str | Schemas | Iterable[Schema]


@dataclass(frozen=True)
class Declaration:
    schemas: Schemas
    roots: frozenset[str]
    shapes: tuple[Struct, ...]
    """Of the root types that have classes."""
    drop: frozenset[str]
    """Root types, and fields as "Type.field"."""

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
            held = {target for schema in merged.values() for target in targets(schema)}
            roots |= written.keys() - held
        return cls(merged, frozenset(roots), shapes, names_of(drop))


@dataclass(frozen=True)
class Model:
    declared: Declaration
    schemas: Schemas
    roots: frozenset[str]
    shapes: tuple[Struct, ...]
    """Of the classes that were declared, and of those that input has brought since."""
    kept: frozenset[tuple[str, str]] = frozenset()
    """The type and name of each stored field that the input's class, schema or columns lack."""
    _bound: dict[str, Struct] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def over(cls, state: State | None, declared: Declaration) -> Model:
        stored = {} if state is None else state.schemas
        schemas, roots = evolve(
            stored, stored_roots(state), declared.schemas, declared.roots, declared.drop
        )
        if unknown := declared.roots - roots:
            raise SchemaError(
                f"the type {min(unknown)} is neither stored nor in schemas=; give its class or "
                "its schema, or leave it out and name it in publish(type=...)"
            )
        kept = frozenset(fields_lacking(schemas, declared.schemas))
        return cls(declared, schemas, roots, declared.shapes, kept)

    def schema_tags(self, aliases: Aliases) -> Mapping[str, str]:
        return schema_tags(self.schemas, aliases) if aliases else self._plain_schema_tags

    @cached_property
    def _plain_schema_tags(self) -> Mapping[str, str]:
        return schema_tags(self.schemas, Aliases())

    @cached_property
    def input_schemas(self) -> Schemas:
        """The schemas without the fields that are only kept."""
        return without_fields(self.schemas, _dotted(self.kept))

    @cached_property
    def shards(self) -> dict[str, int]:
        return shards_of(self.shapes)

    @cached_property
    def classes(self) -> dict[str, type]:
        """By type name, for nested types too."""
        return {it.name: it.model for it in _structs(self.shapes) if it.model is not None}

    def shape(self, name: str) -> Struct:
        """How input for a stored type is read."""
        if name not in self._bound:
            self._bound[name] = bind(self.input_schemas, name, self.classes.get(name))
        return self._bound[name]

    def default_type(self) -> str:
        """The type of input that does not say."""
        candidates = self.declared.roots or self.roots
        if len(candidates) != 1:
            choices = f", one of {', '.join(sorted(candidates))}" if candidates else ""
            raise UsageError(f"the input does not say what type it is; add type={choices}")
        return min(candidates)

    def including(self, shape: Struct, *, alter: bool) -> Model:
        """The model with a type that input brought, which is a root if it is new."""
        given = schemas_of([shape])
        is_new = shape.name not in self.schemas
        if is_new and self.declared.roots and not alter:
            raise UsageError(
                f"this producer publishes {', '.join(sorted(self.roots))}, not {shape.name}; "
                "give that type to Producer too, or add it with alter=True"
            )
        roots = self.roots | {shape.name} if is_new else self.roots
        schemas, roots = evolve(self.schemas, roots, {**self.declared.schemas, **given}, ())
        kept = {it for it in self.kept if it[0] not in given}.union(fields_lacking(schemas, given))
        model = replace(self, schemas=schemas, roots=roots, kept=frozenset(kept))
        before, after = self.input_schemas, model.input_schemas
        for name in given:
            if name in before and after[name] != before[name]:
                self._require_alterable(before[name], after[name], alter)
        shapes = [old for old in self.shapes if _still_fits(old, shape.name, before, after)]
        return replace(model, shapes=(*shapes, shape) if shape.model else tuple(shapes))

    def whole_types(self, whole_roots: Collection[str]) -> set[str]:
        """The types whose every record is given, when all those of these root types are."""
        others = _reachable(self.schemas, self.roots.difference(whole_roots), whole_roots)
        return self.schemas.keys() - others

    def without_kept(self, whole_roots: Collection[str]) -> Model:
        """The model for a cycle that gives all records of these root types."""
        whole = self.whole_types(whole_roots) if self.kept else set()
        dropped = {it for it in self.kept if it[0] in whole}
        if not dropped:
            return self
        schemas, roots = evolve(self.schemas, self.roots, {}, (), _dotted(dropped))
        kept = frozenset(it for it in self.kept - dropped if it[0] in schemas)
        return replace(self, schemas=schemas, roots=roots, kept=kept)

    def as_of(self, old: State) -> Model:
        """The model for publishing `old` anew: its own, but for the types that were declared.

        Those have the declared fields, and the kept ones that `old` has too.
        """
        declared = self.declared
        roots = stored_roots(old) | declared.roots
        unwanted = set(fields_lacking(old.schemas, declared.schemas)) - self.kept
        own = without_fields(old.schemas, _dotted(unwanted))
        given = evolve(own, roots, declared.schemas, roots)[0]
        drop = (self.roots - roots) | _dotted(fields_lacking(self.schemas, given))
        schemas, roots = evolve(self.schemas, self.roots, given, roots, drop)
        kept = frozenset(fields_lacking(schemas, declared.schemas))
        return replace(self, schemas=schemas, roots=roots, shapes=declared.shapes, kept=kept)

    def _require_alterable(self, old: Schema, new: Schema, alter: bool) -> None:
        if alter and old.name not in self.declared.schemas:
            return
        way_out = "pass alter=True to change the schema"
        if old.name in self.declared.schemas:
            way_out = "change the class or schema that Producer is given"
        stored, wanted = format_briefly(old), format_briefly(new)
        raise SchemaError(f"the input is `{wanted}`, but the type is `{stored}`; {way_out}")


def stored_roots(state: State | None) -> frozenset[str]:
    if state is None:
        return frozenset()
    named = roots_of(state.tags, state.state_tag)
    return frozenset(find_roots(state)) if named is None else named


def _still_fits(shape: Struct, replaced: str, before: Schemas, after: Schemas) -> bool:
    names = schemas_of([shape])
    return shape.name != replaced and all(before.get(name) == after.get(name) for name in names)


def _dotted(fields: Iterable[tuple[str, str]]) -> set[str]:
    return {f"{type_name}.{name}" for type_name, name in fields}


def _reachable(schemas: Schemas, roots: Iterable[str], barred: Collection[str]) -> set[str]:
    found, pending = set(), list(roots)
    for name in pending:
        if name not in found and name not in barred:
            found.add(name)
            pending += targets(schemas[name])
    return found


def _structs(shapes: Iterable[Shape]) -> Iterator[Struct]:
    pending, seen = list(shapes), set()
    for shape in pending:
        if shape in seen:
            continue
        seen.add(shape)
        match shape:
            case Struct():
                yield shape
                pending += [member.shape for member in shape.members]
            case ListOf() | SetOf():
                pending.append(shape.element)
            case MapOf():
                pending += [shape.key, shape.value]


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
