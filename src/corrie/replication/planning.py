"""What every SQL database does alike in fitting the user's choice to its catalog."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from corrie.errors import DataError
from corrie.replication.source import Problem
from corrie.replication.tables import Table
from corrie.store.format.position import ForeignKey

_log = logging.getLogger("corrie.replication")


class Reference(NamedTuple):
    """A foreign key."""

    columns: Sequence[str]
    target_id: Hashable
    target_columns: Sequence[str]


class Described(Protocol):
    @property
    def id(self) -> Hashable: ...
    @property
    def references(self) -> Sequence[Reference]: ...


class Planned(Protocol):
    @property
    def table(self) -> Table: ...
    @property
    def description(self) -> Described: ...
    @property
    def schema(self) -> pa.Schema: ...


def foreign_keys(plans: Collection[Planned]) -> Iterator[ForeignKey]:
    """Those of which both ends are replicated."""
    for plan in plans:
        for ours, target_id, theirs in plan.description.references:
            for target in (it for it in plans if it.description.id == target_id):
                if {*ours} <= {*plan.schema.names} and {*theirs} <= {*target.schema.names}:
                    yield ForeignKey(plan.table.type, (*ours,), target.table.type, (*theirs,))


def no_key(sql_name: str) -> Problem:
    remedy = f"ALTER TABLE {sql_name} ADD PRIMARY KEY (...);"
    return Problem(f"{sql_name} has no primary key", remedy)


def not_a_table(sql_name: str) -> Problem:
    return Problem(f"{sql_name} is not a table", "replicate the tables behind it")


def unknown_column(sql_name: str, name: str, known: Iterable[str]) -> Problem:
    return Problem(f"{sql_name} has no column {name}", f"choose among {', '.join(known)}")


def key_problems(table: Table, sql_name: str, key: Iterable[str]) -> Iterator[Problem]:
    for column in key:
        if column in table.exclude:
            message = f"{column} is in the key of {sql_name}, so it cannot be excluded"
            yield Problem(message, "leave the table out, or give it another key")
        elif "." in column or column.endswith("!"):
            message = f"the key of {sql_name} has the column {column}, whose name would be a path"
            yield Problem(message, "rename the column, without . or !")


def unstorable(table: Table, column: str, cause: object) -> DataError:
    return DataError(
        f"{table.name}.{column} has a value that cannot be stored ({cause}); "
        "change the value, or leave the column or the row out"
    )


def unreadable(table: Table, cause: object) -> DataError:
    """`cause` must not quote the value, which may be from an excluded column."""
    return DataError(
        f"the server cannot read a row of {table.name}, or test its condition on it: {cause}"
    )


def warn_of_missing(now: Iterable[Problem], before: Collection[Problem]) -> None:
    for problem in now:
        if problem not in before:
            _log.warning("%s, so the dataset goes on without it", problem.message)


def mentions(sql: str, column: str) -> bool:
    """It may find too many, which costs only time."""
    text = sql.replace('""', '"').replace("``", "`")
    return bool(re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text, re.I))


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=6).hexdigest()
