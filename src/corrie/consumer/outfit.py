"""What a consumer's states get before anyone sees them, and what building them may use."""

from __future__ import annotations

from dataclasses import dataclass, replace

from corrie.consumer.indexes import Declared, build_declared
from corrie.consumer.pickling import Recipe
from corrie.engine.base.resources import Resources
from corrie.engine.state import State


@dataclass(frozen=True)
class Outfit:
    resources: Resources
    indexes: Declared
    recipe: Recipe | None

    def put_on(self, state: State, *, build_indexes: bool = False) -> State:
        """Later states inherit the indexes, for as long as the schemas stay the same."""
        if state.recipe is not self.recipe:
            state = replace(state, recipe=self.recipe)
        if build_indexes:
            build_declared(state, self.indexes)
        return state
