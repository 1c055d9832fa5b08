"""The store's versions, and what each changed. Both are kept, so a live page reads what is new."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.errors import CorrieError
from corrie.store.format.head import Head
from corrie.store.protocols import BlobStore
from corrie.store.read.listing import Listing
from corrie.store.read.loading import load_version
from corrie.store.read.versions import VersionInfo, kept_history, log
from corrie.tools.comparing import change_counts
from corrie.tools.explorer.background import SingleTask

Counts: TypeAlias = dict[str, dict[str, int]]
"""By type, the records that were added, modified and removed."""

_ALWAYS_READ = 8
"""A snapshot may follow its version a little later."""
_COUNT_WAIT_SECONDS = 0.5


class VersionList:
    def __init__(self, store: BlobStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._known: list[VersionInfo] = []
        self._knows_all = False
        self._counts: dict[int, Counts | str] = {}
        self._counting = SingleTask[None]("explorer-count")

    def back_from(self, head: Head, newest: int | None, count: int) -> list[VersionInfo]:
        """Newest first. Ask `head` which of them is announced or pinned, as that changes."""
        with self._lock:
            limit = _ALWAYS_READ
            while True:
                self._read(limit, head.oldest or 0)
                found = [it for it in self._known if newest is None or it.version <= newest]
                if len(found) >= count or self._knows_all:
                    return found[:count]
                limit = max(4 * limit, count)

    def counts(self, versions: Sequence[VersionInfo], held: State) -> dict[int, Counts | str]:
        """Text says why a version could not be counted. One that is still being counted is absent.

        A header has only the records that came and went, so that a modified one is in both. Where
        that leaves a doubt, the two versions are compared.
        """
        stated = {it.version: _counts_in_header(it) for it in versions}
        known = {version: counts for version, counts in stated.items() if counts is not None}
        doubtful = [it for it in versions if it.version not in known]
        if missing := [it for it in doubtful if it.version not in self._counts]:
            wait([self._counting.join(partial(self._count, missing, held))], _COUNT_WAIT_SECONDS)
        return self._counts.copy() | known

    def nearest(self, head: Head, version: int) -> int | None:
        if head.oldest is not None and version < head.oldest:
            return head.oldest
        try:
            kept = kept_history(Listing(self._store), head)
        except CorrieError:
            kept = []
        others = (it for it in kept if it != version)
        return min(others, key=lambda it: abs(it - version), default=head.version)

    def _read(self, limit: int, oldest: int) -> None:
        """Reads the newest versions, and keeps the known ones before them if the two runs meet."""
        fresh = log(self._store, limit=limit)
        older = [it for it in self._known if fresh and oldest <= it.version < fresh[-1].version]
        if len(fresh) < limit or not older or older[0].version != fresh[-1].parent:
            older, self._knows_all = [], len(fresh) < limit
        elif older[-1].version == oldest:
            older[-1] = replace(older[-1], parent=None, delta_bytes=None)
        self._known = fresh + older
        for version in self._counts.copy().keys() - {it.version for it in self._known}:
            del self._counts[version]

    def _count(self, versions: Sequence[VersionInfo], held: State) -> None:
        for info in versions:
            assert info.parent is not None
            try:
                new = load_version(self._store, held, info.version)
                old = load_version(self._store, new, info.parent)
                self._counts[info.version], held = change_counts(old, new), merge_all(old)
            except CorrieError as error:
                self._counts[info.version] = str(error)


def _counts_in_header(info: VersionInfo) -> Counts | None:
    """None if it leaves a doubt."""
    is_certain = not any(added and removed for added, removed in info.changes.values())
    if not (info.changes and is_certain):
        return {} if info.parent is None else None
    return {
        name: {"added": added, "modified": 0, "removed": removed}
        for name, (added, removed) in info.changes.items()
    }
