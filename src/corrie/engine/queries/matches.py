"""The records that meet a query's conditions, found only as far as somebody asks."""

from __future__ import annotations

from corrie.engine.base.memory import Buffer
from corrie.engine.queries.candidates import Candidates, best_candidates
from corrie.engine.queries.conditions import Clause
from corrie.engine.queries.filtering import Filter
from corrie.engine.queries.filters import filter_of
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.schema.shapes import Struct

GROWTH = 8


class Matches:
    """A query shares them with its slices and orders. Any thread may ask."""

    _candidates: Candidates | None
    _progress: tuple[Buffer, int | None] = Buffer(), 0
    """The matches so far, and how many candidates were tested for them; None once all were."""

    def __init__(self, data: Dataset, root: Struct, clauses: tuple[Clause, ...]) -> None:
        self.data, self.root, self.clauses = data, root, clauses

    def candidates(self, *, is_binding: bool = True) -> Candidates | None:
        """None for all records. A choice stands, since a newer index would give another order."""
        if "_candidates" in (known := vars(self)):
            return self._candidates
        best = best_candidates(self.data, self.root, self.clauses)
        return known.setdefault("_candidates", best) if is_binding else best

    def new_filter(self) -> Filter:
        return filter_of(self.data, self.root, self.clauses)

    def first(self, limit: int | None) -> Buffer:
        """At least `limit` of them, unless there are fewer. It goes on where it last stopped."""
        found, tested = self._progress
        if tested is None or (limit is not None and ordinals.count(found) >= limit):
            return found
        test, candidates = self.new_filter(), self.candidates()
        while tested is not None:
            lacking = asked = None
            if limit is not None:
                if (lacking := limit - ordinals.count(found)) <= 0:
                    break
                asked = max(limit, GROWTH * tested)
            proposed = None if candidates is None else candidates.search(asked)
            more, tested = test.resume(proposed, tested, lacking)
            found = ordinals.concatenate([found, more]) if found.size else more
            has_ended = lacking is None or ordinals.count(more) < lacking
            if has_ended and (proposed is None or ordinals.count(proposed) != asked):
                tested = None
        self._progress = found, tested
        return found
