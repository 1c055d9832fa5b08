"""Which form a field has in the next version, when the stored one is not the one given.

The stored form stays while it is only what `widening` makes of the given one. Otherwise the given
form is taken if the stored values can be converted to it, or if all of them are being replaced.
Until then the change is deferred.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from corrie.schema.derive import form_schemas
from corrie.schema.order import reachable
from corrie.schema.recognise import Recogniser
from corrie.schema.retyping import redefined_types, retyped_fields, widens
from corrie.schema.schemas import Field, ObjectSchema, Schema, Schemas
from corrie.schema.widening import stands_for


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
) -> tuple[dict[str, Schema], list[Deferred]]:
    """`given` with the chosen forms, less what no root holds any more, and what is deferred.

    `whole` are the types whose records are all replaced. `exact` are those whose schemas were
    written out, and so stand for no other form. `outgrown` is a field whose stored form has been
    found too narrow.
    """
    chosen, merged, deferred = dict(given), {**stored, **given}, []
    old, new = Recogniser(stored), Recogniser(merged)
    redefined = redefined_types(stored, merged)
    for name, was, wanted in retyped_fields(stored, merged):
        before, after = old.field(was), new.field(wanted)
        if name in exact or (name, was.name) == outgrown or not stands_for(before, after):
            if name in whole or widens(before, after):
                continue
            deferred.append(Deferred(name, was, wanted, widens(after, before)))
        if isinstance(schema := chosen.get(name), ObjectSchema):
            fields = tuple(was if it.name == was.name else it for it in schema.fields)
            chosen[name] = replace(schema, fields=fields)
        chosen |= {it: stored[it] for it in redefined & {was.target, *form_schemas(before)}}
    held = reachable({**stored, **chosen}, [*roots, *exact])
    return {name: schema for name, schema in chosen.items() if name in held}, deferred
