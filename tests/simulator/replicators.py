"""Two replicators follow a model of a database, and applications read their own writes."""

import threading
from contextlib import contextmanager, suppress
from unittest import mock

import pyarrow as pa

import corrie
from corrie.replication import Replicator
from corrie.replication.source import Delete, Put, Replace, Unavailable
from corrie.store.format.position import Checkpoint, Position
from tests.simulator.cluster import Cluster

_TABLES = ("brand", "product")


class Database:
    """Its log is the list of the states that it has had, and a position is a place in that."""

    def __init__(self, cluster):
        self._cluster, self._random = cluster, cluster.random
        self.states = [{name: {0: {"id": 0, "value": 0}} for name in _TABLES}]
        self.forgotten = 0
        """The log before this position is gone."""
        self.grown = threading.Condition()

    def commit(self):
        """One transaction over both tables. Row 0 stays, and so shows a table's columns."""
        number, state = len(self.states), {}
        for name, rows in self.states[-1].items():
            key, kind = self._random.randint(0, 4), self._random.random()
            if kind < 0.07:
                rows = {key: row | {f"added{number}": key} for key, row in rows.items()}
            elif kind < 0.25 and key:
                rows = {it: row for it, row in rows.items() if it != key}
            elif kind < 0.85:
                rows = rows | {key: rows[0] | {"id": key, "value": number}}
            state[name] = rows
        self._append(state)

    def position(self):
        self._append(self.states[-1])
        return Position("model", len(self.states) - 1)

    def _append(self, state):
        self.states.append(state)
        self._cluster.scheduler.note("the log reaches", len(self.states) - 1)
        with self.grown:
            self.grown.notify_all()


class Source:
    url = "model://database"

    def __init__(self, cluster, context):
        self._cluster, self._context = cluster, context

    def check(self, checkpoint):
        return []

    @contextmanager
    def follow(self, checkpoint, copy):
        self._cluster.faults.may_strike(("connect",), Unavailable)
        is_in_log = checkpoint and checkpoint.position.offset >= self._cluster.database.forgotten
        yield Feed(self._cluster, self._context, checkpoint.position.offset if is_in_log else None)


class Feed:
    has_caught_up = True

    def __init__(self, cluster, context, offset):
        self._cluster, self._database, self._context = cluster, cluster.database, context
        self._offset = offset

    @property
    def checkpoint(self):
        return Checkpoint(Position("model", self._offset))

    def wait(self):
        while self._offset == len(self._database.states) - 1:
            self._context.require_running()
            with self._database.grown:
                self._database.grown.wait(1)

    def read(self, state, until=None):
        states, start = self._database.states, self._offset
        last = len(states) - 1
        end = last if start is None else self._cluster.random.choice([start + 1, last])
        for name, rows in states[end].items():
            self._cluster.faults.may_strike(("fetch", name, start, end), Unavailable)
            before = None if start is None else states[start][name]
            if before is None or before[0].keys() != rows[0].keys():
                yield Replace(name, pa.Table.from_pylist([*rows.values()]).to_reader(), ["id"])
                continue
            if changed := [row for key, row in rows.items() if before.get(key) != row]:
                yield Put(name, pa.RecordBatch.from_pylist(changed))
            if deleted := sorted(before.keys() - rows.keys()):
                yield Delete(name, deleted)
        self._offset = end

    def acknowledge(self):
        self._cluster.faults.may_strike(("acknowledge", self._offset), Unavailable)
        self._cluster.note_acknowledged(self._offset)
        self._database.forgotten = max(self._database.forgotten, self._offset)


class Replicators(Cluster):
    def run(self):
        def open_source(url, context, store_url, name):
            return Source(self, context)

        with mock.patch("corrie.replication.replicator.source_opener", lambda _: open_source):
            super().run()

    def start_writers(self):
        self.database = Database(self)
        self._contents, self._furthest = {}, -1
        """The database's state that each version must hold, and the last position committed."""
        for name in ("replicator", "standby"):
            self.supervise(name, self._replicate)
        self.scheduler.start_task("database", self._write)

    def note_commit(self, head):
        version = head["version"]
        offset = Position.parse(head["metadata"]["corrie.position"]).offset
        content = self._contents.setdefault(version, self.database.states[offset])
        message = f"version {version} is given position {offset}, but is another state"
        self.check(content == self.database.states[offset], message)
        self._furthest = max(self._furthest, offset)

    def note_acknowledged(self, offset):
        self.check(offset <= self._furthest, f"position {offset} is acknowledged, not committed")

    def check_content(self, state):
        found, expected = _content_of(state), self._contents[state.version]
        self.check(found == expected, f"version {state.version} has {found}, not {expected}")

    def is_complete(self, state):
        has_last_position = self._furthest == len(self.database.states) - 1
        return has_last_position and self._contents[state.version] == self.database.states[-1]

    def use(self, consumer):
        self.think(1.5)
        if self.is_calm:
            return
        if self.random.random() < 0.7:
            self.database.commit()
        position = self.database.position()
        with suppress(corrie.WaitTimeout):
            state = consumer.wait_for_position(str(position), self.random.choice([0.05, 0.5]))
            is_late_enough = _content_of(state) in self.database.states[position.offset :]
            self.check(is_late_enough, f"version {state.version} is too early for {position}")

    def _write(self):
        while not self.is_calm:
            self.database.commit()
            if self.random.random() < 0.05:
                self.database.forgotten = len(self.database.states)
            self.think(2)

    def _replicate(self):
        keep = self.random.choice([1, 3, 100])
        with Replicator("model://", self.store, _TABLES, announcer=self.announcer, keep=keep):
            self.scheduler.sleep(self.random.choice([1, 60]))


def _content_of(state):
    return {
        name: {key: corrie.to_dict(row) for key, row in state[name].items()} for name in _TABLES
    }
