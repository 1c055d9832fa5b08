"""The user's choice of tables, and of their columns and rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from corrie.errors import UsageError
from corrie.schema.wellknown import WELL_KNOWN_NAMES


@dataclass(frozen=True, init=False)
class Table:
    """A table to replicate. Its key's columns are always included."""

    name: str
    """`product` or `shop.product`, spelt as the catalog has it and without quotes."""
    columns: tuple[str, ...] | None
    """`None` for all, including any that are added later."""
    exclude: tuple[str, ...]
    where: str | None
    """An SQL condition on the row's own columns."""
    type: str
    """The name of the root type."""

    def __init__(
        self,
        name: str,
        columns: str | Iterable[str] | None = None,
        exclude: str | Iterable[str] = (),
        where: str | None = None,
        type: str | None = None,
    ) -> None:
        vars(self).update(
            name=_text(name, "a table's name"),
            columns=None if columns is None else _names(columns, f"columns= of {name}"),
            exclude=_names(exclude, f"exclude= of {name}"),
            where=None if where is None else _text(where, f"where= of {name}"),
            type=_text(name.split(".", 1)[-1] if type is None else type, f"type= of {name}"),
        )
        if self.type in WELL_KNOWN_NAMES:
            raise UsageError(
                f"the type name {self.type} is kept for plain values; give the table {name} "
                "another with type= (--type on the command line)"
            )


def checked_tables(given: str | Table | Iterable[str | Table]) -> tuple[Table, ...]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    by_type: dict[str, Table] = {}
    for each in [given] if is_one else given:  # type: ignore[union-attr]
        table = each if isinstance(each, Table) else Table(each)  # type: ignore[arg-type]
        if (other := by_type.setdefault(table.type, table)) != table:
            raise UsageError(
                f"{other.name} and {table.name} would both be the type {table.type}; "
                "give one another name with type= (--type on the command line)"
            )
    return tuple(by_type.values())


def _text(given: object, what: str) -> str:
    if not isinstance(given, str) or not given.strip() or "\0" in given:
        raise UsageError(f"{what} must be text that is not empty, not {given!r:.60}")
    return given


def _names(given: str | Iterable[str], what: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return tuple(_text(name, f"each name in {what}") for name in names)
