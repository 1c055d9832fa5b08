"""Where a dataset's bytes live, and the protocols for back ends of your own."""

from corrie.store.backends.announcer import Announcer
from corrie.store.backends.directory import DirectoryStore
from corrie.store.backends.leases import take_lease
from corrie.store.backends.memory import MemoryStore
from corrie.store.backends.opening import open_store
from corrie.store.format.announcement import Announcement
from corrie.store.protocols import BlobStore, Entry, Lease, SmallFile

__all__ = [
    "Announcement",
    "Announcer",
    "BlobStore",
    "DirectoryStore",
    "Entry",
    "Lease",
    "MemoryStore",
    "SmallFile",
    "open_store",
    "take_lease",
]
