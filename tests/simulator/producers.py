"""A producer and its standby, each of any release of the application, change a table."""

from dataclasses import make_dataclass
from typing import NamedTuple

import corrie
from corrie.store.errors import AnnounceError, FencedError
from tests.simulator.cluster import Cluster

_KEYS = range(6)


def _release(*fields):
    item = make_dataclass("Item", [("id", int), ("name", str), *fields], frozen=True)
    return corrie.record(item, key="id")


RELEASES = [
    _release(("stock", corrie.Int32)),
    _release(("stock", corrie.Int32), ("owner", str | None)),
    _release(("stock", int), ("owner", str | None)),
]


class Change(NamedTuple):
    rows: dict
    """The fields that are given for each key, or `None` to delete it."""
    is_whole: bool = False

    def applied_to(self, table):
        table = {} if self.is_whole else dict(table)
        for key, fields in self.rows.items():
            # A field that the release lacks is kept.
            table[key] = fields and {"owner": None} | table.get(key, {}) | fields
        return {key: row for key, row in table.items() if row}


class Producers(Cluster):
    def start_writers(self):
        self._changes = []
        """All that were tried. A version's metadata has the place of its change in this list."""
        self._tables, self._numbers = {None: {}}, {}
        """The rows of each committed version, and the place of its change."""
        self._has_settled = False
        """Whether a change was acknowledged that began after the last fault was over."""
        self._releases = self.random.choice([RELEASES[:1], RELEASES[:1], RELEASES])
        for name in ("producer", "standby"):
            self.supervise(name, self._produce)

    def note_commit(self, head):
        version, number = head["version"], int(head["metadata"]["change"])
        self.check(number not in self._numbers.values(), f"change {number} is committed twice")
        self._numbers[version] = number
        self._tables[version] = self._changes[number].applied_to(self._tables[head["parent"]])

    def check_content(self, state):
        found = {
            it.id: {"name": it.name, "stock": it.stock, "owner": getattr(it, "owner", None)}
            for it in state["Item"].values()
        }
        expected = self._tables[state.version]
        self.check(found == expected, f"version {state.version} has {found}, not {expected}")

    def is_complete(self, state):
        return self._has_settled

    def _produce(self):
        item, metadata = self.random.choice(self._releases), {}
        with corrie.Producer(
            self.store,
            item,
            wait=True,
            announcer=self.announcer,
            metadata=lambda _: metadata,
            keep=self.random.choice([None, 1, 3]),
            snapshot_every=self.random.choice([None, 1, 3]),
            heartbeat=self.random.choice([None, 1]),
            staging="memory",
        ) as producer:
            while self.random.random() < 0.8 and not self._has_settled:
                is_last, metadata["change"] = self.faults.are_over, str(len(self._changes))
                try:
                    self._change(producer, item)
                    self._has_settled |= is_last
                except FencedError:
                    return
                except corrie.StoreError:
                    pass
                self.think(0.8)
                while self.is_calm and not self.faults.are_over:
                    self.think(1)
            while self._has_settled:
                self.scheduler.sleep(60)

    def _change(self, producer, item):
        number, kind = len(self._changes), self.random.random()
        fields = {"name": f"n{number % 3}", "stock": number}
        fields |= {"owner": f"o{number}"} if item is not RELEASES[0] else {}
        rows = dict.fromkeys(self.random.sample(_KEYS, self.random.randint(1, 3)), fields)
        records = [item(id=key, **fields) for key in rows]
        try:
            if kind < 0.15:
                self._changes.append(Change(rows, is_whole=True))
                version = producer.publish(records)
            elif kind < 0.2 and self.history.parents and len(self._releases) == 1:
                old = self.random.choice(list(self.history.parents))
                self._changes.append(Change(self._tables[old], is_whole=True))
                version = producer.rollback(old)
            else:
                deleted = self.random.choice([it for it in _KEYS if it not in rows])
                self._changes.append(Change(rows | {deleted: None}))
                with producer.update() as update:
                    update.put_all(records)
                    update.delete(item, deleted)
                version = update.version
        except AnnounceError as error:
            self._check_acknowledged(number, error.version)
            raise
        self._check_acknowledged(number, version)

    def _check_acknowledged(self, number, version):
        self.scheduler.note("acknowledges", number, version)
        table = self._tables.get(version)
        is_in = table is not None and self._changes[number].applied_to(table) == table
        self.check(is_in, f"change {number} is acknowledged as version {version}, which lacks it")
