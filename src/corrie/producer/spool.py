"""Blobs on this host, where they are read back and judged before the store sees any of them.

The files have no names, so not even `kill -9` leaves one behind.
"""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.reading import read_blob
from corrie.engine.write.blob_writing import Outlet
from corrie.errors import StoreError
from corrie.producer.settings import Parts, Settings
from corrie.store.format.names import BlobName

_SPILL_BYTES = 32 << 20


class BlobSpool:
    def __init__(self, settings: Settings) -> None:
        self.files: dict[BlobName, IO[bytes]] = {}
        self._settings = settings

    def __enter__(self) -> BlobSpool:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for file in self.files.values():
            with suppress(OSError):
                file.close()

    def write(self, blob: BlobName, parts: Parts, write: Callable[[Outlet], None]) -> int:
        """Writes a blob and its parts, and returns how many bytes they take."""
        with self._disk_errors(blob):
            main = self._new_file(blob)
            sides = {part: (self._new_file(blob.of_part(part)), parts[part]) for part in parts}
            write(Outlet(main, parts=sides, compression=self._settings.compression))
            return main.tell() + sum(file.tell() for file, _ in sides.values())

    def read(self, blob: BlobName) -> Blob:
        with self._disk_errors(blob):
            # `Any`, since the type `IO` leaves out the `readinto` that all these files have.
            streams: dict[str | None, Any] = {
                it.part: file for it, file in self.files.items() if it.of_part(None) == blob
            }
            for file in streams.values():
                file.seek(0)
            parts = {part: file for part, file in streams.items() if part}
            return read_blob(streams[None], blob.kind, str(blob), parts=parts)

    def sizes(self) -> dict[str, int]:
        return {str(blob): file.seek(0, io.SEEK_END) for blob, file in self.files.items()}

    def _new_file(self, blob: BlobName) -> IO[bytes]:
        place = self._settings.staging
        if place is None:
            self.files[blob] = tempfile.SpooledTemporaryFile(_SPILL_BYTES)  # noqa: SIM115
        elif place == "memory":
            self.files[blob] = io.BytesIO()
        else:
            self.files[blob] = tempfile.TemporaryFile(dir=place)  # noqa: SIM115
        return self.files[blob]

    @contextmanager
    def _disk_errors(self, blob: BlobName) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = self._settings.staging or "the temporary directory"
            raise StoreError(
                f"cannot stage {blob} in {place}: {error}; make room, or set staging="
            ) from error
