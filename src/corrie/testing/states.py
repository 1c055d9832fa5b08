"""A real `State` with no store, producer or consumer to set up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from corrie.engine.state import State
from corrie.producer import Producer
from corrie.producer.declaration import SchemasLike
from corrie.producer.settings import TypeLike
from corrie.schema.models import model_of
from corrie.store.backends.memory import MemoryStore


def state_of(
    *records: Iterable[object] | Any,
    types: Iterable[type] = (),
    type: TypeLike | None = None,
    key: str | Sequence[str] | None = None,
    schemas: SchemasLike | None = None,
    version: int = 1,
) -> State:
    """The state that a consumer would hold had these been published.

    Each argument is what `Cycle.add_all` takes, as are `type` and `key`. `types` are classes that
    the state has even if no record of them is given.
    """
    given = [list(some) if isinstance(some, Iterator) else some for some in records]
    # A class that is also nested in another must be a root from the start.
    classes = (it.__class__ for some in given if isinstance(some, list | tuple) for it in some)
    roots = dict.fromkeys([*types, *filter(model_of, dict.fromkeys(classes))])
    with Producer(
        MemoryStore(), *roots, schemas=schemas, minter=lambda _: version, heartbeat=None
    ) as producer:
        with producer.cycle() as cycle:
            for some in given:
                cycle.add_all(some, type=type, key=key)
        assert producer.state is not None
        return producer.state
