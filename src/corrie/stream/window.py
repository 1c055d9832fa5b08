"""The window between the two levels: writers merge into one side while the other is saved.

One lock guards the switch, which happens only once the other side is empty. A writer switches when
enough rows wait and the saver when its timer fires; whichever comes second finds the other side
taken, and leaves it. Each filling of a side has a number, by which a caller waits for its save.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from corrie.stream.compiler.parts import Part
from corrie.stream.partials import Claim, Hold, Partials
from corrie.stream.side import Side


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
