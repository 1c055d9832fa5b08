from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest

import corrie
from corrie.testing import state_of
from tests.engine.films import FILMS, Film


def with_dicts(value, kind):
    """Turns each map from pairs into a dict, as `maps_as_pydicts` does from pyarrow 20 on."""
    if value is None or not pa.types.is_nested(kind):
        return value
    if pa.types.is_map(kind):
        assert len(dict(value)) == len(value), "a key is repeated"
        return {key: with_dicts(item, kind.item_type) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: with_dicts(value[field.name], field.type) for field in kind}
    return [with_dicts(member, kind.value_type) for member in value]


def by_id(table):
    rows = (with_dicts(row, pa.struct(table.schema)) for row in table.to_pylist())
    return sorted(rows, key=lambda row: row["id"])


def test_every_nested_value_comes_out_as_it_went_in(publish):
    producer, _ = publish(FILMS[:2])
    with producer.update() as update:  # So that some rows are in a layer.
        update.put_all(FILMS[3:])
    films = producer.state[Film]
    rows = by_id(pa.table(films))
    for row in rows:
        row["genres"].sort()
    assert rows == [corrie.to_dict(films[key]) for key in sorted(films)]
    films.to_arrow().validate(full=True)
    version = producer.version
    assert producer.publish(films.to_arrow()) == version


def test_columns_are_chosen_by_name(publish):
    _, films = publish(FILMS)
    assert films.to_arrow(["year", "title"]).schema == pa.schema(
        {"year": pa.int64(), "title": pa.string()}
    )
    with pytest.raises(corrie.CorrieError, match="no field 'titel'; did you mean 'title'"):
        films.to_arrow(["titel"])


@pytest.mark.parametrize(
    "keys",
    [
        [3, 99, 1, 3],
        [3, "1", 1, np.int8(3)],
        np.array([3, -(2**63), 1, 3]),
        np.array([3, 2**64 - 1, 1, 3], "uint64"),
        pa.array([0, 3, None, 1, 3], pa.int32())[1:],
        pa.chunked_array([[3, 99], [], [1, 3]]),
        pa.table({"other": [0, 0, 0, 0], "id": [3, 99, 1, 3]}),
    ],
)
def test_take_gives_a_row_for_each_key_and_nulls_for_the_absent(publish, keys):
    taken = publish(FILMS)[1].take(keys, ["title", "cast"])
    assert taken["title"].to_pylist() == ["Straße", None, "Star Wars", "Straße"]
    assert [cast and len(cast) for cast in taken["cast"].to_pylist()] == [2, None, 3, 2]


def test_take_finds_text_and_composite_keys(publish):
    @corrie.record(key="name")
    @dataclass
    class Town:
        name: str
        size: int

    @corrie.record(key=("name", "day"))
    @dataclass
    class Visit:
        name: str
        day: date
        size: int

    names = ["", "Zürich", "Oslo", "東京 🗼"] * 40
    _, towns = publish([Town(name, len(name)) for name in names])
    for keys in (pa.array([*names, "é"]), pa.array([*names, "é"]).dictionary_encode()):
        assert towns.take(keys)["size"].to_pylist() == [*map(len, names), None]
    _, visits = publish([Visit("a", date(2020, 1, 2), 7)])
    keys = {"day": [date(2020, 1, 3), date(2020, 1, 2)], "name": ["a", "a"]}
    assert visits.take(pa.table(keys))["size"].to_pylist() == [None, 7]
    assert visits.take([]).num_rows == 0


@pytest.mark.parametrize(
    ("kind", "values", "arrow_type"),
    [
        (datetime, [datetime(1969, 1, 2, 3, 4, 5, 6)], pa.timestamp("us")),
        (
            datetime,
            [datetime(2020, 1, 1, tzinfo=zone) for zone in (UTC, timezone(timedelta(hours=2)))],
            pa.timestamp("us", "UTC"),
        ),
        (date, [date.min, date(1900, 3, 1), date(2024, 2, 29), date.max], pa.date32()),
        (timedelta, [timedelta(microseconds=-1), timedelta(days=9)], pa.duration("us")),
        (Decimal, [Decimal("-1.50"), Decimal("1E-7"), Decimal("2E+3")], pa.decimal128(38, 7)),
        (UUID, [UUID(int=2**128 - 2), UUID(int=1)], pa.uuid()),
        (corrie.Int32, [-5], pa.int32()),
        (corrie.Float32, [0.5], pa.float32()),
        (bool, [True, False], pa.bool_()),
        (bytes, [b"", b"\xff"], pa.binary()),
        (corrie.Vector[corrie.Float32, 2], [[1.0, 2.5]], pa.list_(pa.float32(), 2)),
    ],
)
def test_each_type_has_its_natural_arrow_type(publish, kind, values, arrow_type):
    @corrie.record(key="id")
    @dataclass
    class Row:
        id: int
        value: kind | None

    values = [None, *values, None]
    _, rows = publish([Row(key, value) for key, value in enumerate(values)])
    column = rows.take(range(len(values)))["value"]
    assert (column.type, column.to_pylist()) == (arrow_type, values)


def test_text_that_arrow_cannot_hold_is_refused_by_field(publish):
    with pytest.raises(corrie.CorrieError, match=r"Film\.title: .*lone surrogate"):
        publish([Film(1, "\ud800")])[1].to_arrow()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (np.array([1, np.nan, 2.5, np.inf, 2]), [1, None, None, None, 2]),
        (pa.array([1.0, None]), [1, None]),
        (np.array([2, 9], ">i8"), [2, None]),
        (np.array([[2], [9]]), [2, None]),
    ],
)
def test_take_finds_integer_keys_in_arrays_of_other_kinds(publish, keys, expected):
    assert publish(FILMS)[1].take(keys, ["id"])["id"].to_pylist() == expected


def test_take_finds_the_rows_of_a_matrix():
    rows = [{"sku": "A1", "x": 1, "y": 2}]
    by_place = state_of(rows, type="Item", key=("x", "y"))["Item"]
    assert by_place.take(np.array([[2, 1], [1, 2]]))["sku"].to_pylist() == [None, "A1"]


def test_columns_may_come_from_a_generator(publish):
    assert publish(FILMS)[1].to_arrow(name for name in ["id"]).shape == (len(FILMS), 1)


def test_keys_and_columns_of_the_wrong_kind_are_refused(publish):
    films = publish(FILMS)[1]
    for keys in (1, None, np.int64(1), np.array(1), pa.scalar(1)):
        with pytest.raises(corrie.CorrieError, match="a list or an array of keys"):
            films.take(keys)
    for columns in (3, [["id"]]):
        with pytest.raises(corrie.CorrieError, match="names of fields"):
            films.to_arrow(columns)
