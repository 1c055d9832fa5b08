"""The window between the two levels: writers merge into one side while the other is saved.

One lock guards the switch, which happens only once the other side is empty. A writer switches when
enough rows wait and the saver when its timer fires; whichever comes second finds the other side
taken, and leaves it. Each filling of a side has a number, by which a caller waits for its save.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from corrie.stream.model.definitions import Part
from corrie.stream.model.partials import Claim, Hold, Once, Partials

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


class Window:
    def __init__(self, parts: Sequence[Part], save_rows: int, max_bytes: int) -> None:
        self._save_rows, self._max_bytes = save_rows, max_bytes
        self._changed = threading.Condition(threading.Lock())
        self._filling, self._draining = Side(parts), Side(parts)
        self._number = 1
        self._saved = 0
        self._wanted = 0
        self._is_closed = False

    @property
    def is_full(self) -> bool:
        return self._filling.size_bytes >= self._max_bytes

    @property
    def waiting(self) -> tuple[int, int]:
        """Rows and bytes."""
        sides = self._filling, self._draining
        return sum(side.rows for side in sides), sum(side.size_bytes for side in sides)

    def wait_for_room(self, timeout: float | None = None) -> bool:
        return not self.is_full or self._wait(lambda: not self.is_full, timeout)

    def put(
        self, partials: Partials, claim: Claim | None = None, outcome: Future[bool] | None = None
    ) -> bool:
        """False once closed. It never waits, so each writer may pass the bound by a batch."""
        with self._changed:
            if not self._is_closed:
                self._filling.add(partials, claim, outcome)
                if outcome is not None and not isinstance(claim, Hold):
                    self._wanted = self._number
                self._switch_if_due()
            return not self._is_closed

    def wait_until_saved(self, timeout: float | None) -> bool:
        """Hurries all that was put so far, and waits for it. False if it is still not saved."""
        with self._changed:
            number = self._wanted = self._number if self._filling else self._number - 1
            self._switch_if_due()
        self._wait(lambda: self._saved >= number, timeout)
        return self._saved >= number

    def wait_for_switch(self, deadline: float) -> None:
        self._wait(lambda: bool(self._draining), deadline - time.monotonic())

    def take(self) -> Side | None:
        """For the saver: the side to save, which stays as it is until `release`."""
        with self._changed:
            self._switch()
            return self._draining or None

    def release(self) -> None:
        with self._changed:
            self._draining.clear()
            self._saved = self._number - 1
            self._switch_if_due()
            self._changed.notify_all()

    def close(self) -> None:
        """Ends all waiting."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def abandon(self, error: Exception) -> None:
        """Once it is closed and nothing more is saved: tells those who still wait for a save."""
        self._draining.abandon(error)
        self._filling.abandon(error)

    def _wait(self, is_done: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._is_closed or is_done(), timeout)

    def _switch_if_due(self) -> None:
        if self._filling.rows >= self._save_rows or self.is_full or self._wanted == self._number:
            self._switch()

    def _switch(self) -> None:
        if self._filling and not self._draining:
            self._filling, self._draining = self._draining, self._filling
            self._number += 1
            self._changed.notify_all()
