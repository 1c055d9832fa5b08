"""A mapped class as a `corrie.orm` description."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import sqlalchemy
from sqlalchemy.ext.associationproxy import AssociationProxy
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.sql import operators

from corrie.errors import UsageError
from corrie.orm.description import Column, Field, KeylessThrough, Link, Model, Order, Relation
from corrie.sqlalchemy.values import MYSQL_DIALECTS, form_of


class _Unreadable(Exception):
    """Says why a relationship cannot be followed."""


def describe(cls: type, dialect: Any) -> Model:
    mapper = sqlalchemy.inspect(cls, raiseerr=False) if isinstance(cls, type) else None
    if mapper is None or not isinstance(mapper.local_table, sqlalchemy.Table):
        raise UsageError(f"{cls!r:.60} is not a class that is mapped to a table")
    return _Describer(mapper, dialect).model()


class _Describer:
    def __init__(self, mapper: Any, dialect: Any) -> None:
        self._mapper, self._dialect = mapper, dialect
        self._unreadable: dict[str, str] = {}

    def model(self) -> Model:
        mapper = self._mapper
        fields = {it.name: it for it in self._fields()}
        lineage = [it for it in mapper.iterate_to_root() if it.local_table in mapper.tables]
        extending = [it for it in lineage if it.inherits and not it.single and not it.concrete]
        discriminator = None if mapper.concrete else mapper.polymorphic_on
        if discriminator is not None and not _is_column(discriminator):
            raise UsageError(f"polymorphic_on of {mapper.class_.__name__} is not a plain column")
        return Model(
            cls=mapper.class_,
            label=mapper.class_.__name__,
            concrete=mapper.class_,
            table=_name_of(mapper.local_table),
            key=tuple(fields[mapper.get_property_by_column(it).key] for it in mapper.primary_key),
            fields=tuple(fields.values()),
            relations=tuple(self._relations()),
            table_keys={
                _name_of(it.local_table): self._columns(
                    it.local_table.primary_key or it.primary_key
                )
                for it in lineage
            },
            parents=tuple(map(self._parent_link, extending)),
            discriminator=None if discriminator is None else self._column(discriminator),
            variants={it.polymorphic_identity: it.class_ for it in mapper.self_and_descendants},
            is_subclass=discriminator is not None and mapper.inherits is not None,
            attributes=dict(self._attributes()),
            unreadable=self._unreadable,
            keyless=tuple(self._keyless()),
        )

    def _column(self, column: Any) -> Column:
        holds = form_of(column.type, self._dialect).holds
        return Column(_name_of(column.table), _plain(column.name), holds, column)

    def _columns(self, columns: Iterable[Any]) -> tuple[Column, ...]:
        return tuple(map(self._column, columns))

    def _link(self, pairs: Iterable[tuple[Any, Any]]) -> Link:
        local, remote = zip(*pairs, strict=True)
        return Link(self._columns(local), self._columns(remote))

    def _parent_link(self, mapper: Any) -> Link:
        pairs = _equalities(mapper.inherit_condition)
        if not pairs:
            raise UsageError(f"inherit_condition of {mapper.class_.__name__} is not a plain join")
        own = mapper.local_table
        return self._link(it if it[0].table is own else (it[1], it[0]) for it in pairs)

    def _fields(self) -> Iterator[Field]:
        for attribute in self._mapper.column_attrs:
            column = attribute.columns[0]
            if _is_column(column):
                form = form_of(column.type, self._dialect)
                yield Field(attribute.key, self._column(column), form.read, form.prepare)
            else:
                self._unreadable[attribute.key] = "it is an SQL expression"

    def _relations(self) -> Iterator[Relation]:
        for it in self._mapper.relationships:
            try:
                yield self._relation(it)
            except _Unreadable as reason:
                self._unreadable[it.key] = str(reason)

    def _keyless(self) -> Iterator[KeylessThrough]:
        for it in self._mapper.relationships:
            table = it.secondary
            if isinstance(table, sqlalchemy.Table) and not table.primary_key:
                joined = {remote for _, remote in it.local_remote_pairs}
                names = tuple(_plain(column.name) for column in table.columns if column in joined)
                yield KeylessThrough(it.key, it.mapper.class_, _name_of(table), names)

    def _relation(self, it: Any) -> Relation:
        if it.secondary is None:
            joins = [(it.primaryjoin, it.local_remote_pairs)]
        elif not isinstance(it.secondary, sqlalchemy.Table) or not it.secondary.primary_key:
            raise _Unreadable("its secondary is not a table with a primary key")
        else:
            primary = [set(pair) for pair in _equalities(it.primaryjoin)]
            inward = [pair for pair in it.local_remote_pairs if set(pair) in primary]
            onward = [pair[::-1] for pair in it.local_remote_pairs if set(pair) not in primary]
            joins = [(it.primaryjoin, inward), (it.secondaryjoin, onward)]
        for condition, pairs in joins:
            if not pairs or len(_equalities(condition)) != len(pairs) or it.entity.is_aliased_class:
                raise _Unreadable("its join does more than compare columns for equality")
        return Relation(
            it.key,
            it.mapper.class_,
            tuple(self._link(pairs) for _, pairs in joins),
            _collector(it.collection_class) if it.uselist else None,
            tuple(self._order(it.order_by or (), it.mapper)),
            () if it.secondary is None else self._columns(it.secondary.primary_key),
        )

    def _order(self, terms: Iterable[Any], target: Any) -> Iterator[Order]:
        """It ends at the first term that is not a column of the target."""
        for term in terms:
            modifiers = set()
            while getattr(term, "modifier", None) is not None:
                modifiers.add(term.modifier)
                term = term.element
            if not _is_column(term) or term.table not in target.tables:
                return
            descends = operators.desc_op in modifiers
            nulls_are_least = self._dialect.name in MYSQL_DIALECTS
            nulls_first = operators.nulls_first_op in modifiers or (
                descends != nulls_are_least and operators.nulls_last_op not in modifiers
            )
            yield Order((), self._column(term), descends, nulls_first)

    def _attributes(self) -> Iterator[tuple[str, Any]]:
        mapper = self._mapper
        yield "__table__", mapper.local_table
        for name, it in mapper.all_orm_descriptors.items():
            if isinstance(it, hybrid_property):
                yield name, property(it.fget)
            elif isinstance(it, AssociationProxy):
                yield name, property(_through(it.target_collection, it.value_attr))
            elif (method := getattr(it, "func", None)) is not None and hasattr(it, "expr"):
                yield name, method  # A hybrid_method.
        for it in mapper.synonyms:
            yield it.key, property(getattr(it.descriptor, "fget", None) or attrgetter(it.name))


def _name_of(table: Any) -> str:
    return _plain(table.fullname)


def _plain(name: str) -> str:
    """SQLAlchemy's names are of a subclass of `str`."""
    return str.__str__(name)


def _is_column(expression: Any) -> bool:
    return isinstance(expression, sqlalchemy.Column) and isinstance(
        expression.table, sqlalchemy.Table
    )


def _equalities(condition: Any) -> list[tuple[Any, Any]]:
    """The pairs of columns that a join compares, or none if it does anything else."""
    is_and = getattr(condition, "operator", None) is operators.and_
    pairs = []
    for it in condition.clauses if is_and else [condition]:
        if getattr(it, "operator", None) is not operators.eq:
            return []
        if not _is_column(it.left) or not _is_column(it.right):
            return []
        pairs.append((it.left._deannotate(), it.right._deannotate()))
    return pairs


def _collector(factory: Any) -> Callable[[list[Any]], Any]:
    sample = factory() if callable(factory) else []
    if isinstance(sample, set):
        return set
    if not isinstance(sample, dict):
        return list
    key = getattr(sample, "keyfunc", None)
    if (name := getattr(key, "attr_name", None)) is not None:
        return lambda records: {getattr(it, name): it for it in records}
    if key is None or type(key).__module__.startswith("sqlalchemy."):
        raise _Unreadable("its dict is keyed by neither an attribute nor a function")
    return lambda records: {key(it): it for it in records}


def _through(relation: str, name: str) -> Callable[[Any], Any]:
    def get(record: Any) -> Any:
        found = getattr(record, relation)
        if isinstance(found, dict):
            return {key: getattr(it, name) for key, it in found.items()}
        if isinstance(found, list | set):
            return type(found)(getattr(it, name) for it in found)
        return None if found is None else getattr(found, name)

    return get
