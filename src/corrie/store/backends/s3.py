"""`s3://bucket/prefix`: Amazon S3, or a server that speaks its protocol and honours `If-Match`."""

from __future__ import annotations

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

from corrie.errors import StoreError
from corrie.runtime import env
from corrie.store.backends.address import Address
from corrie.store.backends.chunks import ChunkReader, ChunkWriter
from corrie.store.backends.http import SMALL_FILE_CACHING
from corrie.store.backends.leases import take_lease
from corrie.store.errors import UnlistableError
from corrie.store.format import names
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

PART_BYTES = 32 << 20
"""A part has at least 5 MiB, and a blob at most 10,000 parts."""
PAGE_KEYS = 1000
DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")
"""How the names of S3 Express's buckets and access points end."""
THROTTLED_SECONDS = 1.0
"""R2 takes one write a second to a key, and answers others with 429."""


_THROTTLED_ATTEMPTS = 8
_READ_BYTES = 1 << 20
# The answer to a HEAD has no body, so there the status stands in for the code.
_ABSENT = ("NoSuchKey", "404")
_DENIED = ("AccessDenied", "403")
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Store:
    def __init__(self, url: str) -> None:
        address = Address(url)
        address.require_bucket("bucket", "anonymous", "endpoint", "profile", "region")
        self.url = address.url
        self._address = address
        self._bucket, self._prefix = address.hosts, address.prefix
        self._client = _client(address)
        self._is_directory = self._bucket.endswith(DIRECTORY_BUCKETS)
        self._may_list = True
        self._staged_bytes: dict[str, int] = {}
        """The sizes of blobs staged from here, which saves each move a request."""

    def open(self, name: str) -> Stream | None:
        found = self._unless_absent(name, partial(self._client.get_object, **self._location(name)))
        return None if found is None else _Body(found["Body"])

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        with closing(
            _Upload(self._client, self._location(name), crc32=self._is_directory)
        ) as upload:
            writer = ChunkWriter(PART_BYTES, lambda _, part: upload.send(self._content(part)))
            yield cast(BinaryIO, writer)
            if writer.sent:
                upload.send(self._content(writer.last))
                upload.complete()
            else:
                self._client.put_object(**self._location(name), **self._content(writer.last))
        if name.startswith(names.STAGED):
            self._staged_bytes[name] = writer.size_bytes

    def size(self, name: str) -> int | None:
        found = self._unless_absent(name, partial(self._client.head_object, **self._location(name)))
        return None if found is None else int(found["ContentLength"])

    def move(self, source: str, target: str) -> bool:
        size_bytes = self._staged_bytes.pop(source, None) or self.size(source)
        if size_bytes is None or not self._unless_absent(
            source, partial(self._copy, source, target, size_bytes)
        ):
            return False
        self.delete(source)
        return True

    def delete(self, name: str) -> None:
        self._staged_bytes.pop(name, None)
        self._client.delete_object(**self._location(name))

    def list(self, folder: str) -> Iterator[Entry]:
        return self._list(folder)

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        for prefix, start in starts.items():
            # S3 leaves out the name that it starts after, so it is given a shorter one.
            found = self._list(prefix, StartAfter=self._prefix + start[:-1])
            yield from (entry.name for entry in found)

    def _list(self, prefix: str, **more: str) -> Iterator[Entry]:
        if self._is_directory:
            # Such a bucket has no order, and lists only whole folders.
            prefix, more = prefix[: prefix.rfind("/") + 1], {}
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket,
            Prefix=self._prefix + prefix,
            Delimiter="/",
            MaxKeys=PAGE_KEYS,
            **more,
        )
        try:
            for found in (found for page in pages for found in page.get("Contents", ())):
                name = found["Key"].removeprefix(self._prefix)
                # A console makes a folder as an empty object of that name.
                if name and not name.endswith("/"):
                    yield Entry(name, found["Size"], found["LastModified"].timestamp())
        except ClientError as error:
            if _code(error) not in _DENIED:
                raise
            raise UnlistableError(
                f"access to list {self.url} is denied; that takes s3:ListBucket"
            ) from error

    def read(self, name: str) -> SmallFile | None:
        found = self._unless_absent(name, partial(self._client.get_object, **self._location(name)))
        if found is None:
            return None
        with closing(found["Body"]) as body:
            return SmallFile(body.read(), found["ETag"])

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        condition = {"IfNoneMatch": "*"} if expected is None else {"IfMatch": expected.token}
        try:
            self._client.put_object(
                **self._location(name),
                **self._content(data),
                **condition,
                CacheControl=SMALL_FILE_CACHING,
            )
        except ClientError as error:
            if _code(error) in _LOST_RACE:
                return False
            raise
        return True

    def sync(self, folder: str) -> None:
        """A write is durable once it is answered."""

    def lock(self) -> Lease | None:
        return take_lease(self, seconds=self._address.lease_seconds)

    def close(self) -> None:
        self._client.close()

    def _location(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _content(self, data: bytes) -> dict[str, object]:
        """The body with a checksum: MD5, except for a directory bucket, which refuses that."""
        if self._is_directory:
            field, digest = "ChecksumCRC32", zlib.crc32(data).to_bytes(4)
        else:
            field, digest = "ContentMD5", hashlib.md5(data, usedforsecurity=False).digest()
        return {"Body": data, field: base64.b64encode(digest).decode()}

    def _copy(self, source: str, target: str, size_bytes: int) -> bool:
        """A server may be silent while it copies, so no request covers more than one part."""
        if size_bytes <= PART_BYTES:
            self._client.copy_object(CopySource=self._location(source), **self._location(target))
            return True
        with closing(_Upload(self._client, self._location(target))) as upload:
            for start in range(0, size_bytes, PART_BYTES):
                upload.copy(self._location(source), start, min(start + PART_BYTES, size_bytes))
            upload.complete()
        return True

    def _unless_absent(self, name: str, request: Callable[[], Any]) -> Any:
        """The answer to a request about `name`, or `None` if that is absent."""
        try:
            return request()
        except ClientError as error:
            if _code(error) in _ABSENT or (_code(error) in _DENIED and self._is_absent(name)):
                return None
            raise

    def _is_absent(self, name: str) -> bool:
        """Tells a missing object from a denied one.

        S3 answers 403 for a missing object to anyone who may not list the whole bucket.
        """
        if self._may_list:
            try:
                return all(entry.name != name for entry in self._list(name))
            except UnlistableError:
                self._may_list = False
        if name == names.ANNOUNCEMENT:
            # Try listing again next time, since an operator may be correcting the rights.
            self._may_list = True
            raise StoreError(
                f"access to {name} in {self.url} is denied, or nothing is published there yet; "
                "reading takes s3:GetObject"
            )
        return self.size(names.ANNOUNCEMENT) is not None


class _Upload:
    """A multipart upload. It begins with its first part, and `close` aborts it if unfinished."""

    def __init__(self, client: Any, location: dict[str, str], *, crc32: bool = False) -> None:
        self._client = client
        self._location = location
        self._checksum = {"ChecksumAlgorithm": "CRC32"} if crc32 else {}
        self._id: str | None = None
        self._parts: list[dict[str, object]] = []

    def send(self, content: dict[str, object]) -> None:
        self._record_part(self._client.upload_part(**self._next_part(), **content))

    def copy(self, source: dict[str, str], start: int, end: int) -> None:
        copied = self._client.upload_part_copy(
            **self._next_part(), CopySource=source, CopySourceRange=f"bytes={start}-{end - 1}"
        )
        self._record_part(copied["CopyPartResult"])

    def complete(self) -> None:
        self._client.complete_multipart_upload(
            **self._location, UploadId=self._id, MultipartUpload={"Parts": self._parts}
        )
        self._id = None

    def close(self) -> None:
        if self._id is not None:
            with suppress(Exception):
                self._client.abort_multipart_upload(**self._location, UploadId=self._id)

    def _next_part(self) -> dict[str, object]:
        if self._id is None:
            begun = self._client.create_multipart_upload(**self._location, **self._checksum)
            self._id = begun["UploadId"]
        return {**self._location, "UploadId": self._id, "PartNumber": len(self._parts) + 1}

    def _record_part(self, answer: dict[str, object]) -> None:
        part = {"PartNumber": len(self._parts) + 1, "ETag": answer["ETag"]}
        if self._checksum:
            part["ChecksumCRC32"] = answer["ChecksumCRC32"]
        self._parts.append(part)


class _Body(ChunkReader):
    def __init__(self, body: Any) -> None:
        super().__init__(body.iter_chunks(_READ_BYTES))
        self._body = body

    def close(self) -> None:
        super().close()
        self._body.close()


def _client(address: Address) -> Any:
    config = Config(
        connect_timeout=address.timeout_seconds,
        read_timeout=address.timeout_seconds,
        retries={"mode": "standard", "total_max_attempts": 3},
        signature_version=UNSIGNED if address.take_flag("anonymous") else None,
        # Not every server takes boto3's newer checksums, so `_content` chooses one.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # A session of its own, since boto3's default one is not safe in threads.
    session = boto3.session.Session(
        aws_access_key_id=address.user,
        aws_secret_access_key=address.password,
        profile_name=address.take("profile"),
        region_name=address.take("region"),
    )
    client = session.client("s3", endpoint_url=address.take("endpoint"), config=config)
    client.meta.events.register_first("needs-retry.s3", _delay_if_throttled)
    return client


def _delay_if_throttled(response: Any, attempts: int, **_: object) -> float | None:
    """boto3's own retries come too soon. The jitter lets writers of one key take turns."""
    if response is None or response[0].status_code != 429 or attempts >= _THROTTLED_ATTEMPTS:
        return None
    return THROTTLED_SECONDS * env.uniform(1, 1.5)


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
