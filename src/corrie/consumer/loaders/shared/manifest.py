"""The manifest: the state that the host shares now, and the files that it is made of."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache

from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import MANIFEST, Folder
from corrie.engine.blobs.schema_wire import schemas_bytes, schemas_in
from corrie.errors import BlobError
from corrie.runtime import env
from corrie.schema.schemas import Schemas
from corrie.store.format.announcement import Announcement


@dataclass(frozen=True)
class Manifest:
    serial: int
    """Rises with each. A state descends from every earlier one that it shares a file with."""
    version: int
    chain: str | None
    announcement: str | None
    state_tag: int
    tags: dict[str, str]
    schemas: str
    stored_schemas: str
    shard_counts: dict[str, int]
    counts: dict[str, int]
    files: dict[str, list[str]]
    """Each type's segments, from the base up: `file`, or `file@start:end` for a part of one."""

    @cached_property
    def announced(self) -> Announcement | None:
        return (
            None if self.announcement is None else Announcement.decode(self.announcement.encode())
        )

    @cached_property
    def all_files(self) -> set[str]:
        return {file_of(name) for names in self.files.values() for name in names}


def next_serial(before: Manifest | None) -> int:
    """From the clock, so that serials go on rising after the folder is deleted."""
    return max(int(env.time() * 1e9), before.serial + 1 if before else 0)


def file_of(segment_name: str) -> str:
    return segment_name.partition("@")[0]


class ManifestFile:
    """It parses the manifest only when another process has replaced it."""

    def __init__(self, folder: Folder) -> None:
        self.path = folder.path_of(MANIFEST)
        self._last: tuple[object, Manifest] | None = None

    def read(self) -> Manifest | None:
        last = self._last
        try:
            stamp = _stamp(os.stat(self.path))
            if last is None or last[0] != stamp:
                file = sealed.open_sealed(self.path)
                if not file.is_whole:
                    return None
                last = self._last = stamp, Manifest(**json.loads(bytes(file.content)))
        except (OSError, BlobError):
            return None
        return last[1]

    def write(self, manifest: Manifest) -> None:
        content = json.dumps({it.name: getattr(manifest, it.name) for it in fields(manifest)})
        written = sealed.write(self.path, [content.encode()], manifest.serial)
        self._last = _stamp(written), manifest


def _stamp(found: os.stat_result) -> object:
    return found.st_ino, found.st_mtime_ns, found.st_size


def schemas_to_text(schemas: Schemas) -> str:
    """In the blobs' form, which unlike schema text can hold any name."""
    return schemas_bytes(schemas).hex()


@lru_cache(maxsize=16)
def schemas_from_text(text: str) -> Schemas:
    return dict(schemas_in(bytes.fromhex(text)))
