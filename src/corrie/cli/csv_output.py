"""Rows as CSV, with values spelt as in JSON."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from corrie.engine.plain import to_json

# A spreadsheet runs such text as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@]|[\t\r])")


def write_csv(names: Iterable[str], rows: Iterable[object], *, raw: bool) -> None:
    """Each row is a record, a dict or a list. Unless `raw`, an apostrophe guards a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, bool | list | dict):
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        is_risky = not raw and isinstance(value, str) and _FORMULA.match(value)
        return f"'{value}" if is_risky else value

    text = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "backslashreplace", newline="")
    try:
        writer = csv.writer(text)
        writer.writerow(map(cell, names))
        for row in rows:
            values = json.loads(to_json(row))
            writer.writerow(map(cell, values.values() if isinstance(values, dict) else values))
    finally:
        text.detach()
