"""Clocks, memory gauges, and fresh processes to run them in."""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

Figures: TypeAlias = dict[str, float]
"""Seconds or bytes, by name."""

SPAWN = multiprocessing.get_context("spawn")
ROUNDS = 5
LONG_ROUNDS = 3
"""For work that takes some rival many seconds."""


def in_fresh_process(probe: Callable[..., Figures], *arguments: Any) -> Figures:
    with ProcessPoolExecutor(1, mp_context=SPAWN) as pool:
        return pool.submit(probe, *arguments).result()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result  # Freeing it is not part of the work.
    return elapsed


def summary(name: str, times: Sequence[float]) -> Figures:
    """The median under `name`, and the mean beside it."""
    return {name: statistics.median(times), f"{name}_mean": statistics.fmean(times)}


def medians(rivals: dict[str, Callable[[], object]], rounds: int = ROUNDS) -> Figures:
    """A `summary` of each. They take turns, so that a slow spell of the machine falls on all."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            times[name].append(seconds(work))
    figures: Figures = {}
    for name, found in times.items():
        figures |= summary(name, found)
    return figures


def rss_bytes() -> int:
    return _kilobytes("/proc/self/status", "VmRSS:")


def pss_bytes(pid: int | None) -> int:
    return _kilobytes(f"/proc/{pid}/smaps_rollup", "Pss:")


def watch_peak() -> Callable[[], int]:
    """Returns a gauge of how far this process's memory has risen above its present level."""
    Path("/proc/self/clear_refs").write_text("5")
    start = rss_bytes()
    return lambda: _kilobytes("/proc/self/status", "VmHWM:") - start


def _kilobytes(path: str, label: str) -> int:
    line = next(line for line in Path(path).read_text().splitlines() if line.startswith(label))
    return 1024 * int(line.split()[1])
