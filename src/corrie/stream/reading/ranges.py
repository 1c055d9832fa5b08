"""Turns a query's range and step into the runs of stored buckets to merge."""

from __future__ import annotations

from dataclasses import replace

from corrie.errors import UsageError
from corrie.stream.model.buckets import (
    DAY,
    EARLIEST,
    Width,
    label_of,
    micros_of,
    moment_of,
    time_text,
    zone_of,
)
from corrie.stream.model.covering import KeptBuckets, Run
from corrie.stream.reading.stored import StoredRollup
from corrie.stream.settings import error_context


class TimeRange:
    """All times are in microseconds."""

    def __init__(self, rollup: StoredRollup, start: object, end: object, every: object) -> None:
        self._name, kept = rollup.name, rollup.kept
        self.step = None if every is None else _step_of(rollup, every)
        finest = next(iter(rollup.widths))
        is_empty = kept.oldest > kept.newest
        with error_context("start"):
            self.start = 0 if start is None else moment_of(start)
        with error_context("end"):
            self.end = 0 if end is None else moment_of(end)
            if None not in (start, end) and self.end <= self.start:
                raise UsageError("it must be after start")
        if end is None and not is_empty:
            self.end = finest.after(kept.newest)
        usable = kept
        if self.step is not None and not is_empty:
            first = max(kept.oldest, min(kept.firsts.values())) if start is None else self.start
            usable = self._fitting(
                kept, self.step, max(first, kept.oldest), min(self.end, kept.newest)
            )
        if start is None and not is_empty:
            self.start = min(
                _first_whole(it, at, kept.oldest, finest) for it, at in usable.firsts.items()
            )
            if end is not None and self.end <= self.start:
                # Any events before the end have expired, so this is refused below.
                self.start = finest.bucket_of(kept.oldest)
        runs = usable.cover(self.start, self.end)
        if runs is None:
            raise self._refusal(usable)
        self.runs: list[Run] = runs

    def span_of(self, bucket: int) -> int:
        """How much time a row of the result stands for. A whole day counts as 24 hours."""
        if self.step is None:
            return max(self.end - self.start, 1)
        after = self.step.after(bucket)
        if self.start <= bucket and after <= self.end:
            return self.step.micros
        return max(min(after, self.end) - max(bucket, self.start), 1)

    def _fitting(self, kept: KeptBuckets, step: Width, start: int, end: int) -> KeptBuckets:
        """Leaves out the widths whose buckets would straddle two steps."""
        edges = [step.micros]
        if step.zone is not None:
            edges = [step.bucket_of(start)]
            while edges[-1] <= end:
                edges.append(step.after(edges[-1]))
        firsts = {
            width: first
            for width, first in kept.firsts.items()
            if (
                all(edge % width.micros == 0 for edge in edges)
                if width.zone is None
                else width.zone == step.zone and step.micros % width.micros == 0
            )
        }
        if not firsts:
            raise UsageError(
                f"every: {self._name} cannot be cut into steps of {step.label}; {kept.describe()}"
            )
        return replace(kept, firsts=firsts)

    def _refusal(self, kept: KeptBuckets) -> UsageError:
        problem = (
            f"{self._name} cannot cover exactly {time_text(self.start)} to {time_text(self.end)}: "
            f"{kept.describe()}"
        )
        for width in sorted(kept.firsts, key=lambda it: it.micros):
            start = max(width.bucket_of(self.start), EARLIEST)
            for end in (self.end, width.rounded_up(self.end)):
                if kept.cover(start, end) is not None:
                    return UsageError(f"{problem}; ask for {time_text(start)} to {time_text(end)}")
        return UsageError(problem)


def _step_of(rollup: StoredRollup, every: object) -> Width:
    with error_context("every"):
        label = label_of(every)
    zones = (it.timezone for it in (rollup.current, *rollup.tables.values()) if it.timezone)
    zone = None if micros_of(label) % DAY else next(zones, None)
    return Width(label, micros_of(label), None if zone is None else zone_of(zone))


def _first_whole(width: Width, first: int, oldest: int, finest: Width) -> int:
    """The earliest start from which this width has every event."""
    return finest.bucket_of(oldest) if first <= oldest else width.rounded_up(first)
