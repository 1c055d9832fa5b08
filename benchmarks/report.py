"""Figures as Markdown tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.measuring import Figures


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1:
            return f"{_rounded(seconds * scale)} {unit}"
    return f"{_rounded(seconds * 1e9)} ns"


def megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:,.0f} MB"


def rate(count: int, figures: Figures, name: str) -> str:
    """Millions a second, by the median time and by the mean."""
    median, mean = figures[name], figures.get(f"{name}_mean")
    return _with_mean(lambda seconds: f"{count / seconds / 1e6:.2f}", median, mean)


@dataclass(frozen=True)
class Contest:
    """corrie's cost beside a peer's. `target` is the most that their ratio should be."""

    work: str
    ours: str
    peer: str
    theirs: str
    target: float | None = None
    show: Callable[[float], str] = duration

    def cells(self, figures: Figures) -> list[str]:
        """Means are in brackets. A target is for the ratio of the medians."""
        ours, our_mean = figures[self.ours], figures.get(f"{self.ours}_mean")
        shown = [self.work, _with_mean(self.show, ours, our_mean), self.peer]
        if self.theirs not in figures:
            return [*shown, "not run", "", ""]
        theirs, their_mean = figures[self.theirs], figures.get(f"{self.theirs}_mean")
        if our_mean is None:
            their_mean = None
        ratio, mean_ratio = ours / theirs, our_mean and our_mean / (their_mean or theirs)
        target = "" if self.target is None else f"{self.target:g}"
        if self.target is not None and ratio > self.target:
            target += " (missed)"
        ratios = _with_mean("{:.3g}".format, ratio, mean_ratio)
        return [*shown, _with_mean(self.show, theirs, their_mean), ratios, target]


def contests(rows: Iterable[Contest], figures: Figures) -> str:
    header = ["work", "corrie", "peer", "peer's", "ratio", "target"]
    return table(header, [row.cells(figures) for row in rows if row.ours in figures])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _with_mean(show: Callable[[float], str], median: float, mean: float | None) -> str:
    return show(median) if mean is None else f"{show(median)} ({show(mean)})"


def _rounded(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"
