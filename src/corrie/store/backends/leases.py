"""`corrie/lease`: the writer's lease, for any store that has `read` and `swap`.

The holder records when the lease expires, and renews it after each third of its length. The lease
only saves a second producer from wasted work; the swap of the head decides who commits. So a wrong
clock or a long pause can get a producer replaced, but cannot fork the chain. A holder that died on
this host is replaced at once.
"""

from __future__ import annotations

import logging
import os

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.runtime.masking import cause_of
from corrie.store.format import documents, names
from corrie.store.protocols import BlobStore, Lease, SmallFile

_log = logging.getLogger("corrie.store")

LEASE_SECONDS = 30.0
_RELEASE_SECONDS = 5.0


def take_lease(store: BlobStore, *, seconds: float = LEASE_SECONDS) -> Lease | None:
    """A back end's `lock`: the lease, renewed until it is released, or `None` if it is held."""
    holder = env.random_bytes(8).hex()
    before = store.read(names.LEASE)
    if before is None:
        # Write an expired lease first, so that the test of conditional writes below has an outdated
        # file to try. It has no holder, or our release would bring that very file back.
        store.swap(names.LEASE, _encode("", 0), None)
        before = store.read(names.LEASE)
    if _holder(before, store.url) is not None:
        return None
    ours = _encode(holder, seconds)
    # A client may resend a swap that succeeded, and then reports that it failed.
    if not store.swap(names.LEASE, ours, before) and (
        _holder(store.read(names.LEASE), store.url) != holder
    ):
        return None
    # Both of these swaps must be refused. A server may honour "still absent" and not "still the
    # same", or the reverse.
    if any(store.swap(names.LEASE, ours, outdated) for outdated in (None, before)):
        store.delete(names.LEASE)
        raise StoreError(
            f"the server of {store.url} ignores the conditions on a write, so two producers "
            "could fork the chain; use a release of it that supports conditional writes"
        )
    return _RenewedLease(store, holder, seconds)


class _RenewedLease:
    def __init__(self, store: BlobStore, holder: str, seconds: float) -> None:
        self._store = store
        self._holder = holder
        self._seconds = seconds
        self._is_failing = False
        self._is_released = False
        self._loop = env.start_loop("lease", self._step, seconds / 3)

    def release(self) -> None:
        """The loop makes the last write, so that a server which hangs cannot hold up the caller."""
        if not self._is_released:
            self._is_released = True
            self._loop.wake()
            self._loop.join(_RELEASE_SECONDS)

    def _step(self) -> float | None:
        if self._is_released:
            self._extend(0)
            return None
        if not self._extend(self._seconds):
            return None
        return self._seconds / (10 if self._is_failing else 3)

    def _extend(self, seconds: float) -> bool:
        """Returns `False` once another has taken the lease, which we must not take back."""
        store = self._store
        try:
            file = store.read(names.LEASE)
            if file is None or documents.decode(file.data).get("holder") != self._holder:
                return False
            store.swap(names.LEASE, _encode(self._holder, seconds), file)
            self._is_failing = False
        except Exception as error:
            if not self._is_failing:
                _log.warning("cannot update the lease on %s: %s", store.url, cause_of(error))
            self._is_failing = True
        return True


def _encode(holder: str, seconds: float) -> bytes:
    # An end of 0 is in the past by every clock.
    ends = env.time() + seconds if seconds else 0.0
    fields = {"holder": holder, "ends": ends, "host": _host_id(), "pid": os.getpid()}
    return documents.encode(fields).encode()


def _holder(file: SmallFile | None, url: str) -> str | None:
    """The holder's id, or `None` if the lease is free, has expired or its holder is dead."""
    if file is None:
        return None
    try:
        fields = documents.decode(file.data)
        holder = documents.required(fields, "holder", str)
        pid, host = documents.required(fields, "pid", int), fields.get("host")
        ends = documents.required(fields, "ends", float)
    except ValueError as error:
        raise StoreError(
            f"cannot use {names.LEASE} in {url}: {error}. If no producer runs, delete it"
        ) from None
    is_dead = host is not None and host == _host_id() and not _is_running(pid)
    return None if is_dead or ends < env.time() else holder


def _host_id() -> str | None:
    """Identifies the space of process ids. A host name would not, as containers can share one."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return None


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
