"""Chooses the stored buckets that hold exactly the events of a range of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corrie.stream.model.buckets import EARLIEST, Width, time_text


class Run(NamedTuple):
    """Consecutive buckets of one width, up to before `end`."""

    width: Width
    start: int
    end: int

    @property
    def buckets(self) -> int:
        return round((self.end - self.start) / self.width.micros)


@dataclass(frozen=True)
class KeptBuckets:
    """What the tables of one rollup hold. All times are in microseconds."""

    firsts: dict[Width, int]
    """For each width, the time from which it has all events."""
    oldest: int
    newest: int
    """No event lies outside these two, so a bucket may reach beyond a range there."""

    def cover(self, start: int, end: int) -> list[Run] | None:
        """The fewest buckets, or `None` if there are none that fit."""
        return self._cover(sorted(self.firsts, key=lambda it: -it.micros), start, end)

    def describe(self) -> str:
        def kept(width: Width, first: int) -> str:
            zone = "" if width.zone is None else f" in {width.zone.key}"
            since = f" from {time_text(width.rounded_up(first))}" if first > self.oldest else ""
            return f"{width.label}{zone}{since}"

        widths = sorted(self.firsts.items(), key=lambda it: it[0].micros)
        return f"it has buckets of {', '.join(kept(*it) for it in widths)}"

    def _cover(self, widths: Sequence[Width], start: int, end: int) -> list[Run] | None:
        if start >= end or end <= self.oldest or start > self.newest:
            return []
        if not widths:
            return None
        width, *finer = widths
        low = width.bucket_of(self.oldest) if start <= self.oldest else width.rounded_up(start)
        high = width.after(self.newest) if end > self.newest else width.bucket_of(end)
        if self.firsts[width] > max(self.oldest, EARLIEST):
            low = max(low, width.rounded_up(self.firsts[width]))
        options = []
        if low < high:
            before, after = self._cover(finer, start, low), self._cover(finer, high, end)
            if before is not None and after is not None:
                options.append([*before, Run(width, low, high), *after])
        # A width that the finer ones do not divide, as 2m does not 3m, may be a poor choice.
        if not options or any(width.micros % it.micros for it in finer):
            options += [it for it in [self._cover(finer, start, end)] if it is not None]
        return min(options, key=lambda runs: sum(run.buckets for run in runs), default=None)
