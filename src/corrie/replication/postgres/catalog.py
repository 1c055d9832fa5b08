"""What the catalog says about tables.

The log carries no DDL, so this is how a migration is noticed. The queries read the catalog's own
tables, and so inside a snapshot they describe the tables as they were in it.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from corrie.replication.planning import Reference
from corrie.replication.postgres.connections import literal, quoted
from corrie.runtime import env
from corrie.sources.sql.postgres_values import ValueType

PUBLISHES_GENERATED = 18_00_00
"""From this version, a publication can carry stored generated columns."""
PUBLISHES_ALL_CHANGES = "(pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot)"
"""Through the root, the truncation of a partition would not be sent."""

_XID_LIMIT = 1 << 32
_FIRST_WAIT_SECONDS = 0.0001
_LONGEST_WAIT_SECONDS = 0.05

_FIND = """
    SELECT c.oid, nspname, relname, relkind = 'p'
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname IN (%(name)s, %(rest)s) AND (
        relname = %(name)s AND nspname = ANY(current_schemas(false))
        OR nspname || '.' || relname = %(name)s)
    ORDER BY array_position(current_schemas(false), nspname) LIMIT 1"""
_KEY = """ARRAY(
    SELECT attname::text FROM pg_index i, unnest(indkey::int2[]) WITH ORDINALITY k(number, place)
    JOIN pg_attribute ON attrelid = c.oid AND attnum = number
    WHERE indrelid = c.oid AND place <= indnkeyatts AND {} ORDER BY place)"""
_RELATIONS = f"""
    WITH RECURSIVE tree(oid, depth, attachment) AS (
        SELECT %(id)s::oid, 0, '' UNION ALL
        SELECT inhrelid, depth + 1, pg_inherits.xmin::text
        FROM tree JOIN pg_inherits ON inhparent = tree.oid
        JOIN pg_class ON pg_class.oid = inhrelid AND relispartition)
    SELECT c.oid, format('%%I.%%I', nspname, relname), relkind, relpersistence = 'p', relfilenode,
        relreplident, {_KEY.format("indisprimary")}, {_KEY.format("indisreplident")},
        (SELECT quote_ident(conname) FROM pg_constraint
            WHERE conrelid = c.oid AND contype = 'p' AND condeferrable),
        (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), attachment
    FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    ORDER BY depth, c.oid"""
_COLUMNS = """
    SELECT attnum, attname, atttypid, atttypmod, format_type(atttypid, atttypmod),
        nullif(attcollation, 0)::regcollation::text, attgenerated,
        CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END, a.xmin::text, attndims
    FROM pg_attribute a LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = %(id)s::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_TYPE = """
    SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE 'text' END,
        typbasetype, CASE WHEN typinput = 'array_in'::regproc AND typdelim = ',' THEN typelem END,
        typndims, typrelid,
        ARRAY(SELECT xmin::text || ' ' || enumlabel FROM pg_enum
            WHERE enumtypid = t.oid ORDER BY oid),
        ARRAY(SELECT ARRAY[attnum::oid, atttypid] FROM pg_attribute
            WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    FROM pg_type t WHERE oid = %(id)s::oid"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY k(number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
_REFERENCES = f"""
    SELECT {_NAMES.format("conkey", "conrelid")}, confrelid, {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint WHERE conrelid = %(id)s::oid AND contype = 'f' ORDER BY conname"""
_MEMBERSHIP = f"""
    SELECT r.oid || ' ' || p.xmin::text
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
    WHERE pubname = %(name)s AND prrelid = %(id)s::oid AND {PUBLISHES_ALL_CHANGES}"""


class Relation(NamedTuple):
    """A table, or one of its partitions."""

    id: int
    sql_name: str
    kind: str
    is_logged: bool
    file: int
    """It changes whenever the rows are rewritten."""
    identity: str
    primary_key: list[str]
    identity_key: list[str]
    deferrable_key: str | None
    """The primary key's constraint, if it is deferrable."""
    key_constraint_id: int | None
    """It changes if the key is dropped and added again, when keys may have repeated meanwhile."""
    attachment: str
    """It changes if a partition is detached and attached again, which hides what was done to it."""


class TypeInfo(NamedTuple):
    value: ValueType
    definition: str
    """What else the text of a value depends on: an enum's labels, and a composite's attributes."""
    ids: frozenset[int]
    """Of the types and relations that `definition` was read from."""


class Column(NamedTuple):
    number: int
    name: str
    type_id: int
    type_modifier: int
    sql_type: str
    collation: str | None
    generated: str
    """`s` if stored, `v` if virtual, and otherwise empty."""
    expression: str | None
    version: str
    """It changes with any ALTER of the column."""
    type: TypeInfo


@dataclass(frozen=True)
class Description:
    id: int
    schema: str
    name: str
    is_partitioned: bool
    relations: tuple[Relation, ...]
    """The table itself, and then its partitions at every level."""
    columns: tuple[Column, ...]
    membership: str | None
    """Identifies its entry in the publication, and changes with the publication's options."""
    references: tuple[Reference, ...]

    @property
    def sql_name(self) -> str:
        return quoted(self.schema, self.name)

    @property
    def own_rows(self) -> str:
        """For `FROM`: with its partitions, but not with the children of plain inheritance."""
        return self.sql_name if self.is_partitioned else f"ONLY {self.sql_name}"

    @property
    def leaves(self) -> list[Relation]:
        return [it for it in self.relations if it.kind != "p"]

    @property
    def key(self) -> list[str]:
        return self.relations[0].primary_key or self.relations[0].identity_key


class Catalog:
    """For one moment, since it remembers the types that it has read."""

    def __init__(self, connection: Any, publication: str) -> None:
        self._connection = connection
        self._publication = publication
        self._types: dict[int, TypeInfo] = {}

    def describe(self, name: str) -> Description | None:
        found = self._query(_FIND, name=name, rest=name.split(".", 1)[-1])
        if not found:
            return None
        table_id, schema, table, is_partitioned = found[0]
        relations = tuple(Relation(*row) for row in self._query(_RELATIONS, id=table_id))
        columns = tuple(
            Column._make([*row, self._type(row[2], dimensions)])
            for *row, dimensions in self._query(_COLUMNS, id=table_id)
        )
        entries = self._query(_MEMBERSHIP, name=self._publication, id=table_id)
        if not relations:  # It was dropped between the queries.
            return None
        membership = entries[0][0] if entries else None
        references = tuple(Reference(*row) for row in self._query(_REFERENCES, id=table_id))
        return Description(
            table_id, schema, table, is_partitioned, relations, columns, membership, references
        )

    def _type(self, type_id: int, dimensions: int = 0) -> TypeInfo:
        """`dimensions` is what a column declares. Not every column of arrays does."""
        if type_id not in self._types:
            self._types[type_id] = self._read_type(type_id)
        known = self._types[type_id]
        if dimensions and known.value.dimensions:
            return known._replace(value=ValueType(known.value.name, dimensions))
        return known

    def _read_type(self, type_id: int) -> TypeInfo:
        rows = self._query(_TYPE, id=type_id) or [("text", 0, None, 0, 0, [], [])]
        name, base_id, element_id, dimensions, relation_id, labels, attributes = rows[0]
        if base_id:
            return self._type(base_id, dimensions)
        if element_id:
            element = self._type(element_id)
            # The elements of an array of a domain over arrays are printed as text.
            name = "text" if element.value.dimensions else element.value.name
            return element._replace(value=ValueType(name, 1))
        parts = {number: self._type(attribute_type) for number, attribute_type in attributes}
        definition = repr([labels, {number: it.definition for number, it in parts.items()}])
        ids = frozenset({type_id, relation_id}).union(*(it.ids for it in parts.values()))
        return TypeInfo(ValueType(name), definition, ids)

    def _query(self, statement: str, **values: object) -> Any:
        return self._connection.execute(statement, values).fetchall()


def stamp_query(tables: Collection[Description], listed: Iterable[str], publication: str) -> str:
    """A cheap query, whose result changes whenever one of these descriptions may have.

    It also does when a table with a listed name comes or goes.
    """
    types = _ids(id for it in tables for column in it.columns for id in column.type.ids)
    roots = _ids(it.id for it in tables)
    relations = _ids(relation.id for it in tables for relation in it.relations)
    names = ", ".join(literal(it) for name in listed for it in (name, name.split(".", 1)[-1]))
    schemas = ", ".join(literal(it.schema) for it in tables)
    rows = [
        f"pg_class WHERE oid = ANY({relations})",
        f"pg_class WHERE relname IN ({names})",
        f"pg_namespace WHERE nspname IN ({schemas})",
        f"pg_attribute WHERE attrelid = ANY({roots} || {types}) AND attnum > 0",
        f"pg_attrdef WHERE adrelid = ANY({roots})",
        f"pg_constraint WHERE conrelid = ANY({roots})",
        f"pg_index WHERE indrelid = ANY({relations})",
        f"pg_inherits WHERE inhparent = ANY({relations})",
        f"pg_enum WHERE enumtypid = ANY({types})",
        f"pg_publication WHERE pubname = {literal(publication)}",
        f"pg_publication_rel WHERE prrelid = ANY({roots})",
    ]
    return "SELECT " + ", ".join(f"(SELECT sum(xmin::text::int8)::text FROM {it})" for it in rows)


def wait_until_visible(connection: Any, transaction_ids: set[int]) -> None:
    """Until queries see these transactions, and so their DDL.

    A commit is sent as soon as it is flushed. It becomes visible a moment later, or only once a
    synchronous standby has it.
    """
    seconds = _FIRST_WAIT_SECONDS
    while transaction_ids:
        snapshot = connection.execute(
            "SELECT pg_current_snapshot()::text", prepare=True
        ).fetchone()[0]
        _, first_unseen, *running = (int(it) % _XID_LIMIT for it in re.findall(r"\d+", snapshot))
        later = {it for it in transaction_ids if (it - first_unseen) % _XID_LIMIT < _XID_LIMIT // 2}
        transaction_ids = transaction_ids & later.union(running)
        if transaction_ids:
            connection.while_waiting()
            env.sleep(seconds := min(2 * seconds, _LONGEST_WAIT_SECONDS))


def is_as_described(connection: Any, table: Description) -> bool:
    """Whether a locked table still has the name, columns and files that it has in the snapshot.

    Queries obey the present catalog, and a table that was rewritten after a snapshot looks empty
    in it. The functions used here ignore the snapshot too.
    """
    query = """
        SELECT to_regclass(%(name)s)::oid,
            ARRAY(SELECT pg_relation_filenode(id) FROM (
                SELECT relid::oid FROM pg_partition_tree(%(id)s::oid)
                UNION SELECT %(id)s::oid) AS tree(id) ORDER BY id),
            ARRAY(SELECT object_names[3] FROM unnest(%(numbers)s::int[]) AS number,
                pg_identify_object_as_address('pg_class'::regclass, %(id)s::oid, number))"""
    numbers = [it.number for it in table.columns]
    values = {"name": table.sql_name, "id": table.id, "numbers": numbers}
    files = [it.file or None for it in sorted(table.relations)]
    found = connection.execute(query, values).fetchone()
    return bool(found == (table.id, files, [it.name for it in table.columns]))


def type_versions(connection: Any, table: Description) -> set[tuple[int, str]]:
    """One for each enum label and composite type in a table's columns. An ALTER changes it."""
    types = _ids(id for column in table.columns for id in column.type.ids)
    query = f"""
        SELECT oid, xmin::text FROM pg_enum WHERE enumtypid = ANY({types}) UNION ALL
        SELECT attrelid, sum(xmin::text::int8)::text FROM pg_attribute
        WHERE attrelid = ANY({types}) AND attnum > 0 GROUP BY attrelid"""
    return set(connection.execute(query).fetchall())


def _ids(ids: Iterable[int]) -> str:
    return f"'{{{','.join(map(str, sorted(set(ids))))}}}'::oid[]"
