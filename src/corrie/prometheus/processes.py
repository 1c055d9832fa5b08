"""A collector for whatever has `metrics()`."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Protocol

from prometheus_client import core, registry

from corrie.errors import UsageError
from corrie.metrics import Metrics

_LABELS = ["name", "role", "store"]
_PIPELINE_COUNTERS = {
    "events": "Events saved, with the rejected ones",
    "rejected": "Events rejected",
    "skipped": "Values that a measure could not use",
    "missed": "Lookups that found no record",
    "dropped": "Events dropped because saving was behind",
    "late": "Events left out of an expired bucket, once for each width",
    "overflowed": "Events put in an overflow row, once for each width",
    "rows_saved": "Rows written to the database",
}
_PIPELINE_GAUGES = {
    "waiting_rows": "Rows that wait to be saved",
    "waiting_bytes": "Memory of the rows that wait to be saved",
}
_REPLICATOR_GAUGES = {
    "is_leader": "1 if this replicator writes, and 0 if it stands by",
    "lag_seconds": "Since the database was as the dataset is",
    "lag_bytes": "Log between the dataset's position and the database's",
    "lag_messages": "Offsets between the dataset's and the ends of its topics",
    "retained_bytes": "Log that the database keeps for the replicator",
}


class Measured(Protocol):
    def metrics(self) -> Metrics: ...


class Collector(registry.Collector):
    """Register one, with each thing to watch under a name: `Collector(movies=consumer)`.

    A scrape makes no call to a store. The collector holds only weak references.
    """

    def __init__(self, **watched: Measured) -> None:
        for name, each in watched.items():
            if not hasattr(each, "metrics"):
                raise UsageError(
                    f"{name} must be a Producer, a Consumer, a Pipeline or a Replicator, "
                    f"not {each!r:.60}"
                )
        self._watched = weakref.WeakValueDictionary(watched)

    def collect(self) -> Iterator[core.Metric]:
        gauge, counter = core.GaugeMetricFamily, core.CounterMetricFamily
        by_type = [*_LABELS, "type"]
        # A sample is a double, which cannot hold a version's 17 digits; a label can.
        version = core.InfoMetricFamily("corrie_version", "The version held", labels=_LABELS)
        age = gauge("corrie_age_seconds", "Since the version held was published", labels=_LABELS)
        successes = counter(
            "corrie_successes", "Cycles, refreshes or saves that worked", labels=_LABELS
        )
        failures = counter(
            "corrie_failures", "Cycles, refreshes or saves that failed", labels=_LABELS
        )
        in_a_row = gauge("corrie_consecutive_failures", "Failures in a row", labels=_LABELS)
        records = gauge("corrie_records", "Records held", labels=by_type)
        memory = gauge("corrie_memory_bytes", "Memory held, indexes included", labels=by_type)
        steps = core.SummaryMetricFamily(
            "corrie_step_seconds", "Time spent in each step", labels=[*_LABELS, "step"]
        )
        of_roles = {
            (role, figure): kind(f"corrie_{role}_{figure}", meaning, labels=_LABELS)
            for role, kind, figures in (
                ("pipeline", counter, _PIPELINE_COUNTERS),
                ("pipeline", gauge, _PIPELINE_GAUGES),
                ("replicator", gauge, _REPLICATOR_GAUGES),
            )
            for figure, meaning in figures.items()
        }
        for name, watched in list(self._watched.items()):
            metrics = watched.metrics()
            labels = [name, metrics.role, metrics.store]
            if metrics.version is not None:
                version.add_metric(labels, {"version": str(metrics.version)})
            if metrics.age_seconds is not None:
                age.add_metric(labels, metrics.age_seconds)
            successes.add_metric(labels, metrics.successes)
            failures.add_metric(labels, metrics.failures)
            in_a_row.add_metric(labels, metrics.consecutive_failures)
            for type_name, count in metrics.records.items():
                records.add_metric([*labels, type_name], count)
                memory.add_metric([*labels, type_name], metrics.bytes[type_name])
            for step, timing in metrics.durations.items():
                steps.add_metric([*labels, step], timing.count, timing.total_seconds)
            for (role, figure), family in of_roles.items():
                if role == metrics.role and (value := getattr(metrics, figure)) is not None:
                    family.add_metric(labels, value)
        yield from (version, age, successes, failures, in_a_row, records, memory, steps)
        yield from (family for family in of_roles.values() if family.samples)
