"""A pickled state holds no records, only the way to load its version in another process."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from corrie.engine.state import State
from corrie.store.errors import VersionError

_last_states: dict[str, State] = {}
"""A pool sends the same state with every task, so each process keeps the last of each dataset."""


@dataclass(frozen=True, repr=False)  # The store's URL may hold a password.
class StateUnpickler:
    open_consumer: Callable[..., AbstractContextManager[Any]]
    arguments: dict[str, Any]

    def __call__(self, version: int, state_tag: int) -> State:
        dataset = repr(self.arguments)
        state = _last_states.get(dataset)
        if state is None or (state.version, state.state_tag) != (version, state_tag):
            with self.open_consumer(**self.arguments, version=version) as consumer:
                state = _last_states[dataset] = consumer.state
        # A store that is published afresh can reuse a version, but never a state tag.
        if state.state_tag != state_tag:
            raise VersionError(
                f"version {version} holds other data here than where it was pickled; its store "
                "was published afresh, or is not the same from every host"
            )
        return state
