"""The `Replicator` of an ORM's models, whose tables come from migrations."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import count
from typing import Any

from corrie.replication import Replicator, Table
from corrie.replication.source import MissingTable, Problem, Refusal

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

    def check(self) -> list[Problem]:
        problems = [
            it._replace(remedy=self._how_to_migrate) if isinstance(it, MissingTable) else it
            for it in super().check()
        ]
        return problems + self._warnings

    def run(self) -> None:
        """It first waits for absent tables, since it may have been started beside a migration."""
        for attempt in count():
            try:
                super().run()
                return
            except Refusal as refusal:
                lacks_only_tables = all(isinstance(it, MissingTable) for it in refusal.problems)
                if self._has_started or not lacks_only_tables:
                    raise
                if attempt == 0:
                    log.warning("waiting for a migration: %s", refusal.problems[0])
            if self._closed.wait(_MIGRATION_POLL_SECONDS):
                return
