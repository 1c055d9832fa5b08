"""Logical types, vectors and markers: from objects and Arrow, read with and without a class."""

import enum
import json
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

import corrie
from corrie import FieldName, Float32, Transient, TypeName, Vector

Genre = enum.Enum("Genre", "DRAMA COMEDY")
LONDON = ZoneInfo("Europe/London")

# The annotation, its Arrow type, and values.
LOGICAL = {
    "naive": (datetime, pa.timestamp("us"), [datetime.min, datetime.max, datetime(1969, 12, 31)]),
    "zoned": (
        datetime,
        pa.timestamp("us", "Europe/London"),
        [datetime(year, month, 1, tzinfo=LONDON) for year in (1800, 2050) for month in (1, 7)],
    ),
    "date": (date, pa.date32(), [date.min, date.max]),
    "timedelta": (timedelta, pa.duration("us"), [timedelta(microseconds=-1), timedelta(9999)]),
    "Decimal": (Decimal, pa.decimal128(30, 2), [Decimal("-1.50"), Decimal(f"{10**25}.00")]),
    "UUID": (UUID, pa.uuid(), [UUID(int=0), UUID(int=2**128 - 2)]),
}
each_logical = pytest.mark.parametrize(
    ("annotation", "kind", "values"), LOGICAL.values(), ids=LOGICAL
)


def row_of(annotation, key="id"):
    return corrie.record(make_dataclass("Row", [("id", int), ("x", annotation)]), key=key)


def published(store, cls, records, **options):
    with corrie.Producer(store, *([cls] if cls else [])) as producer:
        producer.publish(records, **options)
    with corrie.Consumer(store, follow=False) as consumer:
        return consumer.state


@each_logical
def test_a_logical_value_reads_back_with_or_without_a_class(tmp_path, annotation, kind, values):
    row, values = row_of(annotation | None), [*values, None]
    state = published(tmp_path, row, [row(*pair) for pair in enumerate(values)])
    for table in (state[row], state["Row"]):
        found = [table[n].x for n in range(len(values))]
        assert found == values
        assert list(map(str, found)) == list(map(str, values))


@each_logical
def test_a_logical_key_is_one_value(tmp_path, annotation, kind, values):
    row = row_of(annotation, key="x")
    table = published(tmp_path, row, [row(*pair) for pair in enumerate(values)])["Row"]
    assert set(table) == set(values)
    assert [table[value].id for value in values] == list(range(len(values)))


@each_logical
def test_arrow_without_a_class_stores_what_objects_store(tmp_path, annotation, kind, values):
    cells = [value.bytes if isinstance(value, UUID) else value for value in values]
    table = pa.table({"x": pa.array([*cells, None], kind), "id": range(len(values) + 1)})
    version = published(tmp_path, None, table, type="Row", key="id").version
    row = row_of(annotation | None)
    assert (
        published(tmp_path, row, [row(*it) for it in enumerate([*values, None])]).version == version
    )


def test_a_datetime_key_is_found_whatever_its_offset(tmp_path):
    row, noon = row_of(datetime, key="x"), datetime(2024, 7, 1, 12, tzinfo=UTC)
    table = published(tmp_path, row, [row(1, noon.astimezone(LONDON))])[row]
    found = table[noon.astimezone(timezone(timedelta(hours=-8)))]
    assert found.x.isoformat() == "2024-07-01T13:00:00+01:00"
    assert noon.replace(tzinfo=LONDON) not in table


def test_an_enum_reads_as_its_name_without_a_class(tmp_path):
    row = row_of(Genre, key="x")
    state = published(tmp_path, row, pa.table({"id": [1], "x": ["COMEDY"]}))
    assert state[row][Genre.COMEDY].x is Genre.COMEDY
    assert state["Row"]["COMEDY"].x == "COMEDY"


def test_json_has_text_for_what_it_lacks(tmp_path):
    values = {
        "a": (datetime(2024, 1, 2, tzinfo=UTC), "2024-01-02T00:00:00+00:00"),
        "b": (date(2024, 1, 2), "2024-01-02"),
        "c": (timedelta(seconds=-1.5), "-PT1.5S"),
        "d": (Decimal("1.50"), "1.50"),
        "e": (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        "f": (Genre.DRAMA, "DRAMA"),
        "g": (b"\xff", "/w=="),
    }
    row = make_dataclass("Row", [(name, type(value)) for name, (value, _) in values.items()])
    [found] = published(tmp_path, row, [row(*(v for v, _ in values.values()))])[row].records()
    assert json.loads(corrie.to_json(found)) == {name: text for name, (_, text) in values.items()}


def test_a_vector_is_the_same_from_a_list_numpy_and_arrow(tmp_path):
    row, numbers = row_of(Vector[Float32, 3]), [0.5, -1.0, 2.0]
    column = pa.array([numbers], pa.list_(pa.float32(), 3))
    inputs = [[row(1, numbers)], [row(1, np.array(numbers))], pa.table({"id": [1], "x": column})]
    states = [published(tmp_path, row, records) for records in inputs]
    assert len({state.version for state in states}) == 1
    vector = states[0][row][1].x
    assert (vector.tolist(), vector.dtype, vector.flags.writeable) == (numbers, np.float32, False)
    with pytest.raises(corrie.DataError, match=r"Row\.x of key 1 .* 2 numbers"):
        published(tmp_path, row, [row(1, numbers[:2])])


def test_markers_rename_and_leave_out(tmp_path):
    @corrie.record(key="id_")
    @dataclass
    class Row:
        id_: Annotated[int, FieldName("id")]
        title: Annotated[str, TypeName("Title")]
        cache: Annotated[object, Transient] = None

    state = published(tmp_path, Row, [Row(1, "a", object())])
    assert set(state.schemas) == {"Row", "Title"}
    assert corrie.to_dict(state[Row][1]) == {"id": 1, "title": "a"}
    assert corrie.to_object(state[Row][1]) == Row(1, "a")


def test_nested_arrow_is_what_the_same_objects_are(tmp_path):
    actor = make_dataclass("Actor", [("id", int), ("born", date | None)], frozen=True)
    fields = [("id", int), ("cast", list[actor]), ("tags", set[str]), ("by", dict[str, actor])]
    row = corrie.record(make_dataclass("Row", fields), key="id")
    rows = [
        {
            "id": n,
            "cast": [{"id": i, "born": date(1990, 1, i) if i else None} for i in range(n % 4)],
            "tags": ["a", "b", "a"][: n % 4],
            "by": [{"key": str(i), "value": {"id": n, "born": None}} for i in range(n % 3)],
        }
        for n in range(50)
    ]
    chunks = pa.Table.from_batches(pa.Table.from_pylist(rows).slice(3).to_batches(20))
    table = published(tmp_path, row, chunks)[row]
    assert {key: corrie.to_object(found) for key, found in table.items()} == {
        it["id"]: row(
            it["id"],
            [actor(**member) for member in it["cast"]],
            set(it["tags"]),
            {entry["key"]: actor(**entry["value"]) for entry in it["by"]},
        )
        for it in rows[3:]
    }
