"""The search box of a type's page, which finds a value by the text that pages show for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import combinations, islice, pairwise
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes import ordered_index
from corrie.engine.indexes.index_paths import NeedsComputing, record_path
from corrie.engine.indexes.text_terms import text_terms
from corrie.engine.storage import ordinals
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.tables.table import Table
from corrie.errors import DataError, FieldError, SchemaError, UsageError
from corrie.schema.retyping import value_type
from corrie.schema.shapes import LOGICAL_FIELDS, LogicalKind, is_kind
from corrie.tools.explorer.accents import spellings
from corrie.tools.explorer.paths import leaves_of, offered_paths, values_of
from corrie.tools.keys import key_parts

ANY_FIELD = "*"
MISFITS = (DataError, FieldError, SchemaError, UsageError)
"""What a path or a text that does not suit the type can raise."""

_MAX_SPLITS = 100
_Lookup = Callable[[str, int | None], Buffer]
"""The records with a word that starts so, up to a limit."""


def search(table: Table[Any], path: str, text: str) -> Buffer:
    """Text matches by the starts of words, and anything else exactly. No path means the key."""
    if not path:
        return _by_key(table, text)
    offered = offered_paths(table)
    if path == ANY_FIELD:
        return _in_any(table, offered, text)
    if f"{path}.key" in offered:  # A map, of which `where` would see only the keys.
        return _in_any(table, [it for it in offered if it.startswith(f"{path}.")], text)
    return _by_path(table, path, text)


def _by_key(table: Table[Any], text: str) -> Buffer:
    """A whole key finds its record. Anything else is sought in each part of the key."""
    paths = [part.name for part in key_parts(table)]
    table.key_index()  # So that `where` uses it.
    found = []
    for texts in islice(_splits(text, len(paths)), _MAX_SPLITS):
        with suppress(*MISFITS):
            values = map(partial(values_of, table), paths, texts)
            conditions = {f"{path}__in": it for path, it in zip(paths, values, strict=True)}
            found.append(table.where(**conditions).ordinals)
    if (exact := ordinals.union(found)).size:
        return exact
    return _by_path(table, paths[0], text) if len(paths) == 1 else _in_any(table, paths, text)


def _splits(text: str, count: int) -> Iterator[list[str]]:
    """Each way to read it as `count` values with commas between, as the values may have commas."""
    commas = [at for at, character in enumerate(text) if character == ","]
    for cuts in combinations(commas, count - 1):
        texts = [text[start + 1 : end] for start, end in pairwise([-1, *cuts, len(text)])]
        yield [texts[0], *(it.removeprefix(" ") for it in texts[1:])]
        yield [it.strip() for it in texts]


def _in_any(table: Table[Any], paths: list[str], text: str) -> Buffer:
    found = []
    for path in paths:
        with suppress(*MISFITS):
            found.append(_by_path(table, path, text))
    return ordinals.union(found)


def _by_path(table: Table[Any], path: str, text: str) -> Buffer:
    kinds = {value_type(it) for it in leaves_of(table, path)}
    words = [it.decode(errors="surrogatepass") for it in text_terms(text, True, True)]
    if kinds == {"JSON"} and words and (lookup := _json_words(table, path)):
        return _having_all(words, lookup)
    found = []
    if kinds & {"STRING", "JSON"} and words:
        finder: Any = table.by_prefix(path, words=True)
        found.append(_having_all(words, lambda it, limit: _first(finder[it], limit)))
    elif kinds & {"STRING", "JSON"}:
        found.append(_first(table.by_prefix(path)[text], None))
    if kinds != {"STRING"}:
        values = values_of(table, path, text.strip())
        found.append(table.where(**{f"{path}__in": values}).ordinals)
    return ordinals.union(found)


def _having_all(words: list[str], lookup: _Lookup) -> Buffer:
    def having(word: str) -> Buffer:
        found = [lookup(it, None) for it in spellings(word, lambda it: lookup(it, 1).size > 0)]
        return found[0] if len(found) == 1 else ordinals.union(found)

    return reduce(ordinals.also_in, sorted(map(having, set(words)), key=ordinals.count))


def _first(records: Any, limit: int | None) -> Buffer:
    """With a limit, only whether there is any counts."""
    return records.ordinals if limit is None else ordinals.of([0] if records else [])


def _json_words(table: Table[Any], path: str) -> _Lookup | None:
    """If the path names whole documents, an index of the words in their stored text."""
    data, name = table.data, table.schema.name
    try:
        shape, route = record_path(table.reader.shape, path)
    except NeedsComputing:
        return None
    assert is_kind(shape, LogicalKind.JSON)
    route = (*route, (shape.name, LOGICAL_FIELDS[LogicalKind.JSON][0]))
    parts = data.indexes.parts(
        data, IndexSpec(name, ordered_index.build_part, ((route,), True, True))
    )

    def lookup(start: str, limit: int | None) -> Buffer:
        [term] = text_terms(start, False, False)
        return ordered_index.search(data, name, parts, term, term + b"\xff", limit)

    return lookup
