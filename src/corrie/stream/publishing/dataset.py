"""Writes saved rows to the dataset, through a `Producer`.

Whole rows are published, never increments, so publishing a row twice does no harm. The rows come
from memory while the queued saves directly follow the published one. Otherwise they come from the
database, where each row has the number of the save that last changed it.

Each version has a header tag with the save that it shows. A save that changes nothing makes no
version, so that fact goes in the database's `corrie_versions` table instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeAlias

import pyarrow as pa

from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.producer import Producer, Update
from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.derive import schemas_of
from corrie.schema.evolve import fields_lacking
from corrie.store.errors import FencedError
from corrie.stream.databases.protocols import Columns, Database, RowFilter
from corrie.stream.model.buckets import BEGINNING, datetime_of
from corrie.stream.publishing.dataset_rows import (
    arrow_rows,
    arrow_schema,
    has_columns,
    retyped_columns,
)
from corrie.stream.publishing.tags import (
    DATABASE_TAG,
    SAVE_TAG,
    TABLES_TAG,
    description_tags,
    descriptions_in,
)
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.completeness import read_descriptions
from corrie.stream.saving.saver import Saved
from corrie.stream.saving.tables import TableSpec

_Written: TypeAlias = tuple[int, dict[str, Description], dict[str, pa.Schema]]
"""The save that an update reached, with each table's description and schema at that save."""


@dataclass(frozen=True)
class Published:
    """How far the dataset has been announced, as one pipeline knows it."""

    save: int = -1
    """The newest save that consumers can see, or -1 while that is unknown."""
    rewinds: int = 0
    """The `Saved.rewinds` that `save` belongs to. After a rewind, save numbers repeat."""
    version: int | None = None
    state: State | None = None
    """Only the leader has the version's state."""


class DatasetWriter:
    """Holds the store's writer lease from `open` until `close`. One thread uses it."""

    def __init__(
        self,
        open_producer: Callable[..., Producer],
        database: Database,
        database_id: str,
        specs: Sequence[TableSpec],
    ) -> None:
        self._open_producer, self._database = open_producer, database
        self._database_id, self._specs = database_id, specs
        self._names = {spec.name for spec in specs}
        self._stale: set[str] = set()
        """The tables that the next publish must replace whole."""

    def open(self) -> State | None:
        """Takes the lease or raises `LockedError`, and returns the store's newest state."""
        self._producer, self._is_open = self._open_producer(), True
        # These two describe the last publish, and are empty until there has been one.
        self._schemas: dict[str, pa.Schema] = {}
        self._horizons: dict[str, int] = {}
        try:
            self._stale |= self.read_tags(_tags_of(self._producer.state))[1]
        except UsageError:
            self.close()
            raise
        return self._producer.state

    def close(self) -> None:
        self._is_open = False
        self._producer.close()

    def mark_all_stale(self) -> None:
        self._stale = set(self._names)

    def read_tags(self, tags: Mapping[str, str]) -> tuple[int | None, set[str]]:
        """The save that a version shows, and those of our tables that its publisher lacked."""
        if tags.get(DATABASE_TAG, self._database_id) != self._database_id:
            raise UsageError(
                f"the store holds the rollups of another database than {self._database.name}; "
                "use that database, or publish to a new store"
            )
        save = tags.get(SAVE_TAG, "")
        missing = self._names - set(tags.get(TABLES_TAG, "").split(","))
        return int(save) if save.isdecimal() else None, missing

    def publish(self, published: Published, saves: Sequence[Saved]) -> Published:
        """Publishes at least up to the last of `saves`, or, given none, all that is saved.

        After an error, it can be called again with the same arguments.
        """
        may_use_memory = bool(saves and self._horizons and not self._stale)
        saves = [saved for saved in saves if saved.number > published.save]
        if may_use_memory and not saves:
            return published
        if may_use_memory and (written := self._update_from_memory(published, saves)):
            number, descriptions, schemas = written
        else:
            number, descriptions, schemas = self._update_from_database(published)
        state = self._producer.state
        version = None if state is None else state.version
        is_new = (number, version) != (published.save, published.version)
        if is_new and number != self.read_tags(_tags_of(state))[0]:
            # Nothing changed, so there is no new tag to tell the standbys that wait for this save.
            with self._database.transaction() as transaction:
                transaction.record_published(version or 0, number)
        self._schemas, self._stale = schemas, set()
        self._horizons = {name: it.horizon_micros for name, it in descriptions.items()}
        return replace(published, save=number, version=version, state=state)

    def _update_from_memory(self, published: Published, saves: Sequence[Saved]) -> _Written | None:
        """Does nothing and returns `None` if a save is missing, or a table's schema has changed."""
        numbers = [saved.number for saved in saves if saved.rows is not None]
        if len(numbers) < len(saves) or numbers != [*range(published.save + 1, numbers[-1] + 1)]:
            return None
        descriptions = self._parsed(saves[-1].descriptions)
        schemas = self._schemas_of(descriptions)
        if any(schemas[name] != schema for name, schema in self._schemas.items()):
            return None
        rows: dict[str, list[Columns]] = {}
        for saved in saves:
            for name, columns in (saved.rows or {}).items():
                is_current = columns and saved.number >= descriptions[name].rewritten_save
                rows.setdefault(name, []).extend([columns] if is_current else [])
        whole = _rewritten(descriptions, published.save)
        self._update(numbers[-1], descriptions, schemas, rows, whole)
        return numbers[-1], descriptions, schemas

    def _update_from_database(self, published: Published) -> _Written:
        # A new leader trusts only the tag of the version that it took over.
        base = published.save if self._horizons else self.read_tags(_tags_of(published.state))[0]
        with self._database.snapshot() as snapshot:
            stored = read_descriptions(snapshot, snapshot.descriptions())
            descriptions = {name: stored[name] for name in self._names}
            schemas = self._schemas_of(descriptions)
            whole = self._reshaped(schemas) | self._stale
            whole |= _rewritten(descriptions, base or 0)
            # A database that is behind its dataset was restored from a backup.
            if base is None or base > snapshot.last_save:
                whole = self._names
            rows = {
                name: snapshot.rows(name, it.names, RowFilter(0 if name in whole else base or 0))
                for name, it in schemas.items()
            }
            self._update(snapshot.last_save, descriptions, schemas, rows, whole)
            return snapshot.last_save, descriptions, schemas

    def _tags(self, save: int | None, descriptions: Mapping[str, Description]) -> dict[str, str]:
        tags = {DATABASE_TAG: self._database_id, TABLES_TAG: ",".join(sorted(self._names))}
        sketched = {it.name for it in self._specs if it.published_states}
        tags |= description_tags(
            {name: it for name, it in descriptions.items() if name in sketched}
        )
        return tags if save is None else {**tags, SAVE_TAG: str(save)}

    def _parsed(self, descriptions: Mapping[str, str]) -> dict[str, Description]:
        return {spec.name: Description.parse(descriptions[spec.name]) for spec in self._specs}

    def _schemas_of(self, descriptions: Mapping[str, Description]) -> dict[str, pa.Schema]:
        """The schemas of the tables that have had a row. The others' key types are unknown."""
        return {
            spec.name: arrow_schema(spec, descriptions[spec.name])
            for spec in self._specs
            if descriptions[spec.name].kinds
        }

    def _reshaped(self, schemas: Mapping[str, pa.Schema]) -> set[str]:
        """Drops retyped columns, and returns the types that are missing or have other columns."""
        state = self._producer.state
        stored = {} if state is None else state.schemas
        retyped = {name: retyped_columns(stored, name, it) for name, it in schemas.items()}
        if any(retyped.values()):
            # A field cannot change its type between two versions, so one version goes without it.
            # That version has no save tag, so after a crash here everything is published again.
            self._stale, self._schemas = set(self._names), {}
            self._declare(
                {
                    name: pa.schema([it for it in schemas[name] if it.name not in columns])
                    for name, columns in retyped.items()
                    if columns
                }
            )
            with self._producer.update(tags=self._tags(None, descriptions_in(_tags_of(state)))):
                pass
        return {name for name, it in schemas.items() if not has_columns(stored, name, it)}

    def _declare(self, schemas: Mapping[str, pa.Schema]) -> None:
        """Reopens the producer, which is the only way to change several types in one version."""
        keys = {spec.name: spec.key for spec in self._specs}
        declared = schemas_of(shape_of_arrow(it, name, keys[name]) for name, it in schemas.items())
        version, state = self._producer.version, self._producer.state
        gone = fields_lacking({} if state is None else state.schemas, declared)
        self.close()
        self._producer = self._open_producer(schemas=declared, drop=[".".join(it) for it in gone])
        self._is_open = True
        if self._producer.version != version:
            raise FencedError("another pipeline published while this one changed the schemas")

    def _update(
        self,
        number: int,
        descriptions: Mapping[str, Description],
        schemas: Mapping[str, pa.Schema],
        rows: Mapping[str, Iterable[Columns]],
        whole: set[str],
    ) -> None:
        if not self._is_open or (schemas != self._schemas and self._reshaped(schemas)):
            self._declare(schemas)
        if specs := [it for it in self._specs if it.name in rows and it.name in schemas]:
            with self._producer.update(tags=self._tags(number, descriptions)) as update:
                for spec in specs:
                    schema, horizon = schemas[spec.name], descriptions[spec.name].horizon_micros
                    self._delete(update, spec, horizon, spec.name in whole)
                    batches = _unexpired(schema, rows[spec.name], horizon)
                    reader = pa.RecordBatchReader.from_batches(schema, batches)
                    update.put_all(reader, type=spec.name)

    def _delete(self, update: Update, spec: TableSpec, horizon: int, is_whole: bool) -> None:
        if update.prior is None or spec.name not in update.prior:
            return
        table: Any = update.prior[spec.name]
        if is_whole:
            update.delete_all(spec.name, table)
        elif horizon > self._horizons.get(spec.name, BEGINNING):
            expired = table.by_range("bucket")[: datetime_of(horizon)]
            update.delete_all(spec.name, map(attrgetter(*spec.key), expired))


def _rewritten(descriptions: Mapping[str, Description], after_save: int) -> set[str]:
    """The tables that have lost rows since that save. Release 0.1.0 rewrites a window each time."""
    return {
        name
        for name, it in descriptions.items()
        if it.rewritten_save > after_save or (it.is_trailing and it.window is None)
    }


def _tags_of(state: State | None) -> Mapping[str, str]:
    return {} if state is None else state.tags


def _unexpired(schema: pa.Schema, rows: Iterable[Columns], horizon: int) -> Iterator[Any]:
    for columns in rows:
        batch = arrow_rows(schema, columns)
        if horizon != BEGINNING:
            import pyarrow.compute as pc

            batch = batch.filter(pc.greater_equal(batch["bucket"], datetime_of(horizon)))
        yield batch
