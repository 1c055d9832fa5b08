"""`manage.py corrie_replicate`."""

from __future__ import annotations

import logging
import signal
from contextlib import closing
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from corrie.django.replica import replica
from corrie.errors import CorrieError
from corrie.replication import command


class Command(BaseCommand):  # type: ignore[misc]
    help = "Copies the models in CORRIE_MODELS to the store, and keeps them current."

    def add_arguments(self, parser: Any) -> None:
        action = parser.add_mutually_exclusive_group().add_argument
        action("--check", action="store_true", help="Say what the server lacks, and stop.")
        action("--drop", action="store_true", help="Remove what it made in the database.")
        action("--verify", action="store_true", help="Compare the dataset with the database.")
        action("--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics while it runs.")

    def handle(self, *arguments: Any, **options: Any) -> None:
        self.stderr.style_func = None  # It would make every message red.
        output = command.Output(self.stdout.write, self.stderr.write)
        progress = command.progress(self._show_progress, self._show_progress)
        try:
            with closing(replica.replicator(progress=progress)) as replicator:
                if options["check"]:
                    _list_columns(output)
                    command.check(replicator, output)
                elif options["drop"]:
                    command.drop(replicator, output)
                elif options["verify"]:
                    command.verify(replicator, output)
                else:
                    self._prepare_service(options["verbosity"])
                    command.run(replicator, options["metrics"], output)
        except CorrieError as error:
            raise CommandError(str(error)) from error

    def _show_progress(self, doing: str = "", share: float | None = None) -> None:
        """Without arguments, it clears the line."""
        if self.stderr.isatty():
            percent = f" ({min(share, 1):.0%})" if share else ""
            self.stderr.write(f"\r\x1b[K{doing}{percent}", ending="")
            self.stderr.flush()

    def _prepare_service(self, verbosity: int) -> None:
        log = logging.getLogger("corrie.replication")
        if verbosity and not log.hasHandlers():
            log.addHandler(logging.StreamHandler(self.stderr))
            log.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)
        # A service manager's stop then releases the store at once, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def _list_columns(output: command.Output) -> None:
    for table in replica.readers.selection.tables:
        rows = "" if table.where is None else f" where {table.where}"
        output.emit(f"{table.name} ({', '.join(it.name for it in table.columns)}){rows}")
