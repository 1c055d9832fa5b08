"""Between a state in this process and its files in the shared folder."""

from __future__ import annotations

import os
import time
from types import MappingProxyType
from weakref import WeakValueDictionary

from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import SEGMENT_PREFIX, Folder
from corrie.consumer.loaders.shared.index_files import IndexFiles
from corrie.consumer.loaders.shared.manifest import Manifest, schemas_from_text, schemas_to_text
from corrie.engine.blobs.recent_changes import RecentChanges
from corrie.engine.blobs.selection import Selection
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.images import image_of, open_segment
from corrie.engine.storage.index_parts import Indexes
from corrie.engine.storage.layout import Layouts, TypeLayout
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack
from corrie.store.format.announcement import Announcement


class StateFiles:
    def __init__(self, folder: Folder, selection: Selection | None) -> None:
        self._folder = folder
        self._selection = selection
        self._mapped: WeakValueDictionary[str, Segment] = WeakValueDictionary()

    def attach(self, manifest: Manifest, held: State | None) -> State:
        """Maps the files that are new. Raises OSError or BlobError if one is gone or torn."""
        if held is not None and serial_of(held) == manifest.serial:
            return held
        state = self._state_of(manifest, held, RecentChanges())
        # A private state may be a sibling of this one, and its parts would then lack rows.
        if held is not None and (serial_of(held) or manifest.serial) < manifest.serial:
            state.data.indexes.adopt(held.data.indexes, state.data.by_name)
        return state

    def publish(
        self, state: State, before: Manifest | None, chain: str | None, news: Announcement | None
    ) -> State:
        """Writes `state`, which descends from `before` if there is one, and returns it mapped."""
        kept = set() if before is None else before.all_files
        names = {segment: name for name, segment in self._mapped.items() if name in kept}
        segments = [segment for stack in state.data.by_name.values() for segment in stack.segments]
        try:
            for segment in segments:
                if segment not in names:
                    names[segment] = f"{SEGMENT_PREFIX}{os.urandom(8).hex()}"
                    sealed.write(self._folder.path / names[segment], image_of(segment))
            manifest = _manifest_of(state, names, before, chain, news)
            mapped = self._state_of(manifest, state, state.history)
            _hand_over_indexes(state.data, mapped.data)
            manifest.write(self._folder)
            kept = manifest.all_files
        finally:
            self._folder.keep_only(kept)
        return mapped

    def _state_of(self, manifest: Manifest, like: State | None, history: RecentChanges) -> State:
        schemas = schemas_from_text(manifest.schemas)
        known = like.data if like is not None and like.schemas == schemas else None
        layouts = Layouts(schemas) if known is None else known.layouts
        stacks = {}
        files: dict[Segment, str] = {}
        for name, layout in layouts.by_name.items():
            segments = [self._segment(file, layout) for file in manifest.files[name]]
            files.update(zip(segments, manifest.files[name], strict=True))
            stacks[name] = TypeStack(
                layout, segments, manifest.counts[name], known.by_name[name] if known else None
            )
        indexes = Indexes(like.data.indexes.wanted if like else None)
        indexes.keeper = IndexFiles(self._folder, manifest.serial, files)
        return State(
            manifest.version,
            manifest.state_tag,
            MappingProxyType(manifest.tags),
            Dataset(layouts, stacks, indexes),
            schemas_from_text(manifest.stored_schemas),
            manifest.shard_counts,
            self._selection,
            history=history,
        )

    def _segment(self, name: str, layout: TypeLayout) -> Segment:
        segment = self._mapped.get(name)
        if segment is None:
            image = sealed.open_sealed(self._folder.path / name).content
            segment = self._mapped[name] = open_segment(image, layout)
        return segment


def serial_of(state: State) -> int | None:
    """That of the manifest which the state was mapped from. None if the state is private."""
    keeper = state.data.indexes.keeper
    return keeper.serial if isinstance(keeper, IndexFiles) else None


def _manifest_of(
    state: State,
    names: dict[Segment, str],
    before: Manifest | None,
    chain: str | None,
    news: Announcement | None,
) -> Manifest:
    stacks = state.data.by_name
    return Manifest(
        # From the clock, so that serials go on rising after the folder is deleted.
        serial=max(time.time_ns(), before.serial + 1 if before else 0),
        version=state.version,
        chain=chain,
        announcement=None if news is None else news.encode().decode(),
        state_tag=state.state_tag,
        tags=dict(state.tags),
        schemas=schemas_to_text(state.schemas),
        stored_schemas=schemas_to_text(state.stored_schemas),
        shard_counts=state.shard_counts,
        counts={name: stack.count for name, stack in stacks.items()},
        files={name: [names[part] for part in stack.segments] for name, stack in stacks.items()},
    )


def _hand_over_indexes(private: Dataset, mapped: Dataset) -> None:
    """A segment's file has the same rows, so its parts serve that too."""
    keeper = mapped.indexes.keeper
    assert keeper is not None
    for (spec, segment), part in private.indexes.built.copy().items():
        level = private.by_name[spec.type_name].segments.index(segment)
        twin = mapped.by_name[spec.type_name].segments[level]
        if twin is not segment:
            part = keeper.part(spec, twin, lambda part=part: part)  # type: ignore[misc]
        mapped.indexes.built[spec, twin] = part
