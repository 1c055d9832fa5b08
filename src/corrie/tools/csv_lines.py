"""Rows as CSV, with values spelt as in JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from corrie.engine.views.plain import to_json
from corrie.schema.shapes import Member, is_mixed

# A spreadsheet runs such text as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@]|[\t\r])")
# Without quotes, a reader would trim leading and trailing spaces, and take empty text for null.
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\s|\s\Z|\A\Z')


def csv_lines(
    names: Sequence[str], rows: Iterable[object], *, raw: bool, mixed: Collection[str] = ()
) -> Iterator[bytes]:
    """Each row is a record, a dict or a list.

    Unless `raw`, text that looks like a formula gets a leading apostrophe. The `mixed` columns may
    hold both 5 and "5", so even their text is written as JSON.
    """

    def cell(value: Any, is_json: bool) -> str:
        if value is None:
            return ""
        if isinstance(value, str) and not is_json:
            text = f"'{value}" if not raw and _FORMULA.match(value) else value
        else:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def line(values: Iterable[Any], are_mixed: Iterable[bool]) -> bytes:
        return (",".join(map(cell, values, are_mixed)) + "\r\n").encode(errors="backslashreplace")

    yield line(names, repeat(False))
    are_mixed = [name in mixed for name in names]
    for row in rows:
        values = json.loads(to_json(row))
        yield line(values.values() if isinstance(values, dict) else values, are_mixed)


def record_lines(
    members: Sequence[Member], records: Iterable[object], *, raw: bool
) -> Iterator[bytes]:
    mixed = [it.name for it in members if is_mixed(it.shape)]
    return csv_lines([it.name for it in members], records, raw=raw, mixed=mixed)
