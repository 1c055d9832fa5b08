"""What a producer or a mirror does about the versions that it adds to a store.

With retention it removes old ones after each snapshot, since the chain can be cut only there.
Without, it warns once when they have become many.
"""

from __future__ import annotations

import logging

from corrie.errors import CorrieError, StoreError
from corrie.store.admin.retention import Retention, apply_retention
from corrie.store.format.head import read_head
from corrie.store.format.tags import counter_of
from corrie.store.protocols import BlobStore
from corrie.store.read.versions import any_header

MANY_VERSIONS = 10_000


class Upkeep:
    """Its failures are logged, since the version that came before them is sound."""

    def __init__(self, store: BlobStore, retention: Retention, log: logging.Logger) -> None:
        self._store = store
        self._retention = retention
        self._log = log
        self._removed = 0
        """How many versions `clean` was last seen to have removed."""
        self._has_warned = False

    def after_snapshot(self) -> None:
        if self._retention:
            try:
                cleaned = apply_retention(self._store, self._retention)
            except CorrieError as error:
                self._log.error("%s: old versions were not removed: %s", self._store.url, error)
            else:
                self._log.info("%s: removed %d old files", self._store.url, len(cleaned.names))

    def after_version(self, counter: int) -> None:
        """`counter` is the version's position in its chain."""
        if self._retention or self._has_warned or counter - self._removed <= MANY_VERSIONS:
            return
        try:
            if (oldest := read_head(self._store).oldest) is not None:
                first = counter_of(any_header(self._store, oldest, None).tags)
                self._removed = max(first - 1, 0)
        except StoreError as error:
            self._log.debug("%s: its versions were not counted: %s", self._store.url, error)
            return
        if counter - self._removed > MANY_VERSIONS:
            self._has_warned = True
            self._log.warning(
                "%s holds more than %s versions, and nothing removes the old ones; set keep= or "
                "keep_for= (in a command, --keep or --keep-for), or run `corrie clean` regularly",
                self._store.url,
                f"{MANY_VERSIONS:,}",
            )
