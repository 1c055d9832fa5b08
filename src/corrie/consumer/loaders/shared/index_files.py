"""Index parts as files beside their segments. The first process to need one builds it for all."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import Folder, digest_of
from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import spilling_to
from corrie.engine.storage.images import image_of, open_part
from corrie.engine.storage.index_parts import IndexSpec
from corrie.engine.storage.segment import Segment
from corrie.errors import BlobError

log = logging.getLogger("corrie.consumer")

SHARED_ROWS = 2048
"""A part for fewer rows is quicker to build than to share, and takes next to no memory."""


@dataclass(frozen=True, eq=False)
class IndexFiles:
    """Serves the state of one manifest."""

    folder: Folder
    serial: int
    files: Mapping[Segment, str]

    def part(self, spec: IndexSpec, segment: Segment, build: Callable[[], Buffer]) -> Buffer:
        if segment.row_count < SHARED_ROWS:
            return build()
        name = part_name(self.files[segment], spec)
        path, lease = self.folder.path_of(name), self.folder.lease(name)
        if (part := self._find(path)) is not None:
            return part
        try:
            if (self.folder.path / self.files[segment]).exists() and lease.take(wait=True):
                if (part := self._find(path)) is not None:
                    return part
                with spilling_to(self.folder.path):
                    part = build()
                sealed.write(path, image_of(part), self.serial)
                return self._find(path) or part
        except OSError as error:
            log.warning("cannot share an index through %s: %s", self.folder.path, error)
        finally:
            lease.release()
        return build() if part is None else part

    def _find(self, path: str) -> Buffer | None:
        try:
            file = sealed.open_sealed(path)
            # One that a later state built lacks the rows that have died since this one.
            return open_part(file.content) if file.serial <= self.serial else None
        except (OSError, BlobError):
            return None


def part_name(segment_name: str, spec: IndexSpec) -> str:
    what = spec.type_name, spec.build_part.__module__, spec.arguments
    return f"{segment_name}.{digest_of(what)}"
