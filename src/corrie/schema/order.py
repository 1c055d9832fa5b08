"""The order in which a producer handles types: each after all those that it refers to.

Types that refer to one another in a circle have no such order, and are handled as one group.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.schemas import Schemas, targets


class Group(NamedTuple):
    names: tuple[str, ...]
    is_recursive: bool
    """Whether its types contain themselves. Otherwise it is one type."""


def leaves_first(schemas: Schemas) -> list[Group]:
    """The order does not depend on that of `schemas`."""
    graph = {name: targets(schemas[name]) for name in sorted(schemas)}
    referrers: dict[str, list[str]] = {name: [] for name in graph}
    for name, referred in graph.items():
        for target in referred:
            if target not in graph:
                raise SchemaError(f"{name} refers to {target}, which has no schema; declare it")
            referrers[target].append(name)

    # Kosaraju's algorithm for strongly connected components.
    groups, seen = [], set[str]()
    depths: dict[str, int] = {}
    for start in reversed(_post_order(referrers, graph, set())):
        if names := tuple(_post_order(graph, [start], seen)):
            below = [depths.get(target, 0) for name in names for target in graph[name]]
            depths |= dict.fromkeys(names, 1 + max(below, default=0))
            if depths[start] > MAX_DEPTH:
                raise too_deep(start)
            groups.append(Group(names, len(names) > 1 or start in graph[start]))
    return groups


def recursive_types(groups: Iterable[Group]) -> set[str]:
    return {name for group in groups if group.is_recursive for name in group.names}


def reachable(schemas: Schemas, roots: Iterable[str], barred: Collection[str] = ()) -> set[str]:
    """The roots and all the types that they hold, without passing through any of `barred`."""
    found, pending = set(), list(roots)
    for name in pending:
        if name not in found and name not in barred and name in schemas:
            found.add(name)
            pending += targets(schemas[name])
    return found


def holders_of(schemas: Schemas, held: Iterable[str]) -> set[str]:
    """These types, and all that hold one of them at any depth."""
    found = set(held)
    for group in leaves_first(schemas):
        if any(found.intersection((name, *targets(schemas[name]))) for name in group.names):
            found.update(group.names)
    return found


def too_deep(name: str) -> SchemaError:
    return SchemaError(f"types are nested more than {MAX_DEPTH} deep at {name}; flatten them")


def _post_order(
    graph: Mapping[str, Sequence[str]], starts: Iterable[str], seen: set[str]
) -> list[str]:
    """A depth-first search that skips what is in `seen`, and adds to it."""
    order: list[str] = []
    path, choices = [], [iter(starts)]
    while choices:
        name = next((it for it in choices[-1] if it not in seen), None)
        if name is not None:
            seen.add(name)
            path.append(name)
            choices.append(iter(graph[name]))
        else:
            choices.pop()
            if path:
                order.append(path.pop())
    return order
