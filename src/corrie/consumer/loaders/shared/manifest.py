"""The manifest: the state that the host shares now, and the files that it is made of."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import lru_cache

from corrie.consumer.loaders.shared import sealed
from corrie.consumer.loaders.shared.folder import MANIFEST, Folder
from corrie.engine.blobs.schema_wire import schemas_bytes, schemas_in
from corrie.errors import BlobError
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
    """Each type's segments, from the base up."""

    @property
    def announced(self) -> Announcement | None:
        return (
            None if self.announcement is None else Announcement.decode(self.announcement.encode())
        )

    @property
    def all_files(self) -> set[str]:
        return {name for names in self.files.values() for name in names}

    def write(self, folder: Folder) -> None:
        sealed.write(folder.path / MANIFEST, [json.dumps(asdict(self)).encode()], self.serial)


class ManifestReader:
    """Parses the manifest only when it has been replaced."""

    def __init__(self, folder: Folder) -> None:
        self._path = folder.path / MANIFEST
        self._last: tuple[object, Manifest] | None = None

    def read(self) -> Manifest | None:
        last = self._last
        try:
            found = self._path.stat()
            stamp = found.st_ino, found.st_mtime_ns, found.st_size
            if last is None or last[0] != stamp:
                file = sealed.open_sealed(self._path)
                if not file.is_whole:
                    return None
                last = self._last = stamp, Manifest(**json.loads(bytes(file.content)))
        except (OSError, BlobError):
            return None
        return last[1]


def schemas_to_text(schemas: Schemas) -> str:
    """In the blobs' form, which unlike schema text can hold any name."""
    return schemas_bytes(schemas).hex()


@lru_cache(maxsize=16)
def schemas_from_text(text: str) -> Schemas:
    return dict(schemas_in(bytes.fromhex(text)))
