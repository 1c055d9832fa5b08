"""Turns the rows of a rollup into Prometheus's metric families."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import core
from prometheus_client.utils import floatToGoString

from corrie.errors import UsageError
from corrie.stream.compiler.measures import Measures, Output
from corrie.stream.databases.protocols import Columns
from corrie.stream.kernels.kinds import Kinds
from corrie.stream.model.buckets import SECOND, moment_of

_OWN_LABELS = ("le", "window")


class Families:
    """A running total's counts and sums only grow. Everything about a window is a gauge."""

    def __init__(
        self, rollup: str, keys: Sequence[str], measures: Measures, is_total: bool
    ) -> None:
        prefix = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", rollup).lower()
        self._labels = {key: _plain(key) + "_" * (key in _OWN_LABELS) for key in keys}
        self._outputs = [it for it in measures.outputs if it.function != "top"]
        self._families = {
            it.name: core.Metric(
                f"{prefix}_{_plain(it.name)}".removesuffix("_total" * _is_counter(it, is_total)),
                f"{rollup}: {it.definition:.200}",
                _type_of(it, is_total),
            )
            for it in self._outputs
        }
        names = [it.name for it in self._families.values()]
        if len(set(names)) < len(names) or len(set(self._labels.values())) < len(keys):
            raise UsageError(f"{rollup} has names that are the same in Prometheus; use ASCII ones")
        self._edges = {it.name: _edges(it) for it in self._outputs if it.function == "histogram"}
        self._sums = {it.name: _sum_beside(it, measures) for it in self._outputs}

    def __iter__(self) -> Iterator[core.Metric]:
        return iter(self._families.values())

    @property
    def series_in_a_row(self) -> int:
        return len(self._outputs) + sum(len(edges) + 1 for edges in self._edges.values())

    def add(self, rows: Columns, kinds: Mapping[str, int], window: str | None) -> None:
        for values in zip(*rows.values(), strict=True):
            row = dict(zip(rows, values, strict=True))
            labels = {label: _label_value(row[key]) for key, label in self._labels.items()}
            labels |= {} if window is None else {"window": window}
            for name, family in self._families.items():
                if row[name] is None:
                    continue
                if name in self._edges:
                    self._add_histogram(family, name, row, labels)
                elif (value := _number(row[name], kinds[name])) is not None:
                    family.add_sample(
                        family.name + "_total" * (family.type == "counter"), labels, value
                    )

    def _add_histogram(
        self, family: core.Metric, name: str, row: Mapping[str, Any], labels: dict[str, str]
    ) -> None:
        counts = list(accumulate(json.loads(row[name])))
        is_histogram = family.type == "histogram"
        for edge, count in zip(self._edges[name], counts, strict=True):
            family.add_sample(family.name + "_bucket" * is_histogram, {**labels, "le": edge}, count)
        if is_histogram:
            family.add_sample(f"{family.name}_count", labels, counts[-1])
            if (total := self._sums[name]) is not None:
                family.add_sample(f"{family.name}_sum", labels, float(row[total] or 0))


def _is_counter(output: Output, is_total: bool) -> bool:
    return is_total and output.function in ("count", "sum")


def _type_of(output: Output, is_total: bool) -> str:
    if is_total and output.function == "histogram":
        return "histogram"
    return "counter" if _is_counter(output, is_total) else "gauge"


def _call_of(output: Output) -> ast.Call:
    call = ast.parse(output.definition, mode="eval").body
    assert isinstance(call, ast.Call)
    return call


def _edges(histogram: Output) -> list[str]:
    edges = ast.literal_eval(_call_of(histogram).args[1])
    return [floatToGoString(edge) for edge in (*edges, "inf")]  # type: ignore[no-untyped-call]


def _sum_beside(output: Output, measures: Measures) -> str | None:
    """The measure that sums the values which a histogram counts."""
    if output.function != "histogram":
        return None
    call = _call_of(output)
    wanted = ast.unparse(ast.Call(ast.Name("sum"), call.args[:1], call.keywords))
    return next((it.name for it in measures.outputs if it.definition == wanted), None)


def _number(value: Any, kinds: int) -> float | None:
    if kinds == Kinds.TIME:
        return moment_of(value) / SECOND
    return None if isinstance(value, str) and kinds != Kinds.DECIMAL else float(value)


def _label_value(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _plain(name: str) -> str:
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
