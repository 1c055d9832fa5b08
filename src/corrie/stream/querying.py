"""`query`, which answers from a rollup's stored sketches for any range and grouping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.engine.storage.ordinals import concatenate
from corrie.errors import UsageError
from corrie.runtime.durations import Duration
from corrie.stream.compiler.measures import Measures
from corrie.stream.databases.protocols import Columns
from corrie.stream.kernels import codec
from corrie.stream.kernels.groups import Groups, select_all, split_by_bucket
from corrie.stream.kernels.kinds import Kinds
from corrie.stream.model.buckets import Moment
from corrie.stream.reading.key_filter import Where
from corrie.stream.reading.ranges import TimeRange
from corrie.stream.reading.regrouping import Regrouper
from corrie.stream.reading.sources import SourceLike, functions_of, open_source
from corrie.stream.reading.stored import Functions, StoredRollup
from corrie.stream.reporting import logger
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.results import Results
from corrie.stream.saving.tables import TableSpec
from corrie.stream.settings import checked_names, error_context, suggestion


def query(
    source: SourceLike,
    rollup: str,
    *,
    start: Moment | None = None,
    end: Moment | None = None,
    by: str | Sequence[str] = (),
    where: Where = None,
    every: Duration | None = None,
    measures: str | Sequence[str] | None = None,
    functions: Functions | None = None,
) -> Any:
    """A `pyarrow.Table` of the rollup's measures, with a row for each group and step of time.

    docs/rollup-queries.md describes each argument.
    """
    with open_source(source) as opened:
        stored = opened.rollup(rollup)
        keys = _checked_keys(stored, by)
        names = None if measures is None else checked_names("measures", measures)
        compiled = stored.measures(names, {**functions_of(source, rollup), **(functions or {})})
        regrouper = Regrouper(opened, stored, compiled, keys, where)
        groups, times = Groups(compiled.accumulators), None
        if stored.widths:
            times = TimeRange(stored, start, end, every)
            for run in times.runs:
                regrouper.merge(groups, stored.widths[run.width], run, times.step)
        elif (start, end, every) == (None, None, None):
            regrouper.merge(groups, rollup)
        else:
            raise UsageError(f"{rollup} is a running total, so it takes no start, end or every")
    if not keys and every is None:
        codec.load(groups, [()], False, [], [])  # As in SQL, no events still give one row.
    if regrouper.has_met_overflow:
        logger.warning(
            "%s has an overflow row in this range, so a group may lack some of its events; "
            "raise its max_groups",
            rollup,
        )
    runs = [] if times is None else times.runs
    notes = {
        "buckets": ", ".join(f"{run.buckets} of {run.width.label}" for run in runs),
        "overflowed": str(regrouper.has_met_overflow).lower(),
    }
    table = _as_arrow(rollup, groups, keys, compiled, times, regrouper.types)
    return table.replace_schema_metadata(notes)


def _as_arrow(
    name: str,
    groups: Groups,
    keys: list[str],
    measures: Measures,
    times: TimeRange | None,
    types: Description,
) -> Any:
    # These imports are late because they load pyarrow, which is slow.
    import pyarrow as pa

    from corrie.stream.publishing.dataset_rows import arrow_rows, arrow_schema

    has_steps = times is not None and times.step is not None
    parts: list[Columns] = []
    for span, selection in _by_span(groups, times).items():
        columns: dict[str, Any] = dict(
            zip(keys, codec.keys_of(groups, selection, len(keys)), strict=True)
        )
        if has_steps:
            columns["bucket"] = codec.buckets_of(groups, selection)
        parts.append(columns | Results(name, measures, span).columns(groups, selection, types))
    kinds = {key: types.kinds.get(key) or Kinds.TEXT for key in keys}
    spec = TableSpec.of(name, kinds | {"bucket": Kinds.TIME} if has_steps else kinds, measures)
    schema = arrow_schema(spec, types)
    table = pa.Table.from_batches([arrow_rows(schema, it) for it in parts], schema)
    order = ["bucket"] * has_steps + keys
    return table.sort_by([(it, "ascending") for it in order]) if len(table) > 1 else table


def _by_span(groups: Groups, times: TimeRange | None) -> dict[int, Buffer]:
    """Selects the rows that stand for each length of time. The range may cut two steps short."""
    if times is None:
        return {0: select_all(groups)}
    found: dict[int, list[Buffer]] = {}
    for bucket, selection in split_by_bucket(groups, select_all(groups)).items():
        found.setdefault(times.span_of(bucket), []).append(selection)
    return {span: concatenate(selections) for span, selections in found.items()}


def _checked_keys(rollup: StoredRollup, by: object) -> list[str]:
    keys = checked_names("by", by)
    with error_context("by"):
        for key in keys:
            if key not in rollup.keys:
                hint = suggestion(key, rollup.keys) if rollup.keys else "it has none"
                raise UsageError(f"{key} is not one of the by fields of {rollup.name}; {hint}")
    return keys
