"""Which tables, columns and rows of the listed models reach the store.

Columns are always named one by one. So a column that no model maps, or that a migration adds
under a running replicator, is never copied unseen.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from corrie.engine.base.suggestions import nearest
from corrie.errors import UsageError
from corrie.orm.description import Column, Field, Json, Model, Relation

_OPTIONS = ("fields", "exclude", "where")
_SECRET = re.compile(
    r"password|passwd|passphrase|(^|_)(pwd|pw_?hash|pass_?hash|secrets?|tokens?|credentials?|salt"
    r"|(api|private|access|session)_?keys?|session_data)(_|$)"
)


class SelectedTable(NamedTuple):
    name: str
    columns: tuple[Column, ...]
    key: tuple[Column, ...]
    where: str | None


class Selection:
    def __init__(self, listed: Iterable[tuple[Model, Any]], setting: str) -> None:
        """Each model comes with its options, as the user gave them in `setting`."""
        self.setting = setting
        self.models: list[Model] = []
        self._wanted: dict[Column, None] = {}
        self._withheld: dict[Column, str] = {}
        self._keys: dict[str, tuple[Column, ...]] = {}
        self._wheres: dict[str, str] = {}
        for model, options in listed:
            self._add(model, options)
        self.classes = {model.concrete for model in self.models}
        for model in self.models:
            for relation in model.relations:
                if relation.through_key and self._reaches_listed(relation):
                    self._add_through(relation)

    @property
    def tables(self) -> list[SelectedTable]:
        columns = [it for it in self._wanted if it not in self._withheld]
        return [
            SelectedTable(
                name, tuple(it for it in columns if it.table == name), key, self._wheres.get(name)
            )
            for name, key in self._keys.items()
        ]

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """A message and a remedy for each through table that is left out for want of a key."""
        found = {
            it.table: (
                f"{model.label}.{it.relation} cannot be read from a record, "
                f"as the table {it.table} has no primary key",
                f"make ({', '.join(it.columns)}) its primary key, in the code and in the database",
            )
            for model in self.models
            for it in model.keyless
            if it.target in self.classes
        }
        return list(found.values())

    def why_lacking(self, *columns: Column) -> str | None:
        """None if the dataset has them all."""
        for column in columns:
            if column in self._withheld:
                return self._withheld[column]
            if column not in self._wanted:
                return f"{column.table}.{column.name} belongs to no model in {self.setting}"
        return None

    def _add(self, model: Model, options: Any) -> None:
        place = f"{model.label} in {self.setting}"
        if any(model.cls is it.cls for it in self.models):
            raise UsageError(f"{model.label} is in {self.setting} twice")
        if not isinstance(options, Mapping):
            raise UsageError(
                f'{place} takes a dict such as {{"exclude": ["cost"]}}, not {options!r:.60}'
            )
        for name in options.keys() - set(_OPTIONS):
            raise UsageError(f"{place} has no option {name!r}{nearest(str(name), _OPTIONS)}")
        self.models.append(model)
        self._keys.update(model.table_keys)
        self._add_fields(model, options, place)
        where = options.get("where")
        if where is None:
            return
        if not isinstance(where, str) or not where.strip():
            raise UsageError(f'"where" of {place} is SQL such as "stock > 0", not {where!r:.60}')
        if self._wheres.setdefault(model.table, where) != where:
            raise UsageError(f'{place} shares its table with a model that has another "where"')

    def _add_fields(self, model: Model, options: Mapping[str, Any], place: str) -> None:
        named, excluded = (_fields(model, options, it, place) for it in ("fields", "exclude"))
        needed = dict.fromkeys(_needed_columns(model))
        self._wanted |= needed
        for field in model.fields:
            is_secret = _looks_secret(field) and field not in (named or ())
            if field in (excluded or ()):
                reason = f'{field.name} is under "exclude" of {place}'
            elif is_secret:
                reason = (
                    f"{field.name} looks like a secret, so it is replicated only if it is under "
                    f'"fields" of {place}'
                )
            elif named is None or field in named or field.column in needed:
                self._wanted[field.column] = None
                continue
            else:
                reason = f'{field.name} is not under "fields" of {place}'
            if field.column in needed:
                raise UsageError(f"{reason}; but the model's records cannot be found without it")
            self._withheld[field.column] = reason

    def _reaches_listed(self, relation: Relation) -> bool:
        """By table, since the target may be a proxy of the model that is listed."""
        remote = relation.links[-1].remote
        return remote[0].table in self._keys and self.why_lacking(*remote) is None

    def _add_through(self, relation: Relation) -> None:
        inward, onward = relation.links
        self._keys.setdefault(onward.local[0].table, relation.through_key)
        self._wanted |= dict.fromkeys([*relation.through_key, *inward.remote, *onward.local])


def _fields(
    model: Model, options: Mapping[str, Any], option: str, place: str
) -> list[Field] | None:
    names = options.get(option)
    if names is None:
        return None
    if not isinstance(names, list | tuple | set | frozenset):
        raise UsageError(f'"{option}" of {place} is a list of names, not {names!r:.60}')
    fields = []
    for name in names:
        if (field := model.field_named(name)) is None:
            is_relation = any(name == it.name for it in model.relations)
            hint = (
                ", which is a relation; it is followed if its model is listed too"
                if is_relation
                else nearest(str(name), model.field_names)
            )
            raise UsageError(f'"{option}" of {place}: the model has no column {name!r}{hint}')
        fields.append(field)
    return fields


def _needed_columns(model: Model) -> Iterator[Column]:
    for key in model.table_keys.values():
        yield from key
    for link in model.parents:
        yield from link.local + link.remote
    if model.discriminator is not None:
        yield model.discriminator


def _looks_secret(field: Field) -> bool:
    if field.column.holds not in (str, bytes, list, Json):
        return False
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", it) for it in (field.name, field.column.name))
    return any(_SECRET.search(name.lower()) for name in spaced)
