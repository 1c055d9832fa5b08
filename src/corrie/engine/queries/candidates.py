"""The indexes that could serve a query, each as the records that it would leave to be tested.

Only an index that somebody has asked for is considered. It may find too many records, since the
query's filter sees them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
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
from corrie.schema.shapes import Struct

Search: TypeAlias = Callable[[int | None], Buffer]
"""Takes a limit, and gives fewer records than that only if there are no more."""
Equality: TypeAlias = tuple[StoredPath, list[Any]]


class Candidates(NamedTuple):
    size: int
    """An estimate that is never too low."""
    call: str
    """The call that makes the index, with `{}` for its paths."""
    paths: Sequence[str]
    search: Search


def best_candidates(data: Dataset, root: Struct, clauses: Sequence[Clause]) -> Candidates | None:
    existing = [it for it in list(data.indexes.wanted) if it.type_name == root.name]
    if not existing:
        return None
    best = None
    for found in _all_candidates(data, root, clauses, existing):
        if best is None or found.size < best.size:
            best = found
    return best


def _all_candidates(
    data: Dataset, root: Struct, clauses: Sequence[Clause], existing: list[IndexSpec]
) -> Iterator[Candidates]:
    equalities: list[Equality] = []
    member_clause = None
    for clause in clauses:
        for it in () if clause.is_negated else clause.conditions:
            if not isinstance(it, Condition):
                continue
            yield from _by_order(data, it, existing)
            # A hash index matches a decimal as it was written.
            if it.values is None or not isinstance(it.path, StoredPath) or it.path.is_decimal:
                continue
            if it.path.has_many:  # Two clauses may be met by different members.
                member_clause = member_clause or clause
            if not it.path.has_many or clause is member_clause:
                equalities.append((it.path, it.values))
    for spec in existing if equalities else ():
        if spec.build_part is hash_index.build_part:
            if used := _covering(equalities, spec.arguments[0], data, root):  # type: ignore[arg-type]
                yield _by_hash(data, spec, used)
        elif spec.build_part is key_index.build_part:
            yield from _by_key(data, root, equalities)


def _covering(
    equalities: list[Equality], routes: tuple[Route, ...], data: Dataset, root: Struct
) -> list[Equality] | None:
    """The equalities that give a value for each of an index's paths, in its order."""
    used = []
    while routes:
        for equality in equalities:
            if equality[0].routes == routes[: len(equality[0].routes)]:
                used.append(equality)
                routes = routes[len(equality[0].routes) :]
                break
        else:
            return None
    return used if _are_few(used, data, root) else None


def _are_few(used: list[Equality], data: Dataset, root: Struct) -> bool:
    """Lists of values for several paths multiply, and could give more keys than there are rows."""
    return len(used) == 1 or prod(len(it) for _, it in used) <= data.by_name[root.name].count


def _keys(used: list[Equality]) -> list[Any]:
    columns = [list(map(path.key_of, values)) for path, values in used]
    return columns[0] if len(columns) == 1 else list(product(*columns))


def _by_hash(data: Dataset, spec: IndexSpec, used: list[Equality]) -> Candidates:
    paths = tuple(path for path, _ in used)
    codec = paths[0].codec if len(paths) == 1 else data.layouts.compiled.get(paths)
    if codec is None:
        codec = data.layouts.compiled[paths] = KeyCodec(data.layouts, [it.part for it in paths])
    parts = data.indexes.parts(data, spec)
    hashes = [
        it for it in {hash_index.hash_of(codec, key) for key in _keys(used)} if it is not None
    ]
    searches = [partial(hash_index.candidates, data, spec.type_name, parts, it) for it in hashes]
    count = sum(hash_index.estimate(parts, it) for it in hashes)
    search = _joined(searches, may_repeat=any(it.has_many for it in paths))
    return Candidates(count, "by({})", [it.text for it in paths], search)


def _by_key(data: Dataset, root: Struct, equalities: list[Equality]) -> Iterator[Candidates]:
    codec = KeyCodec.of(data.layouts, root)
    by_fields = {path.part.paths: (path, values) for path, values in equalities}
    used = [by_fields[it.paths] for it in codec.parts if it.paths in by_fields]
    if len(used) == len(codec.parts) and _are_few(used, data, root):
        found = ordinals.union(
            [key_index.KeyIndex(data, root.name).ordinals_of(codec, _keys(used))]
        )
        texts = [path.text for path, _ in used]
        yield Candidates(ordinals.count(found), "the key ({})", texts, lambda _: found)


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
        return lambda _: ordinals.union(search(None) for search in searches)
    return lambda limit: ordinals.concatenate(_in_turn(searches, limit))


def _in_turn(searches: Sequence[Search], limit: int | None) -> Iterator[Buffer]:
    for search in searches:
        yield (found := search(limit))
        if limit is not None and (limit := limit - ordinals.count(found)) <= 0:
            return
