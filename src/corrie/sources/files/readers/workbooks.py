"""A sheet of a workbook, written out as CSV so that it is read by the same rules."""

from __future__ import annotations

import csv
import html
import io
import re
import zipfile
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from corrie.errors import DataError
from corrie.extras import needing
from corrie.sources.files.lines import BLOCK_BYTES
from corrie.sources.files.options import FileOptions
from corrie.sources.files.readers.csv_layout import layout_of
from corrie.sources.files.readers.delimited import Delimited
from corrie.sources.files.readers.rows import LineRows, Rows
from corrie.sources.files.unpacking import check_growth, first_lines
from corrie.sources.files.values import parsing

_ENCRYPTED = 1
_ERROR_CELL = re.compile(
    rb'<c (?=[^>]*\bt="e")[^>]*\br="([A-Z]+)(\d+)".*?<v>([^<]*)</v>', re.DOTALL
)
_UNSOLVED_CELL = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*\br="([A-Z]+)(\d+)"[^>]*>'
    rb"<f[^>]*>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>"
)


def sheet_rows(path: Path, options: FileOptions, copy: IO[bytes]) -> Rows:
    """`copy` is an empty named file, which must last as long as the rows."""
    with needing("xlsx", "a workbook"):
        import python_calamine

    _check_parts(path)
    try:
        with path.open("rb") as file, python_calamine.load_workbook(file) as workbook:
            sheet, notes = _chosen(workbook, options.sheet)
    except python_calamine.CalamineError as error:
        raise DataError(f"it is cut short, locked or no workbook ({error})") from error
    last_lines, packed_bytes = [0], path.stat().st_size
    text = io.StringIO()
    writer = csv.writer(text)
    values = sheet.to_python(skip_empty_area=False)
    if options.decimal is None:
        _check_one_mark(values)
    for cells in _texts(values, _error_cells(path, sheet.name), options.decimal or "."):
        writer.writerow(cells if any(cells) else [])
        line = text.getvalue().encode()
        # Many cells may share one long text.
        check_growth(packed_bytes, copy.tell() + len(line))
        copy.write(line)
        last_lines.append(last_lines[-1] + len(line.splitlines()))
        text.seek(0)
        text.truncate()
    copy.flush()
    header = options.header_line and last_lines[min(options.header_line, len(last_lines)) - 1] + 1
    as_csv = replace(options, separator=",", quoting="standard", header_line=header)
    format = Delimited(layout_of(first_lines(copy), as_csv, ","), as_csv)
    rows = LineRows(Path(copy.name), format, lambda line: f"row {bisect_left(last_lines, line):,}")
    rows.notes = [*notes, *rows.notes]
    return rows


def _check_parts(path: Path) -> None:
    """Calamine unpacks a workbook's parts into memory, whatever their size."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        check_growth(path.stat().st_size, sum(part.file_size for part in parts))
        for part in parts:
            # A part that is larger than it says fails its checksum here. Calamine would read on.
            if part.compress_type == zipfile.ZIP_DEFLATED and not part.flag_bits & _ENCRYPTED:
                with archive.open(part) as content:
                    while content.read(BLOCK_BYTES):
                        pass


def _chosen(workbook: Any, name: str | None) -> tuple[Any, list[str]]:
    """Without a name, the one sheet that holds a table. Notes have one column, or one row."""
    names = ", ".join(map(repr, workbook.sheet_names))
    if name is not None:
        if name not in workbook.sheet_names:
            raise DataError(f"it has no sheet {name!r}, only {names}")
        return workbook.get_sheet_by_name(name), []
    sheets = [
        workbook.get_sheet_by_name(it.name)
        for it in workbook.sheets_metadata
        if str(it.typ).endswith("WorkSheet") and str(it.visible).endswith(".Visible")
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise DataError("it is empty")
    if len(tables) > 1:
        raise DataError(f"it has the sheets {names}; name one with --sheet")
    return tables[0], [f"the sheet {tables[0].name!r} is read"] * (len(filled) > 1)


def _check_one_mark(values: list[list[Any]]) -> None:
    """Beside text such as `1,5`, the number 1.234 would be read back as 1234."""

    def marks(cell: object) -> set[str]:
        return set(parsing.number(str(cell)).readings)

    for column in zip(*values, strict=True):
        fractions = [it for it in column if isinstance(it, float) and not it.is_integer()]
        if fractions and all("," in marks(it) for it in fractions):
            texts = {it for row in values for it in row if isinstance(it, str)}
            if found := sorted(it for it in texts if marks(it) == {","}):
                raise DataError(
                    f"it has the number {fractions[0]} and the text {found[0]!r}; give "
                    "--decimal , if such text is a number too, or else --decimal ."
                )
            return


def _texts(
    values: list[list[Any]], errors: dict[tuple[int, int], str], mark: str
) -> Iterator[list[str]]:
    for row, cells in enumerate(values, 1):
        yield [errors.get((row, i)) or _text(cell, row, mark) for i, cell in enumerate(cells, 1)]


def _text(cell: Any, row: int, mark: str) -> str:
    if isinstance(cell, float) and cell.is_integer():
        if 2**53 <= abs(cell) < 1e22:
            raise DataError(
                f"row {row:,} has the number {cell:.0f}, of which a workbook keeps only 15 "
                "digits; format that column as text, and enter its values again"
            )
        cell = int(cell) if abs(cell) < 2**53 else cell
    if isinstance(cell, float):
        return str(cell).replace(".", mark)
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, timedelta):
        return f"PT{cell.total_seconds():f}".rstrip("0").rstrip(".") + "S"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()


def _error_cells(path: Path, sheet_name: str) -> dict[tuple[int, int], str]:
    """By row and column. Calamine gives these as empty cells, which would pass for null.

    They are errors such as `#DIV/0!`, and formulas that a program wrote without their results.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            sheet = next(it for it in sheets if it.get("name") == sheet_name)
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(it.attrib["Target"] for it in links if it.get("Id") == link)
            cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, KeyError):  # One of the older kinds of workbook.
        return {}
    found = _ERROR_CELL.findall(cells) if b't="e"' in cells else []
    if b"</f>" in cells:
        found += [(*place, b"=" + formula) for *place, formula in _UNSOLVED_CELL.findall(cells)]
    return {
        (int(row), _column_number(letters)): html.unescape(text.decode())
        for letters, row, text in found
    }


def _column_number(letters: bytes) -> int:
    return sum((it - 64) * 26**i for i, it in enumerate(reversed(letters)))
