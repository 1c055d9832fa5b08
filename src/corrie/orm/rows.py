"""Finding a state's rows by their columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol
from uuid import UUID

from corrie.engine.tables.table import Table
from corrie.errors import FieldError, NotFoundError, WaitTimeout
from corrie.orm.description import Column
from corrie.schema.schemas import FieldType


class Unavailable(WaitTimeout):
    """The dataset cannot serve a read yet. Each middleware answers it with 503."""


class Tables(Protocol):
    """A `State`, or what stands in for one."""

    def __getitem__(self, type_name: str, /) -> Table[Any]: ...


def table_in(state: Tables, type_name: str) -> Table[Any]:
    try:
        return state[type_name]
    except NotFoundError:
        raise not_replicated(f"the table {type_name}") from None


def not_replicated(what: str) -> Unavailable:
    return Unavailable(
        f"the dataset does not have {what}; restart the replicator with the current models, "
        "or this worker if its models are older than the last migration"
    )


class Search:
    """Finds rows by columns of one table. With several columns, a value is a tuple."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.table = columns[0].table
        self._type_name = columns[0].type_name
        self._names = [it.name for it in columns]
        self._known: tuple[object, bool] = (None, False)
        """The schema last seen, and whether the columns are its key."""

    def one(self, state: Tables, value: Any) -> Any:
        try:  # `table_in`, without the cost of a call.
            table = state[self._type_name]
        except NotFoundError:
            table = table_in(state, self._type_name)
        schema, is_key = self._known
        if table.schema is not schema:
            is_key = [it.name for it in table.key_parts] == self._names
            self._known = table.schema, is_key
        if is_key:
            return table.get(value)
        return next(iter(self.all(state, value)), None)

    def all(self, state: Tables, value: Any) -> Sequence[Any]:
        return self.index(state, "by")[value]  # type: ignore[no-any-return]

    def fitted(self, state: Tables, value: Any) -> Any:
        """A UUID as its column holds it, which is as hex digits where a server has no such type."""
        values = value if len(self._names) > 1 else (value,)
        if not any(isinstance(it, UUID) for it in values):
            return value
        fields = table_in(state, self._type_name).schema.fields
        texts = {it.name for it in fields if it.type is FieldType.STRING or it.target == "String"}
        fitted = tuple(
            it.hex if name in texts and isinstance(it, UUID) else it
            for name, it in zip(self._names, values, strict=True)
        )
        return fitted if len(fitted) > 1 else fitted[0]

    def index(self, state: Tables, kind: str, **options: bool) -> Any:
        table = table_in(state, self._type_name)
        try:
            return getattr(table, kind)(*self._names, **options)
        except FieldError:
            raise not_replicated(f"{self.table}.{', '.join(self._names)}") from None
