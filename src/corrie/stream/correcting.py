"""Corrects the past: aggregates the events of a range apart, and has one save swap them in."""

from __future__ import annotations

from collections.abc import Iterable

from corrie.errors import DataError, UsageError
from corrie.stream.ingest.worker import Worker
from corrie.stream.model.buckets import SECOND, Width, moment_of, time_text
from corrie.stream.model.definitions import Part, RollupPart
from corrie.stream.model.partials import Chunk, Replacement
from corrie.stream.model.plan import Plan
from corrie.stream.pipeline_core import PipelineCore
from corrie.stream.reporting import logger
from corrie.stream.settings import checked_names, error_context, suggestion


def replacement_of(
    plan: Plan, start: object, end: object, names: Iterable[str] | None
) -> Replacement:
    """Refuses a range that some part could never replace rightly."""
    with error_context("start"):
        start_micros = moment_of(start)
    with error_context("end"):
        if (end_micros := moment_of(end)) <= start_micros:
            raise UsageError("it must be after start")
    parts = {part.name: part for part in plan.parts}
    chosen = list(parts) if names is None else checked_names("rollups", names)
    for name in chosen or [""]:
        if name not in parts:
            raise UsageError(f"there is no rollup {name!r} to replace; {suggestion(name, parts)}")
        _check_range(parts[name], start_micros, end_micros)
    return Replacement(frozenset(chosen), start_micros, end_micros)


def replace(core: PipelineCore, replacement: Replacement, chunks: Iterable[Chunk]) -> int:
    """Returns, once the result is durable and announced, how many events lay outside the range."""
    core.flush(None)  # Or earlier events of the range could be saved after it.
    worker = _aggregated(core, replacement, chunks)
    partials = worker.partials
    if partials.rejected == partials.events > 0:
        reason = partials.rejects[0].reason
        raise DataError(f"every event was rejected, so nothing was replaced. The first: {reason}")
    outside = worker.outside(replacement)
    if outside == partials.events - partials.rejected > 0:
        logger.warning(
            "none of the %s events lies in the range, so it is now empty", f"{outside:,}"
        )
    core.submit(partials, replacement).result()
    core.flush(None)
    return outside


def reaches_range(core: PipelineCore, replacement: Replacement, chunks: Iterable[Chunk]) -> bool:
    """Whether any of the events would count in the range. It saves nothing."""
    return any(it.count for it in _aggregated(core, replacement, chunks).partials.contents)


def _aggregated(core: PipelineCore, replacement: Replacement, chunks: Iterable[Chunk]) -> Worker:
    worker = Worker(core.plan)
    worker.limit_to(replacement)
    for chunk in chunks:
        worker.fold_chunk(chunk, core.batches(chunk.events, chunk.is_untyped))
    return worker


def _check_range(part: Part, start: int, end: int) -> None:
    if part.time is None:
        raise UsageError(
            f"{part.name} has no time=, so the events of a range cannot be taken out of it; "
            "name the rollups to replace, and leave it out"
        )
    finest = part.widths[0] if isinstance(part, RollupPart) else Width("1s", SECOND)
    low, high = finest.bucket_of(start), finest.rounded_up(end)
    if (low, high) != (start, end):
        raise UsageError(
            f"{part.name} can replace only whole buckets of {finest.label}, such as from "
            f"{time_text(low)} to {time_text(high)}"
        )
