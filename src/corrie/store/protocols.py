"""What a back end provides to hold a dataset's files: a `BlobStore`.

A name is a file name, perhaps under folders: `snapshot-1`, `corrie/head`. A folder is `""` or ends
in a slash. Any thread may call any method. `None` and `False` mean that the store answered and the
name is absent; when it cannot tell, it raises whatever its client raises. A read-only store raises
from the methods that it cannot offer: following a chain takes only `open`, `read` and `size`.

A store may also have `search(starts)`, which spares a starting producer a listing. `starts` maps
prefixes to names. It gives the names at the top that have one of the prefixes and do not sort
before that prefix's name, and may give any others too.
"""

from __future__ import annotations

import io
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol, TypeAlias, runtime_checkable

Stream: TypeAlias = io.RawIOBase | io.BufferedIOBase


class Entry(NamedTuple):
    """One file of a listing."""

    name: str
    """The whole name, with its folder."""
    size_bytes: int
    modified: float
    """When it was written, in seconds since the epoch."""


class SmallFile(NamedTuple):
    data: bytes
    token: object
    """Whatever `swap` needs to tell that the file is still as it was read, such as an ETag."""


class Lease(Protocol):
    """The writer's place. It ends with its process, so on a server the back end renews it."""

    def release(self) -> None: ...


@runtime_checkable
class BlobStore(Protocol):
    """A flat space of named files, with compare-and-swap for the small ones."""

    @property
    def url(self) -> str:
        """Names the store in messages and caches. It never holds a password."""

    def open(self, name: str) -> Stream | None:
        """A stream of the blob, which the caller closes. It needs only `readinto` and `close`."""

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A stream that needs only `write`.

        The blob appears whole when the block ends, and not at all if the block raises.
        """

    def size(self, name: str) -> int | None:
        """The blob's length in bytes."""

    def move(self, source: str, target: str) -> bool:
        """Renames a blob, replacing `target`. A copy and then a delete will do."""

    def delete(self, name: str) -> None:
        """Removes a file, if it is there."""

    def list(self, folder: str) -> Iterable[Entry]:
        """The files directly in `folder`, in any order."""

    def read(self, name: str) -> SmallFile | None:
        """A small file, whole."""

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        """Writes a small file if it is still `expected`, or absent for `None`; says if it did.

        If the file that was expected has since been deleted, either answer will do.
        """

    def sync(self, folder: str) -> None:
        """Makes the changes to `folder` so far survive a power cut.

        Until then each may be lost, though never torn. Most servers have nothing to do here.
        """

    def lock(self) -> Lease | None:
        """Takes the writer's place at once, or gives `None` because another has it."""

    def close(self) -> None: ...
