"""`Pipeline`, the public interface of a `PipelineCore`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, Literal, Self

from corrie.errors import UsageError
from corrie.runtime.durations import Duration
from corrie.schema.arrow.rows import is_arrow
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.stream.kernels.intake import Intake
from corrie.stream.model.definitions import Records, Rollup
from corrie.stream.model.plan import Plan
from corrie.stream.pipeline_core import PipelineCore
from corrie.stream.reporting import PipelineMetrics
from corrie.stream.settings import Settings, checked_timeout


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
    ) -> None:
        plan = Plan(rollups)
        settings = Settings.of(
            save_rows, save_every, publish_every, max_bytes, on_full, keep_versions
        )
        self._core = PipelineCore(plan, settings, database, publish, announcer)
        super().__init__(self._core.event_buffer)

    def add_all(self, events: Iterable[object] | Any) -> None:
        """Takes any Arrow stream, or an iterable of dicts, objects or Arrow batches."""
        self._core.check_usable()
        if is_arrow(events):
            self._core.add_arrow(events)
        elif isinstance(events, dict | str | bytes) or not isinstance(events, Iterable):
            raise UsageError(
                f"add_all takes Arrow or an iterable of events, not a {type(events).__name__}; "
                "pass one event to add"
            )
        else:
            rest = iter(events)
            first = list(islice(rest, 1))
            if any(map(is_arrow, first)):
                for table in chain(first, rest):
                    self.add_all(table)
            else:
                self._core.event_buffer.add_each(first)
                self._core.event_buffer.add_each(rest)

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


def core_of(pipeline: Pipeline) -> PipelineCore:
    """Gives `SourcePort` the core, without making it part of a pipeline's public interface."""
    return pipeline._core
