"""`s3://bucket/prefix`: Amazon S3, or a server that speaks its protocol and honours `If-Match`."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError

from corrie.errors import StoreError
from corrie.store import names
from corrie.store.address import Address
from corrie.store.backends.chunks import ChunkReader, ChunkWriter
from corrie.store.backends.http import SMALL_FILE_CACHING
from corrie.store.errors import UnlistableError
from corrie.store.leases import take_lease
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

PART_BYTES = 32 << 20
"""A part has at least 5 MiB, and a blob at most 10,000 parts."""
MAX_COPY_BYTES = 5 << 30
PAGE_KEYS = 1000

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
        self._may_list = True

    def open(self, name: str) -> Stream | None:
        found = self._ask(name, partial(self._client.get_object, **self._at(name)))
        return None if found is None else _Body(found["Body"])

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        client, at = self._client, self._at(name)
        upload: dict[str, str] = {}
        parts: list[dict[str, object]] = []

        def send(number: int, part: bytes) -> None:
            if not upload:
                upload.update(at, UploadId=client.create_multipart_upload(**at)["UploadId"])
            sent = client.upload_part(**upload, PartNumber=number + 1, **_content(part))
            parts.append({"PartNumber": number + 1, "ETag": sent["ETag"]})

        writer = ChunkWriter(PART_BYTES, send)
        try:
            yield cast(BinaryIO, writer)
            if upload:
                send(writer.sent, writer.last)
                client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
            else:
                client.put_object(**at, **_content(writer.last))
        except BaseException:
            if upload:
                with suppress(Exception):
                    client.abort_multipart_upload(**upload)
            raise

    def size(self, name: str) -> int | None:
        found = self._ask(name, partial(self._client.head_object, **self._at(name)))
        return None if found is None else int(found["ContentLength"])

    def move(self, source: str, target: str) -> bool:
        if self._ask(source, partial(self._copy, source, target)) is None:
            return False
        self.delete(source)
        return True

    def delete(self, name: str) -> None:
        self._client.delete_object(**self._at(name))

    def list(self, folder: str) -> Iterator[Entry]:
        return self._list(folder)

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        for prefix, start in starts.items():
            # S3 leaves out the name that it starts after, so it is given a shorter one.
            found = self._list(prefix, StartAfter=self._prefix + start[:-1])
            yield from (entry.name for entry in found)

    def _list(self, prefix: str, **more: str) -> Iterator[Entry]:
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
        found = self._ask(name, partial(self._client.get_object, **self._at(name)))
        if found is None:
            return None
        with closing(found["Body"]) as body:
            return SmallFile(body.read(), found["ETag"])

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        condition = {"IfNoneMatch": "*"} if expected is None else {"IfMatch": expected.token}
        try:
            self._client.put_object(
                **self._at(name), **_content(data), **condition, CacheControl=SMALL_FILE_CACHING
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

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _copy(self, source: str, target: str) -> object:
        try:
            self._client.copy_object(CopySource=self._at(source), **self._at(target))
        except ClientError as error:
            # Asking for the size first would cost every small delta a request.
            is_refused = error.response["ResponseMetadata"]["HTTPStatusCode"] == 400
            if not is_refused or (self.size(source) or 0) <= MAX_COPY_BYTES:
                raise
            in_parts = TransferConfig(PART_BYTES, multipart_chunksize=PART_BYTES, use_threads=False)
            self._client.copy(self._at(source), **self._at(target), Config=in_parts)
        return target

    def _ask(self, name: str, request: Callable[[], Any]) -> Any:
        """The answer to a request about `name`, or `None` if that is absent."""
        try:
            return request()
        except ClientError as error:
            if _code(error) in _ABSENT or (_code(error) in _DENIED and self._is_absent(name)):
                return None
            raise

    def _is_absent(self, name: str) -> bool:
        """S3 denies a missing object to all who may not list the whole bucket."""
        if self._may_list:
            try:
                return all(entry.name != name for entry in self._list(name))
            except UnlistableError:
                self._may_list = False
        if name == names.ANNOUNCEMENT:
            self._may_list = True  # Rights that are being mended may come to include that.
            raise StoreError(
                f"access to {name} in {self.url} is denied, or nothing is published there yet; "
                "reading takes s3:GetObject"
            )
        return self.size(names.ANNOUNCEMENT) is not None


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
        # Not every server takes boto3's newer checksums, and all take an MD5.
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
    return session.client("s3", endpoint_url=address.take("endpoint"), config=config)


def _content(data: bytes) -> dict[str, object]:
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    return {"Body": data, "ContentMD5": base64.b64encode(digest).decode()}


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))
