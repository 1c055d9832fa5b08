"""Which form a field has in the next version, when the stored one is not the one given.

The stored form stays while it is only what `widening` makes of the given one. Otherwise the given
form is taken if the stored values can be converted to it, or if all of them are being replaced.
Until then the change is deferred. Before a conversion, the given form is widened for the same
values as the stored one was.
"""

from __future__ import annotations

from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from corrie.schema.derive import field_of, form_schemas
from corrie.schema.order import reachable
from corrie.schema.recognise import Recogniser
from corrie.schema.retyping import redefined_types, retyped_fields, widens
from corrie.schema.schemas import Field, ObjectSchema, Schema, Schemas
from corrie.schema.shapes import Member, Shape, Struct, form_parts, shapes_within
from corrie.schema.unions import is_union
from corrie.schema.widening import stands_for, widened_like


class Deferred(NamedTuple):
    type_name: str
    stored: Field
    given: Field
    is_narrower: bool
    """Whether the stored form holds every value of the given one, so that input still fits it."""


def choose_forms(
    stored: Schemas,
    given: Schemas,
    roots: Collection[str],
    whole: Collection[str] = (),
    exact: Collection[str] = (),
    outgrown: tuple[str, str] | None = None,
    classes: Collection[Struct] = (),
) -> tuple[dict[str, Schema], list[Deferred]]:
    """`given` with the chosen forms, less what no root holds any more, and what is deferred.

    `whole` are the types whose records are all replaced. `exact` are those whose schemas were
    written out, and so stand for no other form. `outgrown` is a field whose stored form has been
    found too narrow. `classes` tell what no schema does: that some JSON must be a dict or a list.
    """
    chosen, merged, deferred = dict(given), {**stored, **given}, []
    old, new = Recogniser(stored), Recogniser(merged)
    redefined = redefined_types(stored, merged)
    for name, was, wanted in retyped_fields(stored, merged):
        before, after = old.field(was), new.field(wanted)
        is_exact = name in exact or (name, was.name) == outgrown
        if is_exact or not stands_for(before, after):
            if name in whole or (is_exact and widens(before, after)):
                continue
            wider = after if is_exact else widened_like(before, Recogniser(merged).field(wanted))
            is_narrower = widens(after, before)
            fits = _fits_class(before, classes, name, was.name)
            if fits and widens(before, after if is_narrower else wider):
                _set_field(chosen, name, field_of(Member(was.name, was.name, wider)))
                forms, plain = form_schemas(wider), form_schemas(after)
                chosen |= {it: forms[it] for it in forms if forms[it] != plain.get(it)}
                continue
            deferred.append(Deferred(name, was, wanted, is_narrower))
        _set_field(chosen, name, was)
        chosen |= {it: stored[it] for it in redefined & {was.target, *form_schemas(before)}}
    held = reachable(_with_stored_options(stored, chosen), [*roots, *exact])
    return {name: schema for name, schema in chosen.items() if name in held}, deferred


def _fits_class(stored: Shape, classes: Collection[Struct], type_name: str, field: str) -> bool:
    owners = {it.name: it for it in shapes_within(classes) if isinstance(it, Struct)}
    members = owners[type_name].members if type_name in owners else []
    declared = [it.shape for it in members if it.name == field]
    within = list(shapes_within(declared))
    if not any(getattr(it, "cls", None) in (dict, list) for it in within):
        return True
    # The class's own form must stay as it is, so a copy is widened. It shares the record types.
    form = set(form_parts(declared[0]))
    copy = deepcopy(declared[0], {id(it): it for it in within if it not in form})
    return widens(stored, declared[0]) or widens(stored, widened_like(stored, copy))


def _with_stored_options(stored: Schemas, chosen: Schemas) -> Schemas:
    """A union keeps the options that it gained for subclasses, which no annotation names."""
    merged = {**stored, **chosen}
    for name in stored.keys() & chosen.keys():
        old, new = stored[name], chosen[name]
        if is_union(old) and isinstance(old, ObjectSchema) and isinstance(new, ObjectSchema):
            merged[name] = replace(new, fields=(*new.fields, *old.fields))
    return merged


def _set_field(schemas: dict[str, Schema], type_name: str, field: Field) -> None:
    if isinstance(schema := schemas.get(type_name), ObjectSchema):
        fields = tuple(field if it.name == field.name else it for it in schema.fields)
        schemas[type_name] = replace(schema, fields=fields)
