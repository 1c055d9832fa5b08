"""Notices states that stay in memory long after they were replaced.

That is safe, since a state never changes. But it usually means that a record or a fixed table sits
in a cache or a global, where it serves old values and holds memory.
"""

from __future__ import annotations

import logging
import weakref
from dataclasses import dataclass

from corrie.engine.state import State
from corrie.runtime import env

log = logging.getLogger("corrie.consumer")


@dataclass
class _Replaced:
    version: int
    time: float
    is_reported: bool = False


class OldStates:
    def __init__(self, url: str, warn_after_seconds: float | None) -> None:
        self._url = url
        self._limit_seconds = warn_after_seconds
        self._alive: dict[weakref.ref[object], _Replaced] = {}

    def add(self, state: State) -> None:
        alive = self._alive
        reference: weakref.ref[object] = weakref.ref(state.data, lambda r: alive.pop(r, None))
        alive[reference] = _Replaced(state.version, env.monotonic())

    def versions(self) -> tuple[int, ...]:
        return tuple(sorted({old.version for old in self._alive.copy().values()}))

    def warn(self) -> None:
        if self._limit_seconds is None or not self._alive:
            return
        before = env.monotonic() - self._limit_seconds
        due = [o for o in self._alive.copy().values() if o.time <= before and not o.is_reported]
        for old in due:
            old.is_reported = True
        if due:
            log.warning(
                "version %d of %s%s is still in memory %g s after it was replaced; something "
                "holds a state, table or record of it. Keep consumer.table(...) instead, or a "
                "copy from corrie.to_object",
                due[0].version,
                self._url,
                f", like {len(due) - 1} more," if len(due) > 1 else "",
                self._limit_seconds,
            )
