"""The large merges of the host's copy. One process at a time does them, in the background.

A merge writes its files beside the copy, and then takes the builder's lease just long enough to put
them in the manifest. So it does not depend on another refresh of its process, and every process
takes up the result as it would any new manifest.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from dataclasses import replace

from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import Folder, new_segment_name
from corrie.consumer.loaders.shared.index_files import IndexFiles, part_name
from corrie.consumer.loaders.shared.manifest import ManifestFile, next_serial
from corrie.engine.base import resources
from corrie.engine.merger import Job, Merger
from corrie.engine.merging import find_run
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.engine.storage.images import image_of

_PENDING_PREFIX = "merged."
"""Builders leave such a file alone, whereas they remove a segment that no manifest names."""


class HostMerger(Merger):
    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder
        self._lease = folder.lease("merger")
        self._mutex = threading.RLock()
        """Guards the lease, which is held for as long as any job runs."""
        self._is_closed = False

    def start(self, state: State) -> None:
        """`state` is mapped from the current manifest."""
        with self._mutex, suppress(OSError):
            self._jobs = {size: job for size, job in self._jobs.items() if job.is_running}
            try:
                super().start(state)
            finally:
                self._release_if_idle()

    def close(self) -> None:
        """It does not wait: the merges that are running write nothing more."""
        self._is_closed = True

    def _start(self, size_class: int, job: Job, data: Dataset) -> None:
        if not self._is_closed and (self._jobs or self._take_lease()):
            with resources.spilling_to(self._folder.path):
                super()._start(size_class, job, data)

    def _take_lease(self) -> bool:
        if not self._lease.take():
            return self._lease.is_expired()  # To repeat a frozen process's merge does no harm.
        for name in os.listdir(self._folder.path):
            if name.startswith(_PENDING_PREFIX):
                os.unlink(self._folder.path_of(name))
        return True

    def _release_if_idle(self) -> None:
        with self._mutex:
            if not any(job.is_running for job in self._jobs.values()):
                self._lease.release()

    def _run(self, job: Job, data: Dataset, allowed: resources.Resources) -> None:
        try:
            super()._run(job, data, allowed)
        finally:
            job.result = None
            self._release_if_idle()

    def _merged(self, job: Job, data: Dataset) -> Dataset:
        merged, origin = super()._merged(job, data), data.indexes.cache
        assert isinstance(origin, IndexFiles)
        segment, name = merged.by_name[job.merge.type_name].segments[job.level], new_segment_name()
        images = {name: image_of(segment)} | {
            part_name(name, spec): image_of(part)
            for (spec, owner), part in merged.indexes.built.items()
            if owner is segment
        }
        pending = {
            self._folder.path_of(it): self._folder.path_of(_PENDING_PREFIX + it) for it in images
        }
        try:
            for (path, aside), image in zip(pending.items(), images.values(), strict=True):
                if self._is_closed:
                    return merged
                sealed.write_aside(aside, path, image, origin.serial)
            inputs = [origin.files[it] for it in job.merge.segments]
            self._install(job.merge.type_name, inputs, name, pending)
        finally:
            for aside in pending.values():
                with suppress(FileNotFoundError):
                    os.unlink(aside)
        return merged

    def _install(
        self, type_name: str, inputs: list[str], name: str, pending: dict[str, str]
    ) -> None:
        builder, manifests = self._folder.lease("builder"), ManifestFile(self._folder)
        if not builder.take(wait=True):
            raise TimeoutError(f"a process that is frozen was building in {self._folder.path}")
        try:
            before = manifests.read()
            files = before.files.get(type_name, []) if before else []
            if before is None or (level := find_run(files, inputs)) is None:
                return
            for path, aside in pending.items():
                os.replace(aside, path)
            files = [*files[:level], name, *files[level + len(inputs) :]]
            after = replace(
                before, serial=next_serial(before), files=before.files | {type_name: files}
            )
            manifests.write(after)
            self._folder.keep_only(after.all_files)
        finally:
            builder.release()
