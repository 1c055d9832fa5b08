"""A version that is staged but not committed.

Its state comes from reading the staged bytes back with the code that consumers run, so what the
validators judge, and what the producer goes on from, is what consumers will get.
The blobs wait in files without names, so not even `kill -9` leaves one behind.
"""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from corrie.engine.base.resources import run_all
from corrie.engine.blobs.blob import Blob
from corrie.engine.blobs.header import Header
from corrie.engine.blobs.reading import read_blob
from corrie.engine.state import State
from corrie.engine.write.blob_writing import (
    BlobOutput,
    check_snapshot,
    write_delta,
    write_header,
    write_reverse_delta,
    write_snapshot,
)
from corrie.engine.write.change import Change
from corrie.errors import StoreError
from corrie.producer.headers import reverse_header
from corrie.producer.settings import Parts, Settings
from corrie.store.format import names
from corrie.store.format.lineage import LINEAGE_TAG, Lineage, Step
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

    def write(self, blob: BlobName, parts: Parts, write: Callable[[BlobOutput], None]) -> int:
        """Writes a blob and its parts, and returns how many bytes they take."""
        with self._disk_errors(blob):
            main = self._new_file(blob)
            sides = {part: (self._new_file(blob.of_part(part)), parts[part]) for part in parts}
            write(BlobOutput(main, parts=sides, compression=self._settings.compression))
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


@dataclass
class StagedVersion:
    spool: BlobSpool
    version: int
    header: Header
    change: Change
    shards: Mapping[str, int]
    parts: Parts
    step: Step | None = None
    snapshot_bytes: int | None = None
    _reverse: Blob | None = None

    def write_first(self) -> State:
        blob = names.snapshot(self.version)
        self.snapshot_bytes = self.spool.write(
            blob,
            self.parts,
            lambda out: write_snapshot(out, self.header, self.change, self.shards),
        )
        return State.load(self.spool.read(blob), self.version)

    def write_deltas(
        self, prior: State, base: State, prior_parts: Parts, is_checked: bool
    ) -> State:
        """`base` is `prior` under the new schemas."""
        forward = names.delta(prior.version, self.version)
        backward = names.reverse_delta(self.version, prior.version)
        back_header = reverse_header(self.header, prior)
        other = None if base is prior else prior
        self.step = Step(
            prior.version,
            self.spool.write(
                forward, self.parts, lambda out: write_delta(out, self.header, self.change, other)
            ),
            self.spool.write(
                backward,
                prior_parts,
                lambda out: write_reverse_delta(out, back_header, self.change, other),
            ),
        )
        # The check will need the reverse delta, and two threads read both in the time of one.
        reads = [partial(self.spool.read, it) for it in [forward, backward][: 1 + is_checked]]
        delta, *reverse = run_all(reads, sum(map(sum, self.change.counts.values())))
        self._reverse = reverse[0] if reverse else None
        sections = {name: it for name, it in delta.sections.items() if name in base.schemas}
        return base.apply(delta._replace(sections=sections), self.version)

    def write_snapshot(self, state: State) -> None:
        self.snapshot_bytes = stage_snapshot(
            self.spool, self.header, state, self.shards, self.parts
        )

    def write_header(self, lineage: Lineage) -> None:
        header = replace(self.header, tags={**self.header.tags, LINEAGE_TAG: lineage.encode()})
        self.spool.write(names.header(self.version), {}, lambda out: write_header(out, header))

    def check(self, state: State) -> None:
        """The integrity check, which costs as much as the change unless there is a snapshot."""
        self.change.check(state, self._reverse)
        self._reverse = None
        if self.step is not None and self.snapshot_bytes is not None:
            check_snapshot(self.spool.read(names.snapshot(self.version)), state)


def stage_snapshot(
    spool: BlobSpool, header: Header, state: State, shards: Mapping[str, int], parts: Parts
) -> int:
    blob = names.snapshot(state.version)
    return spool.write(blob, parts, lambda out: write_snapshot(out, header, state, shards))
