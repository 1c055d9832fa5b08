"""How long to wait before trying again."""

from __future__ import annotations

from corrie.runtime import env


class Backoff:
    """The wait doubles with each failure. It is partly random, to spread a fleet's retries."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first_seconds = first_seconds
        self._longest_seconds = longest_seconds
        self._seconds = 0.0

    def after_failure(self) -> float:
        """Between half of the present limit and all of it."""
        self._seconds = min(2 * self._seconds or self._first_seconds, self._longest_seconds)
        return env.uniform(self._seconds / 2, self._seconds)

    def reset(self) -> None:
        self._seconds = 0.0
