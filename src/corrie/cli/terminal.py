"""Output for a person at a terminal. It is imported only then, as Rich is slow to load."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from typing import TextIO

from rich import box
from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.table import Table
from rich.text import Text

from corrie.cli.escaping import escaped, escaping, original


def console(stream: TextIO) -> Console:
    """The console bypasses the escaping stream, so any text for it must be `escaped` first."""
    return Console(file=original(stream))


@contextmanager
def showing(display: AbstractContextManager[object]) -> Iterator[None]:
    """A live display takes over stderr, to print messages above itself."""
    with display, redirect_stderr(escaping(sys.stderr)):
        yield


def show_table(rows: Sequence[Sequence[str]], right: Sequence[int], header: Sequence[str]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(header), show_edge=False, pad_edge=False)
    for position in range(len(header or (rows[0] if rows else ()))):
        table.add_column(
            _text(header[position] if header else ""),
            justify="right" if position in right else "left",
            style="cyan" if position == 0 else None,
            no_wrap=position == 0,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*map(_text, row))
    console(sys.stdout).print(table)


def show_json(document: object) -> None:
    def show(*, ensure_ascii: bool) -> None:
        text = _text(json.dumps(document, indent=2, ensure_ascii=ensure_ascii))
        console(sys.stdout).print(JSONHighlighter()(text), soft_wrap=True)

    try:
        show(ensure_ascii=False)
    except UnicodeEncodeError:
        show(ensure_ascii=True)


def spinner(doing: str) -> AbstractContextManager[object]:
    return showing(console(sys.stderr).status(_text(doing)))


def _text(text: str) -> Text:
    """Wraps the text so that Rich does not read its brackets as markup."""
    return Text(escaped(text))
