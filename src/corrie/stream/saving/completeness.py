"""Which of a rollup's events each of its tables of buckets has.

A width that was added later, or left out for a while, has missed events. Merging its buckets would
give totals that are silently short, so its description says from when on it is complete.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime

from corrie.stream.databases.protocols import Snapshot
from corrie.stream.model.buckets import BEGINNING, EARLIEST, EPOCH, SECOND
from corrie.stream.model.covering import KeptBuckets
from corrie.stream.model.definitions import TRAILING_PREFIX
from corrie.stream.saving.catalog import Description


def read_descriptions(snapshot: Snapshot, texts: Mapping[str, str]) -> dict[str, Description]:
    """Parses the stored ones, and works out what release 0.1.0 did not store."""
    descriptions = {name: Description.parse(text) for name, text in texts.items()}
    rollups: dict[str, dict[str, Description]] = defaultdict(dict)
    unlabelled = set()
    for name, description in descriptions.items():
        if description.identity["kind"] == "rollup" and description.label is None:
            unlabelled.add(name)
            _label(name, description)
        if description.is_of_buckets:
            rollups[description.rollup_name(name)][name] = description
    for tables in rollups.values():
        if unlabelled & tables.keys():
            _infer_beginnings(snapshot, tables, unlabelled)
        mark_gaps(tables.values())
    return descriptions


def mark_gaps(tables: Collection[Description]) -> None:
    """Marks each of one rollup's tables that the newest save left out."""
    has_saves = all(it.last_save or it.newest_micros == BEGINNING for it in tables)

    def progress(table: Description) -> int:
        return table.last_save if has_saves else table.newest_micros

    leader = max(tables, key=progress)
    for table in tables:
        if progress(table) < progress(leader):
            table.newest_micros = max(table.newest_micros, leader.newest_micros)
            table.oldest_micros = min(table.oldest_micros, leader.oldest_micros)
            table.complete_from_micros, table.last_save = table.newest_micros + 1, leader.last_save


def kept_buckets(tables: Collection[Description]) -> KeptBuckets:
    firsts = {it.width: max(it.horizon_micros, it.complete_from_micros) for it in tables}
    oldest, newest = min(it.oldest_micros for it in tables), max(it.newest_micros for it in tables)
    return KeptBuckets(firsts, oldest, newest)


def bucket_range(snapshot: Snapshot, table: str) -> list[int]:
    """The first and the last bucket that has a row, or nothing."""
    times = map(datetime.fromisoformat, snapshot.bucket_range(table) or ())
    return [round((time - EPOCH).total_seconds()) * SECOND for time in times]


def _label(table: str, description: Description) -> None:
    description.label, description.outputs = "", list(description.measures)
    description.timezone, description.may_have_overflowed = description.identity["timezone"], True
    if description.identity["time"] and (width := re.search(r"\d+[a-z]$", table)):
        # A rollup's own name may end like a window's, but no window has a newest time.
        window = TRAILING_PREFIX + width[0]
        is_window = table.endswith(f"_{window}") and description.newest_micros == BEGINNING
        description.label = window if is_window else width[0]


def _infer_beginnings(
    snapshot: Snapshot, tables: Mapping[str, Description], unlabelled: Collection[str]
) -> None:
    """A table began late if another has a whole bucket that it lacks, and has not expired."""
    firsts = {name: found[0] for name in tables if (found := bucket_range(snapshot, name))}
    first_ends = [tables[name].width.after(first) for name, first in firsts.items()]
    has_all = any(it.horizon_micros == BEGINNING for it in tables.values())
    for name in firsts.keys() & unlabelled:
        table, first = tables[name], firsts[name]
        table.oldest_micros = min(firsts.values()) if has_all else EARLIEST
        if any(table.horizon_micros < end <= first for end in first_ends):
            table.complete_from_micros = table.width.after(first)
