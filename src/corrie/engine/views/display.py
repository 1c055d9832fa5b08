"""Tables and records as HTML, which is how a notebook shows them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from corrie.engine.views.records import field_values

_MOST_ROWS = 10
_MOST_CHARACTERS = 80


def records_html(records: Sequence[Any]) -> str | None:
    """None for what are not records, such as the text that an index selected."""
    try:
        rows = [it if type(it) is dict else field_values(it) for it in records[:_MOST_ROWS]]
    except TypeError:
        return None
    names = dict.fromkeys(name for row in rows for name in row)  # A dict may lack some keys.
    head = "".join(f"<th>{_escape(name)}</th>" for name in names)
    cells = ("".join(_cell(row.get(name, "")) for name in names) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    shown = f"the first {len(rows)} of " if len(rows) < len(records) else ""
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f"{table}<p>{shown}{len(records):,} records</p>"


def record_html(record: Any) -> str:
    fields = field_values(record).items()
    rows = "".join(f"<tr><th>{_escape(name)}</th>{_cell(value)}</tr>" for name, value in fields)
    return f"<table><caption>{_escape(type(record).__name__)}</caption>{rows}</table>"


def _cell(value: object) -> str:
    try:
        text = str(value).encode(errors="backslashreplace").decode()
    except RecursionError:  # A tree may be deeper than `repr` can go.
        text = f"{type(value).__name__}(…)"
    cut = text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"
    return f"<td>{_escape(cut)}</td>"


def _escape(text: str) -> str:
    import html  # Only a notebook needs its table of entities.

    return html.escape(text)
