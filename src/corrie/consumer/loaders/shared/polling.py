"""Which process asks the store for news, so that the others need not.

Processes rely on one poller only if they follow the same chain at the same pace. One that cannot
reach the store, or cannot share what it fetched, gives the post up and polls for itself. The next
to take the post then finds out the same, so no process mistakes silence for quiet data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from corrie.consumer.loaders.direct import DirectLoader
from corrie.consumer.loaders.shared.folder import Folder, digest_of

MANIFEST_POLL_SECONDS = 0.025


class Polling:
    def __init__(self, folder: Folder, store: DirectLoader) -> None:
        self.is_ours = False
        """Whether this process asked the store at its last routine look."""
        self.wake: Callable[[], None] | None = None
        """Subscribed only once this process has to poll, so that a host needs one subscription."""
        self._folder = folder
        self._store = store
        self._chain: str | None = None
        self._post = folder.post(self._post_name())
        self._is_listening = self._is_on_its_own = self._is_closed = False

    @property
    def seconds(self) -> float:
        return self._store.poll_seconds if self.is_ours else MANIFEST_POLL_SECONDS

    def decide(self, chain: str | None, *, has_manifest: bool) -> None:
        """Sets `is_ours` for one routine look. `chain` is that of the state held."""
        if chain != self._chain:
            self._post.leave()
            self._chain = chain
            self._post = self._folder.post(self._post_name())
        is_relieved = self._is_relieved()
        self.is_ours = not (is_relieved and has_manifest)
        if self._is_closed:
            self._post.leave()  # Another thread may have closed it while the post was being taken.
        elif not is_relieved and self.wake is not None and not self._is_listening:
            self._store.listen(self.wake)
            self._is_listening = True

    def rejoin(self) -> None:
        self._is_on_its_own = False

    def resign(self) -> None:
        self._is_on_its_own = True
        self._post.leave()

    @contextmanager
    def resigning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self.resign()
            raise

    def after_fork(self) -> None:
        self.is_ours = self._is_listening = False

    def close(self) -> None:
        self._is_closed = True
        self.resign()

    def _is_relieved(self) -> bool:
        """Whether another process does the polling. If none has the post, this one takes it."""
        if self._is_on_its_own or self._is_closed:
            return False
        with suppress(OSError):
            if not (self._post.is_held or self._post.take()):
                return not self._post.is_expired()
            self._post.renew(self._store.poll_seconds)
        return False

    def _post_name(self) -> str:
        pace = float(self._store.poll_seconds), self._store.is_pushed
        return f"poller-{digest_of((self._chain, pace))}"
