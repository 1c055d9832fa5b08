"""The host's copy of a dataset, as one process uses it.

The copy is never needed. Whatever is wrong with the folder, a method here gives `None` or `False`,
and the caller goes on in its own memory.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from corrie.consumer.loaders.shared.folder import Folder
from corrie.consumer.loaders.shared.manifest import Manifest, ManifestReader
from corrie.consumer.loaders.shared.state_files import StateFiles
from corrie.engine.base import resources
from corrie.engine.blobs.selection import Selection
from corrie.engine.state import State
from corrie.errors import BlobError
from corrie.store.format.announcement import Announcement

log = logging.getLogger("corrie.consumer")

RETRY_SECONDS = 2.0
"""How long a process keeps to itself after the folder has failed it."""


class HostCopy:
    def __init__(self, folder: Folder, url: str, selection: Selection | None) -> None:
        self._folder = folder
        self._url = url
        self._manifests = ManifestReader(folder)
        self._files = StateFiles(folder, selection)
        self._builder = folder.post("builder")
        self._disowned: Manifest | None = None
        self._retry_time = 0.0
        self._is_closed = False

    def manifest(self) -> Manifest | None:
        try:
            if not self._is_closed:
                self._folder.join()
        except OSError as error:
            self._give_up(error)
            return None
        manifest = self._manifests.read()
        return None if manifest is self._disowned else manifest

    def disown(self, manifest: Manifest) -> None:
        """From now on the folder counts as empty, until it has another manifest."""
        self._disowned = manifest

    def news_in(self, manifest: Manifest | None) -> Announcement | None:
        # What an earlier run left behind proves nothing: the store may have been restored since.
        return manifest.news if manifest and manifest.serial > self._folder.idle_until_ns else None

    def attach(self, manifest: Manifest | None, held: State | None) -> State | None:
        try:
            return None if manifest is None else self._files.attach(manifest, held)
        except (OSError, BlobError) as error:
            log.debug("the shared copy has moved on, or is damaged: %s", error)
            return None

    @contextmanager
    def building(self, *, wait: bool) -> Iterator[bool]:
        """Says whether this process has the builder's post, which `publish` needs."""
        try:
            is_ours = time.monotonic() >= self._retry_time and self._builder.take(wait=wait)
        except OSError as error:
            self._give_up(error)
            is_ours = False
        if not is_ours:
            yield False
            return
        try:
            with resources.spilling_to(self._folder.path):
                yield True
        finally:
            self._builder.leave()

    def publish(
        self, state: State, before: Manifest | None, chain: str | None, news: Announcement | None
    ) -> State | None:
        try:
            return self._files.publish(state, before, chain, news)
        except (OSError, BlobError) as error:
            self._give_up(error)
            return None

    def close(self) -> None:
        self._is_closed = True
        self._folder.leave()

    def _give_up(self, error: Exception) -> None:
        is_news = time.monotonic() > self._retry_time + RETRY_SECONDS
        log.log(
            logging.WARNING if is_news else logging.DEBUG,
            "cannot share %s through %s, so this process keeps changes in its own memory: %s",
            self._url,
            self._folder.path,
            error,
        )
        self._retry_time = time.monotonic() + RETRY_SECONDS
