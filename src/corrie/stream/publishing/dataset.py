"""Bringing the dataset level with the database.

Whole rows are published, never increments, so publishing one twice does no harm. Each version is
tagged with the save that it shows. Rows come from memory while the saves follow on from that one,
and otherwise from the database, by their stamps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from corrie.errors import UsageError
from corrie.producer import Producer, Update
from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.derive import schemas_of
from corrie.schema.evolve import fields_lacking
from corrie.store.errors import FencedError
from corrie.stream.databases.protocols import Columns, Database
from corrie.stream.model.buckets import BEGINNING, datetime_of
from corrie.stream.publishing.dataset_rows import (
    arrow_rows,
    arrow_schema,
    has_columns,
    retyped_columns,
)
from corrie.stream.publishing.marks import Marks
from corrie.stream.saving.catalog import Description
from corrie.stream.saving.saver import Saved
from corrie.stream.saving.tables import TableSpec


class Dataset:
    def __init__(
        self,
        open_producer: Callable[..., Producer],
        database: Database,
        marks: Marks,
        specs: Sequence[TableSpec],
    ) -> None:
        self._open_producer, self._database, self._specs = open_producer, database, specs
        self._marks = marks
        self._producer = open_producer()
        self.state = self._producer.state
        """The last that was announced."""
        self._is_open = True
        self._marked: tuple[int, int] | None = None
        self._schemas: dict[str, pa.Schema] = {}
        self._horizons: dict[str, int] = {}
        try:
            self.last_save, self._stale = self._read_tags()
        except UsageError:
            self.close()
            raise

    @property
    def version(self) -> int | None:
        return None if self.state is None else self.state.version

    def close(self) -> None:
        self._is_open = False
        self._producer.close()

    def publish(self, saves: Sequence[Saved]) -> int:
        """Publishes up to the last of these saves or beyond, and returns how far.

        Given none, it publishes all that the database has.
        """
        number = self._catch_up(saves)
        tagged, _ = self._read_tags()
        # No change gives no new version, so no tag tells the pipelines that wait for this save.
        if number != tagged and (mark := (self.version or 0, number)) != self._marked:
            with self._database.transaction() as transaction:
                transaction.record_published(*mark)
            self._marked = mark
        return number

    def _read_tags(self) -> tuple[int | None, set[str]]:
        return self._marks.read({} if self.state is None else self.state.tags)

    def _catch_up(self, saves: Sequence[Saved]) -> int:
        published = self.last_save
        if saves and published is not None and self._horizons:
            if (last := saves[-1]).number <= published:
                return published
            saves = [saved for saved in saves if saved.number > published]
            descriptions = self._parsed(last.descriptions)
            schemas = self._schemas_of(descriptions)
            is_gapless = [it.number for it in saves] == [*range(published + 1, last.number + 1)]
            is_in_memory = is_gapless and all(it.changes is not None for it in saves)
            if is_in_memory and all(schemas[name] == it for name, it in self._schemas.items()):
                return self._update(last.number, descriptions, *_newest_rows(saves))
        with self._database.snapshot() as snapshot:
            descriptions = self._parsed(snapshot.descriptions())
            whole = self._reshaped(self._schemas_of(descriptions)) | self._stale
            whole |= {spec.name for spec in self._specs if spec.is_replaced_whole}
            # A database that is behind its dataset was restored from a backup.
            if self.last_save is None or self.last_save > snapshot.last_save:
                whole = set(descriptions)
            after = {name: 0 if name in whole else published or 0 for name in descriptions}
            rows = {
                it.name: snapshot.changed(it.name, it.columns, after[it.name]) for it in self._specs
            }
            return self._update(snapshot.last_save, descriptions, rows, whole)

    def _parsed(self, descriptions: Mapping[str, str]) -> dict[str, Description]:
        return {spec.name: Description.parse(descriptions[spec.name]) for spec in self._specs}

    def _schemas_of(self, descriptions: Mapping[str, Description]) -> dict[str, pa.Schema]:
        """Until a table has had a row, the types of its keys are not known, so it is left out."""
        return {
            spec.name: arrow_schema(spec, descriptions[spec.name])
            for spec in self._specs
            if descriptions[spec.name].kinds
        }

    def _reshaped(self, schemas: Mapping[str, pa.Schema]) -> set[str]:
        """The types that the dataset lacks, or has with other columns than these."""
        state = self._producer.state
        stored = {} if state is None else state.schemas
        retyped = {name: retyped_columns(stored, name, it) for name, it in schemas.items()}
        if any(retyped.values()):
            # A field cannot change its type from one version to the next, so it leaves for one.
            # That has no save's tag, so after a crash here everything is published again.
            self.last_save, self._schemas = None, {}
            self._declare(
                {
                    name: pa.schema([it for it in schemas[name] if it.name not in columns])
                    for name, columns in retyped.items()
                    if columns
                }
            )
            with self._producer.update(tags=self._marks.tags(None)):
                pass
        return {name for name, it in schemas.items() if not has_columns(stored, name, it)}

    def _declare(self, schemas: Mapping[str, pa.Schema]) -> None:
        """Goes on with a new producer, since only so can several types change in one version."""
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
        rows: Mapping[str, Iterable[Columns]],
        whole: set[str],
    ) -> int:
        schemas = self._schemas_of(descriptions)
        if not self._is_open or (schemas != self._schemas and self._reshaped(schemas)):
            self._declare(schemas)
        horizons = {name: it.horizon_micros for name, it in descriptions.items()}
        if specs := [it for it in self._specs if it.name in rows and it.name in schemas]:
            with self._producer.update(tags=self._marks.tags(number)) as update:
                for spec in specs:
                    schema, horizon = schemas[spec.name], horizons[spec.name]
                    self._delete(update, spec, horizon, spec.name in whole)
                    batches = _unexpired(schema, rows[spec.name], horizon)
                    reader = pa.RecordBatchReader.from_batches(schema, batches)
                    update.put_all(reader, type=spec.name)
        self._schemas, self._horizons, self.last_save = schemas, horizons, number
        self.state, self._stale = self._producer.state, set()
        return number

    def _delete(self, update: Update, spec: TableSpec, horizon: int, is_whole: bool) -> None:
        if update.prior is None or spec.name not in update.prior:
            return
        table: Any = update.prior[spec.name]
        if is_whole:
            update.delete_all(spec.name, table)
        elif horizon > self._horizons.get(spec.name, BEGINNING):
            expired = table.by_range("bucket")[: datetime_of(horizon)]
            update.delete_all(spec.name, map(attrgetter(*spec.key), expired))


def _newest_rows(saves: Sequence[Saved]) -> tuple[dict[str, list[Columns]], set[str]]:
    """By type, the rows in the order in which they were saved; and the types that they replace."""
    rows: dict[str, list[Columns]] = {}
    whole = set()
    for change in (change for saved in saves for change in saved.changes or ()):
        if change.spec.is_replaced_whole:
            whole.add(change.spec.name)
            rows[change.spec.name] = []
        rows.setdefault(change.spec.name, []).append(change.rows)
    return rows, whole


def _unexpired(schema: pa.Schema, rows: Iterable[Columns], horizon: int) -> Iterator[Any]:
    for columns in rows:
        batch = arrow_rows(schema, columns)
        if horizon != BEGINNING:
            import pyarrow.compute as pc

            batch = batch.filter(pc.greater_equal(batch["bucket"], datetime_of(horizon)))
        yield batch
