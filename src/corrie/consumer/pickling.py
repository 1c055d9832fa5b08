"""How a consumer or one of its states travels to another process: as the way to get it there."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from corrie.consumer.config import wanted_arguments
from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.store.errors import VersionError
from corrie.store.read.loading import LoadFilter

if TYPE_CHECKING:
    from corrie.consumer.consumer import Consumer

_last_states: dict[str, State] = {}
"""A pool sends the same state with every task, so each process keeps the last of each dataset."""


@dataclass(frozen=True)
class Recipe:
    """A consumer's arguments, but for its listeners and executor. It may hold a password."""

    store: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, store: object, *, wanted: LoadFilter, **settings: Any) -> Recipe | None:
        if not isinstance(store, str | os.PathLike):
            return None
        settings |= wanted_arguments(wanted)
        if not isinstance(settings["announcer"], str):
            settings["announcer"] = None
        if settings["cache_dir"] is not None:
            settings["cache_dir"] = _absolute(settings["cache_dir"])
        return cls(
            store if isinstance(store, str) and "://" in store else _absolute(store), settings
        )

    def __call__(self, version: int, state_tag: int | None = None) -> State:
        """A store that is published afresh can reuse a version, so the tag tells states apart."""
        dataset = repr((self.store, self.settings))
        state = _last_states.get(dataset)
        if state is None or (state.version, state.state_tag) != (version, state_tag):
            with self.consumer(version) as consumer:
                state = _last_states[dataset] = consumer.state
        if state_tag not in (None, state.state_tag):
            raise VersionError(
                f"the pickled state of version {version} is gone, as its store was published "
                "afresh; pickle the consumer's present state"
            )
        return state

    def __repr__(self) -> str:
        return "<Recipe>"

    def consumer(self, version: int | None, follow: bool = False) -> Consumer:
        from corrie.consumer.consumer import Consumer

        return Consumer(self.store, follow=follow, version=version, **self.settings)


def reduce_consumer(recipe: Recipe | None, version: int | None, follows: bool) -> tuple[Any, ...]:
    if recipe is None:
        raise UsageError("a consumer can be pickled only if its store is a path or a URL")
    return Recipe.consumer, (recipe, None if follows else version, follows)


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
