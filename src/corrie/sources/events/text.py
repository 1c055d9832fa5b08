"""Events from lines of text cells: CSV, TSV and logs.

The pipeline parses plain numbers and times itself, so only other formats, such as decimal commas,
are rewritten here. Once a column's convention is known, it holds for the rest of the file.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corrie.errors import DataError
from corrie.sources.files.column_request import matched
from corrie.sources.files.lines import BadLine, LineFormat, Parsed
from corrie.sources.files.options import FileOptions
from corrie.sources.files.values import inference
from corrie.sources.files.values.conventions import conventions_of
from corrie.sources.files.values.parsing import ANY
from corrie.sources.files.values.profiles import ANYTHING, ColumnProfile, normalized

_BOOLEANS = ["true", "false"]
_PLAIN = r"^(-?\d+{}|true|false|\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[-+][\d:]+)?)?)$"


class Cells(NamedTuple):
    rows: pa.RecordBatch
    bad_lines: list[BadLine]
    is_odd: dict[tuple[str, bool], bool]
    """By a column's name and whether a point is its decimal mark: must it be rewritten?"""


class TextEvents:
    def __init__(
        self,
        format: LineFormat,
        options: FileOptions,
        uses: Mapping[str, str | None],
        front: bytes,
        from_start: Callable[[], Iterable[bytes]],
    ) -> None:
        """`front` is the first records. `from_start` gives all, in case those are ambiguous."""
        self._format, self._options, self._from_start = format, options, from_start
        self._uses = uses
        self._conventions: dict[str, str] = {}
        self._column_profiles: dict[str, ColumnProfile] = {}
        self._count = 0
        rows = self._rows(front).rows
        self.names: list[str] = rows.schema.names
        """The columns of the first records."""
        needed = {it for path in uses for it in (path, path.partition(".")[0])}
        self._unneeded = {it for it in self.names if needed.isdisjoint(matched([it], needed))}
        self._values = {name for name, use in uses.items() if use in ("value", "decimal")}
        for name in rows.schema.names:
            if name in uses and uses[name] is None:
                (profile := ColumnProfile(ANYTHING)).add(rows.column(name), 0)
                if not inference.is_text([profile], False, options):
                    self._values.add(name)
        self._add(rows, self._values)
        self._count = 0

    def split(self, data: bytes) -> Cells:
        """Any thread may call this."""
        cells = Cells(*self._rows(data, self._unneeded), {})
        self._odd_columns(cells)
        return cells

    def plain(self, cells: Cells) -> pa.RecordBatch:
        """It learns conventions, so it must get the blocks in their order."""
        rows, odd = cells.rows, self._odd_columns(cells)
        self._add(rows, odd)
        if any(not self._conventions.get(name) for name in odd):
            self._conventions = {
                **self._choose_conventions(),
                **{k: v for k, v in self._conventions.items() if v},
            }
        for name in odd:
            plain = normalized(rows.column(name), ANYTHING, self._conventions.get(name, ANY))
            rows = rows.set_column(rows.schema.get_field_index(name), name, plain)
        return rows

    def _rows(self, data: bytes, unneeded: Collection[str] = ()) -> Parsed:
        rows, bad_lines = self._format.parse(data, unneeded)
        return Parsed(rows.rename_columns(matched(rows.schema.names, self._uses)), bad_lines)

    def _odd_columns(self, cells: Cells) -> list[str]:
        odd = []
        for name in filter(self._values.__contains__, cells.rows.schema.names):
            mark = self._options.decimal or self._conventions.get(name)
            has_points = mark == "." or (mark != "," and self._format.separator != ";")
            if (name, has_points) not in cells.is_odd:
                cells.is_odd[name, has_points] = _is_odd(cells.rows.column(name), has_points)
            odd += [name] * cells.is_odd[name, has_points]
        return odd

    def _add(self, rows: pa.RecordBatch, names: Iterable[str]) -> None:
        for name in set(names).intersection(rows.schema.names):
            if not self._conventions.get(name):
                profile = self._column_profiles.setdefault(
                    name, ColumnProfile(ANYTHING, skips_text=True)
                )
                profile.add(rows.column(name), self._count)
        self._count += rows.num_rows

    def _choose_conventions(self) -> dict[str, str]:
        def chosen() -> dict[str, str]:
            where = lambda row: f"record {row + 1:,}"  # noqa: E731
            return conventions_of(
                self._column_profiles, self._options, self._format.separator, where
            )

        try:
            return chosen()
        except DataError:
            self._count = 0
            for block in self._from_start():
                rows = self._rows(block).rows
                self._add(rows, rows.schema.names if self._count == 0 else self._values)
            return chosen()


def _is_odd(texts: pa.Array, has_points: bool) -> bool:
    pattern = _PLAIN.format(r"(\.\d+)?([eE][-+]?\d+)?" * has_points)
    return not _is_surely_plain(texts) and pc.match_substring_regex(texts, pattern).false_count > 0


def _is_surely_plain(texts: pa.Array) -> bool:
    """A test for the commonest columns, which is several times as fast as the pattern."""
    if len(texts) and texts[0].as_py() in _BOOLEANS:
        return bool(pc.is_in(texts, pa.array(_BOOLEANS)).false_count == texts.null_count)
    return not pc.ascii_is_decimal(texts).false_count
