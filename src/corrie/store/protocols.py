"""What a back end provides to hold a dataset's files: a `BlobStore`.

A name is a file name, perhaps under folders: `snapshot-1`, `corrie/head`. A folder is `""` or ends
in a slash. Any thread may call any method. `None` and `False` mean that the store answered and the
name is absent; when it cannot tell, it raises whatever its client raises. A read-only store raises
from the methods that it cannot offer: following a chain takes only `open`, `read` and `size`.

A store may also have `search(starts)`, so that a starting producer need not list every blob.
`starts` maps each prefix to a name to start from. `search` returns the top-level names that have
one of the prefixes and do not sort before its start. It may return other names too.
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
    """The right to be the one writer. It must end when its process dies.

    On a server, that means that it expires unless the back end keeps renewing it.
    """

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
        """Renames a blob, replacing `target`, and returns whether `source` was there.

        It need not be atomic: a copy followed by a delete is enough.
        """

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

        Until then a change may be lost, but never half applied. Most servers have nothing to do
        here.
        """

    def lock(self) -> Lease | None:
        """Takes the writer's lease without waiting, or returns `None` if another holds it."""

    def close(self) -> None: ...
