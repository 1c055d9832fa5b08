"""What becomes of the stored records when a cycle adds, keeps, removes or retypes fields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from corrie.engine.state import State
from corrie.engine.write.draft import Draft
from corrie.producer.model import Model
from corrie.schema.evolve import fields_lacking
from corrie.schema.retyping import rebuilt_types, retyped_fields
from corrie.schema.schemas import ObjectSchema, Schemas
from corrie.schema.shapes import Member, Struct
from corrie.schema.text import format_field
from corrie.schema.unions import is_union


def renewed(
    prior: State, model: Model, whole_roots: Collection[str], returning: Collection[str]
) -> dict[str, Struct]:
    """The types whose stored records must all be written again, each with its new defaults.

    Those are the types that gain a field with a default, and those that get an earlier field back:
    a running Java consumer still has that field's old values, in every record that has not changed.
    They are also those that lose a reference, which Java would go on following to a reused ordinal.
    """
    if rebuilt_types(prior.schemas, model.schemas):
        return {}  # A rebuild writes all those records anyway.
    names = {*returning, *_losing_references(prior.schemas, model.schemas)}
    return {name: Struct(name) for name in names} | new_defaults(prior, model, whole_roots)


def new_defaults(prior: State, model: Model, whole_roots: Collection[str]) -> dict[str, Struct]:
    """By type, the new fields that stored records get a value in."""
    defaults: dict[str, list[Member]] = defaultdict(list)
    for name, member in _added(prior, model, whole_roots):
        if member.default is not None and member.default() is not None:
            defaults[name].append(member)
    return {name: Struct(name, members) for name, members in defaults.items()}


def kept_warnings(kept: Iterable[tuple[str, str]]) -> list[str]:
    return [
        f"{name}.{field} is stored, but this producer's {name} lacks it, so its values are kept; "
        f'to remove it, pass drop=["{name}.{field}"]'
        for name, field in sorted(kept)
    ]


def copy_warnings(source: State, model: Model) -> list[str]:
    return [
        f"{name}.{field} is not copied, as this producer's {name} lacks it"
        for name, field in fields_lacking(source.schemas, model.schemas)
    ]


def warnings(prior: State, model: Model, whole_roots: Collection[str], draft: Draft) -> list[str]:
    """For a finished draft whose schemas are not those of `prior`."""
    removed = [
        f"{name}.{field} is removed with its values, as all of {name} was given without it"
        for name, field in fields_lacking(prior.schemas, model.schemas)
        if f"{name}.{field}" not in model.declared.drop
    ]
    retyped = [
        f"{name}.{old.name} changes from `{format_field(old)}` to `{format_field(new)}`; "
        "readers whose class no longer fits hold their last version"
        for name, old, new in retyped_fields(prior.schemas, model.schemas)
    ]
    return [*removed, *retyped] + [
        f"{name}.{member.name} is new and has no default, so it is null in the stored records"
        for name, member in _added(prior, model, whole_roots)
        if member.default is None and not member.omits_null and draft.stays_null(name, member.name)
    ]


def _losing_references(before: Schemas, after: Schemas) -> set[str]:
    lost = set(fields_lacking(before, after))
    return {
        name
        for name, schema in before.items()
        if isinstance(schema, ObjectSchema)
        and any(it.target and (name, it.name) in lost for it in schema.fields)
    }


def _added(prior: State, model: Model, whole_roots: Collection[str]) -> list[tuple[str, Member]]:
    """The new fields of those types that have stored records which the input may not give again."""
    whole = model.whole_types(whole_roots)
    added = {it for it in fields_lacking(model.schemas, prior.schemas) if it[0] not in whole}
    return [
        (name, replace(member, nullable=True))
        for name in sorted({name for name, _ in added})
        if not is_union(model.schemas[name]) and isinstance(prior.schemas[name], ObjectSchema)
        for member in model.shape(name).members
        if (name, member.name) in added
    ]
