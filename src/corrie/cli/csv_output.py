"""Rows as CSV, with values spelt as in JSON."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Any

from corrie.engine.views.plain import to_json

# A spreadsheet runs such text as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[=+\-@]|[\t\r])")
# Without quotes, a reader would trim leading and trailing spaces, and take empty text for null.
_NEEDS_QUOTES = re.compile(r'[",\r\n]|\A\s|\s\Z|\A\Z')


def write_csv(
    names: Sequence[str], rows: Iterable[object], *, raw: bool, mixed: Collection[str] = ()
) -> None:
    """Each row is a record, a dict or a list.

    Unless `raw`, text that looks like a formula gets a leading apostrophe. The `mixed` columns may
    hold both 5 and "5", so even their text is written as JSON.
    """

    def cell(value: Any, is_mixed: bool) -> str:
        if value is None:
            return ""
        if isinstance(value, str) and not is_mixed:
            text = f"'{value}" if not raw and _FORMULA.match(value) else value
        else:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def write(values: Iterable[Any], are_mixed: Iterable[bool]) -> None:
        line = ",".join(map(cell, values, are_mixed)) + "\r\n"
        sys.stdout.buffer.write(line.encode(errors="backslashreplace"))

    write(names, repeat(False))
    are_mixed = [name in mixed for name in names]
    for row in rows:
        values = json.loads(to_json(row))
        write(values.values() if isinstance(values, dict) else values, are_mixed)
