"""The store's errors that a caller may want to handle differently from an outage."""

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


class UnlistableError(StoreError):
    """The store can serve files by name, but cannot list them."""


class MalformedError(StoreError):
    """The announcement holds no version, as when Java is halfway through writing it."""


class VanishedError(StoreError):
    """A blob was deleted or replaced while it was being read."""

    @classmethod
    def of(cls, name: str, url: str) -> "VanishedError":
        return cls(f"{name} was removed from {url} as it was read")
