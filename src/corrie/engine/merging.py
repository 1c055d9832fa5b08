"""Keeping stacks short, as an LSM tree's compaction does: layers merge, and at last join the base.

When the layers above a segment reach an eighth of its size, they are merged with it. So a stack is
only a few segments deep, and a row is copied a few dozen times at most, however many deltas pass.
"""

from __future__ import annotations

import logging

from corrie.engine.base import resources
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.stack import TypeStack
from corrie.runtime import env

log = logging.getLogger("corrie.engine")

RATIO = 8
SMALL_ROWS = 256
FEWEST_SEGMENTS = 4
"""A small merge waits until it can take this many segments, so most deltas cause none."""
BACKGROUND_ROWS = 50_000
"""A merge of more rows than this would hold up a refresh noticeably."""


class Merger:
    """Does the merging for one consumer or producer, which calls it from one thread at a time."""

    def __init__(self, background: bool) -> None:
        self._background = background
        self._job: _Job | None = None

    def merge_layers(self, state: State) -> State:
        """The same version with its layers merged and its indexes ready."""
        data = state.data
        if self._job is not None and self.has_result:
            data, self._job = self._job.adopted_by(data), None
        for name in data.by_name:
            data = self._merge(data, name)
        data.indexes.build_wanted(data)
        return state if data is state.data else state.with_data(data)

    @property
    def has_result(self) -> bool:
        """Whether a background merge waits for `merge_layers` to adopt it."""
        return self._job is not None and not self._job.task.is_alive()

    def close(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.task.join()

    def _merge(self, data: Dataset, name: str) -> Dataset:
        stack = data.by_name[name]
        floor = self._job.segments_in_use(stack) if self._job else 0
        while (level := _level_due(stack, floor)) is not None:
            weight = sum(segment.weight for segment in stack.segments[level:])
            if not self._background or weight <= BACKGROUND_ROWS:
                return _merged(data, name, level)
            if self._job is None:
                self._job = _Job(data, name, level)
                break
            floor = level + 1  # The large merge must wait its turn; do the small ones above it.
        return data


class _Job:
    """One large merge. Layers that arrive meanwhile are stacked on its result."""

    def __init__(self, data: Dataset, type_name: str, level: int) -> None:
        self._type_name, self._level = type_name, level
        self._segments = data.by_name[type_name].segments
        self._input: Dataset | None = data
        self._result: Dataset | None = None
        self._resources = resources.current()
        self.task = env.start_task("merge", self._run)

    def _run(self) -> None:
        data, self._input = self._input, None
        assert data is not None
        try:
            with self._resources.in_use():
                merged = _merged(data, self._type_name, self._level)
                merged.indexes.build_wanted(merged)
            self._result = merged
        except MemoryError:
            log.warning("no memory to merge the layers of %s; will try again", self._type_name)

    def segments_in_use(self, stack: TypeStack) -> int:
        """How many of the stack's segments, from the base up, this merge is working on."""
        return len(self._segments) if stack.segments[: len(self._segments)] == self._segments else 0

    def adopted_by(self, data: Dataset) -> Dataset:
        stack = data.by_name.get(self._type_name)
        if self._result is None or stack is None or not self.segments_in_use(stack):
            return data
        merged = self._result.by_name[self._type_name]
        segments = merged.segments + stack.segments[len(self._segments) :]
        stack = TypeStack(stack.type, segments, stack.count, merged)
        data = data.replace({self._type_name: stack})
        data.indexes.adopt(self._result.indexes, {self._type_name: stack})
        return data


def _merged(data: Dataset, name: str, level: int) -> Dataset:
    stack = data.by_name[name]
    segments = [*stack.segments[:level], stack.merged(level)]
    return data.replace({name: TypeStack(stack.type, segments, stack.count, stack)})


def _level_due(stack: TypeStack, floor: int) -> int | None:
    """The lowest level from `floor` up that is too small for the layers above it."""
    weights = [segment.weight for segment in stack.segments]
    for level in range(floor, len(weights) - 1):
        is_small = weights[level] < max(SMALL_ROWS, RATIO * sum(weights[level + 1 :]))
        is_worthwhile = (
            len(weights) - level >= FEWEST_SEGMENTS or sum(weights[level:]) > BACKGROUND_ROWS
        )
        if is_small and is_worthwhile and (level or _is_dense(stack)):
            return level
    return None


def _is_dense(stack: TypeStack) -> bool:
    """A base has a row for every ordinal, so a few huge ordinals must stay in a layer."""
    return stack.limit() <= 64 * (SMALL_ROWS + sum(segment.weight for segment in stack.segments))
