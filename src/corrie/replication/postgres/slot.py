"""The two things that a replicator keeps in the database: a slot, and a publication of its name.

The publication has no column lists and no row filters. Those would make the application's updates
and migrations fail whenever they did not fit the replica identity.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from corrie.replication.postgres.catalog import (
    PUBLISHES_ALL_CHANGES,
    PUBLISHES_GENERATED,
    Description,
)
from corrie.replication.postgres.connections import literal, quoted
from corrie.runtime import env

COMMENT_START = "Made by corrie replicate, whose --drop removes it, for the store "
_STATE = """
    SELECT coalesce(confirmed_flush_lsn - '0/0', 0)::bigint, wal_status = 'lost', active_pid,
        (pg_current_wal_lsn() - restart_lsn)::bigint, database = current_database()
    FROM pg_replication_slots WHERE slot_name = %s AND NOT pg_is_in_recovery()"""
_PUBLICATION = f"""
    SELECT oid, {PUBLISHES_ALL_CHANGES}, coalesce(obj_description(oid, 'pg_publication'), '')
    FROM pg_publication WHERE pubname = %s"""
_MEMBERS = """
    SELECT prrelid, prrelid::regclass::text FROM pg_publication_rel
    JOIN pg_publication p ON p.oid = prpubid WHERE pubname = %s"""


class SlotState(NamedTuple):
    confirmed_lsn: int
    is_lost: bool
    holder_pid: int | None
    retained_bytes: int | None
    is_in_this_database: bool


class Slot:
    def __init__(self, connection: Any, name: str, store_url: str, *, is_ours: bool) -> None:
        """Unless `is_ours`, the user chose the name, and it may be that of something else."""
        self.name = name
        self.copy_prefix = f"{name}_copy_"
        self._connection = connection
        self._store_url = store_url
        self._is_ours = is_ours

    def temporary_name(self) -> str:
        return self.copy_prefix + env.random_bytes(4).hex()

    def state(self) -> SlotState | None:
        row = self._connection.execute(_STATE, [self.name]).fetchone()
        return None if row is None else SlotState(*row)

    def publication_id(self) -> int | None:
        """`None` also if it has been altered to leave some changes out."""
        row = self._publication()
        return int(row[0]) if row and row[1] else None

    def made_for(self) -> str | None:
        """The store's URL, if corrie made the publication."""
        comment: str = (self._publication() or [""])[-1]
        return comment.removeprefix(COMMENT_START) if comment.startswith(COMMENT_START) else None

    def other_store(self) -> str | None:
        return None if (url := self.made_for()) == self._store_url else url

    def belongs_to_others(self) -> bool:
        state, publication = self.state(), self._publication()
        if state is not None and not state.is_in_this_database:
            return True
        return not self._is_ours and (self.made_for() is None if publication else state is not None)

    def start_afresh(self) -> None:
        """The slot comes with the first copy. The publication's new id voids older checkpoints."""
        self.drop()
        has_option = self._connection.info.server_version >= PUBLISHES_GENERATED
        options = "WITH (publish_generated_columns = stored)" if has_option else ""
        comment = literal(COMMENT_START + self._store_url)
        self._connection.execute(
            f"CREATE PUBLICATION {quoted(self.name)} {options}; "
            f"COMMENT ON PUBLICATION {quoted(self.name)} IS {comment}"
        )

    def drop_predecessor(self, name: str) -> None:
        """The store's slot had another name. It stays if this store is only a copy of that one."""
        old = Slot(self._connection, name, self._store_url, is_ours=True)
        if old.made_for() == self._store_url:
            old.drop()

    def publish(self, tables: Collection[Description]) -> None:
        """Makes these the publication's tables."""
        wanted, members = {it.id: it.sql_name for it in tables}, self._members()
        self.unpublish(members.keys() - wanted)
        self._alter("ADD", [name for id, name in wanted.items() if id not in members])

    def unpublish(self, table_ids: Collection[int]) -> None:
        self._alter("DROP", [name for id, name in self._members().items() if id in table_ids])

    def drop(self) -> list[str]:
        dropped = []
        if self.state() is not None:
            self._connection.execute("SELECT pg_drop_replication_slot(%s)", [self.name])
            dropped.append(f"the slot {self.name}")
        if self._publication() is not None:
            self._connection.execute(f"DROP PUBLICATION {quoted(self.name)}")
            dropped.append(f"the publication {self.name}")
        return dropped

    def _publication(self) -> Any:
        return self._connection.execute(_PUBLICATION, [self.name]).fetchone()

    def _members(self) -> dict[int, str]:
        return dict(self._connection.execute(_MEMBERS, [self.name]).fetchall())

    def _alter(self, action: str, tables: list[str]) -> None:
        """One at a time: to hold one lock and wait for another could deadlock a migration."""
        for table in tables:
            change = f"{action} TABLE ONLY {table}"
            self._connection.execute(f"ALTER PUBLICATION {quoted(self.name)} {change}")
