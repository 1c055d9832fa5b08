"""The one way in for files: CSV, TSV, JSON, JSON Lines, Parquet and Arrow, compressed or not.

A file becomes an Arrow stream, a block at a time. Text is read twice, first to settle the types, so
what is compressed or piped is unpacked into a temporary file. Every failure names the file.
"""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from corrie.errors import DataError, UsageError
from corrie.schema.shapes import Struct
from corrie.sources import columns
from corrie.sources.csv_rows import csv_rows
from corrie.sources.json_rows import json_lines_rows, json_rows

_UNPACKERS: dict[bytes, Callable[[str], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": partial(pa.input_stream, compression="zstd"),
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_PACKED_SUFFIXES = {".gz", ".zst", ".xz", ".bz2"}
_TEXT_READERS: dict[str, Callable[[Path], Iterator[pa.StructArray]]] = {
    "csv": csv_rows,
    "tsv": partial(csv_rows, separator="\t"),
    "json": json_rows,
    "jsonl": json_lines_rows,
}
_FORMAT_BY_SUFFIX = {
    **{f".{name}": name for name in (*_TEXT_READERS, "parquet", "arrow")},
    ".ndjson": "jsonl",
    ".feather": "arrow",
}


@dataclass(frozen=True)
class DataFile:
    name: str
    path: Path
    """Where its content is, unpacked."""
    format: str

    def read(
        self, shape: Struct | None = None, *, key: Collection[str] = (), text: Collection[str] = ()
    ) -> pa.RecordBatchReader:
        """The rows. `shape` is the stored type, if any; new CSV columns in `text` stay text."""
        with _blaming(self.name):
            if self.format in _TEXT_READERS:
                schema, batches = self._text_batches(shape, key, text)
            else:
                schema, batches = self._typed_batches()
        if unknown := [name for name in text if name not in schema.names]:
            raise UsageError(f"{self.name} has no column {unknown[0]!r} to keep as text")
        return pa.RecordBatchReader.from_batches(schema, self._blamed(batches))

    def _text_batches(
        self, shape: Struct | None, key: Collection[str], text: Collection[str]
    ) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
        read, is_all_text = _TEXT_READERS[self.format], self.format in ("csv", "tsv")
        stored = [member.name for member in shape.members] if shape else []
        if is_all_text:
            kind = columns.guess_from_text(read(self.path), {*stored, *text}, key)
        else:
            kind = columns.common_type(read(self.path))
        if not kind.num_fields:
            if shape is None or next(read(self.path), None) is not None:
                raise DataError("it has no records with fields")
            kind = pa.struct(dict.fromkeys(stored, pa.null()))
        kind = columns.as_stored(kind, shape, is_all_text=is_all_text)

        def batches() -> Iterator[pa.RecordBatch]:
            first_row = 1
            for rows in read(self.path):
                yield pa.RecordBatch.from_struct_array(columns.converted(rows, kind, "", first_row))
                first_row += len(rows)

        return pa.schema(kind), batches()

    def _typed_batches(self) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
        if self.format == "arrow":
            file = pa.ipc.open_file(pa.OSFile(str(self.path)))
            return file.schema, map(file.get_batch, range(file.num_record_batches))
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(
            pa.OSFile(str(self.path)), page_checksum_verification=True
        )
        return parquet.schema_arrow, parquet.iter_batches()

    def _blamed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with _blaming(self.name):
            yield from batches


@contextmanager
def open_file(path: str | os.PathLike[str], format: str | None = None) -> Iterator[DataFile]:
    """`-` is standard input. Without `format`, the suffix tells it, or else the first bytes."""
    name = "standard input" if path == "-" else os.fspath(path)
    with ExitStack() as stack:

        def spooled(stream: IO[bytes]) -> Path:
            copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="corrie-"))
            shutil.copyfileobj(stream, copy, 1 << 20)
            copy.flush()
            return Path(copy.name)

        with _blaming(name):
            content = Path(path)
            if path == "-":
                content = spooled(sys.stdin.buffer)
            elif not content.is_file():  # A pipe, as a shell's <(...) gives; or an error.
                content = spooled(stack.enter_context(content.open("rb")))
            for magic, unpack in _UNPACKERS.items():
                if _front(content).startswith(magic):
                    with unpack(str(content)) as stream:
                        content = spooled(stream)
                    break
            front = _front(content)
            if front.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise DataError("it is UTF-16; save it as UTF-8")
            if front.startswith(b"PK\x03\x04"):
                raise DataError("it is a zip archive or a workbook; export the data as CSV")
        yield DataFile(name, content, format or _format_of(Path(path), front))


def _front(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _format_of(path: Path, front: bytes) -> str:
    if path.suffix.lower() in _PACKED_SUFFIXES:
        path = path.with_suffix("")
    if format := _FORMAT_BY_SUFFIX.get(path.suffix.lower()):
        return format
    if front.startswith((b"PAR1", b"ARROW1")):
        return "parquet" if front.startswith(b"PAR1") else "arrow"
    text = front.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith((b"{", b"[")):
        return "json"
    return "tsv" if b"\t" in text.partition(b"\n")[0] else "csv"


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(f"cannot read {name}: it is not UTF-8; save it as that") from error
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"cannot read {name}: it is cut short or damaged ({error})") from error
    except OSError as error:
        raise DataError(f"cannot read {name}: {error.strerror or error}") from error
    except (DataError, ValueError, RecursionError, pa.ArrowException) as error:
        raise DataError(f"cannot read {name}: {error}") from error
