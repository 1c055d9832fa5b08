"""Events from lines of text cells: CSV, TSV and logs.

The pipeline parses plain numbers and times itself, so only other formats, such as decimal commas,
are rewritten here. Once a column's convention is known, it holds for the rest of the file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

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

_PLAIN = r"^(-?\d+{}|true|false|\d{{4}}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[-+][\d:]+)?)?)$"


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
        self._values = {name for name, use in uses.items() if use == "value"}
        for name in rows.schema.names:
            if name in uses and uses[name] is None:
                (profile := ColumnProfile(ANYTHING)).add(rows.column(name), 0)
                if not inference.is_text([profile], False, options):
                    self._values.add(name)
        self._add(rows, self._values)
        self._count = 0

    def parse(self, data: bytes) -> tuple[pa.RecordBatch, list[BadLine]]:
        rows, bad_lines = self._rows(data)
        odd = [it for it in rows.schema.names if it in self._values and self._is_odd(it, rows)]
        self._add(rows, odd)
        if any(not self._conventions.get(name) for name in odd):
            self._conventions = {
                **self._choose_conventions(),
                **{k: v for k, v in self._conventions.items() if v},
            }
        for name in odd:
            plain = normalized(rows.column(name), ANYTHING, self._conventions.get(name, ANY))
            rows = rows.set_column(rows.schema.get_field_index(name), name, plain)
        return rows, bad_lines

    def _rows(self, data: bytes) -> Parsed:
        rows, bad_lines = self._format.parse(data)
        return Parsed(rows.rename_columns(matched(rows.schema.names, self._uses)), bad_lines)

    def _is_odd(self, name: str, rows: pa.RecordBatch) -> bool:
        mark = self._options.decimal or self._conventions.get(name)
        has_points = mark == "." or (mark != "," and self._format.separator != ";")
        pattern = _PLAIN.format(r"(\.\d+)?([eE][-+]?\d+)?" * has_points)
        return bool(pc.match_substring_regex(rows.column(name), pattern).false_count)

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
