"""From a blob to a dataset: a snapshot becomes bases, and a delta a layer on each type it names."""

from __future__ import annotations

from functools import partial

from corrie.engine.base.resources import run_all
from corrie.engine.blobs.blob import Blob, Section, changed_ordinals
from corrie.engine.storage import ordinals
from corrie.engine.storage.checks import check_rows
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.index_parts import Indexes
from corrie.engine.storage.layout import Layouts
from corrie.engine.storage.packing import repack, rows_of
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack
from corrie.errors import BlobError


def load_snapshot(blob: Blob, like: Dataset | None) -> Dataset:
    """`like` lends its compiled readers, and says which indexes to build."""
    schemas = blob.header.schemas
    if blob.selection:
        schemas = blob.selection.narrow(schemas)
    if missing := schemas.keys() - blob.sections.keys():
        raise BlobError(f"it has no section for {', '.join(sorted(missing))}")
    layouts = like.layouts if like and like.layouts.schemas == schemas else Layouts(schemas)
    stacks = {
        name: TypeStack(layout, [blob.sections[name].segment], blob.sections[name].count)
        for name, layout in layouts.by_name.items()
    }
    data = Dataset(layouts, stacks, Indexes(like.indexes.wanted if like else None))
    largest_first = sorted(stacks, key=lambda name: -stacks[name].segments[0].size_bytes)
    run_all(
        [partial(check_rows, data, name, 0) for name in largest_first],
        sum(stack.count for stack in stacks.values()),
    )
    data.indexes.build_wanted(data)
    return data


def apply_delta(data: Dataset, blob: Blob) -> Dataset:
    stacks = {
        name: _stacked(data.by_name[name], section)
        for name, section in blob.sections.items()
        if name in data.by_name and section.segment.weight
    }
    later = data.replace(stacks)
    for name, stack in stacks.items():
        check_rows(later, name, len(stack.segments) - 1)
    return later


def _stacked(stack: TypeStack, section: Section) -> TypeStack:
    name, layer = section.schema.name, section.segment
    removed, added = changed_ordinals(layer)
    if absent := ordinals.listed(stack.partition(removed)[1]):
        raise BlobError(f"it removes {name} {absent[0]}, which is not there")
    if live := ordinals.listed(stack.partition(added)[0]):
        raise BlobError(f"it adds {name} {live[0]}, which is already there")
    if section.schema != stack.type.schema:
        narrow = layer.seen_as(stack.type)
        layer = Segment.layer(
            repack(stack.type, rows_of(narrow.blocks)), added, removed, layer.rows
        )
    count = stack.count + ordinals.count(added) - ordinals.count(removed)
    return TypeStack(stack.type, [*stack.segments, layer], count, stack)
