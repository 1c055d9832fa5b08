"""Printing. Data is UTF-8 whatever the locale, and a version in JSON is a string."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import click

from corrie.cli.escaping import escaped, original
from corrie.engine.views.plain import to_json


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


def emit_csv(
    names: Sequence[str], rows: Iterable[object], *, raw: bool, mixed: Collection[str] = ()
) -> None:
    from corrie.tools.csv_lines import csv_lines

    sys.stdout.buffer.writelines(csv_lines(names, rows, raw=raw, mixed=mixed))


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
    """Shows a spinner during the block, if stderr is a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from corrie.cli import terminal

    return terminal.spinner(doing)


@contextmanager
def info_logging(*names: str) -> Iterator[None]:
    """Has these loggers log at INFO, so that a service says what it is doing."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        yield


def version_text(version: int | None) -> str | None:
    return None if version is None else str(version)


def _encoded(line: object) -> bytes:
    return f"{line}\n".encode(errors="backslashreplace")
