"""What a producer publishes: the schemas, which types are roots, and the classes it knows.

A `Model` is the user's `Declaration` joined with what is stored, and never changes. Input that
brings a new type or new fields, or that outgrows a field, leads to another.

The store may have fields that the user's classes lack, as when last week's code still runs during
a deploy. The model keeps those, until a cycle gives all the records of their type. The same goes
for a stored field's type, unless its values can be converted; see `schema.form_choice`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from corrie.engine.blobs.header import schema_tags
from corrie.engine.state import State
from corrie.engine.write.write_state import find_roots
from corrie.errors import SchemaError, UsageError
from corrie.producer.declaration import Declaration
from corrie.schema.aliases import Aliases
from corrie.schema.binding import bind_input
from corrie.schema.classes import classes_in, shape_of
from corrie.schema.derive import field_of, form_schemas, schemas_of, shards_of
from corrie.schema.evolve import evolve, fields_lacking, without_fields
from corrie.schema.form_choice import Deferred, choose_forms
from corrie.schema.order import reachable
from corrie.schema.schemas import Field, ObjectSchema, Schema, Schemas, fields_of
from corrie.schema.shapes import Struct, shapes_within
from corrie.schema.subclasses import stored_subclasses, subclass_options
from corrie.schema.text import format_briefly, format_field
from corrie.schema.unions import is_union
from corrie.schema.widening import Misfit, Need, widened
from corrie.store.format.tags import roots_of


@dataclass(frozen=True)
class Model:
    declared: Declaration
    schemas: Schemas
    roots: frozenset[str]
    shapes: tuple[Struct, ...]
    """Of the classes that were declared, and of those that input has brought since."""
    given: Schemas
    """What those classes, the written schemas and the input's columns ask for."""
    deferred: tuple[Deferred, ...] = ()
    """The fields that take their given type only in a cycle that replaces all their records."""
    subclasses: tuple[Struct, ...] = ()
    """Of the subclasses that are stored as options of a union."""
    _bound: dict[str, Struct] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def over(cls, state: State | None, declared: Declaration) -> Model:
        stored = {} if state is None else state.schemas
        subclasses = tuple(stored_subclasses(stored, declared.shapes))
        given = {**schemas_of(subclasses), **declared.schemas}
        before = cls(declared, stored, stored_roots(state), declared.shapes, {}, (), subclasses)
        model = before._evolved(given, declared.roots, drop=declared.drop)
        if unknown := declared.roots - model.roots:
            raise SchemaError(
                f"the type {min(unknown)} is neither stored nor in schemas=; give its class or "
                "its schema, or leave it out and name it in publish(type=...)"
            )
        return model

    @cached_property
    def kept(self) -> frozenset[tuple[str, str]]:
        """The type and name of each stored field that the input's class, schema or columns lack."""
        lacking = fields_lacking(self.schemas, self.given)
        return frozenset(it for it in lacking if not is_union(self.schemas[it[0]]))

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
        """By type name, for nested types too. Subclasses in unions are not among them."""
        return classes_in(self.shapes)

    def shape(self, name: str) -> Struct:
        """How input for a stored type is read."""
        if name not in self._bound:
            classes = classes_in(self.subclasses) | self.classes
            self._bound[name] = bind_input(self.input_schemas, name, classes)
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
        knowing = replace(self, shapes=(*self.shapes, shape))
        model = knowing._evolved({**self.given, **given}, [shape.name] if is_new else [])
        before, after = self.input_schemas, model.input_schemas
        retyped = {it.type_name for it in set(model.deferred).difference(self.deferred)}
        changed = retyped.union(it for it in given if it in before and after.get(it) != before[it])
        for name in sorted(changed.intersection(after)):
            self._require_alterable(
                before[name], (given if name in retyped else after)[name], alter
            )
        shapes = [
            old
            for old in self.shapes
            if old.name != shape.name and changed.isdisjoint(schemas_of([old]))
        ]
        return replace(model, shapes=(*shapes, shape) if shape.model else tuple(shapes))

    def redefined(self, shapes: Mapping[str, Struct | None]) -> Model:
        """The model in which these root types have just these shapes, or for `None` are gone."""
        for name in sorted(shapes):
            if name in self.declared.schemas or name in self.declared.roots:
                raise SchemaError(f"{name} was given to Producer, so an update cannot redefine it")
            if name in self.schemas and name not in self.roots:
                raise SchemaError(f"{name} is stored inside other records; choose another name")
        dropped = {name for name, shape in shapes.items() if shape is None}
        roots = shapes.keys() - dropped
        new = schemas_of(filter(None, shapes.values()))
        whole = self.whole_types(shapes.keys())
        lacking = _dotted(it for it in fields_lacking(self.schemas, new) if it[0] in whole)
        given = {name: schema for name, schema in self.given.items() if name not in whole} | new
        model = self._evolved(given, roots, whole=whole, drop=dropped | lacking, exact=roots)
        return replace(model, shapes=tuple(it for it in self.shapes if it.name not in shapes))

    def widened_for(self, root: Struct, misfit: Misfit) -> Model | None:
        """The model with room for a value in a record of `root`, if there is such a model."""
        assert misfit.field is not None
        name, field_name = misfit.field
        owners = (it for it in shapes_within([root]) if isinstance(it, Struct) and it.name == name)
        member = next(it for owner in owners for it in owner.members if it.name == field_name)
        wider = replace(member, shape=widened(member.shape, misfit, has_class=bool(root.model)))
        schema = self.given.get(name) or self.schemas[name]
        assert isinstance(schema, ObjectSchema)
        if wider.shape is member.shape or name in self.declared.written:
            return None
        if misfit.base in self.roots and self.shape(misfit.base).key:
            return None  # One key would have a record in the root's table and in the subclass's.
        fields = tuple(field_of(wider) if it.name == field_name else it for it in schema.fields)
        subclasses = (shape_of(misfit.value),) if misfit.need is Need.SUBCLASS else ()
        schemas_of([*self.shapes, *self.subclasses, *subclasses])  # Refuses a name that is taken.
        given = {**schemas_of(subclasses), **self.given, **form_schemas(wider.shape)}
        model = self._evolved(
            {**given, name: replace(schema, fields=fields)}, outgrown=misfit.field
        )
        if model.schemas == self.schemas:
            return None
        return replace(model, subclasses=(*self.subclasses, *subclasses))

    def whole_types(self, whole_roots: Collection[str]) -> set[str]:
        """The types whose every record is given, when all those of these root types are."""
        others = reachable(self.schemas, self.roots.difference(whole_roots), whole_roots)
        return self.schemas.keys() - others

    def for_whole(self, whole_roots: Collection[str]) -> Model:
        """The model for a cycle that gives all records of these root types."""
        if not (self.kept or self.deferred or self._retired_options):
            return self
        whole = self.whole_types(whole_roots)
        dropped = {it for it in self.kept | self._retired_options if it[0] in whole}
        if not dropped and not any(it.type_name in whole for it in self.deferred):
            return self
        return self._evolved(self.given, whole=whole, drop=_dotted(dropped))

    def as_of(self, old: State) -> Model:
        """The model for publishing `old` anew: its own, but for the types that were declared.

        Those have the declared fields, and the kept ones that `old` has too. A field has its
        declared type only if the values in `old` can be converted to that.
        """
        declared = self.declared
        roots = stored_roots(old) | declared.roots
        unwanted = set(fields_lacking(old.schemas, declared.schemas)) - self.kept
        unwanted = {it for it in unwanted if not is_union(old.schemas[it[0]])}
        own = without_fields(old.schemas, _dotted(unwanted))
        start = Model.over(old, replace(declared, drop=frozenset()))
        wanted = replace(start, schemas=own, roots=roots)._evolved(start.given, roots)
        drop = (self.roots - roots) | _dotted(fields_lacking(self.schemas, wanted.schemas))
        schemas, roots = evolve(self.schemas, self.roots, wanted.schemas, roots, drop)
        return replace(wanted, declared=declared, schemas=schemas, roots=roots)

    def require_fit(self, type_name: str) -> None:
        """Raises if records of this type would have values that their stored fields cannot hold."""
        misfits = [it for it in self.deferred if not it.is_narrower]
        held = reachable(self.schemas, [type_name]) if misfits else ()
        for name, stored, given, _ in misfits:
            if name in held:
                raise SchemaError(
                    f"{name}.{stored.name} is stored as `{format_field(stored)}`, and its values "
                    f"cannot be converted to `{format_field(given)}`; to change the type, publish "
                    f"all of {name} anew, with publish() or cycle() (on the command line, "
                    "without --update)"
                )

    @cached_property
    def _retired_options(self) -> frozenset[tuple[str, str]]:
        """Those for subclasses that have no class here, and that their base class cannot read."""

        def fields(name: str) -> set[Field]:
            return set(fields_of(self.given.get(name) or self.schemas[name]))

        return frozenset(
            (union, option)
            for union, option, base, subclass in subclass_options(self.schemas)
            if base in self.classes and subclass not in self.given
            if not fields(base) <= fields(subclass)
        )

    def _evolved(
        self,
        given: Schemas,
        roots: Collection[str] = (),
        *,
        whole: Collection[str] = (),
        drop: Collection[str] = (),
        exact: Collection[str] = (),
        outgrown: tuple[str, str] | None = None,
    ) -> Model:
        staying = self.roots.difference(drop).union(roots)
        chosen, deferred = choose_forms(
            self.schemas,
            given,
            staying,
            whole,
            self.declared.written.union(exact),
            outgrown,
            self.shapes,
        )
        schemas, roots = evolve(self.schemas, self.roots, chosen, roots, drop)
        return replace(self, schemas=schemas, roots=roots, given=given, deferred=tuple(deferred))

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


def _dotted(fields: Iterable[tuple[str, str]]) -> set[str]:
    return {f"{type_name}.{name}" for type_name, name in fields}
