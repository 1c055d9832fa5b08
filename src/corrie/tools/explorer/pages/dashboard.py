"""A rollup's dashboard: one measure over time, with a line for each of the largest groups."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from corrie.errors import UsageError
from corrie.tools.explorer.charts.lines import Groups, Line, largest_first
from corrie.tools.explorer.charts.periods import RANGES, Period, period_of, wider_steps
from corrie.tools.explorer.charts.rollups import Charted, charted_types
from corrie.tools.explorer.request import PageRequest

_PAGE_LINES = 8
_MAX_CHOICES = 500
_GAP_STEPS = 1.5
"""A day in a time zone may have 25 hours."""


def chart(request: PageRequest) -> dict[str, Any]:
    query, name = request.query, request.table.schema.name
    all_charted = charted_types(request.state)
    if (charted := all_charted.get(name)) is None:
        raise UsageError(
            f"{name} is no rollup: it needs a number, and a time named bucket in its key"
        )
    measure = query.get("measure") or charted.measures[0]
    if measure not in charted.measures:
        raise UsageError(f"{measure!r} is not a measure; choose from {', '.join(charted.measures)}")
    by, picked = _grouping(request, charted), _picked(request, charted)
    sought, period = query.get("q", ""), period_of(request, charted)
    groups = Groups(request.state, charted, period, measure, picked)
    try:
        series, problem = groups.series(by), None
    except UsageError as error:
        by = [*charted.keys]
        period = replace(period, merged_step=None, step=charted.width or period.step)
        groups = Groups(request.state, charted, period, measure, picked)
        series, problem = groups.series(by), str(error)
    names = largest_first(series, sought)
    paging = request.paging(len(names), _PAGE_LINES)
    lines = groups.lines(series, paging.of(names), by)
    newest = max((max(it.points) for it in lines), default=period.now)
    return {
        "charted": charted,
        "widths": sorted(
            (it for it in all_charted.values() if it.rollup == charted.rollup and it.width),
            key=lambda it: it.width or timedelta(),
        ),
        "measure": measure,
        "problem": problem,
        "has_overflow": groups.has_overflow,
        "by": by,
        "picked": picked,
        "choices": {
            key: (_choices(values, sought), len(values)) for key, values in groups.values.items()
        },
        "ranges": RANGES,
        "steps": wider_steps(charted),
        "period": period,
        "moves": list(_moves(request, period)),
        "paging": paging,
        "legend": [(it, max(it.points), _is_old(max(it.points), newest, period)) for it in lines],
        "figure": {
            "range": [_plain(period.start), _plain(period.end)],
            "lines": [_drawn(it, period.step) for it in lines],
        },
    }


def _grouping(request: PageRequest, charted: Charted) -> list[str]:
    """A form always sends a blank `by=`, so that no key at all differs from the default."""
    asked = request.query.getlist("by")
    if unknown := set(asked) - {"", *charted.keys}:
        raise UsageError(f"by= takes {', '.join(charted.keys)}, not {unknown.pop()!r}")
    return [it for it in charted.keys if it in asked or not (asked and charted.can_merge)]


def _picked(request: PageRequest, charted: Charted) -> dict[str, list[str]]:
    asked = {key: filter(None, request.query.getlist(f"only.{key}")) for key in charted.keys}
    return {key: texts for key, given in asked.items() if (texts := [*dict.fromkeys(given)])}


def _choices(values: dict[str, Any], sought: str) -> list[str]:
    """If there are too many to offer, those that contain the sought text come first."""
    ordered = sorted(values, key=lambda it: sought.casefold() not in it.casefold())
    return sorted(islice(ordered, _MAX_CHOICES))


def _moves(request: PageRequest, period: Period) -> Iterator[tuple[str, str]]:
    span = period.end - period.start
    for text, shift, leads_somewhere in (
        ("Earlier", -1, period.has_earlier),
        ("Later", 1, period.has_later),
    ):
        if leads_somewhere:
            with suppress(OverflowError):
                start, end = (_plain(it + shift * span) for it in (period.start, period.end))
                yield text, request.link_with(start=start, end=end, range=None, page=None)


def _is_old(bucket: datetime, newest: datetime, period: Period) -> bool:
    return bucket < newest or period.now - bucket > 2 * period.step


def _drawn(line: Line, step: timedelta) -> dict[str, Any]:
    """A null breaks the line. Values travel as text, which JavaScript cannot round."""
    times: list[str] = []
    values: list[str | None] = []
    previous = None
    for time, value in line.points.items():
        if previous is not None and time - previous > _GAP_STEPS * step:
            times.append(_plain(previous + step))
            values.append(None)
        times.append(_plain(previous := time))
        values.append(str(value))
    return {"name": line.name, "times": times, "values": values}


def _plain(time: datetime) -> str:
    return time.replace(tzinfo=None).isoformat(timespec="seconds")
