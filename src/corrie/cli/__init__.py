"""The `corrie` command. Each subcommand is a module of `commands`, which holds its `command`.

A subcommand parses arguments, calls the library and prints. Data goes to stdout and messages to
stderr. Exit 0 is success, 1 a failure with a one-line cause, and 2 wrong usage.
"""

from __future__ import annotations

import importlib
import logging
import os
import sys
from typing import Any

import click

from corrie.cli.escaping import escape_terminals, restore_terminals
from corrie.errors import CorrieError

COMMANDS = (
    *("publish", "get", "dump", "watch", "log", "info", "schema"),
    *("diff", "history", "sql", "explore"),
    *("pin", "unpin", "rollback", "clean", "verify", "copy", "collect", "query", "replicate"),
)
"""`--help` imports them all, so each imports what is heavy only as it runs."""

_INTERRUPTED = 130


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        escape_terminals()
        try:
            result = super().main(*arguments, **options)
        except SystemExit:
            # After any other exception the streams stay escaped, since Python has yet to print it.
            restore_terminals()
            raise
        restore_terminals()
        return result

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader closed the pipe, as `head` does. Python would flush again at exit and print
            # an error.
            _discard_output()
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except (CorrieError, OSError) as error:
            try:
                sys.stdout.flush()
            except OSError:
                _discard_output()
            raise click.ClickException(" ".join(str(error).splitlines())) from error


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="corrie")
@click.option("-v", "--verbose", is_flag=True, help="Log each step to stderr.")
@click.pass_context
def main(ctx: click.Context, verbose: bool) -> None:
    """Publish a dataset, read it, and look after its store.

    STORE is a directory or a URL.
    """
    logger, handler = logging.getLogger("corrie"), _Messages()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    ctx.call_on_close(lambda: logger.removeHandler(handler))
    ctx.call_on_close(lambda: logger.setLevel(level))
