"""The conditions in a page's address, as those of `where`."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.datastructures import QueryParams

from corrie.engine.queries.query import Query
from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.tools.explorer.paths import values_of

OPERATORS = {
    "exact": "=",
    "not": "≠",
    "gt": ">",
    "gte": "≥",
    "lt": "<",
    "lte": "≤",
    "in": "is one of",
    "startswith": "starts with",
    "isnull": "is null",
    "notnull": "is not null",
}


class Condition(NamedTuple):
    """Its fields are the names of the parameters, which an address repeats for each condition."""

    path: str
    op: str
    value: str

    @classmethod
    def all_in(cls, query: QueryParams) -> tuple[Condition, ...]:
        """A form also sends its blank row, which has no path."""
        columns = [query.getlist(name) for name in cls._fields]
        if len(set(map(len, columns))) > 1:
            raise UsageError("each condition takes path=, op= and value= in the address")
        return tuple(cls(*row) for row in zip(*columns, strict=True) if row[0])

    @classmethod
    def as_query(cls, conditions: Sequence[Condition]) -> dict[str, list[str]]:
        return {name: [getattr(it, name) for it in conditions] for name in cls._fields}


def filtered(table: Table[Any], conditions: Sequence[Condition]) -> Query[Any]:
    query = table.where()
    for path, operator, text in conditions:
        if operator not in OPERATORS:
            raise UsageError(f"op= takes one of {', '.join(OPERATORS)}, not {operator!r}")
        if operator in ("isnull", "notnull"):
            query = query.where(**{f"{path}__isnull": operator == "isnull"})
        elif operator == "startswith":
            query = query.where(**{f"{path}__startswith": text})
        elif operator in ("exact", "not", "in"):
            texts = _listed(text) if operator == "in" else [text]
            values = [value for it in texts for value in values_of(table, path, it)]
            query = (query.exclude if operator == "not" else query.where)(**{f"{path}__in": values})
        else:
            query = query.where(**{f"{path}__{operator}": values_of(table, path, text)[0]})
    return query


def _listed(text: str) -> list[str]:
    """As in a line of CSV, a value with a comma goes in quotes."""
    try:
        return next(csv.reader([text], skipinitialspace=True), [])
    except csv.Error:
        raise UsageError(f"{text!r:.60} is not a list of values with commas between") from None
