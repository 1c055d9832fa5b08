"""One side of the window: all that the next save will write, and who waits for it.

Work with a claim is kept apart until the save, because only the transaction can tell whether the
claim holds. So a repeated request or a lost partition costs nothing but its own partials.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from corrie.stream.compiler.parts import Part
from corrie.stream.partials import Claim, Hold, Once, Partials

_CLAIM_BYTES = 4096
"""About what empty partials weigh, so that many tiny requests fill the window too."""


class Side:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._unclaimed = Partials(parts)
        self.clear()

    def __bool__(self) -> bool:
        return bool(self._unclaimed or self._waiters)

    @property
    def keys(self) -> list[Once]:
        return [claim for claim, _ in self._claimed.values() if isinstance(claim, Once)]

    @property
    def holds(self) -> list[Hold]:
        """Each over the whole stretch that its source has read into this side."""
        return [
            Hold(partials.advances[claim.advance.source], claim.epoch)
            for claim, partials in self._claimed.values()
            if isinstance(claim, Hold)
        ]

    def add(self, partials: Partials, claim: Claim | None, outcome: Future[bool] | None) -> None:
        """Takes `partials` over."""
        own, is_repeat = self._unclaimed, False
        if claim is not None:
            if claim.identity in self._claimed:
                is_repeat = isinstance(claim, Once)
            else:
                self._claimed[claim.identity] = claim, Partials(self._parts)
                self.size_bytes += _CLAIM_BYTES
            own = self._claimed[claim.identity][1]
        if isinstance(claim, Hold):
            partials.advances[claim.advance.source] = claim.advance
        if not is_repeat:
            rows, size_bytes = own.rows, own.size_bytes
            own.take_over(partials)
            self.rows += own.rows - rows
            self.size_bytes += own.size_bytes - size_bytes
        if outcome is not None:
            self._waiters.append((outcome, claim and claim.identity, is_repeat))

    @property
    def advances(self) -> list[Hold]:
        """The moves that came without a claim. A source that is never taken is in epoch 0."""
        return [Hold(advance, 0) for advance in self._unclaimed.advances.values()]

    def merged(self, refused: Collection[Hashable] = ()) -> Partials:
        """All but the work with these claims, to be read only. The side stays as it is."""
        claimed = [it for identity, (_, it) in self._claimed.items() if identity not in refused]
        present = [it for it in (self._unclaimed, *claimed) if it.events]
        if len(present) == 1:
            return present[0]
        merged = Partials(self._parts)
        for partials in present:
            merged.add(partials)
        return merged

    def answer(self, refused: Collection[Hashable]) -> None:
        for outcome, identity, is_repeat in self._waiters:
            with suppress(InvalidStateError):
                outcome.set_result(not is_repeat and identity not in refused)

    def abandon(self, error: Exception) -> None:
        for outcome, _, _ in self._waiters:
            with suppress(InvalidStateError):
                outcome.set_exception(error)

    def clear(self) -> None:
        self._unclaimed.clear()
        self._claimed: dict[Hashable, tuple[Claim, Partials]] = {}
        self._waiters: list[tuple[Future[bool], Hashable, bool]] = []
        self.rows = self.size_bytes = 0
