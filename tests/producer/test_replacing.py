"""What a replicator asks of a producer: checkpoints, and updates that replace or drop types."""

import datetime
import random
from decimal import Decimal

import pyarrow as pa
import pytest

import corrie
from corrie import Consumer, Producer
from corrie.engine.write.draft import Draft
from corrie.producer import cycle_builder
from corrie.store import MemoryStore
from corrie.store.format.announcement import read_announcement
from corrie.store.format.position import Checkpoint, Position

KINDS = {
    pa.int32(): int,
    pa.int64(): lambda n: n << 40,
    pa.float64(): lambda n: n / 2,
    pa.string(): lambda n: f"text {n}",
    pa.bool_(): lambda n: n % 2 == 0,
    pa.binary(): lambda n: bytes([n]),
    pa.decimal128(9, 1): lambda n: Decimal(f"{n}.5"),
    pa.date32(): lambda n: datetime.date(2020, 1, 1 + n),
    pa.list_(pa.int64()): lambda n: [n, None] if n == 3 else [n],
    pa.list_(pa.string()): lambda n: [str(n)],
}


def at(offset):
    return Checkpoint(Position("log", offset), f"details of {offset}")


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def test_a_checkpoint_is_committed_with_its_version_and_moves_on_without_one():
    store = MemoryStore()
    with Producer(store, metadata={"team": "shop"}) as producer:
        with pytest.raises(corrie.UsageError, match="publish one first"):
            producer.advance(at(1))
        with producer.update() as update:
            update.replace_all(rows(1), type="a", key="id")
            update.checkpoint = at(1)
        blobs, first = store.list(""), read_announcement(store)
        with producer.update() as update:
            update.replace_all(rows(1), type="a", key="id")
            update.checkpoint = at(2)
        assert producer.checkpoint == at(2)
        producer.advance(at(3))
        producer.advance(at(3))
    last = read_announcement(store)
    assert (last.version, last.counter) == (first.version, first.counter + 2)
    assert last.metadata == {"team": "shop", **at(3).as_metadata()}
    assert {it.name for it in store.list("")} == {it.name for it in blobs}
    with Producer(store) as producer:
        assert producer.checkpoint == at(3)
        producer.publish(rows(2), type="a")
        assert producer.checkpoint is None


@pytest.mark.parametrize("takes_effect", [False, True])
def test_after_an_advance_of_unknown_outcome_the_next_cycle_finds_out(monkeypatch, takes_effect):
    def fail(*arguments):
        if takes_effect:
            swap(*arguments)
        raise ConnectionError("no answer")

    store = MemoryStore()
    swap = store.swap
    with Producer(store) as producer:
        producer.publish(rows(1), type="a", key="id")
        producer.advance(at(1))
        with monkeypatch.context() as patch, pytest.raises(corrie.StoreError):
            patch.setattr(store, "swap", fail)
            producer.advance(at(2))
        with producer.update():
            assert producer.checkpoint == at(2 if takes_effect else 1)
        assert Checkpoint.in_metadata(read_announcement(store).metadata) == producer.checkpoint


def test_only_the_difference_is_published_and_a_replaced_type_takes_no_more():
    with Producer(MemoryStore()) as producer:
        producer.publish(rows(1, 2, 3), type="a", key="id")
        with producer.update() as update:
            update.put_all(rows(9), type="a")
            update.delete("a", 2)
            update.replace_all(rows(2, 3, 4), type="a", key=["id"])
        assert producer.last_cycle.counts == {"a": (1, 1)}
        with (
            pytest.raises(corrie.UsageError, match="has replaced or dropped a"),
            producer.update() as update,
        ):
            update.replace_all(rows(), type="a", key="id")
            update.put_all(rows(1), type="a")
        assert sorted(producer.state["a"].keys()) == [2, 3, 4]


def test_types_that_are_first_replaced_with_no_rows_are_streamed_and_never_copied(monkeypatch):
    monkeypatch.setattr(cycle_builder, "_MAX_COPIED_ROWS", 0)
    monkeypatch.delattr(Draft, "copy")
    with Producer(MemoryStore()) as producer:
        for names in ("ab", "abc"):
            with producer.update() as update:
                for given in (rows(), rows(1, 2)):
                    for name in names:
                        update.replace_all(given, type=name, key="id")
            assert [len(producer.state[name]) for name in names] == [2] * len(names)
        assert producer.last_cycle.counts == {"c": (2, 0)}


class Table:
    """A model of one table, with random columns and rows."""

    def __init__(self, draw, like):
        self.draw = draw
        if like is not None and draw.random() < 0.4:
            self.columns, self.key = like.columns, like.key
        else:
            self.key = draw.choice([["id"], ["id"], ["id", "part"], ["code"]])
            kinds = [pa.int32(), pa.int64(), pa.string()]
            self.columns = {name: draw.choice(kinds) for name in self.key}
            others = draw.sample(["id", "x", "y", "z"], draw.randrange(4))
            self.columns |= {it: draw.choice(list(KINDS)) for it in others if it not in self.key}
        self.rows = {}

    def put_some(self):
        new = []
        for number in self.draw.sample(range(8), self.draw.randrange(6)):
            row = {}
            for name, kind in self.columns.items():
                value = number if name in self.key else self.draw.choice([None, 1, 2, 3])
                row[name] = None if value is None else KINDS[kind](value)
            key = tuple(row[name] for name in self.key)
            self.rows[key if len(key) > 1 else key[0]] = row
            new.append(row)
        return pa.Table.from_pylist(new, pa.schema(self.columns))


@pytest.mark.parametrize("seed", range(6))
def test_random_updates_that_replace_and_drop_types_match_a_model(seed, monkeypatch):
    monkeypatch.setattr(cycle_builder, "_MAX_COPIED_ROWS", 2 if seed % 2 else 1000)
    draw, store, tables = random.Random(seed), MemoryStore(), {}
    with Producer(store) as producer:
        producer.publish(rows(1), type="kept", key="id")
        consumer = Consumer(store, follow=False)
        for _ in range(15):
            with producer.update() as update:
                replaced = set()
                for name in draw.choices("abc", k=4):
                    choice, table = draw.random(), tables.get(name)
                    if choice < 0.07:
                        update.drop(name)
                        tables.pop(name, None)
                        replaced.add(name)
                    elif choice < 0.35 or table is None or name in replaced:
                        table = tables[name] = Table(draw, table)
                        update.replace_all(table.put_some().to_reader(), type=name, key=table.key)
                        replaced.add(name)
                    elif choice < 0.8:
                        update.put_all(table.put_some(), type=name, alter=True)
                    else:
                        keys = list(table.rows)[::2]
                        update.delete_all(name, keys)
                        table.rows = {k: v for k, v in table.rows.items() if k not in keys}
            state = consumer.refresh()
            assert {name for name in "abc" if name in state} == tables.keys()
            for name, table in tables.items():
                assert {key: corrie.to_dict(it) for key, it in state[name].items()} == table.rows
                assert {it.name for it in state.schemas[name].fields} == table.columns.keys()
