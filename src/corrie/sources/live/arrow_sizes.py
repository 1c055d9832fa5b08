"""Finds how much memory Arrow IPC will take, before pyarrow allocates it.

pyarrow trusts the length that a compressed buffer declares, and has no way to set a limit. So this
reads those lengths from the messages, whose layout is in Arrow's Message.fbs and File.fbs. Damaged
input raises a ValueError, a struct.error or one of pyarrow's errors.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"

# The numbers of fields in their FlatBuffers tables.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_KIND, _MESSAGE_HEADER = 1, 2
_DICTIONARY_DATA = 1
_BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 3
# Kinds of message.
_DICTIONARY, _BATCH = 2, 3


def message_sizes(data: bytes) -> Iterator[int]:
    """Yields the decompressed size of each message of a stream or a file."""
    messages = _file_messages(data) if data.startswith(FILE_MAGIC) else _stream_messages(data)
    for metadata, body in messages:
        if b"ARROW:experimental_compression" in metadata:
            raise ValueError("it is compressed as before Arrow 1.0")
        message = _Table(metadata, 0).at(0)
        kind, size_bytes = message.number("<B", _MESSAGE_KIND), len(body)
        if kind in (_DICTIONARY, _BATCH):
            header = message.table(_MESSAGE_HEADER)
            batch = header.table(_DICTIONARY_DATA) if kind == _DICTIONARY else header
            is_compressed = batch.place(_BATCH_COMPRESSION) is not None
            size_bytes = 0
            # Buffers may overlap, so the body's length says nothing even without compression.
            for offset, length in batch.structs("<QQ", _BATCH_BUFFERS):
                if offset + length > len(body):
                    raise ValueError("a buffer lies outside its message")
                claimed = _number("<q", body, offset) if is_compressed and length else 0
                size_bytes += max(claimed, length)
        yield len(metadata) + size_bytes


def _stream_messages(data: bytes) -> Iterator[tuple[bytes, Any]]:
    source = pa.BufferReader(data)
    for message in pa.ipc.MessageReader.open_stream(source):
        yield message.metadata.to_pybytes(), message.body or b""
    if source.tell() < len(data):
        raise ValueError("more follows the end of the stream")


def _file_messages(data: bytes) -> Iterator[tuple[bytes, Any]]:
    """Yields the messages that the footer lists, which are the only ones that pyarrow reads."""
    if not data.endswith(FILE_MAGIC):
        raise ValueError("the file is cut short")
    end = len(data) - len(FILE_MAGIC) - 4
    footer = _Table(data[_place(end - _number("<I", data, _place(end))) : end], 0).at(0)
    for field in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for offset, head_bytes, body_bytes in footer.structs("<QI4xQ", field):
            start = offset + head_bytes
            prefix_bytes = 8 if data[offset : offset + 4] == CONTINUATION else 4
            yield data[offset + prefix_bytes : start], memoryview(data)[start : start + body_bytes]


class _Table(NamedTuple):
    data: bytes
    start: int

    def at(self, pointer: int) -> _Table:
        return _Table(self.data, pointer + _number("<I", self.data, pointer))

    def place(self, field: int) -> int | None:
        slots = _place(self.start - _number("<i", self.data, self.start))
        if 4 + 2 * field >= _number("<H", self.data, slots):
            return None
        offset = _number("<H", self.data, slots + 4 + 2 * field)
        return self.start + offset if offset else None

    def number(self, layout: str, field: int) -> int:
        return 0 if (place := self.place(field)) is None else _number(layout, self.data, place)

    def table(self, field: int) -> _Table:
        if (place := self.place(field)) is None:
            raise ValueError("a message has no header")
        return self.at(place)

    def structs(self, layout: str, field: int) -> Iterator[tuple[int, ...]]:
        if self.place(field) is not None:
            start = self.table(field).start + 4
            end = start + _number("<I", self.data, start - 4) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self.data[start:end])


def _number(layout: str, data: Any, offset: int) -> int:
    return int(struct.unpack_from(layout, data, offset)[0])


def _place(offset: int) -> int:
    """Refuses a negative offset, which Python would count from the end."""
    if offset < 0:
        raise ValueError("an offset lies outside its message")
    return offset
