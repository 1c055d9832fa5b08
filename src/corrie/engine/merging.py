"""Keeping stacks short, as an LSM tree's compaction does: layers merge, and at last join the base.

When the layers above a segment reach an eighth of its size, they are merged with it. So a stack is
only a few segments deep, and a row is copied a few dozen times at most, however many deltas pass.

The small segments on top of a stack merge only with one another, which is quick enough for any
refresh. All below them is left to large merges. The two kinds never want the same segment, so a
large merge can run in the background (`merger.py`), even in another process.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.flattening import flat_base, flat_layer
from corrie.engine.storage.layout import ORDINAL_LIMIT
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack

RATIO = 8
SMALL_ROWS = 2048
SMALL_BYTES = 512 << 10
TINY_ROWS = 256
"""A segment of fewer rows merges with whatever is above it."""
FEWEST_SEGMENTS = 4
"""A merge waits until it can take this many segments, so most deltas cause none."""
MANY_ROWS = 50_000
"""A merge of more rows into the base does not wait, since it is what frees memory."""


class Merge(NamedTuple):
    """Neighbouring segments of one type that are due to become one."""

    type_name: str
    segments: tuple[Segment, ...]

    @property
    def weight(self) -> int:
        return sum(segment.weight for segment in self.segments)

    def level_in(self, data: Dataset) -> int | None:
        """Where the segments start, if `data` has them."""
        stack = data.by_name.get(self.type_name)
        return None if stack is None else find_run(stack.segments, self.segments)

    def run(self, data: Dataset) -> Dataset:
        stack, level = data.by_name[self.type_name], self.level_in(data)
        if level == 0:
            merged = flat_base(stack.type, self.segments)
        else:
            merged = flat_layer(
                TypeStack(stack.type, stack.segments[:level], 0, stack), self.segments
            )
        return self.replaced(data, merged, like=stack)

    def replaced(self, data: Dataset, merged: Segment, like: TypeStack) -> Dataset:
        stack, level = data.by_name[self.type_name], self.level_in(data)
        assert level is not None
        segments = [*stack.segments[:level], merged, *stack.segments[level + len(self.segments) :]]
        return data.replace({self.type_name: TypeStack(stack.type, segments, stack.count, like)})


def merge_small(state: State) -> State:
    """The same version with its small segments merged and its indexes ready."""
    data = state.data
    for name, stack in data.by_name.items():
        if len(stack.segments) >= FEWEST_SEGMENTS:
            merge = _due(name, stack, _large_count(stack), len(stack.segments))
            data = merge.run(data) if merge else data
    data.indexes.build_wanted(data)
    return state if data is state.data else state.with_data(data)


def merge_all(state: State, spared: Container[Segment] = ()) -> State:
    """As `merge_small`, after every large merge that takes none of the `spared` segments."""
    data = state.data
    for name in data.by_name:
        while merge := large_merge(data, name, spared):
            data = merge.run(data)
    return merge_small(state if data is state.data else state.with_data(data))


def large_merge(data: Dataset, name: str, spared: Container[Segment]) -> Merge | None:
    """The large merge that is due above the `spared` segments, if there is one."""
    stack = data.by_name[name]
    if len(stack.segments) == 1:
        return None
    floor = max((i + 1 for i, it in enumerate(stack.segments) if it in spared), default=0)
    return _due(name, stack, floor, _large_count(stack))


def segments_of(state: State | None) -> set[Segment]:
    stacks = state.data.by_name.values() if state else ()
    return {segment for stack in stacks for segment in stack.segments}


def find_run(items: Sequence[object], run: Sequence[object]) -> int | None:
    start = items.index(run[0]) if run[0] in items else None
    return start if start is not None and items[start : start + len(run)] == run else None


def _large_count(stack: TypeStack) -> int:
    """How many segments there are up to the last large one."""
    for count in range(len(stack.segments), 0, -1):
        segment = stack.segments[count - 1]
        if segment.weight > SMALL_ROWS or segment.size_bytes > SMALL_BYTES:
            return count
    return 0


def _due(name: str, stack: TypeStack, floor: int, stop: int) -> Merge | None:
    """It starts at the lowest level from `floor` up that is too small for the layers above it."""
    weights = [segment.weight for segment in stack.segments[:stop]]
    for level in range(floor, stop - 1):
        is_outweighed = weights[level] < max(TINY_ROWS, RATIO * sum(weights[level + 1 :]))
        is_worthwhile = stop - level >= FEWEST_SEGMENTS or (level == 0 and sum(weights) > MANY_ROWS)
        if is_outweighed and is_worthwhile and (level or _is_dense(stack, stop)):
            return Merge(name, stack.segments[level:stop])
    return None


def _is_dense(stack: TypeStack, stop: int) -> bool:
    """A base has a row for every ordinal, so a few huge ordinals must stay in a layer."""
    segments = stack.segments[:stop]
    most = 64 * (TINY_ROWS + sum(segment.weight for segment in segments))
    return most >= ORDINAL_LIMIT or all(segment.limit <= most for segment in segments)
