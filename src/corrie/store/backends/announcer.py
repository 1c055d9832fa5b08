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

    The store stays the source of truth, so a message may be lost, late or repeated. A `BlobStore`
    that also has these methods is used as its own announcer.
    """

    def announce(self, announcement: Announcement) -> None: ...

    def listen(self, callback: Callback) -> Stop:
        """Calls `callback`, from any thread, until the function that it returns is called.

        `None` means that an announcement may have been missed, as before a new connection.
        """

    def close(self) -> None: ...
