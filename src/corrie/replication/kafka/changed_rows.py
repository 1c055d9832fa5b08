"""The last change of each key in one read of a topic.

Within a partition the offsets say which is last. A key is in several partitions only after
partitions were added, and a truncate is in one alone. Those are settled by the changes' `Order`,
when all the partitions have been read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from corrie.replication.kafka.changes import Change, Key, Order, Unsent

Row: TypeAlias = Mapping[str, Any]
Moves: TypeAlias = dict[tuple[Key, Key], list[tuple[int, Row]]]
"""By the old key and the new, the rows that changed their keys, each with the timestamp of that."""
Stored: TypeAlias = Callable[[Key, Change], Row | None]
"""The dataset's row with this key, if that may stand for the row before the change."""


class ChangedRows:
    def __init__(self, stored: Stored, truncates: Mapping[int, Order], moves: Moves) -> None:
        self.truncates = dict(truncates)
        """The last in each partition."""
        self.truncated: Order | None = None
        """The last in this read."""
        self.newest: Order = (0, 0)
        self.new_moves: Moves = {}
        self._old_moves, self._stored = moves, stored
        self._partitions = defaultdict[int, dict[Key, Change]](dict)
        self._last_whole_rows: dict[int, Change] = {}

    def add(self, change: Change) -> None:
        changes = self._partitions[change.partition]
        if not change.key:
            changes.clear()
            self.truncates[change.partition] = change.order
            self.truncated = max(self.truncated or change.order, change.order)
            return
        self.newest = max(self.newest, change.order)
        before = changes.get(change.key)
        changes[change.key], change.is_first = change, before is None
        if change.row is not None:
            if change.has_all_columns:
                self._last_whole_rows[change.partition] = change
            if change.has_unsent and change.other_key is None and before is not None:
                _fill_from(before.row or {}, change.row)
        elif change.other_key is not None:
            row = self._stored(change.key, change) if before is None else before.row
            if row is not None:
                moves = self.new_moves.setdefault((change.key, change.other_key), [])
                moves.append((change.order[0], row))

    def last_whole_row(self) -> Change | None:
        """It says which columns the table has now."""
        return max(self._last_whole_rows.values(), key=lambda it: it.order, default=None)

    def awaits_delete(self, change: Change) -> bool:
        """Whether it is half of a change of key, whose earlier half has still to arrive."""
        old_key = change.other_key
        if old_key is None or old_key in self._partitions[change.partition]:
            return False
        return self._row_elsewhere(old_key, change) is not None

    def settled(self) -> dict[Key, Change]:
        """A value that is still `Unsent` is not to be had."""
        last: dict[Key, Change] = {}
        for partition, changes in self._partitions.items():
            truncates = [it for other, it in self.truncates.items() if other != partition]
            cut = max(truncates, default=None)
            for key, change in changes.items():
                if cut is not None and change.order < cut:
                    change.row = change.fault = None
                if key not in last or last[key].order <= change.order:
                    last[key] = change
        for change in last.values():
            if change.has_unsent and change.row is not None:
                change.row = self._completed(change.row)
        for moves in self.new_moves.values():
            moves[:] = [(timestamp, self._completed(row)) for timestamp, row in moves]
        return last

    def _completed(self, row: Row) -> dict[str, Any]:
        return {name: self._value(name, it) for name, it in row.items()}

    def _value(self, name: str, value: object) -> object:
        tried = set()
        while isinstance(value, Unsent) and id(value.change) not in tried:
            tried.add(id(value.change))
            value = (self._row_before(value.change) or {}).get(name, value)
        return value

    def _row_before(self, change: Change) -> Row | None:
        if change.other_key is not None:
            move = change.other_key, change.key
            moves = [*self._old_moves.get(move, ()), *self.new_moves.get(move, ())]
            rows: list[Row] = [row for timestamp, row in moves if timestamp <= change.order[0]]
            if rows:
                return rows[-1]
        if not change.is_first:
            return None
        # For a change of key, this is the row that it made before the connector repeated it.
        return self._row_elsewhere(change.key, change)

    def _row_elsewhere(self, key: Key, change: Change) -> Row | None:
        """As the other partitions, or else the dataset, had it before the change."""
        others = [it for number, it in self._partitions.items() if number != change.partition]
        earlier = [it[key] for it in others if key in it and it[key].order <= change.order]
        if not earlier:
            return self._stored(key, change)
        last: Change = max(earlier, key=lambda it: it.order)
        return last.row


def _fill_from(before: Row, row: dict[str, Any]) -> None:
    for name, value in row.items():
        if isinstance(value, Unsent) and name in before:
            row[name] = before[name]
