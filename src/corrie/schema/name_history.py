"""Every stored name that a chain has used, so that none is ever given a second form.

A field's form is its type. A collection's is its kind, its members and its hash key. Fields come
and go in an object type, so its form says only that it is one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TypeAlias

from corrie.schema.aliases import Aliases
from corrie.schema.order import leaves_first
from corrie.schema.schemas import Field, ObjectSchema, Schema, Schemas, fields_of
from corrie.schema.text import format_schema

Name: TypeAlias = tuple[str, str | None]
"""A type's stored name, and that of one of its fields or else None."""

_SEVERAL = "several"
"""The form of a name that has had more than one, as Java and corrie 0.1 allow. Nothing has it."""


@dataclass(frozen=True)
class NameHistory:
    aliases: Aliases = field(default_factory=Aliases)
    retired: Mapping[Name, str] = field(default_factory=dict)
    """The forms that earlier versions had, and that the present one has not."""

    def with_past(self, stored: Iterable[Schemas]) -> NameHistory:
        """Adds what earlier versions held. Their schemas are under the stored names."""
        retired = dict(self.retired)
        for schemas in stored:
            _merge(retired, _all_forms(schemas))
        return replace(self, retired=retired)

    def after(self, before: Schemas, after: Schemas) -> NameHistory:
        """The history once the schemas have changed."""
        present = _all_forms(self.aliases.all_stored(before))
        aliases = _Chooser(self.aliases, before, after, {**self.retired, **present}).choose()
        past = dict(self.retired)
        _merge(past, present)
        in_use = _all_forms(aliases.all_stored(after))
        return NameHistory(
            aliases, {it: form for it, form in past.items() if in_use.get(it) != form}
        )


class _Chooser:
    """Gives each type and field the first of its candidate names that is free or has its form."""

    def __init__(
        self, old: Aliases, before: Schemas, after: Schemas, forms: Mapping[Name, str]
    ) -> None:
        self._old, self._before, self._after, self._forms = old, before, after, forms
        self._types: dict[str, str] = {}
        self._fields: dict[str, dict[str, str]] = {}
        self._aliases = Aliases(self._types, self._fields)
        # What each name means in `after`. A name that stays keeps its alias, and has first claim.
        self._type_owners = {name: name for name in after}
        self._type_owners |= {alias: name for name, alias in old.types.items() if name in after}
        staying = {(name, it) for name in after for it in _field_names(after[name])}
        self._field_owners = {name: name for _, name in staying} | {
            alias: name
            for type_name, fields in old.fields.items()
            for name, alias in fields.items()
            if (type_name, name) in staying
        }

    def choose(self) -> Aliases:
        # A form names the types that it refers to, so those are named first. In a circle, a
        # choice can undo the ground for an earlier one, so the choices are made until they stand.
        for group in leaves_first(self._after):
            while self._name_all(group.names) and group.is_recursive:
                pass
        return Aliases(dict(self._types), {name: it for name, it in self._fields.items() if it})

    def _name_all(self, names: tuple[str, ...]) -> bool:
        """Returns whether any choice differs from the one before."""
        before = [(self._types.get(name), self._fields.get(name)) for name in names]
        for name in names:
            self._name_type(name)
            self._name_fields(name)
        return before != [(self._types.get(name), self._fields.get(name)) for name in names]

    def _name_type(self, name: str) -> None:
        is_new = name not in self._before
        for alias in _candidates(name, self._old.of_type(name), self._type_owners):
            self._types[name] = alias
            forms = _forms(self._aliases.stored(self._after, name))
            # Java still holds the records of a type that left. It must not mix them with others.
            if all(self._allows(it, forms[it]) for it in forms if is_new or it[1] is None):
                break
        self._type_owners[alias] = name
        if alias == name:
            del self._types[name]

    def _name_fields(self, type_name: str) -> None:
        self._fields.pop(type_name, None)
        stored = self._aliases.stored(self._after, type_name)
        chosen = {}
        for it in fields_of(stored):
            first = self._old.of_field(type_name, it.name)
            alias = next(
                alias
                for alias in _candidates(it.name, first, self._field_owners)
                if self._allows((stored.name, alias), _form_of(it))
            )
            self._field_owners[alias] = it.name
            if alias != it.name:
                chosen[it.name] = alias
        self._fields[type_name] = chosen

    def _allows(self, name: Name, form: str) -> bool:
        return self._forms.get(name, form) == form


def _candidates(name: str, first: str, owners: Mapping[str, str]) -> Iterator[str]:
    numbered = (f"{name}__{number}" for number in count(2))
    for names in ((first, name), numbered):
        yield from (it for it in names if owners.get(it, name) == name)


def _field_names(schema: Schema) -> list[str]:
    return [it.name for it in fields_of(schema)]


def _forms(schema: Schema) -> dict[Name, str]:
    if not isinstance(schema, ObjectSchema):
        return {(schema.name, None): format_schema(replace(schema, name="")).strip(" ;")}
    forms: dict[Name, str] = {(schema.name, None): "object"}
    return forms | {(schema.name, it.name): _form_of(it) for it in schema.fields}


def _form_of(stored: Field) -> str:
    return stored.type.name.lower() if stored.target is None else f"reference {stored.target}"


def _all_forms(schemas: Schemas) -> dict[Name, str]:
    return {name: form for schema in schemas.values() for name, form in _forms(schema).items()}


def _merge(forms: dict[Name, str], more: Mapping[Name, str]) -> None:
    for name, form in more.items():
        if forms.setdefault(name, form) != form:
            forms[name] = _SEVERAL
