"""The formats of events that can be cut into chunks of whole lines: JSON Lines, CSV and TSV.

Unlike a file to publish, a bad line is set aside and the rest go on. No type is guessed from a
chunk here, since what an event means must not depend on its neighbours.
"""

from __future__ import annotations

import codecs
import csv
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from corrie.errors import DataError
from corrie.stream.partials import Reject
from corrie.stream.pipeline import Chunk

MAX_RECORD_BYTES = 16 << 20


class LineFormat(Protocol):
    def whole(self, data: bytes, is_end: bool) -> int:
        """The length of the whole records at the front. `is_end` says that no more will come."""

    def parse(self, data: bytes, is_start: bool) -> Chunk: ...


class JsonLines:
    def __init__(self, name: str) -> None:
        self._name = name

    def whole(self, data: bytes, is_end: bool) -> int:
        return len(data) if is_end else data.rfind(b"\n") + 1

    def parse(self, data: bytes, is_start: bool) -> Chunk:
        lines = list(filter(None, map(bytes.strip, data.split(b"\n"))))
        unreadable: list[Reject] = []
        return Chunk(self._events(lines, unreadable), None, unreadable, self._name)

    def _events(self, lines: list[bytes], unreadable: list[Reject]) -> list[Any]:
        """All in one call if they are sound, and otherwise by halves."""
        # Each line gets brackets of its own, so that two broken ones cannot mend each other.
        text = b"[[" + b"],\n[".join(lines) + b"]]"
        try:
            lists = json.loads(text.decode())
            if len(lists) == len(lines):
                return [event for (event,) in lists]
            cause = "it is not one value"
        except (ValueError, TypeError, RecursionError) as error:
            cause = getattr(error, "msg", None) or getattr(error, "reason", "it is not one value")
        if len(lines) > 1:
            front = self._events(lines[: len(lines) // 2], unreadable)
            return front + self._events(lines[len(lines) // 2 :], unreadable)
        if lines and lines[0].startswith(codecs.BOM_UTF8):
            return self._events([line for line in [lines[0][3:]] if line], unreadable)
        if lines:
            shown = lines[0][:2000].decode(errors="backslashreplace")
            unreadable.append(Reject(f"the line is not JSON: {cause}", shown, self._name))
        return []


class Delimited:
    def __init__(self, name: str, front: bytes, nulls: Sequence[str]) -> None:
        """`front` holds at least the header line, which also tells the separator."""
        self._name, self._nulls = name, ["", *nulls]
        header = front.removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n").partition(b"\n")[0]
        try:
            text = header.decode().rstrip("\r")
            self._separator = max(",\t;", key=re.sub(r'"[^"]*"', "", text).count)
            (names,) = csv.reader([text], delimiter=self._separator)
        except (UnicodeError, csv.Error):
            raise DataError(
                f"cannot read {name}: it is neither JSON Lines nor CSV in UTF-8"
            ) from None
        self.names = [cell.strip() for cell in names]
        self._header_bytes = front.index(header) + len(header) + 1
        cell = r'(?:"(?:[^"]|"")*+"[^,\n]*+|[^",\n][^,\n]*+|)'
        self._records = re.compile(
            rf"(?:{cell}(?:,{cell})*+\n)*+".replace(",", self._separator).encode()
        )

    def whole(self, data: bytes, is_end: bool) -> int:
        if b'"' not in data:
            return len(data) if is_end else data.rfind(b"\n") + 1
        size = min(self._sound_bytes(data + b"\n" * is_end), len(data))
        if size == 0 and (is_end or len(data) > MAX_RECORD_BYTES):
            # A quote that never closes costs its own line, and not the rest of the file.
            return data.find(b"\n") + 1 or len(data)
        return size

    def parse(self, data: bytes, is_start: bool) -> Chunk:
        import pyarrow as pa
        import pyarrow.csv

        data = data[self._header_bytes :] if is_start else data
        chunk = Chunk((), origin=self._name, is_untyped=True)
        if b'"' in data and not self._sound_bytes(data + b"\n"):
            shown = data[:2000].decode(errors="backslashreplace")
            return replace(chunk, unreadable=[Reject("a quote is never closed", shown, self._name)])
        if not data.strip(b"\r\n"):
            return chunk
        unreadable = []

        def set_aside(row: Any) -> str:
            reason = f"the line has {row.actual_columns} cells, and the header {len(self.names)}"
            unreadable.append(Reject(reason, row.text.replace("\0", "?"), self._name))
            return "skip"

        if not data.isascii():
            # As NUL, a byte that is not UTF-8 rejects only the events that need its cell.
            data = re.sub("[\udc80-\udcff]", "\0", data.decode(errors="surrogateescape")).encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.names, pa.string()),
                null_values=self._nulls,
                strings_can_be_null=True,
            ),
        )
        return replace(chunk, events=table, unreadable=unreadable)

    def _sound_bytes(self, data: bytes) -> int:
        match = self._records.match(data)
        return match.end() if match else 0


def line_format(name: str, front: bytes, nulls: Sequence[str]) -> LineFormat:
    if front.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DataError(f"cannot read {name}: it is UTF-16; save it as UTF-8")
    if front.startswith(b"PK\x03\x04"):
        raise DataError(f"cannot read {name}: it is a zip archive or a workbook; unpack it")
    # A log may start with a line that is cut short or is not an event.
    has_object = re.search(rb'^(\xef\xbb\xbf)?\s*\{\s*["}]', front[:4096], re.MULTILINE)
    is_json = re.search(r"\.(jsonl?|ndjson)\b", name) or has_object
    if is_json and not re.search(r"\.[ct]sv\b", name):
        return JsonLines(name)
    return Delimited(name, front, nulls)
