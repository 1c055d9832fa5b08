"""`manage.py corrie_replicate`."""

from __future__ import annotations

import logging
import signal
from contextlib import closing, suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from corrie.django.replica import replica
from corrie.errors import CorrieError

_SHOWN_MISMATCHES = 100


class Command(BaseCommand):  # type: ignore[misc]
    help = "Copies the models in CORRIE_MODELS to the store, and keeps them current."

    def add_arguments(self, parser: Any) -> None:
        action = parser.add_mutually_exclusive_group().add_argument
        action("--check", action="store_true", help="Say what the server lacks, and stop.")
        action("--drop", action="store_true", help="Remove the slot and the publication.")
        action("--verify", action="store_true", help="Compare the dataset with the database.")

    def handle(self, *arguments: Any, **options: Any) -> None:
        try:
            with closing(replica.replicator(progress=self._show_progress)) as replicator:
                if options["check"]:
                    self._check(replicator)
                elif options["drop"]:
                    dropped = " and ".join(replicator.drop())
                    self.stdout.write(f"Dropped {dropped or 'nothing, as there was nothing'}.")
                elif options["verify"]:
                    self._verify(replicator)
                else:
                    self._run(replicator, options["verbosity"])
        except CorrieError as error:
            raise CommandError(str(error)) from error

    def _show_progress(self, name: str, rows: int, total: int | None) -> None:
        if self.stderr.isatty():
            share = f" of about {total:,}" if total else ""
            line = "" if rows == total else f"copying {name}: {rows:,}{share} rows"
            self.stderr.write(f"\r\x1b[K{line}", style_func=str, ending="")
            self.stderr.flush()

    def _check(self, replicator: Any) -> None:
        for table in replica.readers.selection.tables:
            rows = "" if table.where is None else f" where {table.where}"
            self.stdout.write(f"{table.name} ({', '.join(it.name for it in table.columns)}){rows}")
        problems = replicator.check()
        for it in problems:
            style = self.style.ERROR if it.is_fatal else self.style.WARNING
            self.stdout.write(style(f"{'error' if it.is_fatal else 'warning'}: {it.message}"))
            self.stdout.write(f"    {it.remedy}")
        if any(it.is_fatal for it in problems):
            raise CommandError("these tables cannot be replicated yet")
        self.stdout.write(self.style.SUCCESS("These tables can be replicated."))

    def _verify(self, replicator: Any) -> None:
        mismatches = replicator.verify()
        for name, key, kind, fields in mismatches[:_SHOWN_MISMATCHES]:
            row = name if key is None else f"{name} {key!r}"
            self.stdout.write(f"{row}: {kind} {', '.join(fields)}".rstrip())
        if mismatches:
            raise CommandError(f"the dataset differs in {len(mismatches):,} row(s)")
        self.stdout.write(self.style.SUCCESS("The dataset agrees with the database."))

    def _run(self, replicator: Any, verbosity: int) -> None:
        log = logging.getLogger("corrie.replication")
        if verbosity and not log.hasHandlers():
            log.addHandler(logging.StreamHandler(self.stderr))
            log.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)
            self.stderr.style_func = None
        # A service manager's stop then releases the store at once, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            replicator.run()
