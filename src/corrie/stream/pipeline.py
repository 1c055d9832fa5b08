"""`Pipeline`, the public interface of a `PipelineCore`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any, Literal, Self

from corrie.errors import UsageError
from corrie.runtime.durations import Duration
from corrie.schema.arrow.rows import is_arrow
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.stream.correcting import replace, replacement_of
from corrie.stream.kernels.intake import Intake
from corrie.stream.model.buckets import Moment
from corrie.stream.model.definitions import Records, Rollup
from corrie.stream.model.lookup_tables import TableLike, open_tables
from corrie.stream.model.partials import Chunk
from corrie.stream.model.plan import Plan
from corrie.stream.pipeline_core import PipelineCore
from corrie.stream.reporting import PipelineMetrics
from corrie.stream.settings import Settings, checked_timeout

_CHUNK_EVENTS = 8192


class Pipeline(Intake):
    """Rolls events up into a database and, with `publish`, a dataset.

    Any thread may add. docs/rollups.md describes each setting.
    """

    def __init__(
        self,
        rollups: Iterable[Rollup | Records],
        *,
        database: str | os.PathLike[str],
        publish: StoreLike | None = None,
        announcer: AnnouncerLike | None = None,
        save_rows: int = 5000,
        save_every: Duration = 1.0,
        publish_every: Duration = 1.0,
        max_bytes: int = 64 << 20,
        on_full: Literal["wait", "drop"] = "wait",
        keep_versions: int | None = 300,
        lookups: Mapping[str, TableLike] | None = None,
    ) -> None:
        settings = Settings.of(
            save_rows, save_every, publish_every, max_bytes, on_full, keep_versions
        )
        with ExitStack() as resources:
            plan = Plan(rollups, open_tables(lookups, resources))
            self._core = PipelineCore(plan, settings, resources, database, publish, announcer)
        super().__init__(self._core.event_buffer)

    def add_all(self, events: Iterable[object] | Any) -> None:
        """Takes any Arrow stream, or an iterable of dicts, objects or Arrow batches."""
        self._core.check_usable()
        for some in _streams_in(events, "add_all"):
            if is_arrow(some):
                self._core.add_arrow(some)
            else:
                self._core.event_buffer.add_each(some)

    def replace(
        self,
        start: Moment,
        end: Moment,
        events: Iterable[object] | Any,
        *,
        rollups: str | Iterable[str] | None = None,
    ) -> int:
        """Puts these events in the place of all from `start` to before `end`, in one transaction.

        It takes what `add_all` takes. It leaves out events of other times, and returns their count.
        """
        replacement = replacement_of(self._core.plan, start, end, rollups)
        chunks = (chunk for some in _streams_in(events, "replace") for chunk in _chunks_of(some))
        return replace(self._core, replacement, chunks)

    @property
    def version(self) -> int | None:
        """The newest version that this pipeline has announced, or has found in the store."""
        return self._core.version

    def flush(self, timeout: Duration | None = None) -> None:
        """Returns once all that was added is durable and announced."""
        self._core.flush(checked_timeout(timeout))

    def metrics(self) -> PipelineMetrics:
        return self._core.metrics()

    def close(self, timeout: Duration | None = None) -> None:
        """Flushes, and stops. What could not be saved within `timeout` is lost.

        If a signal interrupts it, saving goes on until the next `close` or the program's end.
        """
        self._core.close(checked_timeout(timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _streams_in(events: Any, call: str) -> Iterator[Any]:
    """Yields Arrow streams, or iterables of single events."""
    if is_arrow(events):
        yield events
        return
    if isinstance(events, dict | str | bytes) or not isinstance(events, Iterable):
        raise UsageError(
            f"{call} takes Arrow or an iterable of events, not a {type(events).__name__}; "
            + ("pass one event to add" if call == "add_all" else "put one event in a list")
        )
    rest = iter(events)
    first = list(islice(rest, 1))
    if any(map(is_arrow, first)):
        for table in chain(first, rest):
            yield from _streams_in(table, call)
    else:
        yield from (first, rest)


def _chunks_of(events: Any) -> Iterator[Chunk]:
    if is_arrow(events):
        yield Chunk(events)
        return
    # A chunk's events are copied one by one, as an iterator may yield one object again and again.
    rest = iter(events)
    for first in rest:
        yield Chunk(chain([first], islice(rest, _CHUNK_EVENTS)))


def core_of(pipeline: Pipeline) -> PipelineCore:
    """Gives `SourcePort` the core, without making it part of a pipeline's public interface."""
    return pipeline._core
