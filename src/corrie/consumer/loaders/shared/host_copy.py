"""The host's copy of a dataset: mapping its files as a state, and writing a state as its files.

A consumer can always do without the copy. Whatever is wrong with the folder, a method here gives
`None` or `False`, and the caller goes on in its own memory.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MappingProxyType
from weakref import WeakValueDictionary

from corrie.consumer.loaders.held import Held
from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import Folder, new_segment_name
from corrie.consumer.loaders.shared.index_files import SHARED_ROWS, IndexFiles
from corrie.consumer.loaders.shared.manifest import (
    Manifest,
    ManifestFile,
    file_of,
    next_serial,
    schemas_from_text,
    schemas_to_text,
)
from corrie.engine.base import resources
from corrie.engine.blobs.recent_changes import RecentChanges
from corrie.engine.blobs.selection import Selection
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.images import image_of, open_segment
from corrie.engine.storage.index_parts import Indexes
from corrie.engine.storage.layout import Layouts, TypeLayout
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack
from corrie.errors import BlobError
from corrie.runtime import env
from corrie.store.format.announcement import Announcement

log = logging.getLogger("corrie.consumer")

RETRY_SECONDS = 2.0
"""How long a process builds in its own memory after the folder has failed."""
_SMALL_BYTES = 64 << 10
"""A version's small segments share a file, since a file costs more than such a segment does."""


class HostCopy:
    def __init__(self, folder: Folder, url: str, selection: Selection | None) -> None:
        self._folder = folder
        self._url = url
        self._selection = selection
        self._manifests = ManifestFile(folder)
        self.manifest_path = self._manifests.path
        self._builder = folder.lease("builder")
        self._mapped: WeakValueDictionary[str, Segment] = WeakValueDictionary()
        self._ignored_serial: int | None = None
        self._retry_time = 0.0
        self._is_closed = False

    def manifest(self) -> Manifest | None:
        try:
            if not self._is_closed:
                self._folder.join()
        except OSError as error:
            self._report_failure(error)
            return None
        manifest = self._manifests.read()
        return None if manifest is None or manifest.serial == self._ignored_serial else manifest

    def ignore(self, manifest: Manifest) -> None:
        """From now on the folder counts as empty, until it has another manifest."""
        self._ignored_serial = manifest.serial

    def announcement_in(self, manifest: Manifest | None) -> Announcement | None:
        # What an earlier run left behind proves nothing: the store may have been restored since.
        is_recent = manifest is not None and manifest.serial > self._folder.idle_until_ns
        return manifest.announced if manifest and is_recent else None

    def attach(self, manifest: Manifest | None, held: Held) -> Held | None:
        """The manifest's state. Only the files that are new to this process are mapped."""
        if manifest is None:
            return None
        if held.manifest_serial == manifest.serial:
            return held
        try:
            state = self._state_of(manifest, held.state, RecentChanges())
        except (OSError, BlobError) as error:
            log.debug("the shared copy has moved on, or is damaged: %s", error)
            return None
        # Index parts serve only later states. A private state may not be an ancestor of this one.
        if held.state is not None and (held.manifest_serial or manifest.serial) < manifest.serial:
            state.data.indexes.adopt(held.state.data.indexes, state.data.by_name)
        return Held(state, manifest.chain or held.chain, held.announcement, manifest.serial)

    @contextmanager
    def building(self, *, wait: bool, unless: Callable[[], bool] = lambda: False) -> Iterator[bool]:
        """Says whether this process has the builder's lease, which `write` needs."""
        try:
            may_build = env.monotonic() >= self._retry_time
            is_builder = may_build and self._builder.take(wait=wait, unless=unless)
        except OSError as error:
            self._report_failure(error)
            is_builder = False
        if not is_builder:
            yield False
            return
        try:
            with resources.spilling_to(self._folder.path):
                yield True
        finally:
            self._builder.pause()

    def write(self, private: Held, before: Manifest | None, chain: str | None) -> Held | None:
        """Writes a state that descends from `before`, if there is one, and returns it mapped."""
        state = private.state
        assert state is not None
        kept = set() if before is None else before.all_files
        try:
            try:
                names = self._write_segments(state, kept)
                manifest = _manifest_of(state, names, before, chain, private.announcement)
                mapped = self._state_of(manifest, state, state.history)
                _hand_over_indexes(state.data, mapped.data)
                self._manifests.write(manifest)
                kept = manifest.all_files
            finally:
                self._folder.keep_only(kept)
        except (OSError, BlobError) as error:
            self._report_failure(error)
            return None
        return private._replace(state=mapped, manifest_serial=manifest.serial)

    def close(self) -> None:
        self._is_closed = True
        self._folder.leave()

    def _write_segments(self, state: State, existing: set[str]) -> dict[Segment, str]:
        """The name of each segment. Those that are in none of the `existing` files are written."""
        names = {it: name for name, it in self._mapped.items() if file_of(name) in existing}
        small, small_file = bytearray(), new_segment_name()
        for stack in state.data.by_name.values():
            for segment in stack.segments:
                if segment in names:
                    continue
                if segment.size_bytes <= _SMALL_BYTES and segment.row_count < SHARED_ROWS:
                    start = len(small)
                    small += b"".join(image_of(segment))
                    names[segment] = f"{small_file}@{start}:{len(small)}"
                else:
                    names[segment] = new_segment_name()
                    sealed.write(self._folder.path_of(names[segment]), image_of(segment))
        if small:
            sealed.write(self._folder.path_of(small_file), [memoryview(small)])
        return names

    def _state_of(self, manifest: Manifest, like: State | None, history: RecentChanges) -> State:
        schemas = schemas_from_text(manifest.schemas)
        known = like.data if like is not None and like.schemas == schemas else None
        layouts = Layouts(schemas) if known is None else known.layouts
        stacks = {}
        files: dict[Segment, str] = {}
        opened: dict[str, memoryview] = {}
        for name, layout in layouts.by_name.items():
            segments = [self._segment(file, layout, opened) for file in manifest.files[name]]
            files.update(zip(segments, manifest.files[name], strict=True))
            before = known.by_name[name] if known else None
            stacks[name] = TypeStack(layout, segments, manifest.counts[name], before)
        indexes = Indexes(like.data.indexes.wanted if like else None)
        indexes.cache = IndexFiles(self._folder, manifest.serial, files)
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

    def _segment(self, name: str, layout: TypeLayout, opened: dict[str, memoryview]) -> Segment:
        segment = self._mapped.get(name)
        if segment is None:
            file, _, place = name.partition("@")
            if file not in opened:
                opened[file] = sealed.open_sealed(self._folder.path_of(file)).content
            image = opened[file][slice(*map(int, place.split(":")))] if place else opened[file]
            segment = self._mapped[name] = open_segment(image, layout)
        return segment

    def _report_failure(self, error: Exception) -> None:
        is_first = env.monotonic() > self._retry_time + RETRY_SECONDS
        log.log(
            logging.WARNING if is_first else logging.DEBUG,
            "cannot share %s through %s, so this process keeps changes in its own memory: %s",
            self._url,
            self._folder.path,
            error,
        )
        self._retry_time = env.monotonic() + RETRY_SECONDS


def _manifest_of(
    state: State,
    names: dict[Segment, str],
    before: Manifest | None,
    chain: str | None,
    announcement: Announcement | None,
) -> Manifest:
    stacks = state.data.by_name
    return Manifest(
        serial=next_serial(before),
        version=state.version,
        chain=chain,
        announcement=None if announcement is None else announcement.encode().decode(),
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
    cache = mapped.indexes.cache
    assert cache is not None
    for (spec, segment), part in private.indexes.built.copy().items():
        level = private.by_name[spec.type_name].segments.index(segment)
        mapped_segment = mapped.by_name[spec.type_name].segments[level]
        if mapped_segment is not segment:
            part = cache.part(spec, mapped_segment, lambda part=part: part)  # type: ignore[misc]
        mapped.indexes.built[spec, mapped_segment] = part
