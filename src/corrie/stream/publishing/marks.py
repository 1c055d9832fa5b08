"""The header tags by which a version says what it shows of a rollup database."""

from __future__ import annotations

from collections.abc import Mapping

from corrie.errors import UsageError

_DATABASE_TAG = "rollups.database"
_SAVE_TAG = "rollups.save"
_TABLES_TAG = "rollups.tables"


class Marks:
    def __init__(self, database_id: str, database_name: str, tables: set[str]) -> None:
        self._id, self._name, self._tables = database_id, database_name, tables

    def tags(self, save: int | None) -> dict[str, str]:
        tags = {_DATABASE_TAG: self._id, _TABLES_TAG: ",".join(sorted(self._tables))}
        return tags if save is None else {**tags, _SAVE_TAG: str(save)}

    def read(self, tags: Mapping[str, str]) -> tuple[int | None, set[str]]:
        """The save that a version shows, and our tables that its publisher did not know."""
        if tags.get(_DATABASE_TAG, self._id) != self._id:
            raise UsageError(
                f"the store holds the rollups of another database than {self._name}; "
                "use that database, or publish to a new store"
            )
        save = tags.get(_SAVE_TAG, "")
        lacking = self._tables - set(tags.get(_TABLES_TAG, "").split(","))
        return int(save) if save.isdecimal() else None, lacking
