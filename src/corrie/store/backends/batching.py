"""What a back end adds in order to write all the blobs of a small version in one go."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

BATCH_BYTES = 1 << 20
"""The most that one `create_all` is given."""


class BatchingStore(ABC):
    """A base class and no protocol, so that a wrapper which forwards attributes is not bypassed."""

    @abstractmethod
    def create_all(self, contents: Mapping[str, bytes]) -> None:
        """Like `create` for each blob."""

    @abstractmethod
    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        """Like `move` for each source in turn. Returns the sources that were not there."""
