"""Rows as CSV, with values spelt as in JSON."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from corrie.engine.views.plain import to_json

# A spreadsheet runs such text as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@]|[\t\r])")
# Without quotes, a reader would trim leading and trailing spaces, and take empty text for null.
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\s|\s\Z|\A\Z')


def write_csv(names: Iterable[str], rows: Iterable[object], *, raw: bool) -> None:
    """Each row is a record, a dict or a list.

    Unless `raw`, text that looks like a formula gets a leading apostrophe.
    """

    def cell(value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, str):
            text = f"'{value}" if not raw and _FORMULA.match(value) else value
        else:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def write(values: Iterable[Any]) -> None:
        line = ",".join(map(cell, values)) + "\r\n"
        sys.stdout.buffer.write(line.encode(errors="backslashreplace"))

    write(names)
    for row in rows:
        values = json.loads(to_json(row))
        write(values.values() if isinstance(values, dict) else values)
