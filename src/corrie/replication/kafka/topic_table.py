"""One type: the messages of its topic go in, and the steps that publish them come out.

New columns and wider kinds are applied to the dataset's own rows. Reading the topic again would
cost more, and would lose the rows that have expired there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from corrie.engine.state import State
from corrie.engine.views.plain import to_dict
from corrie.errors import DataError
from corrie.replication.kafka import kinds
from corrie.replication.kafka.bookmark import Bookmark
from corrie.replication.kafka.changed_rows import ChangedRows, Moves, Row
from corrie.replication.kafka.changes import Change, ChangeReader, Key, Unsent
from corrie.replication.kafka.kinds import UNKNOWN, VALUE_ERRORS, Kind
from corrie.replication.kafka.settings import Settings
from corrie.replication.planning import key_problems
from corrie.replication.source import Delete, Problem, Put, Refusal, Replace, Step, Unavailable
from corrie.replication.tables import Table
from corrie.schema.limits import MAX_NAME_CHARS
from corrie.sources.live.partitions import SchemaUnavailable

_BATCH_ROWS = 16_384
_KEPT_MOVES = 1000


class BadMessage(DataError):
    """Replication is held up until its key has a later message, or it is skipped."""


class MissingValue(BadMessage):
    """A change left a value out, and nothing that was read has it."""


class TopicTable:
    def __init__(
        self, settings: Settings, table: Table, bookmark: Bookmark, old: Bookmark | None
    ) -> None:
        """`old` is the dataset's. If it is not `bookmark`, the topic is read from its start."""
        self.table, self.bookmark = table, bookmark
        self.is_copying = bookmark is not old
        self.needs_rewrite = False
        """Whether all the rows are to be published afresh, so that a field can widen."""
        self.message_count = 0
        self.has_used_dataset = False
        self._settings, self._old = settings, old
        key = {name: bookmark.columns[name] for name in bookmark.key}
        self._reader = ChangeReader(settings, table, key)
        self._moves: Moves = {}
        self.begin(None)

    def begin(self, state: State | None) -> None:
        """Starts a read."""
        self._records = state[self.table.type] if state and self.table.type in state else None
        self._rows = ChangedRows(self._stored, self.bookmark.truncates, self._moves)
        self.message_count, self.has_used_dataset = 0, False

    def add(self, message: Any) -> None:
        self.message_count += 1
        if (self.bookmark.topic, message.partition(), message.offset()) in self._settings.skipped:
            return
        try:
            change = self._reader.read(message)
        except SchemaUnavailable as error:
            raise Unavailable(str(error)) from None
        except DataError as error:
            where = message.partition(), message.offset()
            raise BadMessage(self._blame(*where, str(error))) from None
        if change is not None:
            self._rows.add(change)

    @property
    def has_late_truncate(self) -> bool:
        """Whether the dataset may have rows from after a truncate that has only now arrived."""
        truncated = self._rows.truncated
        is_late = truncated is not None and truncated < self.bookmark.newest
        return is_late and len(self.bookmark.offsets) > 1

    def finish(self, offsets: list[int], read_at: float) -> list[Step]:
        changes = self._rows.settled()
        puts = [it for it in changes.values() if it.row is not None or it.fault]
        self._require_whole(puts)
        key, columns = list(self._reader.key), self._columns(puts)
        self._require_storable_names(columns, puts)
        if problems := list(key_problems(self.table, self.bookmark.topic, key)):
            raise Refusal(problems)
        if not columns and self._old is not None and self._old.columns:
            steps = [self._replacement(self._old.key, self._old.columns, [])]
        else:
            steps = list(self._steps(changes, puts, key, columns)) if columns else []
        self._old = self.bookmark = replace(
            self.bookmark,
            offsets=list(offsets),
            read_at=read_at,
            key=key,
            columns=columns,
            newest=max(self.bookmark.newest, self._rows.newest),
            truncates=self._rows.truncates,
        )
        # The other half of a change of key may be in the next read.
        self._moves = dict([*self._moves.items(), *self._rows.new_moves.items()][-_KEPT_MOVES:])
        self.is_copying = self.needs_rewrite = False
        self._records, self._rows = None, ChangedRows(self._stored, {}, {})
        return steps

    def _steps(
        self,
        changes: Mapping[Key, Change],
        puts: list[Change],
        key: list[str],
        columns: dict[str, Kind],
    ) -> Iterator[Step]:
        name, batches = self.table.type, self._batches(puts, columns)
        if self.is_copying or self._rows.truncated or not self.bookmark.columns:
            yield self._replacement(key, columns, batches)
        elif self.needs_rewrite or columns != self.bookmark.columns:
            kept = self._kept_batches(changes, columns)
            yield self._replacement(key, columns, chain(kept, batches))
        else:
            if deleted := [_plain_key(it) for it, change in changes.items() if change.row is None]:
                yield Delete(name, deleted)
            yield from (Put(name, it) for it in batches)

    def _replacement(
        self, key: list[str], columns: Mapping[str, Kind], batches: Iterable[pa.RecordBatch]
    ) -> Step:
        rows = pa.RecordBatchReader.from_batches(_batch([], columns).schema, list(batches))
        return Replace(self.table.type, rows, key)

    def _columns(self, puts: Sequence[Change]) -> dict[str, Kind]:
        columns = dict(self.bookmark.columns)
        forms = {(id(it.schemas), *it.row): it for it in puts if it.row and it.schemas}
        last = self._rows.last_whole_row()
        is_newest = last is not None and last.order >= self.bookmark.newest
        given = chain(forms.values(), (it for it in puts if not it.schemas))
        found = dict.fromkeys(chain.from_iterable(map(_kinds_in, given)))
        for name, kind in found:
            columns[name] = kinds.joined(columns.get(name, UNKNOWN), kind)
        if last is not None and is_newest:
            # A database turns any value into text, and Debezium sends none of the converted rows.
            columns = {
                name: kind
                if kind == "text" and last.schemas
                else kinds.joined(columns.get(name, UNKNOWN), kind)
                for name, kind in _kinds_in(last)
            } or columns
        columns |= self._reader.key
        if puts and columns.keys() != self.bookmark.columns.keys():
            self._require_named_columns()
        return columns

    def _require_named_columns(self) -> None:
        """A misspelt name would publish what was to be left out. Later, a column may be dropped."""
        if self.bookmark.columns.keys() - self._reader.key.keys():
            return
        named = {*(self.table.columns or ()), *self.table.exclude}
        if unknown := named - self._reader.seen_names - self._reader.key.keys():
            message = f"no message of {self.bookmark.topic} has a column {min(unknown)}"
            raise Refusal([Problem(message, "correct its name, or take it out of the list")])

    def _require_storable_names(self, names: Iterable[str], puts: Sequence[Change]) -> None:
        for name in names:
            if name not in self.bookmark.columns and not _is_storable(name):
                cause = f"its field {name!a:.60} has a name that is too long, or is not Unicode"
                for change in puts:
                    if name in (change.row or ()):
                        raise BadMessage(self._blame_value(change, cause))

    def _require_whole(self, puts: Iterable[Change]) -> None:
        for change in puts:
            if change.fault:
                raise BadMessage(self._blame_value(change, change.fault))
            row = change.row if change.has_unsent and change.row else {}
            if lacking := [name for name, it in row.items() if isinstance(it, Unsent)]:
                if self._rows.awaits_delete(change):
                    topic = self.bookmark.topic
                    raise Unavailable(f"a change of key in {topic} waits for its old key's delete")
                cause = (
                    f"Debezium left out {lacking[0]}, and no earlier message has it; give the "
                    "table REPLICA IDENTITY FULL and snapshot it again, or exclude the column"
                )
                raise MissingValue(self._blame_value(change, cause))

    def _batches(self, puts: list[Change], columns: dict[str, Kind]) -> Iterator[pa.RecordBatch]:
        for start in range(0, len(puts), _BATCH_ROWS):
            some = puts[start : start + _BATCH_ROWS]
            try:
                yield _batch([it.row or {} for it in some], columns)
            except DataError:
                for change in some:
                    try:
                        _batch([change.row or {}], columns)
                    except DataError as error:
                        raise BadMessage(self._blame_value(change, str(error))) from None
                raise

    def _kept_batches(
        self, changes: Mapping[Key, Change], columns: Mapping[str, Kind]
    ) -> Iterator[pa.RecordBatch]:
        assert self._records is not None
        rows = map(to_dict, self._records.values())
        kept = (it for it in rows if tuple(map(it.get, self.bookmark.key)) not in changes)
        while some := list(islice(kept, _BATCH_ROWS)):
            yield _batch(some, columns)

    def _stored(self, key: Key, change: Change) -> Row | None:
        old = self._old
        if self._records is None or old is None or old.key != list(self._reader.key):
            return None
        if self.is_copying:  # The dataset has the outcome only of the messages that it had read.
            offsets = old.padded(len(self.bookmark.offsets))
            if old.topic_id != self.bookmark.topic_id or change.offset >= offsets[change.partition]:
                return None
        self.has_used_dataset = True
        record = self._records.get(_plain_key(key))
        return None if record is None else to_dict(record)

    def _blame_value(self, change: Change, cause: str) -> str:
        cure = "write a later message or a tombstone with its key, or "
        return self._blame(change.partition, change.offset, cause, cure)

    def _blame(self, partition: int, offset: int, cause: str, other_cure: str = "") -> str:
        topic = self.bookmark.topic
        return (
            f"the message at offset {offset} of partition {partition} of {topic} cannot be stored: "
            f"{cause}. To get past it, {other_cure}add skip={topic}:{partition}:{offset} to the URL"
        )


def _kinds_in(change: Change) -> Iterator[tuple[str, Kind]]:
    schemas = change.schemas or {}
    for name, value in (change.row or {}).items():
        if name in schemas:
            yield name, schemas[name].kind
        else:
            yield name, UNKNOWN if isinstance(value, Unsent) else kinds.kind_of(value)


def _batch(rows: Sequence[Row], columns: Mapping[str, Kind]) -> pa.RecordBatch:
    arrays = []
    for name, kind in columns.items():
        try:
            arrays.append(kinds.array([it.get(name) for it in rows], kind))
        except VALUE_ERRORS as error:
            raise DataError(f"{name} does not fit {kind} ({error!s:.100})") from None
    schema = pa.schema(kinds.field(*it) for it in columns.items())
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _is_storable(name: str) -> bool:
    return len(name) <= MAX_NAME_CHARS and name.encode(errors="replace").decode() == name


def _plain_key(key: Key) -> object:
    return key[0] if len(key) == 1 else key
