"""A Django model as a `corrie.orm` description."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NoReturn

from django.db import models
from django.db.models.base import ModelState

from corrie.django import values
from corrie.errors import FieldError, NotFoundError, UsageError
from corrie.orm.description import Column, Field, Json, Link, Model, Order, Relation

_WRITING = (
    "save",
    "save_base",
    "asave",
    "delete",
    "adelete",
    "refresh_from_db",
    "arefresh_from_db",
)
_DEEPEST_ORDER = 8


class Related(list[Any]):
    """The records of a relation, with the methods of a manager that templates use most."""

    def all(self) -> Related:
        return self

    def count(self) -> int:  # type: ignore[override]
        return len(self)

    def exists(self) -> bool:
        return bool(self)

    def first(self) -> Any:
        return self[0] if self else None

    def last(self) -> Any:
        return self[-1] if self else None

    def __getattr__(self, name: str) -> NoReturn:
        raise FieldError(
            f"a record's relation has no {name}, as it is a list and not a manager; "
            "loop over its all(), or query through the ORM"
        )


def describe(cls: Any, connection: Any) -> Model:
    if not issubclass(cls, models.Model) or cls._meta.abstract:
        raise UsageError(f"{cls.__name__} is not a Django model with a table")
    meta = cls._meta
    fields = {it: _field(it, connection) for it in meta.concrete_fields}
    lineage = [it for it in (meta.concrete_model, *meta.get_parent_list()) if not it._meta.proxy]
    links = [link for it in lineage for link in it._meta.parents.values() if link is not None]
    key = tuple(fields[it] for it in _key_fields(cls))
    nulls_are_least = connection.vendor == "mysql"
    return Model(
        cls=cls,
        label=meta.label,
        concrete=meta.concrete_model,
        table=_table(cls),
        key=key,
        fields=tuple(fields.values()),
        relations=tuple(_relations(cls, nulls_are_least)),
        table_keys={_table(it): _columns(_key_fields(it)) for it in lineage},
        parents=tuple(map(_forwards, links)),
        order=tuple(_order(cls, meta.ordering, nulls_are_least)),
        attributes=_attributes(cls, key, connection.alias),
        unreadable={
            it.name: "generic relations are not followed"
            for it in meta.private_fields
            if it.is_relation
        },
        absent=_absent(cls.DoesNotExist),
    )


def _attributes(cls: Any, key: tuple[Field, ...], alias: str) -> dict[str, Any]:
    def refuse(record: Any, *arguments: Any, **options: Any) -> NoReturn:
        raise FieldError(f"{record!r} is read-only; load the row through the ORM to change it")

    def model_state(record: Any) -> Any:
        """With it, a record can be a foreign key's value in the ORM."""
        state = ModelState()
        state.db, state.adding = alias, False
        return state

    refuse.alters_data = True  # type: ignore[attr-defined]
    return dict.fromkeys(_WRITING, refuse) | {
        "_meta": cls._meta,
        "_state": property(model_state),
        "pk": property(lambda record: record._corrie_key(record)),
    }


def _table(cls: Any) -> str:
    """A schema is given as in db_table = '"schema"."table"', or with backticks for MySQL."""
    name: str = cls._meta.db_table
    return name.replace('"."', ".").replace("`.`", ".").strip('"`')


def _key_fields(cls: Any) -> list[Any]:
    return list(cls._meta.pk_fields)


def _column(field: Any) -> Column:
    return Column(_table(field.model), field.column, values.holds(field), field)


def _columns(fields: Iterable[Any]) -> tuple[Column, ...]:
    return tuple(map(_column, fields))


def _field(field: Any, connection: Any) -> Field:
    aliases = () if field.name == field.attname else (field.name,)
    read = values.reader(field, connection)
    return Field(field.attname, _column(field), read, values.preparer(field, connection), aliases)


def _forwards(field: Any) -> Link:
    return Link(_columns(field.local_related_fields), _columns(field.foreign_related_fields))


def _backwards(field: Any) -> Link:
    local, remote = _forwards(field)
    return Link(remote, local)


def _relations(cls: Any, nulls_are_least: bool) -> Iterator[Relation]:
    private = cls._meta.private_fields
    for it in cls._meta.get_fields():
        if not it.is_relation or it in private:
            continue
        is_reverse = isinstance(it, models.ForeignObjectRel)
        field, target = it.field if is_reverse else it, it.related_model
        name = it.get_accessor_name() if is_reverse else it.name
        if name is None or not hasattr(cls, name):
            continue
        order = tuple(_order(target, target._meta.ordering, nulls_are_least))
        if it.many_to_many:
            through = field.remote_field.through
            names = field.m2m_field_name(), field.m2m_reverse_field_name()
            inward, onward = map(through._meta.get_field, names[:: -1 if is_reverse else 1])
            links = _backwards(inward), _forwards(onward)
            yield Relation(name, target, links, Related, order, _columns(_key_fields(through)))
        elif it.one_to_many:
            yield Relation(name, target, (_backwards(field),), Related, order)
        else:
            link = _backwards(field) if is_reverse else _forwards(field)
            absent = _absent(getattr(cls, name).RelatedObjectDoesNotExist)
            yield Relation(name, target, (link,), absent=absent)


def _order(
    cls: Any, ordering: Iterable[Any], nulls_are_least: bool, via: tuple[str, ...] = ()
) -> Iterator[Order]:
    """It ends at the first term that is not a plain field, as what follows only breaks its ties."""
    for term in ordering:
        nulls_first = None
        if isinstance(term, models.OrderBy):
            is_descending, path = term.descending, getattr(term.expression, "name", "?")
            nulls_first = True if term.nulls_first else False if term.nulls_last else None
        else:
            text = term if isinstance(term, str) else getattr(term, "name", "?")
            is_descending, path = text.startswith("-"), text.removeprefix("-")
        found = list(_ordered_by(cls, path.split("__"), via))
        if not found:
            return
        for it in found:
            descends = it.is_descending != is_descending
            first = descends != nulls_are_least if nulls_first is None else nulls_first
            yield it._replace(is_descending=descends, has_nulls_first=first)


def _ordered_by(cls: Any, path: list[str], via: tuple[str, ...]) -> Iterator[Order]:
    name, *rest = path
    fields = (
        _key_fields(cls)
        if name == "pk"
        else [it for it in cls._meta.concrete_fields if name in (it.name, it.attname)]
    )
    for field in fields:
        target = field.related_model if name == field.name and len(via) < _DEEPEST_ORDER else None
        if target is not None and rest:
            yield from _ordered_by(target, rest, (*via, name))
        elif target is not None and target._meta.ordering:
            yield from _order(target, target._meta.ordering, False, (*via, name))
        elif not rest and values.holds(field) not in (list, Json):
            yield Order(via, _column(field), False, False)


@cache
def _absent(does_not_exist: type[Exception]) -> type[Exception]:
    """Code that catches Django's error catches this one too."""
    return type(does_not_exist.__name__, (NotFoundError, does_not_exist), {"__module__": "corrie"})
