"""The names of a store's files.

Hollow's blobs and `announced.version` are at the top, where Java looks for them. Everything else is
under `corrie/`, because Java fails on any other file whose name starts like a blob's.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from corrie.engine.blobs.header import BlobKind

TOP = ""
PRIVATE = "corrie/"
STAGED = "corrie/staged/"

ANNOUNCEMENT = "announced.version"
EXAMPLE_INDEX = "snapshot.index"
"""Marks the layout of Hollow's example `S3Publisher`, which corrie does not read."""
HEAD = "corrie/head"
HEARTBEAT = "corrie/heartbeat"
LEASE = "corrie/lease"

_WRITE_ORDER = (BlobKind.HEADER, BlobKind.REVERSE_DELTA, BlobKind.SNAPSHOT, BlobKind.DELTA)
_BLOB = re.compile(
    r"(?P<kind>snapshot|header)(?:_(?P<part>.+))?-(?P<version>\d+)"
    r"|(?P<step>delta|reversedelta)(?:_(?P<step_part>.+))?-(?P<origin>\d+)-(?P<destination>\d+)",
    re.ASCII,
)


class BlobName(NamedTuple):
    """A blob's name taken apart; `str` puts it together."""

    kind: BlobKind
    version: int
    """The version that the blob gives."""
    origin: int | None = None
    """The version that a delta or reverse delta applies to."""
    part: str | None = None

    def __str__(self) -> str:
        part = "" if self.part is None else f"_{self.part}"
        origin = "" if self.origin is None else f"-{self.origin}"
        return f"{self.kind}{part}{origin}-{self.version}"

    def of_part(self, part: str | None) -> BlobName:
        return self._replace(part=part)

    @property
    def versions(self) -> tuple[int, ...]:
        return (self.version,) if self.origin is None else (self.origin, self.version)


def snapshot(version: int) -> BlobName:
    return BlobName(BlobKind.SNAPSHOT, version)


def header(version: int) -> BlobName:
    return BlobName(BlobKind.HEADER, version)


def delta(older: int, newer: int) -> BlobName:
    return BlobName(BlobKind.DELTA, newer, older)


def reverse_delta(newer: int, older: int) -> BlobName:
    return BlobName(BlobKind.REVERSE_DELTA, older, newer)


def write_order(blob: BlobName) -> tuple[bool, int]:
    """Sorts a version's blobs so that parts come first and the delta comes last.

    A reader that finds a blob can then count on its parts, and one that finds the delta on all the
    rest.
    """
    return blob.part is None, _WRITE_ORDER.index(blob.kind)


def parse(name: str) -> BlobName | None:
    """The blob that `name` stands for, or `None` for any other file."""
    match = _BLOB.fullmatch(name)
    if match is None:
        return None
    if match["kind"]:
        return BlobName(BlobKind(match["kind"]), int(match["version"]), None, match["part"])
    return BlobName(
        BlobKind(match["step"]), int(match["destination"]), int(match["origin"]), match["step_part"]
    )


def staged(writer: str, attempt: int, blob: BlobName) -> str:
    """Where a blob waits for its commit. No two attempts share a name, even for one version."""
    return f"{STAGED}{writer}.{attempt}.{blob}"


def writer_of(staged_name: str) -> str:
    return staged_name.removeprefix(STAGED).partition(".")[0]


def target_of(staged_name: str) -> BlobName:
    """The name that a staged blob gets once it is committed."""
    match = re.fullmatch(rf"{STAGED}\w+\.\d+\.([^/]+)", staged_name)
    blob = match and parse(match[1])
    if not blob:
        raise ValueError(f"{staged_name!r} is not the name of a staged blob")
    return blob
