"""`SourcePort`, through which corrie's own sources use a pipeline.

Unlike a caller of `Pipeline.add`, a source must learn when its events are durable, so that it can
answer a request or move on from a position.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from corrie.errors import CorrieError
from corrie.stream.correcting import reaches_range, replace
from corrie.stream.ingest.worker import Worker
from corrie.stream.model.partials import Chunk, Partials, Receipt, Replacement, SaveCondition
from corrie.stream.pipeline import Pipeline, core_of
from corrie.stream.reporting import PipelineMetrics


class SourcePort:
    """Any thread may call any method."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._core = core = core_of(pipeline)
        self.plan = core.plan
        self.max_bytes = core.settings.max_bytes
        self.uses = core.plan.uses()
        """How each field is used, which a source needs if its format has no types."""
        self.positions = core.saver.positions
        """The saved position of each source when the pipeline was opened."""
        self.database_id = core.saver.database_id
        self.collectors: list[Any] = []
        """Prometheus collectors that each listener's /metrics also shows."""
        self._source_troubles: dict[str, str | None] = {}

    def add(self, chunk: Chunk) -> None:
        """Adds a chunk of a source that can be read again. It always waits for room."""
        self._core.wait_for_room(None)
        self._core.add_chunk(chunk)

    def submit(self, work: Chunk | Partials, condition: SaveCondition | None = None) -> Receipt:
        """Aggregates at once, and takes all of the events or none. It does not wait for room.

        Once the save is durable, the receipt says whether the condition held, so that the events
        count. Cancelling the receipt withdraws nothing. Work with a `PartitionEpoch` waits for the
        next regular save, and any other starts one.
        """
        return self._core.submit(work, condition)

    def replace(self, replacement: Replacement, chunks: Iterable[Chunk]) -> int:
        """Like `Pipeline.replace`. The chunks' positions are saved in the same transaction."""
        return replace(self._core, replacement, chunks)

    def reaches_range(self, replacement: Replacement, chunks: Iterable[Chunk]) -> bool:
        return reaches_range(self._core, replacement, chunks)

    def worker(self) -> AbstractContextManager[Worker]:
        """Lends a worker to a source that must change the partials before it submits them."""
        return self._core.worker()

    def wait_for_room(self, timeout: float | None) -> bool:
        """Returns False if the window is still full, and raises if the pipeline has stopped."""
        return self._core.wait_for_room(timeout)

    def save_now(self, timeout: float | None) -> bool:
        """Saves what waits, ahead of the timer. Returns False if that takes too long."""
        return self._core.save_now(timeout)

    def acquire(self, sources: Sequence[str]) -> dict[str, tuple[int, str | None]]:
        """Fences off earlier readers of these sources. Returns each new epoch and position."""
        return self._core.acquire(sources)

    def report_trouble(self, source: str, cause: str | None) -> None:
        """Shows the cause in `trouble`, until the source calls this with `None`."""
        self._source_troubles[f"read {source}"] = cause

    @property
    def trouble(self) -> str | None:
        """Why the pipeline or one of its sources is unhealthy, if one is."""
        try:
            self._core.check_usable()
        except CorrieError as error:
            return str(error)
        troubles = self._core.troubles | self._source_troubles
        return "; ".join(f"cannot {step}: {it}" for step, it in troubles.items() if it) or None

    def metrics(self) -> PipelineMetrics:
        return self._core.metrics()
