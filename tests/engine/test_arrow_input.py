"""Arrow is staged by columns. Objects go row by row, and must give the same records."""

import math
import random
import struct
from dataclasses import make_dataclass

import pyarrow as pa
import pytest

import corrie
from corrie.store import MemoryStore

REALS = [0.0, -0.0, 1.5, -2.25, math.inf, -math.inf, math.nan, 2.0**-140]
KINDS = [
    (corrie.Float32, pa.float32(), REALS),
    (corrie.Float32, pa.float32(), REALS),
    (corrie.Float32, pa.float64(), REALS),
    (float, pa.float64(), [*REALS, 1e300]),
    (float, pa.float32(), REALS),
    (corrie.Int32, pa.int32(), [0, -1, 7, 2**31 - 1, 1 - 2**31]),
    (int, pa.int64(), [0, -1, 7, 2**63 - 1, 1 - 2**63]),
    (bool, pa.bool_(), [True, False]),
    (str, pa.string(), ["", "a", "a\0", "é" * 8, "sixteen letters.", "sixteen letters.!"]),
    (bytes, pa.binary(), [b"", b"\xff", b"\0" * 17]),
    (list[str], pa.list_(pa.string()), [[], [""], ["b", "é", "b"]]),
    (list[int | None], pa.list_(pa.int64()), [[], [1], [None, 2]]),
    (list[list[int]], pa.list_(pa.list_(pa.int64())), [[], [[]], [[1, 2], [], [3]]]),
    (dict[str, str], pa.map_(pa.string(), pa.string()), [{}, {"a": "b"}, {"b": "é"}]),
]


def model(**fields):
    return corrie.record(make_dataclass("Row", [("id", int), *fields.items()]), key="id")


def exactly(table):
    return sorted(map(repr, map(corrie.to_object, table.values())))


@pytest.mark.parametrize("seed", range(6))
def test_columns_give_the_records_that_objects_do(seed):
    draw = random.Random(seed)
    kinds = draw.choices(KINDS[: 5 if seed % 2 else None], k=[3, 12, 40][seed // 2])
    fields, columns, count = {}, {"id": pa.array(range(700))}, 700
    drawn = {}
    for i, (annotation, kind, values) in enumerate(kinds):
        nulls = [None] * draw.randrange(2)
        fields[f"c{i}"] = annotation | None if nulls else annotation
        drawn[f"c{i}"] = draw.choices(values + nulls, k=count)
        columns[f"c{i}"] = pa.array(drawn[f"c{i}"], kind)
    row, table = model(**fields), pa.table(columns).select(draw.sample([*columns], len(columns)))
    table = pa.concat_tables([table[3:5], table[5:5], table[13:411], table[417:]])
    objects = [row(at, *(it[at] for it in drawn.values())) for at in table["id"].to_pylist()]
    store = MemoryStore()
    with corrie.Producer(store, row, target_shard_bytes=2000) as producer:
        producer.publish(table[::2])
        version = producer.publish(table)
        assert producer.publish(objects) == version
    with corrie.Consumer(store) as consumer:
        assert exactly(consumer.state[row]) == sorted(map(repr, objects))


def test_every_nan_is_one_value_and_none_is_null():
    patterns = [0x7FC00000, 0x7FC00001, 0xFFC00000, 0x7F800001, 0xFFFFFFFF]
    nans = pa.Array.from_buffers(
        pa.float32(), 5, [None, pa.py_buffer(struct.pack("5I", *patterns))]
    )
    with corrie.Producer(MemoryStore()) as producer:
        producer.publish(pa.table({"x": nans}), type="Row")
        [only] = producer.state["Row"].records()
        assert math.isnan(only.x)


def test_what_lies_under_a_null_is_not_judged():
    values = pa.array([1, -(2**63), 3])
    hidden = pa.Array.from_buffers(pa.int64(), 3, [pa.py_buffer(b"\x05"), values.buffers()[1]])
    row = model(x=int | None)
    with corrie.Producer(MemoryStore(), row) as producer:
        producer.publish(pa.table({"id": [0, 1, 2], "x": hidden}))
        assert [producer.state[row][key].x for key in range(3)] == [1, None, 3]


@pytest.mark.parametrize(
    ("annotation", "bad"),
    [(int, None), (float, None), (bool, None), (corrie.Int32, 2**31), (corrie.Float32, 1e300)],
)
def test_the_first_refused_row_is_named_whichever_column_it_is_in(annotation, bad):
    row = model(early=int, late=annotation)
    good = {int: 1, corrie.Int32: 1, bool: True}.get(annotation, 0.5)
    early, late = [1] * 3000, [good] * 3000
    early[2501], late[2500] = None, bad
    with corrie.Producer(MemoryStore(), row) as producer:
        with pytest.raises(corrie.DataError, match=r"late.*2500|2500.*late"):
            producer.publish(pa.table({"id": range(3000), "early": early, "late": late}))
        assert producer.state is None


def test_rows_after_one_that_widens_its_field_are_kept():
    table = pa.table({"id": range(900), "name": map(str, range(900)), "n": [1] * 900})
    wider = table.set_column(2, "n", [[2] * 600 + [2**40] + [3] * 299])
    with corrie.Producer(MemoryStore()) as producer:
        narrow = table.set_column(2, "n", table["n"].cast(pa.int32()))
        producer.publish(narrow, type="Row", key="id")
        producer.publish(wider, alter=True)
        assert (
            pa.table(producer.state["Row"].to_arrow()).sort_by("id").to_pydict()
            == wider.to_pydict()
        )


def test_the_first_repeated_key_among_very_many_is_named():
    ids = [*range(300_000), 299_000, 5, 299_000]
    with corrie.Producer(MemoryStore()) as producer:
        with pytest.raises(corrie.DataError, match="299000"):
            producer.publish(pa.table({"id": ids, "x": range(len(ids))}), type="Row", key="id")
        producer.publish(pa.table({"id": ids[:-3], "x": ids[:-3]}), type="Row", key="id")
        assert len(producer.state["Row"]) == 300_000


def test_float32_is_read_within_collections_and_beside_other_numbers():
    row = model(listed=list[corrie.Float32], named=dict[str, corrie.Float32])
    listed = pa.array([[0.5, 1.5], []], pa.list_(pa.float32()))
    keys = pa.struct({"narrow": pa.float32(), "wide": pa.float64()})
    named = pa.array([{"narrow": 0.25, "wide": 2.0}, {"narrow": 4.0}], keys)
    with corrie.Producer(MemoryStore(), row) as producer:
        producer.publish(pa.table({"id": [1, 2], "listed": listed, "named": named}))
        assert producer.state[row][1] == row(1, [0.5, 1.5], {"narrow": 0.25, "wide": 2.0})
        assert producer.state[row][2] == row(2, [], {"narrow": 4.0})
