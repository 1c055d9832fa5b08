"""Printing. Data is UTF-8 whatever the locale, and a version in JSON is a string."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import click

from corrie.cli.escaping import escaped, original
from corrie.engine.state import State
from corrie.engine.views.plain import to_json
from corrie.store.format.tags import roots_of


def say(message: str) -> None:
    click.echo(message, err=True)


def emit(line: object) -> None:
    sys.stdout.buffer.write(_encoded(line))


def emit_json(document: object) -> None:
    emit(json.dumps(document))


def emit_record(record: object) -> None:
    if sys.stdout.isatty():
        from corrie.cli import terminal

        terminal.show_json(json.loads(to_json(record)))
    else:
        emit(to_json(record).decode())


def emit_table(
    rows: Sequence[Sequence[str]], right: Sequence[int] = (), header: Sequence[str] = ()
) -> None:
    """Lines the columns up, those at the positions in `right` to the right."""
    if sys.stdout.isatty():
        from corrie.cli import terminal

        terminal.show_table(rows, right, header)
        return
    rows = [header, *rows] if header else rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if position in right else cell.ljust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        emit("  ".join(cells).rstrip())


def emit_coloured(*pieces: tuple[str, str | None]) -> None:
    """One line, from text and its colour. A pipe gets the text alone."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        emit("".join(text for text, _ in pieces))
        return
    styled = (click.style(escaped(text), fg=fg) if fg else escaped(text) for text, fg in pieces)
    original(sys.stdout).buffer.write(_encoded("".join(styled)))


def busy(doing: str) -> AbstractContextManager[object]:
    """Shows a spinner during the block, if someone is watching."""
    if not sys.stderr.isatty():
        return nullcontext()
    from corrie.cli import terminal

    return terminal.spinner(doing)


def version_text(version: int | None) -> str | None:
    return None if version is None else str(version)


def printable(text: str) -> str:
    """Text from a store, unable to start a new line or to steer the terminal."""
    return text if text.isprintable() else ascii(text)


def change_counts(old: State | None, new: State) -> dict[str, dict[str, int]]:
    """Records added, modified and removed, for each root type that changed."""
    if old is None:
        sizes = new.sizes()
        names = [name for name in new.diff(new) if name in _roots(new)]
        return {name: {"added": sizes[name].records, "modified": 0, "removed": 0} for name in names}
    diff, roots = new.diff(old), _roots(new) | _roots(old)
    return {
        name: {
            "added": len(changes.added),
            "modified": len(changes.modified),
            "removed": len(changes.removed),
        }
        for name in diff
        if name in roots and (changes := diff[name])
    }


def changes_text(counts: Mapping[str, Mapping[str, int]]) -> str:
    types = [
        f"{printable(name)}: "
        + (", ".join(f"{count:,} {verb}" for verb, count in found.items() if count) or "empty")
        for name, found in counts.items()
    ]
    return "; ".join(types) or "no record changed"


def _encoded(line: object) -> bytes:
    return f"{line}\n".encode(errors="backslashreplace")


def _roots(state: State) -> frozenset[str]:
    return roots_of(state.tags, state.state_tag) or frozenset(state.schemas)
