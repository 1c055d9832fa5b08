"""The way into a pipeline for corrie's own sources, which must know what became of their events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from corrie.errors import CorrieError
from corrie.stream.model.partials import Chunk, Partials, Receipt, SaveCondition
from corrie.stream.reporting import PipelineMetrics

if TYPE_CHECKING:
    from corrie.stream.pipeline import Pipeline


class SourcePort:
    """Any thread may call any method."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._service = pipeline, pipeline._service
        self.plan = pipeline._plan
        self.max_bytes = pipeline._settings.max_bytes
        self.uses = self.plan.uses()
        """The fields that are read, and as what, for a source whose format has no types."""
        self.top_level_fields = list(dict.fromkeys(str(path[0]) for path in self.plan.paths))
        """The names at the top of an event that are read."""
        self.positions = self._service.saver.positions
        """Where each source stood when the pipeline was opened."""
        self.database_id = self._service.saver.database_id
        self._complaints: dict[str, str | None] = {}

    def add(self, chunk: Chunk) -> None:
        """For a source that can be read again. It waits for room, whatever `on_full` says."""
        self.wait_for_room(None)
        self._pipeline._hand_in(self._pipeline._batches(chunk.events, chunk.is_untyped), chunk)

    def submit(self, work: Chunk | Partials, claim: SaveCondition | None = None) -> Receipt:
        """Folds at once, and takes all or nothing. It does not wait for room.

        The future tells, once the save is durable, whether the claim held and the events count.
        Cancelling it withdraws nothing. Only work under a `PartitionEpoch` waits for the timer.
        """
        return self._pipeline._guard.call(self._submit, work, claim)

    def _submit(self, work: Chunk | Partials, claim: SaveCondition | None) -> Receipt:
        pipeline, outcome = self._pipeline, Receipt()
        pipeline._check_usable()
        if isinstance(work, Chunk):
            batches = pipeline._batches(work.events, work.is_untyped)
            pipeline._hand_in(batches, work, claim, outcome)
        else:
            outcome.describe(work)
            if not self._service.window.put(work, claim, outcome):
                pipeline._check_usable()
        return outcome

    def wait_for_room(self, timeout: float | None) -> bool:
        has_room = self._pipeline._guard.call(self._service.window.wait_for_room, timeout)
        self._pipeline._check_usable()
        return has_room

    def save_now(self, timeout: float | None) -> bool:
        """Saves what waits, without the timer. False if that takes longer."""
        return self._pipeline._guard.call(self._service.window.wait_until_saved, timeout)

    def acquire(self, sources: Sequence[str]) -> dict[str, tuple[int, str | None]]:
        """Shuts out whoever read these sources before. Gives the new epoch and the position."""
        return self._service.acquire(sources)

    def report_trouble(self, source: str, cause: str | None) -> None:
        """Adds to `trouble`, until the source calls this with None."""
        self._complaints[f"read {source}"] = cause

    @property
    def trouble(self) -> str | None:
        try:
            self._pipeline._check_usable()
        except CorrieError as error:
            return str(error)
        troubles = self._service.retrier.troubles | self._complaints
        return "; ".join(f"cannot {step}: {it}" for step, it in troubles.items() if it) or None

    def metrics(self) -> PipelineMetrics:
        return self._pipeline.metrics()
