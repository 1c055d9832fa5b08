"""Printing what changed: in a record, and in a whole version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from corrie.cli.output import emit_coloured
from corrie.engine.tables.field_changes import ABSENT, FieldChange
from corrie.engine.views.plain import to_json
from corrie.runtime.printing import printable

MARKS = {"added": "+", "removed": "-", "modified": "~", "present": "="}
COLOURS = {"added": "green", "removed": "red", "modified": "yellow", "present": None}


def value_text(value: object) -> str:
    if value is ABSENT:
        return "(absent)"
    # JSON escapes the usual control characters, but not all that a terminal acts on.
    return printable(to_json(value).decode())


def emit_fields(fields: Iterable[FieldChange]) -> None:
    for change in fields:
        emit_coloured(
            (f"    {printable(change.path)}: ", None),
            (value_text(change.old), "red"),
            (" -> ", None),
            (value_text(change.new), "green"),
        )


def fields_document(fields: Iterable[FieldChange]) -> list[dict[str, Any]]:
    """A side that is absent is left out, so that it differs from a null."""
    return [
        {name: value for name, value in vars(change).items() if value is not ABSENT}
        for change in fields
    ]


def changes_text(counts: Mapping[str, Mapping[str, int]]) -> str:
    types = [
        f"{printable(name)}: "
        + (", ".join(f"{count:,} {verb}" for verb, count in found.items() if count) or "empty")
        for name, found in counts.items()
    ]
    return "; ".join(types) or "no record changed"
