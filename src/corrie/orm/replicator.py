"""The `Replicator` of an ORM's models, whose tables come from migrations."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from corrie.errors import CorrieError
from corrie.replication import Replicator, Table
from corrie.replication.source import Problem, missing_table

log = logging.getLogger("corrie.replication")

_MIGRATION_POLL_SECONDS = 1.0


class ModelReplicator(Replicator):
    def __init__(
        self,
        database: str,
        store: Any,
        tables: Sequence[Table],
        *,
        how_to_migrate: str,
        warnings: Sequence[tuple[str, str]],
        **options: Any,
    ) -> None:
        """Each warning is a message about the models, and its remedy."""
        super().__init__(database, store, tables, **options)
        self._warnings = [Problem(*it, is_fatal=False) for it in warnings]
        self._how_to_migrate = how_to_migrate
        self._absences = {missing_table(it.name).message for it in tables}

    def check(self) -> list[Problem]:
        problems = [
            it._replace(remedy=self._how_to_migrate) if it.message in self._absences else it
            for it in super().check()
        ]
        return problems + self._warnings

    def run(self) -> None:
        """It first waits for absent tables, since it may have been started beside a migration."""
        if absent := self._absent_tables():
            log.warning("waiting for a migration: %s", absent[0])
        while absent:
            if self._closed.wait(_MIGRATION_POLL_SECONDS):
                return
            absent = self._absent_tables()
        super().run()

    def _absent_tables(self) -> list[Problem]:
        """None if anything else is wrong too, so that `run` reports that at once."""
        try:
            fatal = [it for it in self.check() if it.is_fatal]
        except CorrieError:
            return []
        return fatal if all(it.message in self._absences for it in fatal) else []
