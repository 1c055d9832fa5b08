"""Indexes that a consumer builds before it serves its first state, so that no request pays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from corrie.engine.state import State
from corrie.errors import FieldError, NotFoundError, SchemaError, UsageError


@dataclass(frozen=True)
class ByRange:
    """Declares the index of `table.by_range(path)`."""

    path: str


@dataclass(frozen=True)
class ByPrefix:
    """Declares the index of `table.by_prefix(path, words=, fold=)`."""

    path: str
    _: KW_ONLY
    words: bool = False
    fold: bool = True


Index: TypeAlias = str | tuple[str, ...] | ByRange | ByPrefix
"""A path, or a tuple of paths, declares the index of `table.by`."""
IndexesLike: TypeAlias = Mapping[Any, Iterable[Index]]
"""By class or type name. With a union of mappings, mypy would refuse a list of mixed indexes."""
DeclaredIndexes: TypeAlias = tuple[tuple[type | str, tuple[Index, ...]], ...]


def declared_indexes(indexes: IndexesLike | None) -> DeclaredIndexes:
    usage = 'indexes= maps types to lists of indexes, as in {Movie: ["year", ByPrefix("title")]}'
    if not isinstance(indexes, Mapping | None):
        raise UsageError(usage)
    declared = []
    for model, given in (indexes or {}).items():
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        wanted = (given,) if is_one else tuple(given)
        if not all(isinstance(index, str | tuple | ByRange | ByPrefix) for index in wanted):
            raise UsageError(usage)
        declared.append((model, wanted))
    return tuple(declared)  # type: ignore[arg-type]


def build_declared(state: State, declared: DeclaredIndexes) -> None:
    """Each type's key is indexed too. Later states inherit them all."""
    try:
        for model, indexes in declared:
            table = state[model]
            if table.schema.key:
                table.key_index()
            for index in indexes:
                if isinstance(index, ByRange):
                    table.by_range(index.path)
                elif isinstance(index, ByPrefix):
                    table.by_prefix(index.path, words=index.words, fold=index.fold)
                else:
                    table.by(*([index] if isinstance(index, str) else index))
    except (FieldError, NotFoundError) as error:
        raise SchemaError(f"indexes= does not fit the data: {error}") from None
