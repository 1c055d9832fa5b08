"""A line for each group: from the stored rows, or from `query` where rows have to be merged.

Nothing here combines finished values, since a sum or a mean of percentiles is no percentile.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.stream import query
from corrie.stream.kernels.groups import OVERFLOW_INTEGER, OVERFLOW_TEXT
from corrie.tools.explorer.charts.periods import Period
from corrie.tools.explorer.charts.rollups import BUCKET, Charted
from corrie.tools.explorer.texts import value_text

_SEPARATOR = "\N{MIDDLE DOT}"


@dataclass(frozen=True)
class Line:
    name: str
    points: dict[datetime, float | Decimal]
    """In order of time."""
    overall: float | Decimal | None
    """The measure over the whole period, if rows can be merged."""


class Groups:
    """The rows of a period, of the groups that were picked."""

    def __init__(
        self,
        state: State,
        charted: Charted,
        period: Period,
        measure: str,
        picked: Mapping[str, Sequence[str]],
    ) -> None:
        """`picked` has the texts of the values to keep, for some of the keys."""
        self._state, self._charted, self._period, self._measure = state, charted, period, measure
        inside = state[charted.type].where(bucket__gte=period.start, bucket__lt=period.end)
        rows = inside.to_arrow([*charted.keys, BUCKET, measure])
        self.values = {
            key: {_text(it): it for it in _distinct(rows[key]).to_pylist()} for key in charted.keys
        }
        """For each key, the values that it has in the period, by their text."""
        self._where = {
            key: [self.values[key][it] for it in texts if it in self.values[key]]
            for key, texts in picked.items()
        }
        for key, texts in picked.items():
            rows = rows.filter(pc.is_in(_texts(rows[key]), pa.array(texts, pa.string())))
        self._rows = rows

    @property
    def has_overflow(self) -> bool:
        return any(OVERFLOW_TEXT in texts for texts in self.values.values())

    def series(self, by: Sequence[str]) -> Any:
        """A table of `group`, `time` and `value`, and then the keys in `by`."""
        rows, period, charted = self._rows, self._period, self._charted
        if len(rows) and (period.merged_step or len(by) < len(charted.keys)):
            rows = self._merged(by, self._where, period.merged_step or charted.width_label)
        values = _numbers(rows[self._measure])
        columns = [_names(rows, by), rows[BUCKET], values, *(rows[it] for it in by)]
        found = pa.table(columns, ["group", "time", "value", *map(str, range(len(by)))])
        return found.filter(pc.is_finite(values.cast(pa.float64(), False)))

    def lines(self, series: Any, names: Sequence[str], by: Sequence[str]) -> list[Line]:
        series = series.filter(pc.is_in(series["group"], pa.array(names, pa.string())))
        points: dict[str, dict[datetime, Any]] = {name: {} for name in sorted(names)}
        for row in series.select(["group", "time", "value"]).sort_by("time").to_pylist():
            points[row["group"]][row["time"].replace(tzinfo=UTC)] = row["value"]
        overall = self._overall(series, by) if names and self._period.stored else {}
        return [Line(name, it, overall.get(name)) for name, it in points.items()]

    def _overall(self, series: Any, by: Sequence[str]) -> dict[str, float]:
        shown = {key: series[str(at)].unique().to_pylist() for at, key in enumerate(by)}
        try:
            rows = self._merged(by, self._where | shown, None)
        except UsageError:  # As for a user's own measure. The lines need not go with it.
            return {}
        values = rows[self._measure].to_pylist()
        return dict(zip(_names(rows, by).to_pylist(), values, strict=True))

    def _merged(self, by: Sequence[str], where: Mapping[str, Any], every: str | None) -> Any:
        assert self._period.stored is not None
        return query(
            self._state,
            self._charted.rollup,
            start=self._period.stored[0],
            end=self._period.stored[1],
            by=by,
            where=where,
            every=every,
            measures=[self._measure],
        )


def largest_first(series: Any, sought: str) -> list[str]:
    """The names of the groups that contain a text."""
    series = series.filter(pc.match_substring(series["group"], sought, ignore_case=True))
    sizes = pa.table({"group": series["group"], "size": series["value"].cast(pa.float64(), False)})
    totals = sizes.group_by("group").aggregate([("size", "sum")])
    ranked = totals.sort_by([("size_sum", "descending"), ("group", "ascending")])
    return list(ranked["group"].to_pylist())


def _numbers(column: Any) -> Any:
    """By way of text, a Float32 keeps its few digits. A decimal that Arrow cannot hold is text."""
    if pa.types.is_float32(column.type) or column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.string()).cast(pa.float64())
    return column


def _names(rows: Any, by: Sequence[str]) -> Any:
    if not by:
        return pa.repeat("all", len(rows))
    return pc.binary_join_element_wise(*(_texts(rows[it]) for it in by), f" {_SEPARATOR} ")


def _texts(column: Any) -> Any:
    values = _distinct(column)
    positions = pc.index_in(_storage(column), _storage(values))
    return pa.array(map(_text, values.to_pylist()), pa.string()).take(positions)


def _distinct(column: Any) -> Any:
    values = _storage(column).unique()
    return column.type.wrap_array(values) if _is_extension(column) else values


def _storage(column: Any) -> Any:
    """Arrow cannot hash a UUID as such."""
    return column.cast(column.type.storage_type) if _is_extension(column) else column


def _is_extension(column: Any) -> bool:
    return isinstance(column.type, pa.BaseExtensionType)


def _text(value: object) -> str:
    """Text is quoted as in JSON if two groups could look alike, or a form could not send it."""
    if not isinstance(value, str):
        return OVERFLOW_TEXT if value == OVERFLOW_INTEGER else value_text(value)
    is_plain = value.isprintable() and value == value.strip(' "') and _SEPARATOR not in value
    if is_plain and value not in ("", "null"):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())
