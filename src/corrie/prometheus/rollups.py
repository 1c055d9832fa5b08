"""A collector for the rows of chosen rollups, with a bound on their series."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import core, registry

from corrie.engine.storage import ordinals
from corrie.errors import CorrieError, UsageError
from corrie.prometheus.families import Families
from corrie.stream.compiler.measures import Measures
from corrie.stream.kernels import codec
from corrie.stream.kernels.groups import Groups, select_all
from corrie.stream.kernels.kinds import Kinds
from corrie.stream.model.buckets import micros_of
from corrie.stream.model.definitions import TRAILING_PREFIX
from corrie.stream.pipeline import Pipeline
from corrie.stream.reading.regrouping import Regrouper
from corrie.stream.reading.sources import Source, SourceLike, functions_of, open_source
from corrie.stream.reading.stored import StoredRollup
from corrie.stream.reporting import Warnings
from corrie.stream.saving.results import Results
from corrie.stream.saving.totals import with_overflow
from corrie.stream.settings import checked_count, checked_names, error_context


class RollupCollector(registry.Collector):
    """Exposes running totals and trailing windows. Each scrape reads them from the source.

    docs/prometheus.md describes the metrics.
    """

    def __init__(
        self, source: SourceLike, rollups: str | Iterable[str], *, max_series: int = 10_000
    ) -> None:
        self._source, self._rollups = source, checked_names("rollups", rollups)
        self._max_series = checked_count("max_series", max_series)
        self._named: dict[str, set[tuple[Any, ...]]] = {}
        """The keys of each running total that have series. One that left would reset a counter."""
        self._lock, self._warnings = threading.Lock(), Warnings()
        if isinstance(source, Pipeline):  # Any other source may have no rollups yet.
            with error_context("rollups"), open_source(source) as opened:
                for name in self._rollups:
                    self._families(opened, name)

    def describe(self) -> list[core.Metric]:
        """Registering would otherwise read the source."""
        return []

    def collect(self) -> Iterator[core.Metric]:
        up = core.GaugeMetricFamily("corrie_rollup_up", "1 if it could be read", labels=["rollup"])
        merged = core.GaugeMetricFamily(
            "corrie_rollup_merged_rows", "Rows past max_series, which share one", labels=["rollup"]
        )
        for name in self._rollups:
            try:
                with self._lock, open_source(self._source) as opened:
                    families, count = self._families(opened, name)
            except CorrieError as error:
                self._warnings.warn(name, f"cannot expose {name} to Prometheus: {error}")
                up.add_metric([name], 0)
            else:
                yield from families
                up.add_metric([name], 1)
                merged.add_metric([name], count)
        yield from (up, merged)

    def _families(self, source: Source, name: str) -> tuple[Families, int]:
        """Also returns how many rows had no room."""
        rollup = source.rollup(name)
        measures, tables = rollup.measures(None, functions_of(self._source, name)), _tables(rollup)
        families, merged = Families(name, rollup.keys, measures, not rollup.widths), 0
        reader = Regrouper(source, rollup, measures, rollup.keys, None)
        # There is an overflow row for each combination of the boolean keys.
        overflows = 2 ** sum(reader.types.kinds.get(it) == Kinds.BOOL for it in rollup.keys)
        rows = self._max_series // (len(tables) * max(families.series_in_a_row, 1))
        if rows < overflows:
            raise UsageError(f"max_series={self._max_series} has no room for a row of {name}")
        for table, window in tables.items():
            groups, results = (
                Groups(measures.accumulators),
                Results(table, measures, micros_of(window) if window else 0),
            )
            reader.merge(groups, table)
            columns = _columns(groups, rollup, results, reader)
            named = set() if window else self._named.setdefault(table, set())
            excess = _excess(columns, rollup, measures, named, rows - overflows)
            if excess and rollup.keys:
                groups = with_overflow(groups, ordinals.of(excess))
                columns, merged = _columns(groups, rollup, results, reader), merged + len(excess)
            families.add(columns, reader.types.kinds, window)
        return families, merged


def _tables(rollup: StoredRollup) -> dict[str, str | None]:
    """The tables to expose, each with its window's span."""
    if not rollup.widths:
        return {rollup.name: None}
    tables: dict[str, str | None] = {
        name: (it.label or "").removeprefix(TRAILING_PREFIX)
        for name, it in rollup.tables.items()
        if it.is_trailing and it.last_save in (0, rollup.current.last_save)
    }
    if not tables:
        raise UsageError(
            f"{rollup.name} has only buckets, and Prometheus keeps its own history; give it "
            'last=["5m"] for gauges, or add a rollup without time= for counters'
        )
    return tables


def _columns(
    groups: Groups, rollup: StoredRollup, results: Results, reader: Regrouper
) -> dict[str, list[Any]]:
    everything = select_all(groups)
    keys = zip(rollup.keys, codec.keys_of(groups, everything, len(rollup.keys)), strict=True)
    return dict(keys) | results.columns(groups, everything, reader.types)


def _excess(
    columns: dict[str, list[Any]],
    rollup: StoredRollup,
    measures: Measures,
    named: set[tuple[Any, ...]],
    most: int,
) -> list[int]:
    """Fills `named` with the busiest keys, and returns the positions of the rows that it lacks."""
    keys = list(zip(*(columns[name] for name in rollup.keys), strict=True))
    counts = next((columns[it.name] for it in measures.outputs if it.function == "count"), None)
    waiting = [at for at, key in enumerate(keys) if key not in named]
    waiting.sort(key=lambda at: (-(counts[at] or 0) if counts else 0, keys[at]))
    room = max(most - len(named), 0)
    named.update(keys[at] for at in waiting[:room])
    return sorted(waiting[room:])
