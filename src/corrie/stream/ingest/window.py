"""The window holds the partials that wait for a save. It is SkyWalking's pair of buffers.

Writers merge into the *filling* buffer while the *draining* one is saved. The two switch, under one
lock, only when the draining buffer is empty. A writer switches them when enough rows wait or a
caller waits for the save, and the save loop switches them on its timer. Each filling has a number,
by which a caller waits for its save.

Partials with a `SaveCondition` stay apart from the rest until the save, because only the
transaction can check the condition. A failed condition then discards only its own partials.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from corrie.stream.model.definitions import Part
from corrie.stream.model.partials import (
    IdempotencyKey,
    Partials,
    PartitionEpoch,
    Replacement,
    SaveCondition,
)

_CONDITION_BYTES = 4096
"""Empty partials take about this much. So tiny requests also count towards the memory limit."""


class WindowBuffer:
    """All that one save will write, and the receipts that wait for it."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.unconditional = Partials(parts)
        self.clear()

    def __bool__(self) -> bool:
        return bool(self.unconditional or self._waiters)

    @property
    def keys(self) -> list[IdempotencyKey]:
        return [
            condition
            for condition, _ in self._conditional.values()
            if isinstance(condition, IdempotencyKey)
        ]

    @property
    def epochs(self) -> list[PartitionEpoch]:
        """One for each source and epoch, whose advance spans all that it added to this buffer."""
        return [
            PartitionEpoch(partials.advances[condition.advance.source], condition.epoch)
            for condition, partials in self._conditional.values()
            if isinstance(condition, PartitionEpoch)
        ]

    @property
    def replacements(self) -> list[tuple[Replacement, Partials]]:
        return [
            (it, partials)
            for it, partials in self._conditional.values()
            if isinstance(it, Replacement)
        ]

    def add(
        self, partials: Partials, condition: SaveCondition | None, receipt: Future[bool] | None
    ) -> None:
        """Takes over `partials`. A repeated idempotency key adds nothing."""
        own, is_repeat = self.unconditional, False
        if condition is not None:
            if condition.identity in self._conditional:
                is_repeat = isinstance(condition, IdempotencyKey)
            else:
                self._conditional[condition.identity] = condition, Partials(self._parts)
                self.size_bytes += _CONDITION_BYTES
            own = self._conditional[condition.identity][1]
        if isinstance(condition, PartitionEpoch):
            partials.advances[condition.advance.source] = condition.advance
        if not is_repeat:
            rows, size_bytes = own.rows, own.size_bytes
            own.take_over(partials)
            self.rows += own.rows - rows
            self.size_bytes += own.size_bytes - size_bytes
        if receipt is not None:
            self._waiters.append((receipt, condition and condition.identity, is_repeat))

    def merged(self, refused: Collection[Hashable] = ()) -> Partials:
        """Leaves out replacements, and partials with these conditions. Do not change the result."""
        accepted = [
            partials
            for identity, (condition, partials) in self._conditional.items()
            if identity not in refused and not isinstance(condition, Replacement)
        ]
        present = [it for it in (self.unconditional, *accepted) if it.events]
        if len(present) == 1:
            return present[0]
        merged = Partials(self._parts)
        for partials in present:
            merged.add(partials)
        return merged

    def resolve_receipts(self, refused: Mapping[Hashable, Exception | None]) -> None:
        """A refusal with an exception is raised to whoever waits."""
        for receipt, identity, is_repeat in self._waiters:
            with suppress(InvalidStateError):
                if (error := refused.get(identity)) is not None:
                    receipt.set_exception(error)
                else:
                    receipt.set_result(not is_repeat and identity not in refused)

    def fail_receipts(self, error: Exception) -> None:
        for receipt, _, _ in self._waiters:
            with suppress(InvalidStateError):
                receipt.set_exception(error)

    def clear(self) -> None:
        self.unconditional.clear()
        self._conditional: dict[Hashable, tuple[SaveCondition, Partials]] = {}
        self._waiters: list[tuple[Future[bool], Hashable, bool]] = []
        self.rows = self.size_bytes = 0
        self.requests = 0
        """How many callers wait for its save, and can send nothing more until then."""


class Window:
    def __init__(
        self, parts: Sequence[Part], save_rows: int, max_bytes: int, on_switch: Callable[[], None]
    ) -> None:
        """`on_switch` wakes the save loop. It is called under the lock, so it must not block."""
        self._on_switch = on_switch
        self._save_rows, self._max_bytes = save_rows, max_bytes
        self._changed = threading.Condition(threading.Lock())
        self._filling, self._draining = WindowBuffer(parts), WindowBuffer(parts)
        self._number = 1
        self._saved = 0
        self._wanted = 0
        self._expected_requests = 1
        self._is_closed = False

    @property
    def is_full(self) -> bool:
        return self._filling.size_bytes >= self._max_bytes

    @property
    def waiting(self) -> tuple[int, int]:
        """The rows and the bytes that wait to be saved."""
        buffers = self._filling, self._draining
        return sum(buffer.rows for buffer in buffers), sum(buffer.size_bytes for buffer in buffers)

    def wait_for_room(self, timeout: float | None = None) -> bool:
        return not self.is_full or self._wait(lambda: not self.is_full, timeout)

    def put(
        self,
        partials: Partials,
        condition: SaveCondition | None = None,
        receipt: Future[bool] | None = None,
    ) -> bool:
        """Returns False once closed. It never waits, so a writer may exceed the limit a little."""
        with self._changed:
            if not self._is_closed:
                self._filling.add(partials, condition, receipt)
                if receipt is not None and not isinstance(condition, PartitionEpoch):
                    self._filling.requests += 1
                self._switch_if_due()
            return not self._is_closed

    def wait_until_saved(self, timeout: float | None) -> bool:
        """Starts a save of all that was put so far, and returns whether it finished in time."""
        with self._changed:
            number = self._wanted = self._number if self._filling else self._number - 1
            self._switch_if_due()
        self._wait(lambda: self._saved >= number, timeout)
        return self._saved >= number

    def switch(self) -> None:
        """Switches the buffers, unless nothing waits or a save is under way."""
        with self._changed:
            self._switch()

    def draining(self) -> WindowBuffer | None:
        """The buffer to save, which does not change until `release`."""
        with self._changed:
            return self._draining or None

    def stop_gathering(self) -> None:
        """From now on, one request is enough to start a save."""
        with self._changed:
            self._expected_requests = 1
            self._switch_if_due()

    def release(self) -> None:
        """Empties the draining buffer, which has been saved.

        Until `stop_gathering`, the next save also waits for those whom this one answers.
        """
        with self._changed:
            self._expected_requests = max(self._draining.requests + self._filling.requests, 1)
            self._draining.clear()
            self._saved = self._number - 1
            self._switch_if_due()
            self._changed.notify_all()

    def close(self) -> None:
        """Refuses further partials, and wakes every thread that waits."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def fail_receipts(self, error: Exception) -> None:
        """Fails the receipts that still wait. Call it after closing, once saving has ended."""
        self._draining.fail_receipts(error)
        self._filling.fail_receipts(error)

    def _wait(self, is_done: Callable[[], bool], timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._is_closed or is_done(), timeout)

    def _switch_if_due(self) -> None:
        is_asked_for = (
            self._wanted == self._number or self._filling.requests >= self._expected_requests
        )
        if is_asked_for or self._filling.rows >= self._save_rows or self.is_full:
            self._switch()

    def _switch(self) -> None:
        if self._filling and not self._draining:
            self._filling, self._draining = self._draining, self._filling
            self._number += 1
            self._on_switch()
            self._changed.notify_all()
