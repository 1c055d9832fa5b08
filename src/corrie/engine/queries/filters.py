"""From a query's clauses to the tests that a `Filter` runs.

The conditions of one clause that go through the same collection must be met by the same member.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable

from corrie.engine.indexes import computed_index
from corrie.engine.indexes.path_graph import PathGraph
from corrie.engine.indexes.value_terms import NULL
from corrie.engine.indexes.walking import Walk
from corrie.engine.queries.conditions import AnyCondition, Clause, NullCondition, on_path
from corrie.engine.queries.filtering import (
    Comparison,
    FieldTest,
    Filter,
    MemberTest,
    PythonTest,
    Test,
    Truth,
)
from corrie.engine.queries.paths import ComputedPath, Fields
from corrie.engine.storage.dataset import Dataset
from corrie.schema.shapes import Struct

FALSE, UNKNOWN, TRUE = Truth.FALSE, Truth.UNKNOWN, Truth.TRUE


def filter_of(data: Dataset, root: Struct, clauses: Iterable[Clause]) -> Filter:
    """What runs in Python goes last, when fewer records are left."""
    tested = [(_tests(data, root, it.conditions), it.is_negated) for it in clauses]
    if len(tested) > 1:
        tested.sort(key=lambda clause: isinstance(clause[0][-1], PythonTest))
    return Filter(data, root.name, tested)


def _tests(data: Dataset, root: Struct, conditions: list[AnyCondition]) -> list[Test]:
    tests: list[Test] = []
    by_collection: dict[object, list[tuple[Fields, AnyCondition]]] = {}
    computed = []
    for condition in conditions:
        path = condition.path
        if isinstance(path, ComputedPath):
            computed.append(condition)
        elif path.has_many:
            by_collection.setdefault(path.collection, []).append((path, condition))
        else:
            tests.append(FieldTest(data, _comparison(path, condition)))
    if not (by_collection or computed):
        return tests
    shares_members = any(it.path.has_many for it in computed)
    for group in by_collection.values():
        if shares_members:
            computed += [on_path(it, ComputedPath(root, path.text)) for path, it in group]
        else:
            walk = Walk(data, root.name, tuple(it for path, _ in group for it in path.routes))
            tests.append(MemberTest(walk, [_comparison(*it) for it in group]))
    alone = [it for it in computed if isinstance(it, NullCondition) and not it.path.has_many]
    tests += [_null_test(data, root, it) for it in alone]
    if together := [it for it in computed if not any(it is other for other in alone)]:
        tests.append(_computed_test(data, root, together))
    return tests


def _comparison(path: Fields, condition: AnyCondition) -> Comparison:
    if not isinstance(condition, NullCondition):
        if_null = UNKNOWN if condition.is_unknown_for_null else FALSE
        return Comparison(path.operand, condition.bounds, if_null, FALSE)
    if condition.is_null:
        return Comparison(path.operand, [], TRUE, FALSE)
    return Comparison(path.operand, [b""], FALSE, TRUE)


def _null_test(data: Dataset, root: Struct, condition: NullCondition) -> Test:
    """Apart from other conditions, since an empty list in JSON has no values and is not null."""
    terms_of = computed_index.term_reader(data, PathGraph(root, [condition.path.text]).nodes, 1)
    return PythonTest(lambda it: TRUE if ([NULL] in terms_of(it)) == condition.is_null else FALSE)


def _computed_test(data: Dataset, root: Struct, conditions: list[AnyCondition]) -> Test:
    graph = PathGraph(root, [it.path.text for it in conditions])
    terms_of = computed_index.term_reader(data, graph.nodes, len(conditions))
    has_many = any(it.path.has_many for it in conditions)

    def truth_of(ordinal: int) -> Truth:
        truths = [min(map(_truth, conditions, terms)) for terms in terms_of(ordinal)]
        if len(truths) == 1 and not has_many:
            return truths[0]
        return TRUE if TRUE in truths else FALSE

    return PythonTest(truth_of)


def _truth(condition: AnyCondition, term: bytes) -> Truth:
    if isinstance(condition, NullCondition):
        return TRUE if (term == NULL) == condition.is_null else FALSE
    if term == NULL and condition.is_unknown_for_null:
        return UNKNOWN
    return TRUE if bisect_right(condition.bounds, term) % 2 else FALSE
