"""`az://container/prefix`: Azure Blob Storage."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, cast

from azure.core import MatchConditions
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import (
    BlobBlock,
    BlobPrefix,
    ContainerClient,
    ContentSettings,
    LinearRetry,
)

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.store.backends.address import Address
from corrie.store.backends.chunks import ChunkReader, ChunkWriter
from corrie.store.backends.http import SMALL_FILE_CACHING
from corrie.store.backends.leases import take_lease
from corrie.store.errors import VanishedError
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

BLOCK_BYTES = 8 << 20
"""A blob has at most 50,000 blocks."""
PAGE_BLOBS = 5000

_SLOWEST_BYTES_PER_SECOND = 64_000
_CHANGED = ("BlobNotFound", "ConditionNotMet", "BlobAlreadyExists")


class AzureStore:
    def __init__(self, url: str) -> None:
        address = Address(url)
        address.require_bucket("container", "account", "anonymous", "endpoint")
        self.url = address.url
        self._address = address
        self._prefix = address.prefix
        self._container = _container(address)

    def open(self, name: str) -> Stream | None:
        download = _unless_absent(self._blob(name).download_blob)
        return None if download is None else ChunkReader(self._chunks(name, download))

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        blob, upload = self._blob(name), env.random_bytes(8).hex()
        blocks: list[Any] = []

        def send(number: int, block: bytes) -> None:
            # The ids of a blob's blocks must all have one length.
            blocks.append(BlobBlock(f"{upload}{number:05}"))
            blob.stage_block(blocks[-1].id, block, **self._timeouts(block))

        # Azure itself drops blocks that are never committed, after a week.
        writer = ChunkWriter(BLOCK_BYTES, send)
        yield cast(BinaryIO, writer)
        if blocks:
            send(writer.sent, writer.last)
            blob.commit_block_list(blocks)
        else:
            blob.upload_blob(writer.last, overwrite=True, **self._timeouts(writer.last))

    def size(self, name: str) -> int | None:
        properties = _unless_absent(self._blob(name).get_blob_properties)
        return None if properties is None else int(properties.size)

    def move(self, source: str, target: str) -> bool:
        # The bytes pass through this host. Azure's server-side copy may show an empty target until
        # it is done, and leaves it empty if another process deletes the source meanwhile.
        stream = self.open(source)
        if stream is None:
            return False
        try:
            with stream, self.create(target) as copy:
                shutil.copyfileobj(stream, copy, BLOCK_BYTES)
        except VanishedError:
            return False
        except HttpResponseError as error:
            if _code(error) == "InvalidBlockList":
                # Another process moved the same blob, and its commit dropped our blocks.
                return False
            raise
        self.delete(source)
        return True

    def delete(self, name: str) -> None:
        _unless_absent(partial(self._blob(name).delete_blob, delete_snapshots="include"))

    def list(self, folder: str) -> Iterator[Entry]:
        for found in self._container.walk_blobs(self._prefix + folder, results_per_page=PAGE_BLOBS):
            if not isinstance(found, BlobPrefix):
                name = found.name.removeprefix(self._prefix)
                yield Entry(name, found.size, found.last_modified.timestamp())

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        """Azure lists by prefix, but not from a given name."""
        return (entry.name for prefix in starts for entry in self.list(prefix))

    def read(self, name: str) -> SmallFile | None:
        download = _unless_absent(self._blob(name).download_blob)
        return None if download is None else SmallFile(download.readall(), download.properties.etag)

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        condition: dict[str, object] = {"overwrite": expected is not None}
        if expected is not None:
            condition |= {"etag": expected.token, "match_condition": MatchConditions.IfNotModified}
        caching = ContentSettings(cache_control=SMALL_FILE_CACHING)
        try:
            self._blob(name).upload_blob(data, content_settings=caching, **condition)
        except HttpResponseError as error:
            if _code(error) in _CHANGED:
                return False
            raise
        return True

    def sync(self, folder: str) -> None:
        """A write is durable once it is answered."""

    def lock(self) -> Lease | None:
        return take_lease(self, seconds=self._address.lease_seconds)

    def close(self) -> None:
        self._container.close()

    def _blob(self, name: str) -> Any:
        return self._container.get_blob_client(self._prefix + name)

    def _timeouts(self, block: bytes) -> dict[str, float]:
        """Timeouts that grow with the block, since the client sends all of it under one.

        The read timeout grows too, because the block's end may still be in network buffers.
        """
        seconds = self._address.timeout_seconds + len(block) / _SLOWEST_BYTES_PER_SECOND
        return {"connection_timeout": seconds, "read_timeout": seconds}

    def _chunks(self, name: str, download: Any) -> Iterator[bytes]:
        try:
            yield from download.chunks()
        except HttpResponseError as error:
            if _code(error) in _CHANGED:
                raise VanishedError.of(name, self.url) from None
            raise


def _container(address: Address) -> Any:
    settings = {
        "connection_timeout": address.timeout_seconds,
        "read_timeout": address.timeout_seconds,
        # The default would wait 15 seconds before it tried again.
        "retry_policy": LinearRetry(backoff=0, retry_total=2, random_jitter_range=1),
        "max_single_get_size": BLOCK_BYTES,
        "max_chunk_get_size": BLOCK_BYTES,
    }
    account, endpoint = address.take("account") or address.user, address.take("endpoint")
    if not (account or endpoint) and (text := _variable("CONNECTION_STRING")):
        return ContainerClient.from_connection_string(text, address.hosts, **settings)
    account = account or _variable("ACCOUNT", "ACCOUNT_NAME")
    if not (account or endpoint):
        raise UsageError(
            f"{address.url} names no storage account; add ?account=NAME, or set "
            "AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING"
        )
    endpoint = endpoint or f"https://{account}.blob.core.windows.net"
    return ContainerClient(endpoint, address.hosts, _credential(address, account), **settings)


def _credential(address: Address, account: str | None) -> object:
    if address.take_flag("anonymous"):
        return None
    if key := address.password or _variable("KEY", "ACCOUNT_KEY"):
        return {"account_name": account, "account_key": key} if account else key
    if signature := _variable("SAS_TOKEN"):
        return signature
    from azure.identity import DefaultAzureCredential

    return DefaultAzureCredential()


def _variable(*spellings: str) -> str | None:
    return next(filter(None, (os.environ.get(f"AZURE_STORAGE_{it}") for it in spellings)), None)


def _unless_absent(request: Callable[[], Any]) -> Any:
    """Returns `None` for a missing blob. A missing container raises; it is not an empty store."""
    try:
        return request()
    except HttpResponseError as error:
        if _code(error) == "BlobNotFound":
            return None
        raise


def _code(error: HttpResponseError) -> object:
    return getattr(error, "error_code", None)
