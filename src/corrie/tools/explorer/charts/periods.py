"""The time that a chart covers, and the time that each of its points does."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from corrie.errors import UsageError
from corrie.metrics import published_at
from corrie.runtime import env
from corrie.runtime.durations import seconds_in
from corrie.stream.model.buckets import DAY, Width, datetime_of, micros_of, moment_of
from corrie.tools.explorer.charts.rollups import BUCKET, Charted
from corrie.tools.explorer.request import PageRequest
from corrie.tools.keys import parse_time

RANGES = ("15m", "1h", "6h", "24h", "7d", "30d")
STEPS = ("10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d")

_DEFAULT_BUCKETS = 120
_MAX_BUCKETS = 2_000
_EARLIEST, _LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime
    """It is exclusive."""
    stored: tuple[datetime, datetime] | None
    """The start and end of the buckets in it that can be merged. `query` takes only whole ones."""
    step: timedelta
    merged_step: str | None
    """The label of `step`, if that is wider than the type's buckets."""
    now: datetime
    """For a page that is held at a version, when that was published."""
    is_cut: bool
    """It was to start earlier, but had too many buckets to draw."""
    has_earlier: bool
    has_later: bool


def period_of(request: PageRequest, charted: Charted) -> Period:
    """By default the newest buckets that have rows, however long ago they were."""
    query, then = request.query, request.version and published_at(request.state.tags)
    now = datetime.fromtimestamp(then or env.time(), UTC)
    times = request.remembered((_buckets, charted.type), lambda: _buckets(request.table))
    gaps = (later - earlier for earlier, later in pairwise(times))
    width = charted.width or min(gaps, default=timedelta(minutes=1))
    start, end = _time(request, "start"), _time(request, "end")
    if start is None and (text := query.get("range")) and text != "all":
        if (seconds := seconds_in(text)) is None:
            raise UsageError(f"range= takes all, or a span such as 1h or 7d, not {text!r}")
        end = end or now
        start = end - min(timedelta(seconds=seconds), end - _EARLIEST)
    inside = [
        it for it in times if (start is None or it + width > start) and (end is None or it < end)
    ]
    if start is None and query.get("range") != "all":
        inside = inside[-max(2, request.number("buckets", _DEFAULT_BUCKETS)) :]
    end = end or (inside[-1] + width if inside else max(now, (start or now) + width))
    start = min([*inside[:1], start or end - width])
    if start >= end:
        raise UsageError("the chart's start is not before its end")
    label = _merged_step(request, charted, end - start, len(inside))
    step = timedelta(seconds=seconds_in(label) or 0) if label else width
    if is_cut := label is None and len(inside) > _MAX_BUCKETS:
        start = inside[-_MAX_BUCKETS]
    elif label is not None:  # Or the first point would stand for only a part of its step.
        start = datetime_of(_width_of(label, charted).bucket_of(moment_of(start)))
    inside, stored = [it for it in times if start <= it < end], None
    if charted.can_merge and charted.width_label and inside:
        after = _width_of(charted.width_label, charted).after(moment_of(inside[-1]))
        stored = inside[0], datetime_of(after)
    has_earlier, has_later = (times[0] < start, times[-1] >= end) if times else (False, False)
    return Period(start, end, stored, step, label, now, is_cut, has_earlier, has_later)


def wider_steps(charted: Charted) -> list[str]:
    width = charted.width.total_seconds() if charted.can_merge and charted.width else None
    return [it for it in STEPS if width and (at := seconds_in(it) or 0) > width and not at % width]


def _merged_step(request: PageRequest, charted: Charted, span: timedelta, count: int) -> str | None:
    steps = wider_steps(charted)
    if asked := request.query.get("every"):
        if asked not in steps:
            choices = ", ".join(steps) or "nothing for this type"
            raise UsageError(f"every= takes {choices}, not {asked!r}")
        steps = steps[steps.index(asked) :]
    elif count <= _MAX_BUCKETS or not steps:
        return None
    few = (
        it
        for it in steps
        if min(count, span.total_seconds() / (seconds_in(it) or 1)) <= _MAX_BUCKETS
    )
    return next(few, steps[-1])


def _width_of(label: str, charted: Charted) -> Width:
    micros = micros_of(label)
    return Width(label, micros, None if micros % DAY else charted.zone)


def _buckets(table: Any) -> list[datetime]:
    times = table.to_arrow([BUCKET])[BUCKET].unique().drop_null().sort().to_pylist()
    return [it.replace(tzinfo=UTC) for it in times]


def _time(request: PageRequest, name: str) -> datetime | None:
    if not (text := request.query.get(name)):
        return None
    try:
        time = parse_time(text)
    except ValueError:
        raise UsageError(f"{name}= takes a time such as 2024-01-31T12:00, not {text!r}") from None
    return min(
        max(time if time.tzinfo else time.replace(tzinfo=UTC), _EARLIEST), _LATEST
    ).astimezone(UTC)
