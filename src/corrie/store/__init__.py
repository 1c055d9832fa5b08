"""Where a dataset's bytes live, and the protocols for back ends of your own."""

from corrie.store.announcement import Announcement
from corrie.store.directory import DirectoryStore
from corrie.store.leases import take_lease
from corrie.store.memory import MemoryStore
from corrie.store.opening import open_store
from corrie.store.protocols import Announcer, BlobStore, Entry, Lease, SmallFile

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
