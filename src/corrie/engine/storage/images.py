"""Segments and index parts as flat images, which can be written to a file and used where they lie.

An image is a description in JSON and the buffers that it counts, each aligned and padded. It is
in the machine's own layout, for processes on one host, and is no stored format: `LAYOUT` changes
whenever any buffer's meaning does. Opening one checks its size and nothing more.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Any

from corrie.engine.base.memory import PADDING, Buffer
from corrie.engine.base.slots import SlotTable
from corrie.engine.storage.block import Block
from corrie.engine.storage.layout import TypeLayout
from corrie.engine.storage.segment import Segment
from corrie.errors import BlobError

LAYOUT = 1

_FRONT = struct.Struct("<8sQ")
_MARK = b"corrie\x01" + bytes([LAYOUT])
_ALIGN_BYTES = 64


def image_of(thing: Segment | Buffer) -> Iterator[bytes | memoryview]:
    """The image, in pieces to be written one after another."""
    buffers: list[Buffer | None]
    if isinstance(thing, Buffer):
        description: dict[str, Any] = {}
        buffers = [thing]
    else:
        blocks = [[block.widths, block.slot_count, len(block.runs)] for block in thing.blocks]
        description = {"row_count": thing.row_count, "blocks": blocks}
        rows = None if thing.rows is None else thing.rows.entries
        buffers = [thing.populated, thing.ordinals, thing.removed, rows]
        buffers += [buffer for block in thing.blocks for buffer in (block.rows, *block.runs)]
    description["sizes"] = [None if buffer is None else buffer.size for buffer in buffers]
    text = json.dumps(description).encode()
    front = _FRONT.pack(_MARK, len(text)) + text
    for piece in (memoryview(front), *(memoryview(b) for b in buffers if b is not None)):
        yield piece
        yield bytes(_padded(len(piece)) - len(piece))


def open_part(image: memoryview) -> Buffer:
    part = _open(image)[1][0]
    assert part is not None
    return part


def open_segment(image: memoryview, layout: TypeLayout) -> Segment:
    description, (populated, ordinals, removed, rows, *rest) = _open(image)
    blocks = []
    for widths, slot_count, run_count in description["blocks"]:
        (packed, *runs), rest = rest[: run_count + 1], rest[run_count + 1 :]
        assert packed is not None
        blocks.append(Block(layout, widths, slot_count, packed, runs))
    if ordinals is None or removed is None:
        return Segment.base(blocks, description["row_count"], populated)
    return Segment.layer(blocks[0], ordinals, removed, SlotTable(entries=rows))


def _open(image: memoryview) -> tuple[dict[str, Any], list[Buffer | None]]:
    try:
        mark, length = _FRONT.unpack_from(image)
        if mark != _MARK:
            raise ValueError("it has another mark")
        description = json.loads(bytes(image[_FRONT.size : _FRONT.size + length]))
        at = _padded(_FRONT.size + length)
        buffers: list[Buffer | None] = []
        for size in description["sizes"]:
            buffers.append(None if size is None else Buffer.borrow(image, at, size))
            at += 0 if size is None else _padded(size)
        if at != len(image):
            raise ValueError("it has another size")
    except (struct.error, ValueError) as error:
        raise BlobError(f"it is no image of this layout: {error}") from None
    return description, buffers


def _padded(size: int) -> int:
    return -(-(size + PADDING) // _ALIGN_BYTES) * _ALIGN_BYTES
