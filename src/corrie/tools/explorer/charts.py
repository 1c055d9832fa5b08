"""A rollup as a time chart: one measure, with a line for each of the largest groups."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import Logical, LogicalKind, Scalar
from corrie.tools.explorer.request import PageRequest
from corrie.tools.keys import key_texts

_NUMBERS = (FieldType.INT, FieldType.LONG, FieldType.FLOAT, FieldType.DOUBLE)
_MAX_LINES = 6
_BUCKETS = 120
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 944, 16, 332
_RING = "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0 -6 0"
"""A small circle for a bucket with no neighbour, which a line alone would not show."""


@dataclass(frozen=True)
class Line:
    name: str
    path: str
    """In SVG's notation. It breaks where buckets are missing."""
    last: str


def is_rollup(table: Table[Any]) -> bool:
    shapes = {member.name: member.shape for member in table.reader.shape.members}
    bucket = shapes.get("bucket")
    is_timed = isinstance(bucket, Logical) and bucket.kind is LogicalKind.DATETIME
    return is_timed and "bucket.micros" in table.schema.key and bool(_measures(table))


def chart(request: PageRequest) -> dict[str, Any]:
    table = request.table
    if not is_rollup(table):
        raise UsageError(f"{table.schema.name} is no rollup: its key has no time named bucket")
    measures = _measures(table)
    measure = request.query.get("measure") or measures[0]
    if measure not in measures:
        raise UsageError(f"{measure!r} is not a measure; choose from {', '.join(measures)}")
    buckets = max(2, request.number("buckets", _BUCKETS))
    times, series, group_count = _series(table, measure, request.query.get("q", ""), buckets)
    values = [value for points in series.values() for value in points.values()]
    ticks = _ticks(min([0, *values]), max([0, *values]))
    span = (times[-1] - times[0]).total_seconds() if len(times) > 1 else 0
    width = min((later - earlier for earlier, later in pairwise(times)), default=None)

    def x(time: datetime) -> float:
        share = (time - times[0]).total_seconds() / span if span else 0.5
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP), 1)

    def line(name: str, points: dict[datetime, float]) -> Line:
        moves = []
        for time in sorted(points):
            place = f"{x(time)} {y(points[time])}"
            if width and time - width in points:
                moves.append(f"L{place}")
            else:
                moves.append(f"M{place}{'' if width and time + width in points else _RING}")
        return Line(name, "".join(moves), _number(points[max(points)]))

    style = "%H:%M:%S" if span < 600 else "%H:%M" if span < 86_400 else "%b %d %H:%M"
    marked = times[:: max(1, len(times) // 6)]
    return {
        "table": table,
        "measures": measures,
        "measure": measure,
        "lines": [line(name, points) for name, points in series.items()],
        "group_count": group_count,
        "y_ticks": [(y(tick), _number(tick)) for tick in ticks],
        "x_ticks": [(x(time), time.strftime(style)) for time in marked],
    }


def _measures(table: Table[Any]) -> list[str]:
    return [
        member.name
        for member in table.reader.shape.members
        if isinstance(member.shape, Scalar)
        and member.shape.type in _NUMBERS
        and member.name not in table.schema.key
    ]


def _series(
    table: Table[Any], measure: str, sought: str, buckets: int
) -> tuple[list[datetime], dict[str, dict[datetime, float]], int]:
    """The newest buckets, the largest groups' values in them, and how many groups there are."""
    import pyarrow as pa
    import pyarrow.compute as pc

    by = [part.name for part in table.key_parts if part.name != "bucket"]
    rows = table.to_arrow([*by, "bucket", measure])
    times = pc.unique(rows["bucket"]).drop_null().sort()[-buckets:]
    if not len(times):
        return [], {}, 0
    rows = rows.filter(pc.greater_equal(rows["bucket"], times[0]))
    names = [_texts(rows[name]).fill_null("null") for name in by]
    group = pc.binary_join_element_wise(*names, " · ") if by else pa.repeat("all", len(rows))
    value = rows[measure].cast(pa.float64(), safe=False)
    rows = pa.table({"group": group, "time": rows["bucket"], "value": value})
    is_sought = pc.match_substring(rows["group"], sought, ignore_case=True)
    rows = rows.filter(pc.and_(is_sought, pc.is_finite(rows["value"])))
    totals = rows.group_by("group").aggregate([("value", "sum")])
    largest = totals.sort_by([("value_sum", "descending")])["group"][:_MAX_LINES]
    series: dict[str, dict[datetime, float]] = {name: {} for name in sorted(largest.to_pylist())}
    for row in rows.filter(pc.is_in(rows["group"], largest.combine_chunks())).to_pylist():
        series[row["group"]][row["time"]] = row["value"]
    return times.to_pylist(), series, len(totals)


def _texts(column: Any) -> Any:
    """Arrow would take the bytes of a UUID for UTF-8."""
    import pyarrow as pa

    if pa.types.is_primitive(column.type) or column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.string())
    values = column.to_pylist()
    return pa.array([None if it is None else key_texts(it)[0] for it in values], pa.string())


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers from at most `low` to at least `high`."""
    rough = high / 4 - low / 4 or 0.25
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _number(value: float) -> str:
    for suffix, step in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if 10 * step <= abs(value) < 1e13:
            return f"{value / step:.4g}{suffix}"
    return f"{value:,.4g}"
