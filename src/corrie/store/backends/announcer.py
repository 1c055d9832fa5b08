"""What a back end provides to push announcements to consumers: an `Announcer`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from corrie.store.format.announcement import Announcement

Callback: TypeAlias = Callable[[Announcement | None], None]
Stop: TypeAlias = Callable[[], None]


@runtime_checkable
class Announcer(Protocol):
    """A channel that tells consumers of a new announcement sooner than they would poll for it.

    It only carries news: a message may be lost, late or repeated. A `BlobStore` that also has
    these methods pushes with no more set-up.
    """

    def announce(self, announcement: Announcement) -> None: ...

    def listen(self, callback: Callback) -> Stop:
        """Calls `callback`, from any thread, until the function that it returns is called.

        `None` says that news may have been missed, as when a connection has just been made.
        """

    def close(self) -> None: ...
