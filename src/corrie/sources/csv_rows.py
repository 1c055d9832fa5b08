"""Splits a CSV file into rows of text. What the text means is decided elsewhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from corrie.errors import DataError

_BLOCK_BYTES = 4 << 20


def csv_rows(path: Path, separator: str = ",") -> Iterator[pa.StructArray]:
    """Yields at least one batch. An empty cell is null, whether quoted or not."""
    # With one thread, Arrow's errors give the number of the row.
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    with pa.OSFile(str(path)) as file, pyarrow.csv.open_csv(file, reading, parsing) as reader:
        names = reader.schema.names
    _check_header(names)
    types = dict.fromkeys(names, pa.string())
    as_text = pyarrow.csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True
    )
    yield pa.array([], pa.struct(types))
    last_cell = None
    with (
        pa.OSFile(str(path)) as file,
        pyarrow.csv.open_csv(file, reading, parsing, as_text) as reader,
    ):
        for batch in reader:
            if batch.num_rows:
                last_cell = batch.columns[-1][-1].as_py()
                yield batch.to_struct_array()
    if last_cell is not None and _ends_inside_quotes(path, separator, last_cell):
        raise DataError(
            f"the quote before {last_cell[:40]!r} is never closed; the file may be cut short"
        )


def _check_header(names: list[str]) -> None:
    if "" in names:
        raise DataError(f"column {names.index('') + 1} has no name; give it one in the first row")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DataError(f"{count} columns are named {name!r}; give each its own name")


def _ends_inside_quotes(path: Path, separator: str, last_cell: str) -> bool:
    """Arrow takes all that follows an unclosed quote for one cell, and says nothing."""
    cell = b'"' + last_cell.replace('"', '""').encode()
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(cell) - 1))
        return file.read() in (separator.encode() + cell, b"\n" + cell)
