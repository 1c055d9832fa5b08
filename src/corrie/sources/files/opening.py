"""The one way in for whole files, of any format, compressed or not. Every failure names the file.

Text is read twice, first to infer the types. So input that is piped, compressed or not UTF-8 is
first copied to a temporary file as plain UTF-8.
"""

from __future__ import annotations

import codecs
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from corrie.sources.files import encodings, formats, lines
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers.json_rows import JsonRows
from corrie.sources.files.readers.rows import ArrowRows, LineRows, ParquetRows, Rows
from corrie.sources.files.readers.workbooks import sheet_rows
from corrie.sources.files.unpacking import (
    as_utf8,
    check_growth,
    error_context,
    first_lines,
    front_of,
    unpacked,
)


class DataFile(NamedTuple):
    name: str
    rows: Rows


@contextmanager
def open_files(patterns: Sequence[str], options: FileOptions) -> Iterator[list[DataFile]]:
    """Each pattern is a path, a glob, or `-` for standard input."""
    paths = dict.fromkeys(name for pattern in patterns for name in formats.names_of(pattern))
    with ExitStack() as stack:
        files = []
        for path in paths:
            with error_context(name := "standard input" if path == "-" else path):
                files.append(DataFile(name, _rows(path, options, stack)))
        yield files


def _rows(name: str, options: FileOptions, stack: ExitStack) -> Rows:
    def temporary() -> IO[bytes]:
        return stack.enter_context(tempfile.NamedTemporaryFile(prefix="corrie-"))

    def spooled(stream: IO[bytes], packed_bytes: int | None = None) -> IO[bytes]:
        copy = temporary()
        while data := stream.read(lines.BLOCK_BYTES):
            if packed_bytes is not None:
                check_growth(packed_bytes, copy.tell() + len(data))
            copy.write(data)
        copy.flush()
        return copy

    notes = []
    with ExitStack() as reading:  # A glob may match more files than can be open at once.
        file = sys.stdin.buffer if name == "-" else reading.enter_context(open(name, "rb"))
        if name == "-" or not file.seekable():
            file = spooled(file)
        if (stream := unpacked(file)) is not file:
            file = spooled(stream, os.fstat(file.fileno()).st_size)
        if not formats.binary_format(front := front_of(file)):
            encoding = encodings.wide_encoding(front) or options.encoding
            if not encoding and (encoding := _code_page(file)):
                notes.append(f"it is read as {encoding}; give --encoding if it is not")
            if encoding:
                file = spooled(as_utf8(file, encoding))
        path, front = Path(file.name), first_lines(file)
    rows: Rows
    match formats.format_of(name, front, options):
        case "parquet":
            rows = ParquetRows(path)
        case "arrow":
            rows = ArrowRows(path)
        case "xlsx":
            rows = sheet_rows(path, options, temporary())
        case "json" | "jsonl" as format:
            rows = JsonRows(path, format == "jsonl", options.records_path)
        case format:
            rows = LineRows(path, formats.line_format(format, front, options, "utf-8"))
    rows.notes = [*notes, *rows.notes]
    return rows


def _code_page(file: IO[bytes]) -> str | None:
    """None for UTF-8. The first invalid byte may come late, so the whole file is read."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for data in iter(partial(file.read, lines.BLOCK_BYTES), b""):
            decoder.decode(data)
        decoder.decode(b"", True)
    except UnicodeError:
        file.seek(0)
        blocks = lines.blocks(file.read, lines.Lines())
        return encodings.code_page(map(lines.data_of, blocks))
    return None
