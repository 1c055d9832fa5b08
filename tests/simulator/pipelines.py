"""Two collectors share a SQLite database and a store, and take events in each of three ways.

Each event has a bit of its own, and a row has the count and the sum of its events' bits. An event
that is counted twice leaves fewer bits set than the count, and a lost one leaves its bit unset.
"""

import _thread
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from unittest import mock

import corrie
from corrie.stream import DatabaseError, Pipeline, Rollup
from corrie.stream.databases import sqlite_calls
from corrie.stream.databases.opening import open_database
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.model.partials import Advance, Chunk, IdempotencyKey, PartitionEpoch
from corrie.stream.source_port import SourcePort
from tests.simulator.cluster import Cluster
from tests.simulator.faults import COMMIT, READ

_MOST_EVENTS = 52
"""So a sum of their bits is exact, even as a float."""
_MEASURES = {"count": "count()", "bits": "sum(bit)", "largest": "max(size)"}
_ROLLUP = Rollup("Calls", by="service", measures=_MEASURES)


class FaultyDatabase:
    """A commit can fail, or take effect and seem to fail."""

    def __init__(self, faults, database):
        self._faults, self._database, self.name = faults, database, database.name
        self.check_in_place, self.close = database.check_in_place, database.close

    @contextmanager
    def transaction(self):
        self._faults.may_strike(("begin",), Unavailable)
        with self._database.transaction() as transaction:
            yield transaction
            self._faults.may_strike(("commit",), Unavailable, COMMIT)
        self._faults.may_strike(("committed",), Unavailable, COMMIT)

    def snapshot(self):
        self._faults.may_strike(("snapshot",), Unavailable, READ)
        return self._database.snapshot()


class Pipelines(Cluster):
    def run(self):
        def open_faulty(location):
            return FaultyDatabase(self.faults, open_database(location))

        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch("corrie.stream.pipeline_core.open_database", open_faulty),
            # How often these locks are taken depends on the file's real time of change.
            mock.patch.object(sqlite_calls, "threading", _thread),
        ):
            self._path = f"{folder}/rollups.db"
            super().run()

    def start_writers(self):
        self._events = []
        self._acknowledged = 0
        """The bits of the events that a collector has said are saved."""
        self._requests, self._partition = [], [self._new_events()]
        """The requests that have had no answer yet, and a log that can be read again."""
        self._flushed = []
        """Each version that was the newest when a flush returned, with the bits flushed."""
        self._bits, self._has_read_all = {}, False
        for name in ("collector", "standby"):
            self.supervise(name, self._collect)

    def note_commit(self, head):
        pass

    def check_content(self, state):
        rows = state["Calls"].values() if "Calls" in state else ()
        bits = self._bits[state.version] = self._bits_in([(it.count, it.bits) for it in rows])
        for row in rows:
            events = [it for it in self._events if it["bit"] & row.bits]
            largest = max(it["size"] for it in events)
            # The version in the middle of a change of type lacks the column.
            found = {it["service"] for it in events}, getattr(row, "largest", largest)
            self.check(found == ({row.service}, largest), f"{row} is not the sum of {events}")
        for version, flushed in self._flushed:
            if version <= state.version:
                self.check(not flushed & ~bits, f"version {state.version} lacks flushed events")
        for version, earlier in self._bits.items():
            if version < state.version:
                self.check(not earlier & ~bits, f"events of {version} are gone in {state.version}")

    def is_complete(self, state):
        if self._requests or not self._has_read_all:
            return False
        with closing(sqlite3.connect(self._path)) as database:
            saved = self._bits_in(database.execute("SELECT count, bits FROM Calls").fetchall())
        self.check(not self._acknowledged & ~saved, "the database lacks acknowledged events")
        return self._bits[state.version] == saved

    def _bits_in(self, rows):
        for count, bits in rows:
            self.check(bits.bit_count() == count, f"of {count} events, one is counted twice")
        return sum(bits for _, bits in rows)

    def _new_events(self):
        first = len(self._events)
        end = min(first + self.random.randint(1, 2), _MOST_EVENTS)
        # A fraction retypes its column, which takes two versions.
        size = 0.5 if self.random.random() < 0.05 else 1
        self._events += [
            {"service": self.random.choice("abc"), "bit": 1 << it, "size": size}
            for it in range(first, end)
        ]
        return self._events[first:]

    def _collect(self):
        with suppress(Unavailable):
            pipeline = Pipeline(
                [_ROLLUP],
                database=self._path,
                publish=self.store,
                announcer=self.announcer,
                save_every=self.random.choice([0.3, 1]),
                publish_every=self.random.choice([0.3, 1]),
                keep_versions=self.random.choice([1, 100]),
            )
            try:
                self._work(pipeline, SourcePort(pipeline))
            finally:
                with suppress(corrie.WaitTimeout, DatabaseError):
                    pipeline.close(0)

    def _work(self, pipeline, port):
        while self.is_calm or self.random.random() < 0.9:
            with suppress(TimeoutError, Unavailable):
                if not self.is_calm:
                    self.random.choice([self._add, self._request, self._read])(pipeline, port)
                elif self._requests:
                    self._request(pipeline, port)
                elif not self._has_read_all:
                    self._read(pipeline, port)
                else:
                    pipeline.flush(0.3)
            self.think(1.5)

    def _add(self, pipeline, port):
        pipeline.add_all(events := self._new_events())
        pipeline.flush(0.5)
        self._acknowledged |= _bits_of(events)
        self._flushed.append((self.history.head["version"] or 0, _bits_of(events)))

    def _request(self, pipeline, port):
        """As over HTTP. A client repeats its request, to any collector, until one answers."""
        if not self._requests:
            self._requests.append(self._new_events())
        events = self._requests[0]
        port.submit(Chunk(events), IdempotencyKey(str(_bits_of(events)), None)).result(0.5)
        self._acknowledged |= _bits_of(events)
        self._requests[:] = [it for it in self._requests if it is not events]

    def _read(self, pipeline, port):
        """As from Kafka. It takes the partition from whoever had it, who may not notice yet."""
        if not self.is_calm:
            self._partition.append(self._new_events())
        epoch, position = port.acquire(["partition"])["partition"]
        receipts, length = [], len(self._partition)
        for offset in range(int(position or 0), length):
            advance, position = Advance("partition", position, str(offset + 1)), str(offset + 1)
            chunk = Chunk(self._partition[offset])
            receipts.append(port.submit(chunk, PartitionEpoch(advance, epoch)))
            self.think(0.3)
        if all(receipt.result(1.5) for receipt in receipts):
            self._acknowledged |= sum(map(_bits_of, self._partition[:length]))
            self._has_read_all = self.is_calm and length == len(self._partition)


def _bits_of(events):
    return sum(event["bit"] for event in events)
