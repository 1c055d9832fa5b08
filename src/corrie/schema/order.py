"""The order in which a producer handles types: each after all those that it refers to."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.schemas import Schemas, targets


def leaves_first(schemas: Schemas) -> list[str]:
    """The names of the types, in an order that does not depend on the order of `schemas`."""
    graph = {name: targets(schemas[name]) for name in sorted(schemas)}
    for name, referred in graph.items():
        for target in referred:
            if target not in graph:
                raise SchemaError(f"{name} refers to {target}, which has no schema; declare it")
    try:
        names = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise SchemaError(
            f"{cycle[0]} contains itself ({' > '.join(cycle)}), so it cannot be published; "
            "store a key in place of one of these references"
        ) from None

    depths: dict[str, int] = {}
    for name in names:
        depths[name] = 1 + max((depths[target] for target in graph[name]), default=0)
        if depths[name] > MAX_DEPTH:
            raise too_deep(name)
    return names


def too_deep(name: str) -> SchemaError:
    return SchemaError(f"types are nested more than {MAX_DEPTH} deep at {name}; flatten them")
