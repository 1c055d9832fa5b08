"""A whole file as batches of rows, which can be read again, and can say where a row stands.

Lines are not counted on the way. They are found afterwards, and only for a message.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from corrie.errors import DataError
from corrie.schema.shapes import Struct
from corrie.sources.files.lines import (
    MAX_RECORD_BYTES,
    LineFormat,
    Overlong,
    Parsed,
    blocks,
    too_long,
)


class Rows:
    is_text = False
    """Whether every value is text, from which numbers and times have to be parsed."""
    schema: pa.Schema | None = None
    """Where the file itself declares one."""
    planned: pa.Schema | None = None
    """Where a survey of all records has chosen one."""
    separator: str | None = None
    optional: Collection[str] = ()
    notes: Sequence[str] = ()

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        """Each with the share of the file that is then read. `shape` is the stored type."""
        raise NotImplementedError

    def where(self, row: int) -> str:
        """The place of a row, counted from 0, as the user's editor would give it."""
        return f"record {row + 1:,}"


class LineRows(Rows):
    is_text = True

    def __init__(
        self, path: Path, format: LineFormat, naming: Callable[[int], str] = "line {:,}".format
    ) -> None:
        self._path, self._format, self._naming = path, format, naming
        self.separator, self.optional, self.notes = format.separator, format.optional, format.notes

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        size_bytes = self._path.stat().st_size
        yield self._format.parse(b"").rows, 0.0
        for offset, block in self._blocks():
            rows, bad_lines = self._format.parse(block)
            if bad_lines:
                where, (_, bad_lines) = self._first(
                    offset, block, lambda parsed: bool(parsed.bad_lines)
                )
                raise DataError(
                    f"{where} ({bad_lines[0].text.strip()!r:.60}) {bad_lines[0].reason}"
                )
            yield rows, (offset + len(block)) / size_bytes

    def where(self, row: int) -> str:
        for offset, block in self._blocks():
            if row < (count := self._format.parse(block).rows.num_rows):
                return self._first(offset, block, lambda it: it.rows.num_rows > row)[0]  # noqa: B023
            row -= count
        return "its end"

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open("rb") as file:
            offset = file.seek(self._format.start_bytes)
            for block in blocks(file.read, self._format):
                if isinstance(block, Overlong):
                    raise DataError(f"{self._line_at(offset)} {too_long(MAX_RECORD_BYTES)}")
                yield offset, block
                offset += len(block)

    def _first(
        self, offset: int, block: bytes, test: Callable[[Parsed], bool]
    ) -> tuple[str, Parsed]:
        """The place of the record with which the front of a block first passes the test."""
        records = self._format.split(block)

        def parsed(last: int) -> Parsed:
            return self._format.parse(b"".join(records[: last + 1]))

        position = bisect_left(range(len(records)), True, key=lambda last: test(parsed(last)))
        return self._line_at(offset + sum(map(len, records[:position]))), parsed(position)

    def _line_at(self, offset: int) -> str:
        number = 1
        with self._path.open(encoding="latin-1", newline="") as file:
            while offset > 0 and (line := file.readline(offset + 1)):
                offset -= len(line)
                number += offset >= 0
        return self._naming(number)


class ParquetRows(Rows):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._path = str(path)
        self._open = partial(
            pyarrow.parquet.ParquetFile,
            page_checksum_verification=True,
            # A whole row group would otherwise be in memory at once.
            pre_buffer=False,
            buffer_size=64 << 10,
            # Spark's INT96 times would otherwise be read as nanoseconds, which end in 2262.
            coerce_int96_timestamp_unit="us",
        )
        with pa.OSFile(self._path) as file:
            parquet = self._open(file)
            self.schema = parquet.schema_arrow
            self.notes = [
                f"{column.path} is INT96, and is read to the microsecond"
                for column in parquet.schema
                if column.physical_type == "INT96"
            ]

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        with pa.OSFile(self._path) as file:
            parquet, done = self._open(file), 0
            for batch in parquet.iter_batches():
                done += batch.num_rows
                yield batch, done / max(parquet.metadata.num_rows, 1)


class ArrowRows(Rows):
    """Arrow's file format, or its stream format."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        with pa.OSFile(self._path) as file:
            self._is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            self.schema = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file).schema

    def batches(self, shape: Struct | None) -> Iterator[tuple[pa.RecordBatch, float]]:
        with pa.OSFile(self._path) as file:
            if self._is_stream:
                yield from ((it, file.tell() / file.size()) for it in pa.ipc.open_stream(file))
            else:
                reader = pa.ipc.open_file(file)
                count = reader.num_record_batches
                yield from ((reader.get_batch(i), (i + 1) / count) for i in range(count))
