"""The flags that say how files are read, the same for `publish` and `collect`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeVar

import click

from corrie.sources.files.options import CHOICES, FileOptions, OptionError

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _choice(name: str, help: str) -> Callable[[_Command], _Command]:
    return click.option(f"--{name}", type=click.Choice(CHOICES[name]), help=help)


def file_flags(command: _Command) -> _Command:
    flags: list[Callable[[_Command], _Command]] = [
        _choice("format", "If neither the file's name nor its text tells."),
        click.option("--pattern", metavar="REGEX", help="Read lines by these named groups."),
        click.option("--encoding", metavar="NAME", help="Such as cp1251 or shift_jis."),
        click.option("--separator", metavar="CHAR", help="What stands between cells, or 'tab'."),
        _choice("quoting", "How a quote inside a cell is written: doubled, after \\, or as it is."),
        click.option("--header-line", type=int, metavar="N", help="The line that names columns."),
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
        click.option(
            "--records",
            "records_path",
            metavar="PATH",
            help="Where JSON has its records: data.items.",
        ),
        _choice("totals", "What to do with a row of totals."),
        _choice("decimal", "The decimal mark."),
        _choice("dates", "Whether the day or the month comes first."),
        click.option("--null", "nulls", multiple=True, metavar="TEXT", help="Read this as null."),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command


def take_file_options(arguments: dict[str, Any], base: FileOptions | None = None) -> FileOptions:
    """Removes the file flags from `arguments`. Those that were given override `base`."""
    given = {field.name: arguments.pop(field.name) for field in fields(FileOptions)}
    try:
        changes = {name: value for name, value in given.items() if value not in (None, ())}
        return replace(base or FileOptions(), **changes)
    except OptionError as error:
        flag = f"--{error.option.replace('_', '-')}"
        raise click.BadParameter(error.cause, param_hint=flag) from error
