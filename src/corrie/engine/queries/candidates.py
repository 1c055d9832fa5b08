"""The indexes that could serve a query, each as the records that it would leave to be tested.

Only an index that somebody has asked for is considered. It may find too many records, since the
query's filter sees them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import product
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes import computed_index, hash_index, key_index, ordered_index
from corrie.engine.indexes.index_paths import Route
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.indexes.value_terms import FIRST_ORDERED
from corrie.engine.queries.conditions import Clause, Condition
from corrie.engine.queries.paths import ComputedPath, StoredPath, folded
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.storage.layout import Layouts
from corrie.schema.shapes import Struct

Search: TypeAlias = Callable[[int | None], Buffer]
"""Takes a limit, and gives fewer records than that only if there are no more."""

_SIZE = attrgetter("size")


class Candidates(NamedTuple):
    size: int
    """An estimate that is never too low."""
    call: str
    """The call that makes the index, with `{}` for its paths."""
    paths: Sequence[str]
    search: Search


class _Lookup(NamedTuple):
    """An index of equal values, for each of whose paths a query has an equality."""

    spec: IndexSpec
    codec: KeyCodec
    places: list[int]
    """Of those equalities among the query's, in the index's order."""
    paths: list[str]
    has_many: bool


def best_candidates(data: Dataset, root: Struct, clauses: Sequence[Clause]) -> Candidates | None:
    conditions, paths, values = [], [], []
    member_clause = None
    for clause in clauses:
        for it in () if clause.is_negated else clause.conditions:
            if not isinstance(it, Condition):
                continue
            conditions.append(it)
            path = it.path
            # A hash index matches a decimal as it was written.
            if it.values is None or not isinstance(path, StoredPath) or path.is_decimal:
                continue
            if path.has_many:  # Two clauses may be met by different members.
                member_clause = member_clause or clause
            if not path.has_many or clause is member_clause:
                paths.append(path)
                values.append(it.values)
    lookups, ordered = _usable(data.layouts, root, tuple(paths), frozenset(data.indexes.wanted))
    options: list[Candidates] = []
    for it in conditions if ordered else ():
        options += _by_order(data, it, ordered)
    for lookup in lookups:
        columns = [list(map(paths[at].key_of, values[at])) for at in lookup.places]
        if len(columns) == 1:
            options.append(_looked_up(data, lookup, columns[0]))
        # Lists of values for several paths multiply, and could give more keys than there are rows.
        elif prod(map(len, columns)) <= data.by_name[root.name].count:
            options.append(_looked_up(data, lookup, product(*columns)))
    return min(options, key=_SIZE) if options else None


@lru_cache(maxsize=256)
def _usable(
    layouts: Layouts, root: Struct, paths: tuple[StoredPath, ...], indexes: frozenset[IndexSpec]
) -> tuple[list[_Lookup], list[IndexSpec]]:
    """The indexes that serve equalities on `paths`, whatever the values; and the ordered ones."""
    lookups, ordered = [], []
    for spec in (it for it in indexes if it.type_name == root.name):
        if spec.build_part is hash_index.build_part:
            if places := _covering(paths, spec.arguments[0]):  # type: ignore[arg-type]
                codec = KeyCodec(layouts, [paths[at].part for at in places])
                lookups.append(_lookup(spec, codec, places, paths))
        elif spec.build_part is not key_index.build_part:
            ordered.append(spec)
        elif paths and (places := _covering_key(paths, key := KeyCodec.of(layouts, root))):
            lookups.append(_lookup(spec, key, places, paths))
    return lookups, ordered


def _lookup(
    spec: IndexSpec, codec: KeyCodec, places: list[int], paths: Sequence[StoredPath]
) -> _Lookup:
    used = [paths[at] for at in places]
    return _Lookup(spec, codec, places, [it.text for it in used], any(it.has_many for it in used))


def _covering(paths: Sequence[StoredPath], routes: tuple[Route, ...]) -> list[int]:
    """The place in `paths` of each of a hash index's own; none unless all are there."""
    places = []
    while routes:
        for at, path in enumerate(paths):
            if path.routes == routes[: len(path.routes)]:
                places.append(at)
                routes = routes[len(path.routes) :]
                break
        else:
            return []
    return places


def _covering_key(paths: Sequence[StoredPath], key: KeyCodec) -> list[int]:
    by_fields = {path.part.paths: at for at, path in enumerate(paths)}
    places = [by_fields[it.paths] for it in key.parts if it.paths in by_fields]
    return places if len(places) == len(key.parts) else []


def _looked_up(data: Dataset, lookup: _Lookup, keys: Iterable[Any]) -> Candidates:
    spec, codec, _, paths, has_many = lookup
    if spec.build_part is key_index.build_part:
        found = ordinals.union([key_index.KeyIndex(data, spec.type_name).ordinals_of(codec, keys)])
        return Candidates(ordinals.count(found), "the key ({})", paths, lambda _: found)
    parts, hashes = data.indexes.parts(data, spec), hash_index.hashes_of(codec, keys)
    search: Search = partial(hash_index.candidates, data, spec.type_name, parts, hashes)
    if has_many and ordinals.count(hashes) > 1:
        search = _without_repeats([search])
    return Candidates(hash_index.estimate(parts, hashes), "by({})", paths, search)


def _by_order(data: Dataset, it: Condition, existing: list[IndexSpec]) -> Iterator[Candidates]:
    path, bounds = it.path, it.bounds
    if isinstance(path, ComputedPath):
        if it.values is not None and path.equal_index in existing:
            digests = [computed_index.joined_term([term]) for term in bounds[::2]]
            equal = [bound for term in digests for bound in (term, term + b"\0")]
            yield _in_ranges(data, path.equal_index, equal, "by({})", it)
        if bounds and bounds[0] < FIRST_ORDERED:
            return
    elif it.operator == "startswith" and path.folded_index in existing:
        prefix = folded(path.key_of(it.given))
        yield _in_ranges(data, path.folded_index, [prefix, prefix + b"\xff"], "by_prefix({})", it)
    if path.ordered_index in existing:
        yield _in_ranges(data, path.ordered_index, bounds, "by_range({})", it)


def _in_ranges(
    data: Dataset, spec: IndexSpec, bounds: list[bytes], call: str, condition: Condition
) -> Candidates:
    parts, path = data.indexes.parts(data, spec), condition.path
    ranges = list(zip(bounds[::2], [*bounds[1::2], None], strict=False))
    may_repeat = path.has_many or isinstance(path, ComputedPath)
    search = partial(ordered_index.search, data, spec.type_name, parts, may_repeat=may_repeat)
    count = sum(ordered_index.estimate(parts, *it) for it in ranges)
    searches = [partial(search, *it) for it in ranges]
    return Candidates(count, call, [path.text], _joined(searches, may_repeat=may_repeat))


def _joined(searches: Sequence[Search], *, may_repeat: bool) -> Search:
    if len(searches) == 1:
        return searches[0]
    if may_repeat:
        return _without_repeats(searches)
    return lambda limit: ordinals.concatenate(_in_turn(searches, limit))


def _without_repeats(searches: Sequence[Search]) -> Search:
    return lambda _: ordinals.union(search(None) for search in searches)


def _in_turn(searches: Sequence[Search], limit: int | None) -> Iterator[Buffer]:
    for search in searches:
        yield (found := search(limit))
        if limit is not None and (limit := limit - ordinals.count(found)) <= 0:
            return
