"""The store's failures that a caller may want to tell from an outage."""

from corrie.errors import StoreError


class LockedError(StoreError):
    """Another producer is writing to the store."""


class FencedError(StoreError):
    """This producer has been replaced by another, and can commit nothing more."""


class AnnounceError(StoreError):
    """A version is committed, but could not be announced. The next cycle or start announces it."""

    version: int


class VersionError(StoreError):
    """A version never existed, was cleaned away, or cannot be reached from the one held."""
