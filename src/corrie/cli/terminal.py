"""Output for a person at a terminal. It is imported only then, as Rich is slow to load."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def show_table(rows: Sequence[Sequence[str]], right: Sequence[int], header: Sequence[str]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(header), show_edge=False, pad_edge=False)
    for position in range(len(header or (rows[0] if rows else ()))):
        table.add_column(
            Text(header[position] if header else ""),
            justify="right" if position in right else "left",
            style="cyan" if position == 0 else None,
            no_wrap=position == 0,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*map(Text, row))  # As Text, so that brackets in the data are no markup.
    Console().print(table)


def show_json(document: object) -> None:
    console = Console()
    try:
        console.print_json(data=document)
    except UnicodeEncodeError:
        Console().print_json(data=document, ensure_ascii=True)


def spinner(doing: str) -> AbstractContextManager[object]:
    return Console(stderr=True).status(doing)
