"""What the catalog says about tables. It is always the present, even inside a snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pymysql
from pymysql.constants import ER

from corrie.replication.mysql.wire import Connection, quoted
from corrie.replication.planning import Reference, digest
from corrie.store.backends.mysql_client import code_of

CASCADE, SET_NULL = "CASCADE", "SET NULL"

_THAT_TABLE = "WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
_TABLE = f"SELECT TABLE_TYPE, ENGINE FROM information_schema.TABLES {_THAT_TABLE}"
_ESTIMATE = f"SELECT TABLE_ROWS FROM information_schema.TABLES {_THAT_TABLE}"
_COLUMNS = f"""
    SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME,
        CHARACTER_OCTET_LENGTH, COALESCE(GENERATION_EXPRESSION, ''), EXTRA, PRIVILEGES
    FROM information_schema.COLUMNS {_THAT_TABLE} ORDER BY ORDINAL_POSITION"""
_KEY = f"""
    SELECT COLUMN_NAME FROM information_schema.STATISTICS {_THAT_TABLE} AND INDEX_NAME = 'PRIMARY'
    ORDER BY SEQ_IN_INDEX"""
_NAME = "`(?:[^`]|``)+`"
_NAMES = f"{_NAME}(?:, ?{_NAME})*"
_ACTION = "CASCADE|SET NULL|SET DEFAULT|RESTRICT|NO ACTION"
# MariaDB's information_schema hides the actions from a user who may only read the table.
_FOREIGN_KEY = re.compile(
    rf"^  CONSTRAINT {_NAME} FOREIGN KEY \(({_NAMES})\) REFERENCES ({_NAME}(?:\.{_NAME})?) "
    rf"\(({_NAMES})\)(?: ON DELETE ({_ACTION}))?(?: ON UPDATE ({_ACTION}))?",
    re.MULTILINE,
)
_JSON_CHECK = re.compile(rf"CHECK \(json_valid\(({_NAME})\)")
"""MariaDB's JSON is text with this constraint."""
_COUNTER = re.compile(r" AUTO_INCREMENT=\d+")


class Name(NamedTuple):
    database: str
    table: str

    def __str__(self) -> str:
        return quoted(*self)

    def folded(self) -> Name:
        return Name(self.database.lower(), self.table.lower())


class Column(NamedTuple):
    place: int
    name: str
    data_type: str
    sql_type: str
    charset: str | None
    collation: str | None
    size_bytes: int | None
    expression: str
    """Empty unless it is generated."""
    is_invisible: bool


class Cascade(NamedTuple):
    """A foreign key by which a change to the parent changes the child."""

    child: Name
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]
    on_delete: str | None
    on_update: str | None


@dataclass(frozen=True)
class Description:
    id: Name
    kind: str
    engine: str | None
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    references: tuple[Reference, ...]
    cascades: tuple[Cascade, ...]
    """Those that change this table."""

    @cached_property
    def form(self) -> str:
        """A digest of what the meaning of its rows in the binlog depends on."""
        return digest(self.id, self.kind, self.engine, self.columns, self.key, self.cascades)

    def column(self, name: str) -> Column:
        """A foreign key may spell it in another case."""
        return next(it for it in self.columns if it.name.lower() == name.lower())


class Denied(Exception):
    def __init__(self, name: Name) -> None:
        self.name = name


class Catalog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.database, self.user, self.folds_names = connection.query(
            "SELECT DATABASE(), CURRENT_USER(), @@lower_case_table_names"
        )[0]
        native = connection.query("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")
        self._logs_cascades = [value for _, value in native] == ["OFF"]
        """From 9.6, MySQL does by default."""
        self._known: dict[Name, tuple[str, Description]] = {}

    @property
    def databases(self) -> set[str]:
        """The URL's, and those of the tables that have been described."""
        return {self.database, *(it.database for it in self._known)}

    def name(self, *parts: str, database: str | None = None) -> Name:
        name = Name(*(database or self.database, *parts)[-2:])
        return name.folded() if self.folds_names else name

    def describe(self, name: Name) -> Description | None:
        """It costs one query if the table is as it was. It raises `Denied` if it cannot be read."""
        if (definition := self._definition(name)) is None:
            return None
        if name not in self._known or self._known[name][0] != definition:
            found = self._read(name, definition)
            if found is None or self._definition(name) != definition:
                return self.describe(name)  # It was altered between the queries.
            self._known[name] = definition, found
        return self._known[name][1]

    def estimated_rows(self, name: Name) -> int:
        return sum(count or 0 for (count,) in self._connection.query(_ESTIMATE, *name))

    def _definition(self, name: Name) -> str | None:
        """It waits for DDL that is in the binlog, and not yet in the catalog."""
        try:
            # MariaDB prints the default of a binary column as it is.
            text = self._connection.rows(f"SHOW CREATE TABLE {name}")[0][1]
            return _COUNTER.sub("", text.decode(errors="backslashreplace"))
        except pymysql.Error as error:
            if code_of(error) in (ER.TABLEACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR):
                raise Denied(name) from None
            if code_of(error) in (
                ER.NO_SUCH_TABLE,
                ER.BAD_DB_ERROR,
                ER.WRONG_TABLE_NAME,
                ER.WRONG_DB_NAME,
                ER.TOO_LONG_IDENT,
            ):
                return None
            raise

    def _read(self, name: Name, definition: str) -> Description | None:
        if not (found := self._connection.query(_TABLE, *name)):
            return None
        foreign_keys = [self._foreign_key(name, *it) for it in _FOREIGN_KEY.findall(definition)]
        cascades = [it for it in foreign_keys if it.on_delete or it.on_update]
        kind, engine = found[0]
        return Description(
            name,
            kind,
            engine,
            columns=tuple(self._columns(name, definition)),
            key=tuple(it for (it,) in self._connection.query(_KEY, *name)),
            references=tuple(Reference(*it[1:4]) for it in foreign_keys),
            cascades=() if self._logs_cascades else tuple(cascades),
        )

    def _columns(self, name: Name, definition: str) -> Iterator[Column]:
        holds_json = _unquoted(" ".join(_JSON_CHECK.findall(definition)))
        for place, row in enumerate(self._connection.query(_COLUMNS, *name)):
            *facts, extra, rights = (it.decode() if isinstance(it, bytes) else it for it in row)
            if "select" not in rights:
                raise Denied(name)
            column = Column._make([place, *facts, "INVISIBLE" in extra])
            is_json = column.data_type == "longtext" and column.name in holds_json
            yield column._replace(data_type="json") if is_json else column

    def _foreign_key(
        self, child: Name, ours: str, target: str, theirs: str, *actions: str
    ) -> Cascade:
        parent = self.name(*_unquoted(target), database=child.database)
        on_delete, on_update = (it if it in (CASCADE, SET_NULL) else None for it in actions)
        return Cascade(child, _unquoted(ours), parent, _unquoted(theirs), on_delete, on_update)


def _unquoted(names: str) -> tuple[str, ...]:
    return tuple(it[1:-1].replace("``", "`") for it in re.findall(_NAME, names))
